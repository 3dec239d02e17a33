"""Turns callgrind's costs into functions, lines and the edges between them."""

import posixpath
from collections import Counter, defaultdict
from functools import cache

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.profile import Profile
from ctview.parsers.call_cycles import find_cycles
from ctview.parsers.callgrind.records import Counts, Function, Line, Run, add_to
from ctview.parsers.template_brackets import open_angles
from ctview.source.demangle import demangle
from ctview.toolchain.languages import UNITS, suffix_of

_UNKNOWN = ("", "???")
_SOURCE_SUFFIXES = (*UNITS, ".rs")
_NO_COSTS = "a Callgrind file with no costs in it: it is cut short"
_NOTHING_COUNTED = (
    "a Callgrind file in which nothing was counted; if it is the only part, check "
    "--toggle-collect, --collect-atstart and --instr-atstart"
)


def build_profile(run: Run, name: str) -> Profile:
    stated = run.stated.get("totals") or run.stated.get("summary")
    if not run.own:
        raise ParseError(name, _NOTHING_COUNTED if stated and not any(stated) else _NO_COSTS)
    builder = ProfileBuilder("callgrind")
    summed = [sum(column) for column in zip(*run.own.values(), strict=True)]
    for number in run.unread:
        builder.warn(f"{name}:{number}: not a line of callgrind's, so it is left out")
    if stated is None:
        builder.warn(f"{name}: it states no total, so it may be cut short")
    elif stated != summed:
        event, said, found = next(
            each for each in zip(run.events, stated, summed, strict=True) if each[1] != each[2]
        )
        builder.warn(f"{name}: {event} adds up to {found:,}, not {said:,}: it is cut or damaged")
    _Graph(builder, run, list(map(max, summed, stated or summed))).add_rows()
    profile = builder.build()
    timing = (event for event in run.events if event.lower().startswith(("time", "cycles")))
    profile.first_metric = next(timing, run.events[0])
    return profile


def _homes(run: Run) -> dict[str, str]:
    """Returns each function's own file. Cachegrind also lists it under every inlined header."""
    files: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for line, costs in run.own.items():
        files[line.function.name][line.function.file] += costs[0]
    homes = {}
    for name, costs_by_file in files.items():
        sources = [file for file in costs_by_file if suffix_of(file) in _SOURCE_SUFFIXES]
        if len(sources) < 2 and name not in _UNKNOWN:
            homes[name] = sources[0] if sources else costs_by_file.most_common(1)[0][0]
    return homes


def split_level(name: str) -> tuple[str, bool]:
    """Returns the function in `name'2` or `name'caller`, and whether it is a recursive call."""
    base, _, context = name.partition("'")
    if not (base and context) or open_angles(base) > 0 or base.count("(") > base.count(")"):
        return name, False
    return base, context.partition("'")[0].isdigit()


