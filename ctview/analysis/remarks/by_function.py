"""Builds the tables of vectorized loops and inlined calls for each function."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from ctview.analysis.remarks.function_keys import short_name
from ctview.analysis.remarks.index import FileLine
from ctview.analysis.remarks.loop_verdicts import VECTORIZED, verdict
from ctview.analysis.remarks.ranking import FILE, FUNCTION, RankedRemark, Ranking, words_field
from ctview.analysis.tables.grid import Field, Grid
from ctview.model.remark import Remark


class FunctionSummary(NamedTuple):
    """Counts the loop vectorizations and inlinings that succeeded or failed in one function."""

    name: str
    counts: tuple[int, ...]  # one for each of _COUNTED
    remark: Remark  # any remark in the function, to locate its source


_COUNTED = ("not vectorized", "vectorized", "not inlined", "inlined")


class FunctionRemarks:
    """Groups optimization remarks by function: which loops were vectorized, which calls inlined."""

    def __init__(self, ranking: Ranking) -> None:
        self._ranking, self._index = ranking, ranking.index

    def grid(self) -> Grid[FunctionSummary]:
        index, inlining = self._index, self._index.inlining
        first: dict[str, tuple[str, Remark]] = {}
        for remark in self._ranking.shown_and_hidden()[0]:
            for name in filter(None, (remark.function, index.written_in(remark))):
                first.setdefault(index.key(name), (name, remark))
        rows = []
        for key, (name, remark) in first.items():
            loops = [verdict(said) for said in self._loops.get(key, {}).values()]
            counts = (
                sum(loop.is_missed for loop in loops),
                sum(loop.state == VECTORIZED for loop in loops),
                *(len(calls.get(key, ())) for calls in (inlining.refused_in, inlining.into)),
            )
            rows.append(FunctionSummary(short_name(name), counts, remark))
        rows.sort(key=lambda row: row.counts, reverse=True)
        fields = [_count_field(number) for number in range(len(_COUNTED))]
        return Grid([*fields, Field("function", lambda row: row.name)], rows)

    def tables_of(self, name: str) -> dict[str, Grid[RankedRemark]]:
        """Returns {title: table} for the tables that show how the compiler optimized one function.

        The titles are "Loops", "Inlined here", "Not inlined" and "Inlined into". Empty tables are
        left out.
        """
        key, inlining, row = self._index.key(name), self._index.inlining, self._ranking.row
        verdicts = [verdict(said) for _, said in sorted(self._loops.get(key, {}).items())]
        loops = [row(loop.representative, str(loop)) for loop in verdicts]
        refused = dict.fromkeys(
            [*inlining.refused_in.get(key, ()), *inlining.refused_of.get(key, ())]
        )
        copies = [row(e, e.function or "") for e in inlining.copies_of.get(key, ())]
        costs = self._ranking.cost_fields()
        grids = {
            "Loops": Grid([FILE, *map(_by_cost, costs), words_field("verdict")], loops),
            "Inlined here": self._tree(key),
            "Not inlined": Grid(
                [FILE, FUNCTION, words_field("callee, and why")],
                _in_order(row(e, f"{short_name(e.callee or '')}: {_why(e)}") for e in refused),
            ),
            "Inlined into": Grid([FILE, words_field("caller")], _in_order(copies)),
        }
        return {title: grid for title, grid in grids.items() if grid.rows}

    def _tree(self, key: str) -> Grid[RankedRemark]:
        is_intel = any("intel" in name for name in self._index.profile.formats)
        calls = list(self._index.inlining.tree(key, bottom_up=not is_intel))
        listed = [(depth, call) for depth, call in calls if call]
        note = (
            f"only the first {len(listed):,} calls are listed" if len(listed) < len(calls) else ""
        )
        # The instances of a template make the same call over and over.
        runs = groupby(listed, lambda node: (node[0], node[1].callee, node[1].file, node[1].line))
        rows = [_branch(key[0], [call for _, call in run]) for key, run in runs]
        return Grid([FILE, words_field("callee")], rows, note)

    @cached_property
    def _loops(self) -> dict[str, dict[FileLine, list[Remark]]]:
        """Maps each function's normalized name to its loops, as {source line: remarks}.

        Loops that were inlined into the function count too.
        """
        index = self._index
        loops: dict[str, dict[FileLine, list[Remark]]] = defaultdict(dict)
        for spot, remarks in index.loops.items():
            for remark in () if index.is_stray(index.verdicts[spot]) else remarks:
                names = filter(None, (remark.function, index.written_in(remark)))
                for key in set(map(index.key, names)):
                    loops[key].setdefault(spot, []).append(remark)
        return loops


def _branch(depth: int, calls: list[Remark]) -> RankedRemark:
    call = replace(calls[0], count=sum(remark.count for remark in calls))
    indent = "  " * (depth - 1) + "└ " if depth else ""
    return RankedRemark(calls[0], call.function, words=indent + _callee(call))


def _count_field(number: int) -> Field[FunctionSummary]:
    return Field(
        _COUNTED[number],
        lambda row: f"{row.counts[number] or ''}",
        lambda row: -row.counts[number],
        is_number=True,
    )


def _by_cost(field: Field[RankedRemark]) -> Field[RankedRemark]:
    order = (lambda row: -max(0, row.cost.value)) if field.is_number else None
    return Field(field.label, field.text, order, is_number=field.is_number, term=field.term)


def _callee(call: Remark) -> str:
    return (call.callee or "") + (f" ({call.count:,} times)" if call.count > 1 else "")


def _why(call: Remark) -> str:
    return call.reason or "no reason given"


def _in_order(rows: Iterable[RankedRemark]) -> list[RankedRemark]:
    return sorted(rows, key=lambda row: (row.remark.file or "", row.remark.line or 0))
