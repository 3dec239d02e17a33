"""Parses the output files of Valgrind's Callgrind and Cachegrind."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypeVar

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.profile import Profile
from ctview.parsers.call_cycles import find_cycles
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import line_entry
from ctview.parsers.text_helpers import open_angles, open_parentheses
from ctview.source.demangle import demangle
from ctview.toolchain.languages import UNITS, suffix_of

Counts = list[int]  # one for each event
_Key = TypeVar("_Key", bound=Hashable)

_NAME_SPACES = {
    **dict.fromkeys(("fn", "cfn", "jfn"), "function"),
    **dict.fromkeys(("fl", "fi", "fe", "cfi", "cfl", "jfi"), "file"),
    **dict.fromkeys(("ob", "cob"), "object"),
}
_NUMBERED = re.compile(r"\(([0-9]{1,12})\)\s*+(.*)")
_HEADER = re.compile(r"([a-z]{1,12}):(.*)")
_COST_START = frozenset("0123456789+-*")
_MOST_EVENTS = 200

_UNKNOWN = ("", "???")
_SOURCE_SUFFIXES = (*UNITS, ".rs")
_IN_CYCLE = "This function is mutually recursive, so its total cost, with callees, is unknown."
_NO_COSTS = "the Callgrind file has no cost lines; it seems to be cut short"
_NOTHING_COUNTED = (
    "nothing was counted in this Callgrind file; if the run wrote no other file, check "
    "--toggle-collect, --collect-atstart and --instr-atstart"
)


class Function(NamedTuple):
    object: str
    file: str
    name: str  # with any `'2` for deeper recursion


class CostLine(NamedTuple):
    function: Function
    file: str  # the function's own file, unless the code was inlined
    number: int


@dataclass
class CallgrindRun:
    events: list[str] = field(default_factory=list)
    command: str | None = None
    own: dict[CostLine, Counts] = field(default_factory=dict)
    # the number of calls, then the costs
    calls: dict[tuple[CostLine, Function], Counts] = field(default_factory=dict)
    stated: dict[str, Counts] = field(default_factory=dict)  # the `summary` and `totals` lines
    unread: list[int] = field(default_factory=list)  # numbers of the first invalid lines


def add_to(table: dict[_Key, Counts], key: _Key, counts: Sequence[int]) -> None:
    if (sums := table.get(key)) is None:
        table[key] = list(counts)
    else:
        table[key] = [before + count for before, count in zip(sums, counts, strict=True)]


def read_run(source: Input) -> CallgrindRun:
    reader = _Reader(source.name)
    for number, line in source.lines():
        if (line := line.strip()) and line[0] != "#":
            try:
                reader.read(line, number)
            except ValueError:
                reader.skip(number)
    return reader.run


def _number(text: str) -> int:
    value = 0 if text == "." else int(text, 16 if "x" in text else 10)
    if not 0 <= value < 1 << 64:
        raise ValueError(text)
    return value


class _Reader:
    def __init__(self, name: str) -> None:
        self.run, self._name = CallgrindRun(), name
        self._names: dict[tuple[str, str], str] = {}
        self._current: dict[str, str] = {}  # the latest `ob`, `fl`, `cfn` and so on
        self._function: Function | None = None
        self._file = ""
        self._positions, self._line = ["line"], 0
        self._calls: int | None = None  # set while the next cost line is that of a call

    def skip(self, number: int) -> None:
        if self._function and len(self.run.unread) < 3:
            self.run.unread.append(number)

    def read(self, line: str, number: int) -> None:
        if line[0] in _COST_START:
            if self._function:
                self._read_costs(self._function, line.split())
            return
        key, equals, value = line.partition("=")
        if equals and key in _NAME_SPACES:
            self._read_name(key, " ".join(value.split()))
        elif equals and key == "calls":
            self._calls = 0  # even if the count is damaged, the next line is not a self cost
            self._calls = _number("".join(value.split()[:1]))
        elif header := _HEADER.fullmatch(line):
            self._read_header(header[1], header[2].split(), number)
        elif key not in ("jump", "jcnd"):
            self.skip(number)

    def _read_costs(self, function: Function, words: list[str]) -> None:
        calls, self._calls = self._calls, None
        if "line" in self._positions and len(words) >= len(self._positions):
            position = words[self._positions.index("line")]
            if position[0] in "+-":
                self._line += _number(position[1:]) * (1 if position[0] == "+" else -1)
            elif position != "*":
                self._line = _number(position)
        costs = self._counts(words[len(self._positions) :])
        place = CostLine(function, self._file, self._line if 0 < self._line < 1 << 31 else 0)
        if calls is not None:
            current = self._current
            callee_object = current.pop("cob", function.object)
            callee = callee_object, current.pop("cfi", self._file), current.get("cfn", "")
            add_to(self.run.calls, (place, Function(*callee)), [calls, *costs])
        elif any(costs):
            add_to(self.run.own, place, costs)

    def _counts(self, words: list[str]) -> Counts:
        missing = len(self.run.events) - len(words)
        if missing < 0:
            raise ValueError("a cost line has more numbers than the `events:` line has names")
        return [*map(_number, words), *[0] * missing]

    def _read_name(self, key: str, name: str) -> None:
        if numbered := _NUMBERED.fullmatch(name):
            slot = _NAME_SPACES[key], numbered[1]
            if numbered[2]:
                self._names[slot] = numbered[2]
            name = self._names.get(slot, name)
        self._current["cfi" if key == "cfl" else key] = name
        if key in ("fl", "fi", "fe"):
            self._file = name
        elif key == "fn" and self.run.events:
            self._file = self._current.get("fl", "")
            self._function = Function(self._current.get("ob", ""), self._file, name)

    def _read_header(self, key: str, words: list[str], number: int) -> None:
        run = self.run
        if key == "events":
            if run.own and words != run.events:
                raise ParseError(
                    self._name,
                    "the parts of this Callgrind file cannot be added up, because their `events:` "
                    "lines list different counters",
                    number,
                )
            if len(words) > _MOST_EVENTS or len(set(words)) < len(words):
                raise ParseError(
                    self._name,
                    "the list of events is damaged: `events:` repeats a name or is too long",
                    number,
                )
            if words != run.events:
                run.events, run.stated, run.calls = words, {}, {}
        elif key == "positions":
            self._positions = words
        elif key == "cmd":
            run.command = run.command or " ".join(words)
        elif key in ("summary", "totals") and run.events:
            add_to(run.stated, key, self._counts(words))
            if run.own and key == "totals":
                self._function = None  # what follows is another part, or other text


def parse(source: Input) -> Profile:
    run, name = read_run(source), source.name
    if not run.events:
        return Profile()
    stated = run.stated.get("totals") or run.stated.get("summary")
    if not run.own:
        raise ParseError(name, _NOTHING_COUNTED if stated and not any(stated) else _NO_COSTS)
    builder = ProfileBuilder("callgrind")
    summed = [sum(column) for column in zip(*run.own.values(), strict=True)]
    for number in run.unread:
        builder.warn(f"{name}:{number}: skipped a line that is not in Callgrind's format")
    if stated is None:
        builder.warn(f"{name}: the file has no totals line, so it may be cut short")
    else:
        for event, expected, actual in zip(run.events, stated, summed, strict=True):
            if expected != actual:
                builder.warn(
                    f"{name}: {event} adds up to {actual:,}, not {expected:,} as the file states; "
                    "the file is cut short or damaged"
                )
                break
    _CallGraph(builder, run, list(map(max, summed, stated or summed))).add_rows()
    profile = builder.build()
    profile.first_metric = main_event(run.events)
    return profile


def main_event(events: Collection[str]) -> str | None:
    """Chooses which of Valgrind's events (counters such as `Ir`) to sort the profile by.

    That is the first event that counts time or cycles, or else the first event. Returns None if
    there are no events.
    """
    timing = (event for event in events if event.lower().startswith(("time", "cycles")))
    return next(timing, next(iter(events), None))


def _defining_files(run: CallgrindRun) -> dict[str, str]:
    """Maps each function's name to the source file that defines the function.

    Cachegrind also lists a function under every header from which code was inlined into it.
    """
    files: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for line, costs in run.own.items():
        files[line.function.name][line.function.file] += costs[0]
    defining_files = {}
    for name, costs_by_file in files.items():
        sources = [file for file in costs_by_file if suffix_of(file) in _SOURCE_SUFFIXES]
        if len(sources) < 2 and name not in _UNKNOWN:
            defining_files[name] = sources[0] if sources else costs_by_file.most_common(1)[0][0]
    return defining_files


def split_level(name: str) -> tuple[str, bool]:
    """Splits off the suffix that Callgrind adds to a function's name: `name'2` or `name'caller`.

    Returns the plain name, and whether the suffix marks a recursive call.
    """
    base, _, context = name.partition("'")
    if not (base and context) or open_angles(base) > 0 or open_parentheses(base) > 0:
        return name, False
    return base, context.partition("'")[0].isdigit()


class _CallGraph:
    """Adds the functions, calls and source lines of a Callgrind run to a profile.

    When a function `f` is called recursively, Callgrind names the inner calls `f'2`. The plain name
    `f` then means only the outermost call. So the inclusive cost of `f` counts nothing twice.
    """

    def __init__(self, builder: ProfileBuilder, run: CallgrindRun, whole: Counts) -> None:
        self._builder, self._run, self._whole = builder, run, whole
        self._unit = builder.add_unit(run.command, self._values(whole))
        self._files = {} if run.calls else _defining_files(run)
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
        """Returns (id of the function's row in the profile, whether this is a recursive call).

        Callgrind marks a recursive call with a suffix on the name, as in `f'2`.
        """
        name, deeper = split_level(function.name)
        file = self._files.get(function.name, function.file)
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
                self._builder.note(entry, _IN_CYCLE)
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
        """Returns whether a call from `caller` to `callee` can recursively contain the same call.

        If so, summing such calls would count some cost twice. Each argument is a pair: the
        function's row id, and whether Callgrind marked the function as called recursively, as in
        `f'2`.
        """
        is_outermost = self._marks_levels and not (caller[1] and callee[1])
        return self._is_recursive(caller[0], callee[0]) and not is_outermost

    def _is_recursive(self, caller: int, callee: int) -> bool:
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
        """Adds a profile row for each source line of the Callgrind run.

        A line's inclusive cost covers the functions that the line calls. That cost is omitted if
        those functions can reach the same line again by recursion.
        """
        own: dict[tuple[int, int], Counts] = {}
        total: dict[tuple[int, int], Counts] = {}
        recursive = set()
        for line, costs in self._run.own.items():
            if key := self._line_key(line):
                add_to(own, key, costs)
                add_to(total, key, costs)
        callers: defaultdict[int, set[int]] = defaultdict(set)
        for (line, to), (_, *costs) in self._run.calls.items():
            if key := self._line_key(line):
                add_to(total, key, costs)
                callers[key[1]].add(key[0])
                if self._is_recursive(key[0], self._function(to)[0]):
                    recursive.add(key)
        rows_without_total = {row for _, row in recursive}
        rows_without_total.update(row for row in callers if len(callers[row]) > 1)
        for key, costs in total.items():
            function, row = key
            self_cost = self._values(own.get(key, [0] * len(costs)))
            inclusive = self._values(costs if self._run.calls and key not in recursive else None)
            self._builder.link(function, row, own=self_cost, total=inclusive)
            row_total = {} if row in rows_without_total else inclusive
            self._builder.add(row, self._unit, own=self_cost, total=row_total)

    def _line_key(self, line: CostLine) -> tuple[int, int] | None:
        """Returns (function row id, source line row id) for a cost in a Callgrind file.

        Returns None if the cost has no source file or line number.
        """
        if line.file in _UNKNOWN or not line.number:
            return None
        row = line_entry(self._builder, line.file, line.number)
        return self._function(line.function)[0], row
