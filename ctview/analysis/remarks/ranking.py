"""Builds the table of optimization remarks, with missed optimizations in hot code first."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ctview.analysis.remarks.by_line import MARKS, wording
from ctview.analysis.remarks.function_keys import short_name
from ctview.analysis.remarks.index import FileLine, RemarkIndex
from ctview.analysis.remarks.loop_verdicts import is_secondary
from ctview.analysis.remarks.run_time_costs import RemarkCost, RemarkCosts, run_time_metrics
from ctview.analysis.remarks.source_outline import base_name
from ctview.analysis.tables.grid import Field, Grid
from ctview.model.display import counted, share
from ctview.model.remark import Remark

_KINDS = list(MARKS)


class RankedRemark(NamedTuple):
    """An optimization remark, with its function and the run-time cost of the code it is about."""

    remark: Remark
    function: str | None = None
    cost: RemarkCost = RemarkCost()
    words: str = ""  # shown instead of the remark's message


class Ranking:
    """Sorts optimization remarks: missed ones first, and then by their code's run-time cost."""

    def __init__(self, index: RemarkIndex, wanted: str | None = None) -> None:
        self.index, profile = index, index.profile
        self.metrics = run_time_metrics(profile)
        choices = (wanted, profile.metric, *self.metrics)
        self.metric = next((name for name in choices if name in self.metrics), None)
        self.whole = profile.total.get(self.metric or "")
        self.costs = RemarkCosts(index, self.metric) if self.metric else None

    def row(self, remark: Remark, words: str = "") -> RankedRemark:
        function = self.index.function(remark)
        if self.costs is None:
            return RankedRemark(remark, function, words=words)
        if function is None and len(entries := self.costs.sampled_in(remark)) == 1:
            function = self.index.profile.entries.name[entries[0]]
        return RankedRemark(remark, function, self.costs.of(remark), words)

    def ranked(self, remarks: Iterable[Remark]) -> list[RankedRemark]:
        return sorted(map(self.row, remarks), key=self._rank)

    def shown_and_hidden(self) -> tuple[list[Remark], list[Remark]]:
        """Splits the optimization remarks into (shown by default, shown only on request).

        The second list has duplicates, remarks in system headers, and those on compiler internals.
        """
        parts: tuple[list[Remark], list[Remark]] = [], []
        for remark in self.index.remarks:
            parts[self.index.is_hidden(remark)].append(remark)
        return parts

    def grid(self, *, hidden_too: bool, how_to_ask: str) -> Grid[RankedRemark]:
        shown, hidden = self.shown_and_hidden()
        rows = self.ranked(shown + hidden if hidden_too else shown)
        count = counted(len(hidden), "hidden remark")
        note = f"{count}: bookkeeping, repeats and system headers ({how_to_ask})"
        fields: list[Field[RankedRemark]] = [
            *self.cost_fields(),
            Field("kind", lambda row: row.remark.kind, lambda row: _KINDS.index(row.remark.kind)),
            Field("topic", lambda row: row.remark.topic, needs=120),
            Field("times", _times, lambda row: -row.remark.count, is_number=True, needs=120),
            FILE,
            FUNCTION,
            words_field("remark"),
        ]
        return Grid(fields, rows, note if hidden and not hidden_too else "")

    def cost_fields(self) -> list[Field[RankedRemark]]:
        if not self.metric:
            return []
        return [
            Field(self.metric, self._share, is_number=True, term="cost of a remark"),
            Field("of", lambda row: row.cost.of, needs=130),
        ]

    def _share(self, row: RankedRemark) -> str:
        is_bound = row.cost.of in ("function", "caller") and self.whole
        return ("≤" if is_bound else "") + share(row.cost.value, self.whole)

    def _rank(self, row: RankedRemark) -> tuple[object, ...]:
        """Returns an optimization remark's sort key: missed first, then by run-time cost.

        Among loops of equal cost, the most deeply nested is first.
        """
        remark, costs = row.remark, self.costs
        is_loop = remark.topic == "vectorize" and remark.loop is not None
        cost = row.cost.value if row.cost.value > 0 else 0
        guess: tuple[float, ...] = ()
        if costs and cost:
            spot = self.index.spot(remark)
            lines = {spot, FileLine(spot.file, remark.line or 0)}
            on_lines = sum(map(costs.line_cost, lines))
            is_callers = row.cost.of == "caller"
            guess = -on_lines, -costs.callee_cost(remark), -costs.depth(remark), is_callers
        first = (_KINDS.index(remark.kind), is_secondary(remark), -cost, not is_loop, guess)
        return (*first, remark.file is None, remark.file or "", remark.line or 0)


def place(remark: Remark, spell: Callable[[str], str] = base_name) -> str:
    """Formats a remark's position as `file:line`."""
    return spell(remark.file or "") + (f":{remark.line}" if remark.line else "")


def words_field(label: str) -> Field[RankedRemark]:
    """Returns a table column that shows each optimization remark's message.

    If a row has replacement text in its `words` field, that text is shown instead.
    """
    return Field(label, lambda row: row.words or wording(row.remark))


def _times(row: RankedRemark) -> str:
    return f"{row.remark.count:,}"


FILE: Field[RankedRemark] = Field(
    "file",
    lambda row: place(row.remark),
    lambda row: (row.remark.file or "", row.remark.line or 0),
    lambda row: place(row.remark, str),
)
FUNCTION: Field[RankedRemark] = Field(
    "function", lambda row: short_name(row.function or ""), searched=lambda row: row.function or ""
)
