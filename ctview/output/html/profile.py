"""Builds the web page of one profile: its report, plus flame graphs, charts and source excerpts."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from ctview.analysis.annotate.hot_lines import HotLines
from ctview.analysis.build.schedule import schedule
from ctview.analysis.build.story import story
from ctview.analysis.findings.finding import Finding
from ctview.analysis.summary import needs_summary, summarize
from ctview.analysis.tables.views import JOBS, REMARKS, TIMELINES, in_order, style_of
from ctview.model.profile import Profile
from ctview.output.contents.profile import profile_report
from ctview.output.html.chains import chain_parts, explained_headers
from ctview.output.html.charts import chart_id, chart_parts, charted_rows, job_chart
from ctview.output.html.flame import flame_parts
from ctview.output.html.links import Targets, linked_entries
from ctview.output.html.markup import Markup, Part, RowLinks, link, table_html
from ctview.output.html.page import SUMMARY, page, tab_id, tabs_of
from ctview.output.html.source import source_parts
from ctview.output.html.summary import summary_parts
from ctview.output.html.title import title_of
from ctview.output.report import Bullets, Heading, Paragraph, Table
from ctview.output.selection import Selection
from ctview.source.lookup.finder import SourceFinder

_OTHER_TABS = {TIMELINES: "Processes", REMARKS: "Remarks", JOBS: "Jobs"}


def profile_page(
    profile: Profile,
    selection: Selection,
    findings: Sequence[Finding],
    hot: HotLines,
    finder: SourceFinder,
) -> Iterator[str]:
    """Yields the lines of a profile's web page. `hot` holds the source excerpts to show."""
    metric, plan = selection.metric or profile.metric, schedule(profile)
    views = in_order(profile.views)
    if len(profile.units) <= 1 and views[1:] and "files" in views:
        views.remove("files")  # its only row would repeat the headline
    selection = replace(selection, views=[*views, TIMELINES, REMARKS])
    report = profile_report(profile, selection, (), finder)
    tables = tabs_of(report.sections)

    keys = {key for parts in tables.values() for key in _keys(parts)}
    headers = explained_headers(profile, metric, linked_entries(findings))
    targets, charted = Targets(profile, hot, finder, keys, headers), charted_rows(profile)
    links: dict[Hashable, RowLinks] = {key: RowLinks(target=chart_id(key)) for key in charted}
    links.update({key: targets.of_row(key) for key in keys if isinstance(key, int)})

    tabs: dict[str, list[Part]] = {SUMMARY: [], "Flame graph": flame_parts(profile, metric)}
    if plan and plan.jobs[1:]:
        tabs["Jobs"] = [*map(Paragraph, story(plan)), job_chart(plan, selection.top)]
    for name, parts in tables.items():
        tabs.setdefault(name, []).extend(_linked(part, links) for part in parts)
    if charted:
        tabs.setdefault(_OTHER_TABS[TIMELINES], [])[:0] = chart_parts(profile, charted)
    tabs.setdefault("Include chains", []).extend(chain_parts(profile, headers, targets))
    tabs.setdefault("Source", []).extend(source_parts(hot, metric, findings))

    titles = {view: style_of(view).title for view in views} | _OTHER_TABS
    tab_links: dict[str | None, str] = {
        view: link(title, tab_id(tabs, title)) for view, title in titles.items() if tabs.get(title)
    }
    summary = summarize(profile, findings, metric)
    if not needs_summary(profile):  # its findings and top rows are enough
        summary = replace(summary, lines=[], parts=[])
    tabs[SUMMARY][:0] = summary_parts(profile, summary, findings, targets, tab_links)
    if hot.excerpts:
        tabs[SUMMARY] += [Heading("Source code included in this page"), Bullets(hot.contents())]
    return page(replace(report, headline=[title_of(profile, metric), *report.headline]), tabs)


def _keys(parts: Sequence[Part]) -> list[Hashable]:
    return [key for part in parts if isinstance(part, Table) for key in part.keys]


def _linked(part: Part, links: Mapping[Hashable, RowLinks]) -> Part:
    if not isinstance(part, Table):
        return part
    return Markup(table_html(part, links=[links.get(key, RowLinks()) for key in part.keys]))