class _Graph:
    """Adds a run's functions, calls and lines to a profile.

    Callgrind names a function `f'2` while `f` is on the stack, so the inclusive cost of plain `f`
    counts recursion once.
    """

    def __init__(self, builder: ProfileBuilder, run: Run, whole: Counts) -> None:
        self._builder, self._run, self._whole = builder, run, whole
        self._unit = builder.add_unit(run.command, self._values(whole))
        self._homes = {} if run.calls else _homes(run)
        self._objects: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._function = cache(self._find_function)
        calls = [(self._function(line.function), self._function(to)) for line, to in run.calls]
        self._marks_levels = any(deeper for _, (_, deeper) in calls)
        pairs = {(caller, callee) for (caller, _), (callee, _) in calls}
        self._cycles = find_cycles(pairs)

    def add_rows(self) -> None:
        self._add_functions()
        self._add_calls()
        self._add_lines()

    def _values(self, counts: Counts | None) -> dict[str, float]:
        if counts is None:
            return {}
        return dict(zip(self._run.events, map(min, counts, self._whole), strict=True))

    def _find_function(self, function: Function) -> tuple[int, bool]:
        """Returns its row, and whether this is a deeper level of recursion."""
        name, deeper = split_level(function.name)
        file = self._homes.get(function.name, function.file)
        objects = self._objects[name, file]
        if function.object not in objects:
            objects.append(function.object)
        entry = self._builder.entry(
            "functions",
            "(unknown code)" if name in _UNKNOWN else demangle(name),
            file=None if file in _UNKNOWN else file,
            copy=objects.index(function.object),
        )
        if function.object not in _UNKNOWN:
            self._builder.note(entry, f"In {posixpath.basename(function.object)}.")
        return entry, deeper

    def _add_functions(self) -> None:
        own: dict[int, Counts] = {}
        total: dict[int, Counts] = {}
        called: Counter[int] = Counter()
        for line, costs in self._run.own.items():
            entry, deeper = self._function(line.function)
            add_to(own, entry, costs)
            if not deeper:
                add_to(total, entry, costs)
        for (line, to), (count, *costs) in self._run.calls.items():
            caller, callee = self._function(line.function), self._function(to)
            called[callee[0]] += count
            if not caller[1] and callee != caller:
                add_to(total, caller[0], costs)
        nothing = [0] * len(self._whole)
        for entry in own.keys() | total.keys() | called.keys():
            inclusive = None
            if entry in self._cycles and not self._marks_levels:
                self._builder.note(entry, "It is in a cycle of calls, so its total is unknown.")
            elif self._run.calls and entry in total:
                inclusive = list(map(max, total[entry], own.get(entry, nothing)))
            self._builder.add(
                entry,
                self._unit,
                own=self._values(own.get(entry, nothing)),
                total=self._values(inclusive),
                count=called.get(entry),
            )

    def _may_nest(self, caller: tuple[int, bool], callee: tuple[int, bool]) -> bool:
        """Says whether such a call can be made while another like it is going on."""
        is_outermost = self._marks_levels and not (caller[1] and callee[1])
        return self._comes_back(caller[0], callee[0]) and not is_outermost

    def _comes_back(self, caller: int, callee: int) -> bool:
        return caller == callee or self._cycles.get(caller, -1) == self._cycles.get(callee)

    def _add_calls(self) -> None:
        counts: Counter[tuple[int, int]] = Counter()
        totals: dict[tuple[int, int], Counts] = {}
        for (line, to), (count, *costs) in self._run.calls.items():
            caller, callee = self._function(line.function), self._function(to)
            counts[caller[0], callee[0]] += count
            if caller[0] != callee[0] and not self._may_nest(caller, callee):
                add_to(totals, (caller[0], callee[0]), costs)
        for pair, count in counts.items():
            self._builder.link(*pair, total=self._values(totals.get(pair)), count=count)

    def _add_lines(self) -> None:
        """Adds the lines. A line's total holds its calls, unless they may come back to it."""
        own: dict[tuple[int, int], Counts] = {}
        total: dict[tuple[int, int], Counts] = {}
        unsure = set()
        for line, costs in self._run.own.items():
            if key := self._line_key(line):
                add_to(own, key, costs)
                add_to(total, key, costs)
        callers: defaultdict[int, set[int]] = defaultdict(set)
        for (line, to), (_, *costs) in self._run.calls.items():
            if key := self._line_key(line):
                add_to(total, key, costs)
                callers[key[1]].add(key[0])
                if self._comes_back(key[0], self._function(to)[0]):
                    unsure.add(key)
        unsure_rows = {row for _, row in unsure} | {r for r in callers if len(callers[r]) > 1}
        for key, costs in total.items():
            function, row = key
            self_cost = self._values(own.get(key, [0] * len(costs)))
            inclusive = self._values(costs if self._run.calls and key not in unsure else None)
            self._builder.link(function, row, own=self_cost, total=inclusive)
            of_row = {} if row in unsure_rows else inclusive
            self._builder.add(row, self._unit, own=self_cost, total=of_row)

    def _line_key(self, line: Line) -> tuple[int, int] | None:
        """Returns the rows of the function and of the line."""
        if line.file in _UNKNOWN or not line.number:
            return None
        name = f"{posixpath.basename(line.file)}:{line.number}"
        row = self._builder.entry("lines", name, file=line.file, line=line.number)
        return self._function(line.function)[0], row
