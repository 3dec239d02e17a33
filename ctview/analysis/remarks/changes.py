"""Compares compilers' optimization reports, to show which optimizations were lost or gained."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ctview.analysis.remarks.function_keys import short_name
from ctview.analysis.remarks.index import RemarkIndex
from ctview.analysis.remarks.loop_verdicts import (
    PARTLY,
    REPLACED,
    VECTORIZED,
    LoopVerdict,
    stable_words,
)
from ctview.analysis.remarks.match_loops import LoopPosition, match_loops
from ctview.analysis.remarks.ranking import place
from ctview.analysis.remarks.source_outline import base_name
from ctview.analysis.tables.grid import Field, Grid
from ctview.model.display import counted
from ctview.model.remark import Remark

_STATUSES = ("lost", "gained", "changed")
_NO_REMARK = "no remark"


class Decision(NamedTuple):
    """What the optimizer did with a loop, call or function in one report."""

    words: str = _NO_REMARK
    reason: str = ""
    success: float = 0
    remark: Remark | None = None


class Change(NamedTuple):
    """A loop, call or other optimization that the compiler handled differently in two reports."""

    topic: str  # `loop`, `inline` or another pass
    subject: str
    function: str | None
    old: Decision
    new: Decision
    side: int = 1  # which input is the new one

    @property
    def remark(self) -> Remark:
        remark = self.new.remark or self.old.remark
        assert remark
        return remark

    @property
    def status(self) -> str:
        gain = self.new.success - self.old.success
        return "gained" if gain > 0 else "lost" if gain < 0 else "changed"

    def __str__(self) -> str:
        old, new = self.old, self.new
        before = f"{old.words} ({old.reason})" if old.words == new.words else old.words
        return f"{self.subject}: {before} → {new.words}" + (new.reason and f" ({new.reason})")


def changes(indexes: Sequence[RemarkIndex]) -> list[Change]:
    """Compares the first optimization report with each later one, and returns the differences.

    The differences are grouped by the later report. Within a group, lost optimizations come first.
    """
    found = [
        change._replace(side=side)
        for side, index in enumerate(indexes[1:], 1)
        for change in _ReportPair(indexes[0], index).changes()
    ]
    return sorted(found, key=lambda c: (c.side, _STATUSES.index(c.status), c.topic != "loop"))


def change_grid(found: Sequence[Change], inputs: Sequence[str]) -> Grid[Change]:
    """Returns the table of optimizations that differ between optimization reports.

    `inputs` names the reports. If there are more than two, a column says which one each row is
    from.
    """
    fields: list[Field[Change]] = [
        Field("status", lambda change: change.status),
        Field(
            "file", lambda c: place(c.remark), lambda c: (c.remark.file or "", c.remark.line or 0)
        ),
        Field("function", lambda change: short_name(change.function or "")),
        Field("change", str),
    ]
    if len(inputs) > 2:
        fields.insert(0, Field("input", lambda change: inputs[change.side]))
    return Grid(fields, found, "" if found else "The optimizer's decisions did not change.")


def tally(found: Sequence[Change]) -> str:
    """Returns a line such as `optimizations: 2 lost, 1 gained`."""
    counts = Counter(change.status for change in found)
    parts = [f"{counts[status]:,} {status}" for status in _STATUSES if counts[status]]
    return "optimizations: " + (", ".join(parts) or "no change")


class _ReportPair:
    def __init__(self, old: RemarkIndex, new: RemarkIndex) -> None:
        self._sides = old, new
        self._renamed = _renamed(old, new)
        # Text reports name the function only for inlining. Optimization records always name it.
        self._both_name_functions = all(
            remark.function for side in self._sides for remark in side.remarks if _is_other(remark)
        )

    def changes(self) -> Iterator[Change]:
        yield from self._loops()
        yield from self._grouped_changes(self._call, _call_decision)
        yield from self._grouped_changes(self._other, _other_decision)

    def _file(self, side: int, remark: Remark) -> str:
        file = remark.file or ""
        return file if side else self._renamed.get(file, file)

    def _loops(self) -> Iterator[Change]:
        files: defaultdict[str, tuple[list[LoopVerdict], ...]] = defaultdict(lambda: ([], []))
        for side, index in enumerate(self._sides):
            for _, verdict in sorted(index.verdicts.items()):
                files[self._file(side, verdict.representative)][side].append(verdict)
        for _, loops in sorted(files.items()):
            for old, new in self._by_function(loops):
                pairs = dict(match_loops(list(map(_position, old)), list(map(_position, new))))
                added = sorted(set(range(len(new))) - set(pairs.values()))
                paired: list[tuple[LoopVerdict | None, LoopVerdict | None]]
                paired = [
                    (loop, new[pairs[i]] if i in pairs else None) for i, loop in enumerate(old)
                ]
                paired += [(None, new[j]) for j in added]
                for both in paired:
                    before, after = map(_loop_decision, both)
                    if _stable_text(before) != _stable_text(after) and not self._is_stray(both):
                        yield self._change("loop", "loop", before, after)

    def _is_stray(self, verdicts: Sequence[LoopVerdict | None]) -> bool:
        """Returns whether a loop's remarks point to a source line that has no loop.

        GCC sometimes reports unrolling at the wrong line. `verdicts` describes the loop in the old
        and the new report. An item is None if that report lacks the loop. Returns True only if the
        line is wrong in every report that has the loop.

        The source on disk might match just one of the two reports. That is why this check runs
        after the old and new loops are paired.
        """
        sides = zip(self._sides, verdicts, strict=True)
        return all(index.is_stray(loop) for index, loop in sides if loop)

    def _by_function(self, loops: Sequence[list[LoopVerdict]]) -> list[Sequence[list[LoopVerdict]]]:
        """Groups one file's loops by function, so that old and new loops are compared within each.

        `loops` is [the old report's loops, the new report's loops]. The result has one such pair
        per function. Grouping needs both versions of the source on disk, and a known function for
        every loop. Without those, the result is `[loops]`.
        """
        sides = list(zip(self._sides, loops, strict=True))
        paths = {
            s.outlines.path(side_loops[0].representative.file)
            for s, side_loops in sides
            if side_loops
        }
        has_own_source = len(paths) == 2 and None not in paths
        groups: defaultdict[str, tuple[list[LoopVerdict], ...]] = defaultdict(lambda: ([], []))
        for side, (index, verdicts) in enumerate(sides):
            for verdict in verdicts:
                name = index.written_in(verdict.representative) if has_own_source else None
                if name is None:
                    return [loops]
                groups[index.key(name)][side].append(verdict)
        return list(groups.values())

    def _grouped_changes(
        self,
        key: Callable[[int, Remark], tuple[str, ...] | None],
        decision: Callable[[list[Remark]], Decision],
    ) -> Iterator[Change]:
        groups: defaultdict[tuple[str, ...], tuple[list[Remark], ...]]
        groups = defaultdict(lambda: ([], []))
        for side, index in enumerate(self._sides):
            for remark in index.remarks:
                if not index.is_hidden(remark) and (group := key(side, remark)):
                    groups[group][side].append(remark)
        for _, sides in sorted(groups.items()):
            old, new = (decision(said) if said else Decision() for said in sides)
            if old.words != new.words:
                remark = (sides[1] or sides[0])[0]
                subject = f"call of {short_name(remark.callee)}" if remark.callee else remark.topic
                yield self._change(remark.topic, subject, old, new)

    def _call(self, side: int, remark: Remark) -> tuple[str, ...] | None:
        if remark.topic != "inline" or remark.kind == "analysis" or not remark.callee:
            return None
        names = (self._sides[side].key(name or "") for name in (remark.function, remark.callee))
        return (self._file(side, remark), *names)

    def _other(self, side: int, remark: Remark) -> tuple[str, ...] | None:
        if not _is_other(remark):
            return None
        function = remark.function if self._both_name_functions else None
        return self._file(side, remark), self._sides[side].key(function or ""), remark.topic

    def _change(self, topic: str, subject: str, old: Decision, new: Decision) -> Change:
        change = Change(topic, subject, None, old, new)
        index, remark = self._sides[new.remark is not None], change.remark
        if topic != "loop":
            return change._replace(function=remark.function)
        # The source on disk is more likely the new one, whose lines the old report does not fit.
        is_stale = new.remark is None and index.is_stale(remark)
        return change._replace(function=remark.function if is_stale else index.function(remark))


def _renamed(old: RemarkIndex, new: RemarkIndex) -> dict[str, str]:
    """Guesses the files renamed between two optimization reports, as {old path: new path}.

    Files with the same base name are paired first. If each report then has exactly one unpaired
    file, those two are paired as well.
    """
    gone, come = (
        {remark.file for remark in a.remarks if remark.file and not a.is_system(remark)} - b.files
        for a, b in ((old, new), (new, old))
    )
    renamed = {}
    for name_of in (base_name, lambda file: ""):
        before, after = (Counter(map(name_of, files)) for files in (gone, come))
        named = {name_of(file): file for file in come}
        for file in [f for f in gone if before[name_of(f)] == after[name_of(f)] == 1]:
            renamed[file] = named[name_of(file)]
            gone.remove(file)
            come.remove(renamed[file])
    return renamed


def _position(verdict: LoopVerdict) -> LoopPosition:
    remark = verdict.representative
    return LoopPosition(remark.loop or 0, remark.column, _stable_text(_loop_decision(verdict)))


def _stable_text(decision: Decision) -> str:
    return f"{decision.words} {stable_words(decision.reason)}"


def _loop_decision(verdict: LoopVerdict | None) -> Decision:
    if verdict is None:
        return Decision()
    success = {VECTORIZED: 1, PARTLY: 0.5}.get(verdict.state, REPLACED in verdict.details)
    return Decision(verdict.outcome, "; ".join(verdict.reasons), success, verdict.representative)


def _call_decision(calls: list[Remark]) -> Decision:
    refused = [call for call in calls if call.kind == "missed"]
    words = "not inlined" if len(refused) == len(calls) else "inlined"
    success = float(words == "inlined")
    if 0 < len(refused) < len(calls):
        words, success = "inlined at some calls", 0.5
    representative = (refused or calls)[0]
    return Decision(words, representative.reason or "", success, representative)


def _is_other(remark: Remark) -> bool:
    return remark.kind == "passed" and not (
        remark.loop or remark.bookkeeping or remark.topic == "inline"
    )


def _other_decision(remarks: list[Remark]) -> Decision:
    places = len({(remark.line, remark.column) for remark in remarks})
    return Decision(f"done in {counted(places, 'place')}", remark=remarks[0])
