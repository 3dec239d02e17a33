"""Builds the detail pane for a row such as a function or header.

This reads files, so it runs off the UI thread.
"""

from __future__ import annotations

from collections.abc import Iterator

from ctview.analysis.annotate.include_lines import (
    HAS_CHANGED,
    saving_text,
    savings_in,
    seconds_saved,
)
from ctview.analysis.annotate.line_costs import hottest_line, line_costs, locate
from ctview.analysis.tables.drill_down import drill
from ctview.analysis.tables.listing import Listing, some_rows, whole_view
from ctview.analysis.tables.sheet import entry_sheet
from ctview.model.display import share
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.source.lookup.finder import Found, Missing, SourceFinder
from ctview.tui.panes.base import Pane, StyledText
from ctview.tui.panes.highlighted_file import open_highlighted
from ctview.tui.panes.machine_code import mark_later
from ctview.tui.panes.source_view import SourceView
from ctview.tui.widgets.picture import BOLD, DIM, PLAIN

_NEIGHBOURS = 3
_LONG_NAME = 60
_HIGHLIGHT_AT_ONCE = 600  # lines; a longer file is shown without colours at first


def entry_pane(profile: Profile, entry: int, metric: str | None, finder: SourceFinder) -> Pane:
    """Returns a row's detail pane: its figures, glossary text, related rows and source code."""
    entries, name = profile.entries, profile.entries.name[entry]
    pane = Pane(name)
    if len(name) > _LONG_NAME:
        pane.facts.append((name, PLAIN))
    pane.facts.append((_figures(profile, entry, metric), PLAIN))
    pane.facts += _meaning(profile, entry)
    if note := profile.entries.notes.get(entry):
        pane.facts.append((note, PLAIN))
    listings = drill(profile, entry)
    for listing in listings:
        pane.facts += _neighbours(profile, listing, metric)
    match best_place(profile, entry, listings, metric, finder):
        case Missing(advice=advice):
            pane.facts.insert(1, (advice, DIM))
        case Found() as found:
            # show the costs of the file that has the #include
            is_line = entries.view[entry] == "includes"
            shown = row_of(profile, entries.file[entry]) if is_line else entry
            show_source(pane, profile, shown, found, metric, finder)
    if entries.view[entry] in ("lines", "includes"):
        add_verdict(pane, profile, entries.file[entry] or "", entries.line[entry], metric)
    return pane


def unit_pane(profile: Profile, unit: int, finder: SourceFinder) -> Pane:
    """Returns the detail pane of a build job or translation unit, given its index."""
    row = profile.units[unit].row
    return Pane() if row is None else entry_pane(profile, row, profile.metric, finder)


def row_of(profile: Profile, path: str | None) -> int | None:
    """Returns the id of the row for the header or source file at `path`, or None."""
    rows = (*profile.views.get("headers", ()), *profile.views.get("files", ()))
    return next((entry for entry in rows if profile.entries.file[entry] == path), None)


def add_verdict(
    pane: Pane, profile: Profile, path: str, line: int, metric: str | None, at: int = 0
) -> None:
    """Adds a sentence to the pane that estimates the saving from deleting an `#include`.

    `path` and `line` locate the `#include`. `at` is the sentence's index in `pane.facts`. Does
    nothing unless that line is an `#include` in the user's code.
    """
    if profile.includes and (file := profile.includes.ids.get(path)) is not None:
        from ctview.analysis.build.line_verdict import line_verdict  # numpy

        if verdict := line_verdict(profile, file, line, metric):
            pane.facts.insert(at, (verdict, PLAIN))
            pane.facts_first, pane.facts_wanted = True, at + 1


def best_place(
    profile: Profile, entry: int, listings: list[Listing], metric: str | None, finder: SourceFinder
) -> Found | Missing | None:
    """Returns the source location to show for a table row, such as a function.

    `listings` are the row's detail tables. If one lists source lines, the costliest of those lines
    is preferred. That may be a line inside the function, or a call to it. Otherwise the row's own
    location is used, such as the function's definition. Returns `Missing` if the source file cannot
    be found, and None if the row has no location.
    """
    is_file = profile.entries.view[entry] in ("files", "headers")
    for lines in listings:
        if (
            lines.view == "lines"
            and not is_file
            and (line := hottest_line(lines, metric)) is not None
        ):
            found = locate(profile, line, finder)
            if isinstance(found, Found):
                return found
    return locate(profile, entry, finder)


def _figures(profile: Profile, entry: int, metric: str | None) -> str:
    alone = some_rows(profile, [entry])
    parts = []
    for column in entry_sheet(profile, alone, alone.metric_for(profile, metric)).columns:
        percent = share(column.values[0], column.whole)
        value = column.text(0) + (percent and f" ({percent})")
        parts += [f"{column.label} {value}"] if value else []
    return " · ".join(parts)


def _meaning(profile: Profile, entry: int) -> list[StyledText]:
    if profile.entries.view[entry] not in ("passes", "phases", "overlapping"):
        return []
    # lazy: not needed for the first frame
    from ctview.analysis.glossary.terms import compiler_of, explain_row

    term = explain_row(profile.entries.name[entry], compiler_of(profile.formats))
    return [(words, PLAIN) for words in term.paragraphs()]


def _neighbours(profile: Profile, listing: Listing, wanted: str | None) -> Iterator[StyledText]:
    metric = listing.metric_for(profile, wanted)
    sheet = entry_sheet(profile, listing, metric)
    more = f" (top {_NEIGHBOURS} of {len(listing):,})" if len(listing) > _NEIGHBOURS else ""
    yield listing.title + more, BOLD
    for row in listing.ranking(metric, _NEIGHBOURS):
        lead = "".join(column.text(row) for column in sheet.columns[:1])
        yield f"  {lead:>10}  \t{sheet.names[row].replace(chr(9), ' ')}", PLAIN


def show_source(
    pane: Pane,
    profile: Profile,
    entry: int | None,
    found: Found,
    wanted: str | None,
    finder: SourceFinder,
) -> None:
    """Puts the source file `found` into the pane, with the cost of each line.

    `entry` is the table row that the pane describes, or None. `wanted` is the preferred metric.
    """
    try:
        document = open_highlighted(found.path)
    except CtviewError as error:
        pane.caveat = str(error)
        return
    if len(document.lines) <= _HIGHLIGHT_AT_ONCE:
        document.highlight()
    metric = wanted
    if "lines" in profile.views:
        metric = whole_view(profile, "lines").metric_for(profile, wanted)
    costs = line_costs(profile, entry, found.path, document.lines, metric, finder) if metric else {}
    line = found.line or max(costs, key=costs.__getitem__, default=1)
    unit, whole = profile.metrics.get(metric or "", "count"), profile.total.get(metric or "")
    pane.body = SourceView(document, line, costs, unit, whole)
    mark_later(pane, pane.body, finder)
    savings = savings_in(profile, found.path, document.lines, finder)
    if savings and (line in savings or found.line is None):  # else the code needs the room
        for number, saving in savings.items():
            if words := saving_text(profile, seconds_saved(profile, saving, wanted)):
                pane.body.savings[number] = words, saving.entry is not None
    if savings is None:
        pane.caveat = f"{found.path.name} {HAS_CHANGED}."
    elif max([line, *costs]) > len(document.lines):
        pane.caveat = f"{found.path} has changed: the report refers to lines past its end."
    elif found.guess:
        pane.aside = f"a guess: {found.guess}"
    if profile.remarks:
        from ctview.tui.panes.remark import add_remarks

        add_remarks(pane, profile, finder)
