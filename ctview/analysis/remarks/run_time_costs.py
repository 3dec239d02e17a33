"""Finds the run-time cost of the code that a compiler's optimization remark is about."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from math import nan
from typing import NamedTuple

from ctview.analysis.remarks.function_keys import qualified, signature_of
from ctview.analysis.remarks.index import FileLine, RemarkIndex
from ctview.analysis.remarks.source_outline import base_name, may_be_same_file
from ctview.model.costs import any_known
from ctview.model.profile import Profile
from ctview.model.remark import Remark
from ctview.source.function_names import Signature

_OF_COMPILING = ("passes", "phases", "headers", "instantiations")
_DEEPEST_INLINING = 20


class RemarkCost(NamedTuple):
    """The run-time cost of the code that an optimization remark is about.

    `of` says which code was measured: "loop", "line", "function" or "caller" (the function's
    caller).
    """

    value: float = nan
    of: str = ""  # `loop`, `line`, `function` or `caller`


def run_time_metrics(profile: Profile) -> list[str]:
    """Returns the names of a profile's metrics that measure a running program.

    Returns [] if the profile measures compile time.
    """
    views, own = set(profile.entries.view), profile.entries.costs.own
    if not views.isdisjoint(_OF_COMPILING) or views.isdisjoint(("functions", "lines")):
        return []
    return [metric for metric in profile.metrics if metric in own and any_known(own[metric])]


class RemarkCosts:
    """Looks up the run-time cost of the loop, line or function of each optimization remark.

    Only self costs count. With callees included, the loop in `main` would always come first.
    """

    def __init__(self, index: RemarkIndex, metric: str) -> None:
        self._index, self._profile, self._outlines = index, index.profile, index.outlines
        self._metric, self._own = metric, self._profile.entries.costs.own[metric]
        self._hosts = cache(index.inlining.hosts)
        self._call_depths: dict[str, int] = {}
        self._callers_loops: dict[str, FileLine | None] = {}

    def of(self, remark: Remark) -> RemarkCost:
        spot, outline = self._index.spot(remark), self._outlines.of(remark.file)
        if remark.kind == "missed" and remark.callee and not self._call_may_have_run(remark):
            return RemarkCost()
        if outline.path and spot.file in self._lines:
            if not remark.loop:
                return RemarkCost(self.line_cost(spot), "line")
            # A whole-array statement in Fortran is a loop on one line.
            loop = self._loop_of(spot) if outline.loops_at(spot.line) else spot
            return RemarkCost(self._loop_costs.get(loop or spot, 0.0), "loop")
        if self._lines and not remark.line:  # its whole function would outrank every loop in it
            return RemarkCost()
        if entries := set(self._functions_of(remark)):
            return RemarkCost(self._sum(entries), "function")
        calls, seen = self._calls_in_source(remark), set()
        while calls:
            if (call := calls.pop()) not in seen:
                seen.add(call)
                entries.update(self._functions_of(call))
                calls += self._calls_in_source(call)
        return RemarkCost(self._sum(entries), "caller") if entries else RemarkCost()

    def callee_cost(self, remark: Remark) -> float:
        return self._sum(set(self._callees(remark)))

    def line_cost(self, spot: FileLine) -> float:
        return self._sum(set(self._lines.get(spot.file, {}).get(spot.line, ())))

    def depth(self, remark: Remark, budget: int = _DEEPEST_INLINING) -> int:
        """Returns how many loops enclose the source line of an optimization remark.

        If the line's function was inlined, the loops around the call site count too. If there are
        several call sites, the most deeply nested one is used. `budget` limits how many levels of
        inlining are followed.
        """
        own = len(self._outlines.of(remark.file).loops_at(remark.loop or remark.line))
        function = self._index.key(self._index.written_in(remark) or "")
        if function not in self._call_depths and budget:
            self._call_depths[function] = 0
            calls = self._index.inlining.copies_of.get(function) or self._calls_in_source(remark)
            depths = (self.depth(call, budget - 1) for call in calls)
            self._call_depths[function] = max(depths, default=0)
        return own + self._call_depths.get(function, 0)

    def sampled_in(self, remark: Remark) -> list[int]:
        """Returns the functions in which the profiler sampled an optimization remark's source line.

        They are indexes in `profile.entries`. Inlining can put one line in several functions.
        """
        spot = self._index.spot(remark)
        lines = self._lines.get(spot.file, {})
        entries = [*lines.get(spot.line, ()), *lines.get(remark.line or 0, ())]
        return sorted({function for line in entries for function in self._parents.get(line, ())})

    def _callees(self, remark: Remark) -> list[int]:
        return self._functions.get(self._index.key(remark.callee), []) if remark.callee else []

    def _call_may_have_run(self, remark: Remark) -> bool:
        """Returns whether the call in an inlining remark might have executed in the profiled run.

        Returns False if the profile lists functions but not the callee. Also returns False if the
        callee was called only from other lines. Samples on the remark's line do not prove that the
        call ran, because the line may contain other code.
        """
        if not (callees := self._callees(remark)):
            return not self._functions
        spot = self._index.spot(remark)
        callers = {line for callee in callees for line in self._calling_lines.get(callee, ())}
        if not callers or spot.file not in self._lines:
            return True
        return not callers.isdisjoint(self._lines[spot.file].get(spot.line, ()))

    def _calls_in_source(self, remark: Remark) -> list[Remark]:
        """Guesses where a function was inlined, if the compiler did not report the inlining.

        The function is the one that contains the line of `remark`. This method searches the source
        for calls of that function, and returns a synthetic "inlined" remark for each calling line.
        Returns [] if the function appears in the profile, or if the compiler refused to inline one
        of its calls. In both cases, the function was probably not inlined.
        """
        index, outline = self._index, self._outlines.of(remark.file)
        defined = outline.functions_at(remark.loop or remark.line)
        keys = {index.key(qualified(definition.signature)) for definition in defined}
        if not keys or any(k in self._functions or k in index.inlining.refused_of for k in keys):
            return []
        lines = outline.calls_of(defined[-1].signature.name)
        return [Remark("passed", "inline", "", remark.file, line) for line in lines]

    def _entries(self, view: str) -> Iterator[int]:
        """Yields the index in `profile.entries` of each row of the table `view`, such as "lines".

        Rows that a filter hides are included.
        """
        return (entry for entry, its in enumerate(self._profile.entries.view) if its == view)

    def _sum(self, entries: set[int]) -> float:
        return sum(self._own[entry] for entry in entries if self._own[entry] > 0)

    @cached_property
    def _lines(self) -> dict[str, dict[int, list[int]]]:
        """Returns the profiled lines, as {file: {line number: indexes in `profile.entries`}}.

        Only files that have optimization remarks are included.
        """
        namesakes = defaultdict(list)
        for file in self._index.files:
            namesakes[base_name(file)].append(file)

        @cache
        def identity(file: str | None) -> str | None:
            others = namesakes.get(base_name(file or ""))
            return self._outlines.among(file, others) if file and others else None

        entries = self._profile.entries
        lines: dict[str, dict[int, list[int]]] = {}
        for entry in self._entries("lines"):
            if entries.line[entry] and (ours := identity(entries.file[entry])):
                lines.setdefault(ours, {}).setdefault(entries.line[entry], []).append(entry)
        return lines

    @cached_property
    def _reported_loops(self) -> dict[tuple[str, range], FileLine]:
        """Returns the loops that have a vectorization remark.

        Each key is (file, the loop's range of lines), and each value is the loop's first line. A
        loop that was completely unrolled is not included.
        """
        loops = {}
        for spot, verdict in self._index.verdicts.items():
            around = self._outlines.of(verdict.representative.file).loops_at(spot.line)
            if around and (verdict.state or verdict.outcome.startswith(("its", "only"))):
                loops[spot.file, around[-1]] = FileLine(spot.file, around[-1].start)
        return loops

    @cached_property
    def _loop_costs(self) -> dict[FileLine, float]:
        costs: defaultdict[FileLine, float] = defaultdict(float)
        spots = {}
        for file, lines in self._lines.items():
            for line, entries in lines.items():
                spot = FileLine(file, line)
                costs[self._loop_of(spot) or spot] += self.line_cost(spot)
                spots.update(dict.fromkeys(entries, spot))
        for entry, calls, cost in self._inlined_lines():
            own = spots.get(entry)
            loops = (self._loop_of(spots[call]) for call in calls if call in spots)
            if not (own and self._loop_of(own)) and (loop := next(filter(None, loops), None)):
                costs[loop] += cost
                if own:
                    costs[own] -= cost
        return costs

    def _inlined_lines(self) -> Iterator[tuple[int, list[int], float]]:
        """Yields (line, call sites, self cost) for each sampled source line in inlined code.

        The call sites are the chain of inlined calls that leads to the line, the innermost call
        first. The line and the call sites are indexes in `profile.entries`.
        """
        stacks, views = self._profile.stacks, self._profile.entries.view
        if not stacks.inlined or self._metric not in stacks.own:
            return
        forest, inlined = self._profile.forest, set(stacks.inlined)
        nodes = (forest.view == forest.codes["lines"]).nonzero()[0]
        own = forest.own(nodes)[self._metric]
        for node, cost in zip(nodes.tolist(), own.tolist(), strict=True):
            calls, at = [], node
            while cost > 0 and stacks.up[at]:
                at -= stacks.up[at]
                if views[stacks.entry[at]] == "lines":
                    calls.append(stacks.entry[at])
                elif at not in inlined:
                    break
            if calls:
                yield stacks.entry[node], calls, cost

    def _loop_of(self, spot: FileLine, budget: int = _DEEPEST_INLINING) -> FileLine | None:
        """Returns the first line of the loop that is charged with the cost of the line `spot`.

        Usually this is a loop around `spot`. It can instead be a loop in a caller, if the function
        containing `spot` was inlined only into that loop. Returns None if there is no loop.
        `budget` limits how many levels of inlining are followed.
        """
        index, outline = self._index, self._outlines.of(spot.file)
        around = outline.loops_at(spot.line)
        for lines in reversed(around):
            if judged := self._reported_loops.get((spot.file, lines)):
                return judged
        if not around and spot in index.verdicts:
            return spot
        defined = outline.functions_at(spot.line)
        function = index.key(qualified(defined[-1].signature)) if defined else ""
        if function not in self._callers_loops and budget:
            self._callers_loops[function] = None
            calls = index.inlining.copies_of.get(function, ())
            loops = {self._loop_of(index.spot(call), budget - 1) for call in calls}
            if len(loops) == 1 and not index.inlining.refused_of.get(function):
                self._callers_loops[function] = loops.pop()
        innermost = FileLine(spot.file, around[-1].start) if around else None
        return self._callers_loops.get(function) or innermost

    def _functions_of(self, remark: Remark) -> Iterator[int]:
        """Yields the profiled functions that contain the code that an optimization remark is about.

        These are the remark's own function and the callers that inlined that function. Each is an
        index in `profile.entries`.
        """
        index = self._index
        if remark.function:
            named = [(remark.function, signature_of(remark.function))]
        else:
            defined = self._outlines.of(remark.file).functions_at(remark.loop or remark.line)
            named = [(qualified(function.signature), function.signature) for function in defined]
        if not named:
            yield from self.sampled_in(remark)
        for name, signature in named:
            key = index.key(name)
            yield from self._best_fits(key, signature, None if remark.function else remark.file)
            # A compiler that names the function has a remark for each copy.
            for host in self._hosts(key) - {key} if not remark.function else ():
                yield from self._functions.get(host, ())

    def _best_fits(self, key: str, signature: Signature | None, file: str | None) -> list[int]:
        """Returns the profiled functions with the normalized name `key`.

        Each function is an index in `profile.entries`. Several functions can have the same name,
        such as overloads. In that case, only the best matches for `file` and `signature` are
        returned.
        """
        entries, matches = self._profile.entries, self._functions.get(key, [])
        if len(matches) > 1 and file:
            matches = [
                e for e in matches if may_be_same_file(entries.file[e] or file, file)
            ] or matches
        if len(matches) < 2 or signature is None:
            return matches
        theirs = {entry: signature_of(entries.name[entry]) for entry in matches}
        fits = {entry: (other and other.fit(signature)) or () for entry, other in theirs.items()}
        return [entry for entry in matches if fits[entry] == max(fits.values())]

    @cached_property
    def _functions(self) -> dict[str, list[int]]:
        by_key = defaultdict(list)
        for entry in self._entries("functions"):
            by_key[self._index.key(self._profile.entries.name[entry])].append(entry)
        return by_key

    @cached_property
    def _parents(self) -> dict[int, set[int]]:
        """Maps each profiled source line to the functions that contain it.

        Lines and functions are indexes in `profile.entries`.
        """
        return self._above("lines", "functions")

    @cached_property
    def _calling_lines(self) -> dict[int, set[int]]:
        """Maps each profiled function to the source lines that call it, where those are known.

        Functions and lines are indexes in `profile.entries`.
        """
        return self._above("functions", "lines")

    def _above(self, view: str, parent_view: str) -> dict[int, set[int]]:
        profile, views = self._profile, self._profile.entries.view
        pairs = list(zip(profile.edges.left, profile.edges.right, strict=True))
        entry, up = profile.stacks.entry, profile.stacks.up
        pairs += {(entry[node - step], entry[node]) for node, step in enumerate(up) if step}
        parents = defaultdict(set)
        for parent, child in pairs:
            if (views[parent], views[child]) == (parent_view, view):
                parents[child].add(parent)
        return parents
