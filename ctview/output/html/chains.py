"""Builds the web page's "Include chains" tab: the `ctview why` tables of the costliest headers."""

from collections.abc import Sequence

from ctview.analysis.build.why import Why, why
from ctview.analysis.tables.listing import whole_view
from ctview.model.display import counted
from ctview.model.profile import Profile
from ctview.output.contents.why import INCLUDERS, why_sheets
from ctview.output.html.links import Targets, includers_id
from ctview.output.html.markup import Markup, Part, RowLinks, element, fitted, table_html
from ctview.output.report import Note, sheet_table

_HEADERS = 40
_ROWS = 5  # of each of a header's tables
_ABOUT = (
    "Each saving estimates the gain from deleting only that #include line. The code may still "
    "need the header."
)
_NO_GRAPH = (
    "These lists of includes may be incomplete. The profile has no include graph, so they show "
    "only the inclusions that were sampled, or were slow enough to be timed."
)


def explained_headers(profile: Profile, metric: str | None, wanted: Sequence[int]) -> list[int]:
    """Chooses the headers for the web page's "Include chains" tab, and returns their row ids.

    The costliest headers come first. `wanted` holds more row ids, of any kind. The headers among
    them are appended, without duplicates.
    """
    if "headers" not in profile.views:
        return []
    listing = whole_view(profile, "headers")
    rows = listing.ranking(listing.metric_for(profile, metric), _HEADERS)
    others = [entry for entry in wanted if profile.entries.view[entry] == "headers"]
    return list(dict.fromkeys([*(listing.entries[row] for row in rows), *others]))


def chain_parts(profile: Profile, headers: Sequence[int], targets: Targets) -> list[Part]:
    """Returns a collapsible `ctview why` report for each header. Only the first is expanded."""
    if not headers:
        return []
    parts: list[Part] = [Note(_ABOUT if profile.includes else _NO_GRAPH)]
    if rest := len(profile.views["headers"]) - len(headers):
        parts.append(Note(f"Not on this page: {counted(rest, 'cheaper header')}"))
    folds: list[str] = []
    for entry in headers:
        result = why(profile, profile.entries.name[entry])
        label = element("code", fitted(result.path))
        label += " " + element("span", ", ".join(result.summary(profile)), "note")
        start = f'<details id="{includers_id(entry)}"{"" if folds else " open"}>'
        folds.append(
            f"{start}<summary>{label}</summary>{_tables(profile, result, targets)}</details>"
        )
    return [*parts, Markup(f'<div class="folds">{"".join(folds)}</div>')]


def _tables(profile: Profile, result: Why, targets: Targets) -> str:
    html = ""
    for title, sheet in why_sheets(profile, result).items():
        table, links = sheet_table(sheet, range(len(sheet.names))[:_ROWS]), []
        if title == INCLUDERS:
            steps = [includer.step for includer in result.includers[:_ROWS]]
            links = [RowLinks(target=targets.line(step.file, step.line)) for step in steps]
        if table.rows:
            html += element("h4", title) + table_html(table, links=links, kind="short")
    return html
