"""`ctview explain`: the findings of a profile, or what a name means."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import click

from ctview.analysis.findings import findings
from ctview.analysis.glossary.families import OTHER
from ctview.analysis.glossary.terms import Term, close_names, explain_typed
from ctview.analysis.tables.summary import headline
from ctview.cli.commands import report as viewing
from ctview.cli.loading import with_progress
from ctview.cli.options import Options
from ctview.cli.printing import write_lines
from ctview.cli.terminal import say, warn
from ctview.load.files import load
from ctview.load.inputs import STDIN
from ctview.model.display import printable
from ctview.model.errors import CtviewError
from ctview.output.json_report import SCHEMA
from ctview.output.tables import escaped, markdown_findings, paragraph, text_findings
from ctview.source.lookup.finder import SourceFinder

_NO_FINDINGS = "No findings: nothing in this profile matches a cause that ctview knows."


def explain(words: Sequence[str], options: Options) -> None:
    for word in words:
        if word.startswith("--") and not os.path.lexists(word):
            raise click.NoSuchOption(word)
    if not any(word == STDIN or os.path.lexists(word) for word in words):
        _explain_name(" ".join(words), options)
    elif options.json:
        viewing.report(words, options)
    else:
        _explain_profile(words, options)


def _explain_profile(paths: Sequence[str], options: Options) -> None:
    profile = with_progress(lambda progress: load(paths, options.for_loading(), progress))
    for warning in profile.warnings:
        warn(warning)
    finder = SourceFinder(options.for_sources(), profile.inputs)
    parts, found = headline(profile, profile.metric), findings(profile, finder)
    if options.markdown:
        lines = [f"**{escaped(' · '.join(parts))}**", *markdown_findings(found)]
    else:
        lines = [printable(", ".join(parts)), *text_findings(found)]
    write_lines(lines if found else [*lines, "", _NO_FINDINGS])


def _explain_name(name: str, options: Options) -> None:
    term = explain_typed(name)
    if term.kind == "fallback":
        close = close_names(name)
        hint = f"; close names: {', '.join(close)}" if close else ""
        if term.family == OTHER or _is_path_or_option(name):
            raise CtviewError(f"'{name}' is no file, and no pass, phase or -O level{hint}")
        if close:
            say(f"'{name}' has no entry of its own{hint}")
    if options.json:
        write_lines([json.dumps({"schema": SCHEMA, **asdict(term), "notes": dict(term.notes)})])
    else:
        write_lines(_markdown(term) if options.markdown else _text(term))


def _is_path_or_option(name: str) -> bool:
    """A mistyped `logs/inline.txt` must not pass for a member of the inlining family."""
    last = name.rpartition(" ")[2]
    has_suffix = os.path.splitext(last)[1][1:].isalnum()
    return name.startswith(("-", "/", ".", "~")) or has_suffix or ("/" in name and last == name)


def _title(term: Term) -> str:
    compiler = {"gcc": "GCC", "llvm": "LLVM"}.get(term.compiler or "")
    return f"{term.name} ({compiler}, family {term.family})" if compiler else term.name


def _text(term: Term) -> Iterator[str]:
    yield printable(_title(term))
    for words in term.paragraphs():
        yield from paragraph(words)


def _markdown(term: Term) -> Iterator[str]:
    yield f"### {escaped(_title(term))}"
    for words in term.paragraphs():
        yield from ("", escaped(words))
