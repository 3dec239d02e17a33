"""Builds the web page's Summary tab: where the time went, top findings, and the costliest rows."""

from collections.abc import Iterator, Mapping, Sequence

from ctview.analysis.findings.finding import Finding
from ctview.analysis.summary import Summary, TopRows
from ctview.analysis.tables.shorten import shorten
from ctview.model.display import quantity, share
from ctview.model.profile import Profile
from ctview.output.contents.summary import top_rows_table
from ctview.output.html.links import Targets
from ctview.output.html.markup import (
    Markup,
    Part,
    RowLinks,
    bar,
    element,
    finding_html,
    link,
    table_html,
)
from ctview.output.report import Heading, Paragraph, Table

_NAME_WIDTH = 80


def summary_parts(
    profile: Profile,
    summary: Summary,
    findings: Sequence[Finding],
    targets: Targets,
    tab_links: Mapping[str | None, str],
) -> Iterator[Part]:
    """Yields the web page's Summary tab: the summary with its top findings, then other findings.

    A finding normally links to the table rows that it describes. If the page has none of those
    rows, the finding links to the table's tab instead. `tab_links` holds those HTML links, keyed by
    the table's --view name.
    """

    def cards(chosen: Sequence[Finding]) -> str:
        html = ""
        for finding in chosen:
            links = targets.of_finding(finding)
            if not links and finding.view in tab_links:
                links = [tab_links[finding.view]]
            html += finding_html(finding, links)
        return html

    lines = "".join(element("p", line, "lead") for line in summary.lines)
    actions = element("h3", "What to do first") + cards(summary.actions) if summary.actions else ""
    tables = "".join(_top_rows(profile, table, targets) for table in summary.tables)
    yield Markup(
        f'<div class="summary"><div>{lines}{_chart(summary, targets)}{actions}</div>'
        f"<div>{tables}</div></div>"
    )
    if rest := [finding for finding in findings if finding not in summary.actions]:
        yield Heading("More findings" if summary.actions else "Findings")
        yield Markup(cards(rest))
    elif not findings:
        yield Paragraph("No findings.")


def _chart(summary: Summary, targets: Targets) -> str:
    html = ""
    for part in summary.parts:
        name = link(shorten(part.label, _NAME_WIDTH), targets.row(part.entry))
        figures = (quantity(part.value, part.unit), share(part.value, part.whole))
        html += f"<span>{name}</span>{bar(0, min(100 * part.value / part.whole, 100))}"
        html += "".join(element("span", figure, "figure") for figure in figures)
    return f'<div class="parts">{html}</div>' if html else ""


def _top_rows(profile: Profile, top: TopRows, targets: Targets) -> str:
    table = top_rows_table(profile, top)
    rows = [[*figures, shorten(name, _NAME_WIDTH)] for *figures, name in table.rows]
    links = [RowLinks(target=targets.row(entry)) for entry in table.keys]
    html = table_html(Table(table.labels, rows), links=links, kind="short")
    return element("h3", top.listing.title) + html
