"""Builds the reports of `ctview explain`."""

from collections.abc import Sequence
from dataclasses import asdict

from ctview.analysis.findings import costliest_phase
from ctview.analysis.findings.finding import Finding
from ctview.analysis.glossary.terms import Term
from ctview.analysis.tables.headline import headline
from ctview.model.profile import Profile
from ctview.output.report import Heading, Note, Paragraph, Report, Section

_NO_FINDINGS = "No findings: nothing in this profile matches a cause that ctview knows."


def findings_report(profile: Profile, findings: Sequence[Finding]) -> Report:
    """Returns the report of `ctview explain PATH`: the likely causes of slowness, with advice.

    If there are no such findings, the report says so, and names the profile's largest cost.
    """
    sections: list[Section] = list(findings) or [Paragraph(_NO_FINDINGS)]
    if not findings and (lead := costliest_phase(profile)):
        sections.append(lead)
    return Report(headline(profile, profile.metric), sections, warnings=profile.warnings)


def term_report(term: Term) -> Report:
    """Returns the glossary's entry for a pass, phase or -O level."""
    compiler = {"gcc": "GCC", "llvm": "LLVM"}.get(term.compiler or "")
    title = f"{term.name} ({compiler}, family {term.family})" if compiler else term.name
    fields = {**asdict(term), "notes": dict(term.notes)}
    return Report([], [Heading(title), *map(Note, term.paragraphs())], lambda: fields)
