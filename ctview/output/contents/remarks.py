"""Builds the part of a profile's report that lists the optimizer's remarks."""

from collections.abc import Iterator
from itertools import chain, islice, repeat
from typing import Any

from ctview.analysis.remarks.by_line import wording
from ctview.analysis.remarks.index import RemarkIndex
from ctview.analysis.remarks.ranking import RankedRemark, Ranking
from ctview.analysis.remarks.reasons import Reason, reason_for
from ctview.analysis.tables.grid import Grid
from ctview.model.costs import known
from ctview.model.profile import Profile
from ctview.output.json_fields import number, remark_fields
from ctview.output.report import Heading, Paragraph, Record, Section, Table, more_rows
from ctview.output.selection import Selection
from ctview.source.lookup.finder import SourceFinder

_EXPLAINED = 3  # reasons that are explained under the table


class RemarkContents:
    """A profile's optimization remarks, ranked by the cost of their code and then filtered."""

    def __init__(self, profile: Profile, finder: SourceFinder, selection: Selection) -> None:
        self._ranking = Ranking(RemarkIndex(profile, finder), selection.metric or profile.metric)
        self._selection, self._top = selection, selection.top

    def sections(self) -> Iterator[Section]:
        """Yields the table of optimization remarks, and then advice on the first few of them.

        Each paragraph of advice explains one reason for a missed optimization, and what to try.
        """
        grid = self._grid()
        yield from (Heading("Remarks"), grid_table(grid, self._top))
        explained: dict[Reason, RankedRemark] = {}
        outlines = self._ranking.index.outlines
        for row in grid.rows[: self._top]:
            if len(explained) < _EXPLAINED and (reason := reason_for(row.remark, outlines)):
                explained.setdefault(reason, row)
        for reason, row in explained.items():
            place = f"{row.remark.file}:{row.remark.line}: " if row.remark.line else ""
            yield Paragraph(f"{place}{reason.meaning} {reason.remedy}")

    def records(self) -> Iterator[Record]:
        """Yields the CSV's heading, then its rows."""
        cost = f"self_{self._ranking.metric}" if self._ranking.metric else "cost"
        yield ["kind", "topic", "file", "line", "function", "count", cost, "cost_of", "message"]
        for remark, function, (value, of), _ in self._grid().rows[: self._top]:
            where: Record = [remark.kind, remark.topic, remark.file, remark.line, function]
            yield [*where, remark.count, value if known(value) else None, of, wording(remark)]

    def json_rows(self) -> list[dict[str, Any]]:
        """Returns a JSON object for each occurrence of an optimization remark.

        Remarks that the tables hide by default, such as those on system headers, come last.
        """
        shown, hidden = self._ranking.shown_and_hidden()
        rows = filter(self._matches, chain(self._ranking.ranked(shown), map(RankedRemark, hidden)))
        repeated = (fields for row in rows for fields in repeat(_fields(row), row.remark.count))
        return list(islice(repeated, self._top))

    def _grid(self) -> Grid[RankedRemark]:
        hidden_too = self._selection.hidden_remarks
        grid = self._ranking.grid(hidden_too=hidden_too, how_to_ask="--hidden prints them")
        return Grid(grid.fields, list(filter(self._matches, grid.rows)), grid.note)

    def _matches(self, row: RankedRemark) -> bool:
        texts = (wording(row.remark), row.function or row.remark.function, row.remark.file)
        pattern = self._selection.pattern
        return not pattern or any(map(pattern.search, filter(None, texts)))


def _fields(row: RankedRemark) -> dict[str, Any]:
    fields = remark_fields(row.remark)
    if row.function and not row.remark.function:
        fields["enclosing_function"] = row.function
    if known(row.cost.value):
        fields |= {"cost": number(row.cost.value), "cost_of": row.cost.of}
    return fields


def grid_table(grid: Grid[Any], top: int | None) -> Table:
    """Returns the first `top` rows of a `Grid` as a printable table, or all rows for None."""
    rows = list(map(grid.cells, range(len(grid.rows))[:top]))
    words = [index for index, field in enumerate(grid.fields) if not field.is_number]
    notes = [f"... {more_rows(more)}"] if (more := len(grid.rows) - len(rows)) else []
    notes += [grid.note] if grid.note else []
    return Table([field.label for field in grid.fields], rows, words, footnotes=notes)
