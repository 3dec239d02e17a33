"""Reads a callgrind file into costs by function, line and call."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from ctview.model.errors import ParseError
from ctview.parsers.input import Input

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


class Function(NamedTuple):
    object: str
    file: str
    name: str  # with any `'2` for deeper recursion


class Line(NamedTuple):
    function: Function
    file: str  # that of the function, but for inlined code
    number: int


@dataclass
class Run:
    events: list[str] = field(default_factory=list)
    command: str | None = None
    own: dict[Line, Counts] = field(default_factory=dict)
    calls: dict[tuple[Line, Function], Counts] = field(default_factory=dict)  # count, then costs
    stated: dict[str, Counts] = field(default_factory=dict)  # by `summary` and `totals`
    unread: list[int] = field(default_factory=list)  # the first lines that made no sense


def add_to(table: dict[_Key, Counts], key: _Key, counts: Sequence[int]) -> None:
    if (sums := table.get(key)) is None:
        table[key] = list(counts)
    else:
        table[key] = [before + count for before, count in zip(sums, counts, strict=True)]


def read_run(source: Input) -> Run:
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
        self.run, self._name = Run(), name
        self._names: dict[tuple[str, str], str] = {}
        self._now: dict[str, str] = {}  # the last `ob`, `fl`, `cfn` and so on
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
            self._calls = 0  # even if the count is damaged, what follows is no self cost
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
        place = Line(function, self._file, self._line if 0 < self._line < 1 << 31 else 0)
        if calls is not None:
            now = self._now
            callee = now.pop("cob", function.object), now.pop("cfi", self._file), now.get("cfn", "")
            add_to(self.run.calls, (place, Function(*callee)), [calls, *costs])
        elif any(costs):
            add_to(self.run.own, place, costs)

    def _counts(self, words: list[str]) -> Counts:
        missing = len(self.run.events) - len(words)
        if missing < 0:
            raise ValueError("more costs than events")
        return [*map(_number, words), *[0] * missing]

    def _read_name(self, key: str, name: str) -> None:
        if numbered := _NUMBERED.fullmatch(name):
            slot = _NAME_SPACES[key], numbered[1]
            if numbered[2]:
                self._names[slot] = numbered[2]
            name = self._names.get(slot, name)
        self._now["cfi" if key == "cfl" else key] = name
        if key in ("fl", "fi", "fe"):
            self._file = name
        elif key == "fn" and self.run.events:
            self._file = self._now.get("fl", "")
            self._function = Function(self._now.get("ob", ""), self._file, name)

    def _read_header(self, key: str, words: list[str], number: int) -> None:
        run = self.run
        if key == "events":
            if run.own and words != run.events:
                raise ParseError(self._name, "its parts count different events", number)
            if len(words) > _MOST_EVENTS or len(set(words)) < len(words):
                raise ParseError(self._name, "the list of events is damaged", number)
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
