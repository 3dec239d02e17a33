"""Remarks, and the changes between reports of them, in print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any

from ctview.analysis.remarks.by_line import wording
from ctview.analysis.remarks.changes import Change, Decision
from ctview.analysis.remarks.index import RemarkIndex
from ctview.analysis.remarks.ranking import RankedRemark, Ranking
from ctview.analysis.remarks.reasons import Reason, reason_for
from ctview.analysis.tables.grid import Grid
from ctview.model.costs import known
from ctview.model.display import counted, printable
from ctview.output.json_report import number, remark_fields
from ctview.output.selection import Selection
from ctview.output.tables import escaped, paragraph
from ctview.source.lookup.finder import SourceFinder, SourceOptions

_Record = list[str | float | None]
_EXPLAINED = 3


class RemarkReport:
    """The remarks that the options ask for. The filter comes after the ranking."""

    def __init__(self, selection: Selection) -> None:
        profile = selection.profile
        finder = selection.finder or SourceFinder(SourceOptions(), profile.inputs)
        self._ranking = Ranking(RemarkIndex(profile, finder), selection.metric)
        self._pattern, self._top = selection.remark_filter, selection.top or None
        self._hidden_too = selection.hidden_remarks

    def lines(self, *, markdown: bool) -> Iterator[str]:
        yield from grid_lines("Remarks", self._grid, self._top, markdown=markdown)
        explained: dict[Reason, RankedRemark] = {}
        for row in self._grid.rows[: self._top]:
            if len(explained) < _EXPLAINED and (reason := reason_for(row.remark)):
                explained.setdefault(reason, row)
        for reason, row in explained.items():
            words = f"{row.remark.file}:{row.remark.line}: " if row.remark.line else ""
            words += f"{reason.meaning} {reason.remedy}"
            yield from ("", *([escaped(words)] if markdown else paragraph(words)))

    def records(self) -> Iterator[_Record]:
        cost = f"self_{self._ranking.metric}" if self._ranking.metric else "cost"
        yield ["kind", "topic", "file", "line", "function", "count", cost, "cost_of", "message"]
        for remark, function, (value, of), _ in self._grid.rows[: self._top]:
            where: _Record = [remark.kind, remark.topic, remark.file, remark.line, function]
            yield [*where, remark.count, value if known(value) else None, of, wording(remark)]

    def documents(self) -> list[dict[str, Any]]:
        """Every remark as often as it was said, and the hidden ones last."""
        shown, hidden = self._ranking.shown_and_hidden()
        rows = filter(self._matches, chain(self._ranking.ranked(shown), map(RankedRemark, hidden)))
        repeated = (each for row in rows for each in repeat(_fields(row), row.remark.count))
        return list(islice(repeated, self._top))

    @cached_property
    def _grid(self) -> Grid[RankedRemark]:
        grid = self._ranking.grid(hidden_too=self._hidden_too, how_to_ask="--hidden prints them")
        return Grid(grid.fields, list(filter(self._matches, grid.rows)), grid.note)

    def _matches(self, row: RankedRemark) -> bool:
        texts = (wording(row.remark), row.function or row.remark.function, row.remark.file)
        return not self._pattern or any(map(self._pattern.search, filter(None, texts)))


def _fields(row: RankedRemark) -> dict[str, Any]:
    fields = remark_fields(row.remark)
    if row.function and not row.remark.function:
        fields["enclosing_function"] = row.function
    if known(row.cost.value):
        fields |= {"cost": number(row.cost.value), "cost_of": row.cost.of}
    return fields


def grid_lines(title: str, grid: Grid[Any], top: int | None, *, markdown: bool) -> Iterator[str]:
    shown = range(len(grid.rows))[: top or None]
    table = [[field.label for field in grid.fields], *map(grid.cells, shown)] if shown else []
    notes = [grid.note] if grid.note else []
    if more := len(grid.rows) - len(shown):
        notes.insert(0, f"... {counted(more, 'more row')} (--top 0 prints all)")
    if markdown:
        lines = [f"| {' | '.join(map(escaped, row))} |" for row in table]
        rule = "|" + "".join(" ---: |" if field.is_number else " :--- |" for field in grid.fields)
        yield from ("", f"### {title}", *(["", lines[0], rule, *lines[1:]] if lines else []))
        yield from (line for note in notes for line in ("", escaped(note)))
        return
    table = [list(map(printable, row)) for row in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    pads = [str.rjust if field.is_number else str.ljust for field in grid.fields]
    yield from ("", title)
    for *cells, last in table:
        padded = (pad(cell, width) for pad, cell, width in zip(pads, cells, widths, strict=False))
        yield "  ".join(["", *padded, last])
    yield from (f"  {note}" for note in notes)


def change_fields(change: Change, inputs: Sequence[str]) -> dict[str, Any]:
    return {
        "status": change.status,
        "topic": change.topic,
        "file": change.remark.file,
        "line": change.remark.line,
        "function": change.function,
        "callee": change.remark.callee,
        "input": inputs[change.side],
        "old": _fate_fields(change.old),
        "new": _fate_fields(change.new),
    }


def change_records(found: Sequence[Change], inputs: Sequence[str]) -> Iterator[_Record]:
    names = ["status", "topic", "file", "line", "function", "callee", "input"]
    yield [*names, "old", "new", "reason"]
    for change in found:
        fields, old, new = change_fields(change, inputs), change.old, change.new
        yield [*map(fields.get, names), old.words, new.words, new.reason]


def _fate_fields(fate: Decision) -> dict[str, Any] | None:
    if fate.remark is None:
        return None
    return {"verdict": fate.words, "reason": fate.reason or None, **remark_fields(fate.remark)}
