"""Builds the page of one profile: its report, and the pictures that a report cannot hold."""

from collections.abc import Iterator

from ctview.analysis.annotate.hot_lines import HotLines
from ctview.analysis.build.schedule import schedule
from ctview.analysis.findings.finding import Finding
from ctview.model.profile import Profile
from ctview.output.html.chains import chain_parts
from ctview.output.html.charts import chart_parts
from ctview.output.html.flame import flame_parts
from ctview.output.html.jobs import job_parts
from ctview.output.html.markup import Part
from ctview.output.html.page import SUMMARY, page, tabs_of
from ctview.output.html.source import source_parts
from ctview.output.report import Bullets, Heading, Paragraph, Report
from ctview.output.selection import Selection


def profile_page(
    profile: Profile, report: Report, selection: Selection, hot: HotLines
) -> Iterator[str]:
    """Yields the lines of the page. `report` is the profile's, and `hot` the source to show."""
    metric, plan = selection.metric or profile.metric, schedule(profile)
    tables = tabs_of(report.sections)
    has_findings = any(isinstance(each, Finding) for each in tables[SUMMARY])
    if profile.timelines:
        tables["Processes"][:0] = chart_parts(profile)
    pictures = {
        "Flame graph": flame_parts(profile, metric),
        "Jobs": job_parts(plan, selection.top) if plan and plan.jobs[1:] else [],
    }
    details = {
        "Include chains": chain_parts(profile, metric),
        "Source": list(source_parts(hot, metric)),
    }
    tabs: dict[str, list[Part]] = {SUMMARY: [] if has_findings else [Paragraph("No findings.")]}
    for name, parts in (*pictures.items(), *tables.items(), *details.items()):
        tabs.setdefault(name, []).extend(parts)
    if hot.excerpts:
        tabs[SUMMARY] += [Heading("Source in this page"), Bullets(hot.contents())]
    return page(report, tabs)
