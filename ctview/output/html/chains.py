"""Says what includes the costliest headers, and through which chains of `#include` lines."""

from collections.abc import Sequence

from ctview.analysis.build.why import Why, why
from ctview.analysis.tables.listing import whole_view
from ctview.model.display import counted
from ctview.model.profile import Profile
from ctview.output.contents.why import why_report
from ctview.output.html.links import Targets, includers_id
from ctview.output.html.markup import Markup, Part, RowLinks, element, fitted, table_html
from ctview.output.report import Heading, Note, Table, more_rows

_HEADERS = 40
_ROWS = 5  # of each of a header's tables
_ABOUT = "A saving is an estimate for deleting that line alone. The line may be needed."
_NO_GRAPH = "This is partial: with no include graph, only sampled or slow readings are known."


def explained_headers(profile: Profile, metric: str | None, wanted: Sequence[int]) -> list[int]:
    """Returns the entries of the costliest headers, and then of the other headers in `wanted`."""
    if "headers" not in profile.views:
        return []
    listing = whole_view(profile, "headers")
    rows = listing.ranking(listing.metric_for(profile, metric), _HEADERS)
    others = [entry for entry in wanted if profile.entries.view[entry] == "headers"]
    return list(dict.fromkeys([*(listing.entries[row] for row in rows), *others]))


def chain_parts(profile: Profile, headers: Sequence[int], targets: Targets) -> list[Part]:
    """Returns what `ctview why` prints of each header, folded except for the first."""
    if not headers:
        return []
    parts: list[Part] = [Note(_ABOUT if profile.includes else _NO_GRAPH)]
    if rest := len(profile.views["headers"]) - len(headers):
        parts.append(Note(f"Not on this page: {counted(rest, 'cheaper header')}"))
    folds: list[str] = []
    for entry in headers:
        found = why(profile, profile.entries.name[entry])
        label = element("code", fitted(found.path))
        label += " " + element("span", ", ".join(found.summary(profile)), "note")
        start = f'<details id="{includers_id(entry)}"{"" if folds else " open"}>'
        folds.append(
            f"{start}<summary>{label}</summary>{_tables(profile, found, targets)}</details>"
        )
    return [*parts, Markup(f'<div class="folds">{"".join(folds)}</div>')]


def _tables(profile: Profile, found: Why, targets: Targets) -> str:
    html = ""
    links = [
        RowLinks(target=targets.line(includer.step.file, includer.step.line))
        for includer in found.includers[:_ROWS]
    ]
    for section in why_report(profile, found, _ROWS).sections:
        if isinstance(section, Heading):
            html += element("h4", section.text)
        elif isinstance(section, Table):
            left_out = section.left_out or more_rows(len(section.rows[_ROWS:]))
            table = section._replace(rows=section.rows[:_ROWS], left_out=left_out)
            html += table_html(table, links=links, kind="short")
            links = []  # only the first table lists the includers
    return html
