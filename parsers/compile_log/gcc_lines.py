"""Parses single lines of GCC's time table, in every layout from GCC 3 to 16."""

import re
from collections.abc import Callable
from functools import cache
from math import inf
from typing import Any, NamedTuple, TypeVar

TimerLine = tuple[str, ...]  # as printed: the name, then one cell for each metric

_SECONDS = r"-?\d{1,20}[.,]\d\d"
_SIZE = r"\d{1,15}(?>[ \t]*+kB|[kMG])?+"
_OPEN_SHARE = r"[ \t]*+\([ \t]*+-?\d{1,20}"
_SHARE = rf"{_OPEN_SHARE}%\)"
# The static analyzer's timers are the ones with a colon: `analyzer: supergraph`.
_LABEL = r"([^:\n]{1,200}+(?>:(?=[ \t][a-z])[^:\n]{1,80}+)?+):"

HEADING = re.compile(
    r"Time\s++variable\s++(?:usr\s++sys\s++)?wall\s++GGC$|Execution\s++times\s++\(seconds\)$"
)
_NAME = re.compile(r"(?:\||`- )?[A-Za-z](?:[\w .&/()+,'-]|: ){0,60}")
_TIME_CELL = re.compile(rf"\s*+({_SECONDS}){_SHARE}(?:\s*+(usr|sys|wall))?", re.ASCII)
_ROW = re.compile(
    rf"{_LABEL}(?P<times>(?>{_TIME_CELL.pattern}){{1,3}}+)"
    rf"(?:\s*+(?P<memory>{_SIZE}){_SHARE}(?P<ggc>\s*+ggc)?)?",
    re.ASCII,
)
_TOTAL = re.compile(rf"([^\s:]{{2,20}})\s*+:((?>\s*+{_SECONDS}){{1,3}}+)\s*+({_SIZE})?", re.ASCII)
_PERCENT = re.compile(r"(\d{1,20})%\)", re.ASCII)
# What is left of a row that was cut, or that another process wrote into.
_DEBRIS = re.compile(
    rf"(?:{_LABEL})?\s*+(?:{_SECONDS}|{_SIZE}){_SHARE}|[^:]{{1,60}}  :$|.*%\)\s*+{_SIZE}{_SHARE}",
    re.ASCII,
)
_CELLS_ONLY = re.compile(r"(?>[-\d.,()%:kMGB\s]|usr|sys|wall|ggc|GGC)++", re.ASCII)

_LEAST_TIME, _MOST_TIME = -60, 1e7  # seconds; a clock that is set right may step back a little
_METRICS = {"usr": "user", "sys": "system", "wall": "wall"}
_TIMES = tuple(_METRICS.values())
_BYTES = {"kB": 1 << 10, "k": 1 << 10, "M": 1 << 20, "G": 1 << 30}


class Layout(NamedTuple):
    """The shape that all rows of one report share."""

    times: int
    words: tuple[str, ...]  # `usr`, `sys` and `wall` follow the cells up to GCC 7
    memory: str  # "kB" up to GCC 10, "scaled" from 11, and "" in GCC 3

    def metrics(self, heading: str) -> tuple[str, ...]:
        """Returns what the cells measure. GCC 8 to 14 may head three times and print one."""
        if self.words:
            times = tuple(_METRICS[word] for word in self.words)
        elif self.times == 1 and self.memory == "scaled" and "usr" not in heading:
            times = ("wall",)
        else:
            times = _TIMES[: self.times]
        return (*times, "memory") if self.memory else times


def read_row(line: str) -> tuple[Layout, TimerLine] | None:
    match = _ROW.fullmatch(line) if "%)" in line else None
    if not match or not timer_name(match[1]):
        return None
    cells = _TIME_CELL.findall(match["times"])
    times, words = [time for time, _ in cells], tuple(word for _, word in cells if word)
    memory = match["memory"]
    if len(set(words)) != (len(times) if match["ggc"] or not memory else 0):
        return None
    if not memory:
        return Layout(len(times), words, ""), (match[1], *times)
    style = "kB" if memory.endswith("kB") else "scaled"
    return Layout(len(times), words, style), (match[1], *times, memory)


def read_total(line: str, layout: Layout | None) -> tuple[Layout, TimerLine] | None:
    """Parses the TOTAL line of a table whose rows have `layout`, or of one with no rows."""
    match = _TOTAL.fullmatch(line)
    # Up to GCC 7 the word is translated.
    if not match or not (match[1] == "TOTAL" or (layout and layout.words and match[3])):
        return None
    times, memory = re.findall(_SECONDS, match[2]), match[3]
    if memory and memory.isdigit() and memory != "0":
        return None  # every compile allocates enough to need a suffix, so the line was cut
    style = "" if not memory else "kB" if memory.endswith("kB") else "scaled"
    found = Layout(len(times), layout.words if layout else (), style)
    if found != layout if layout else not memory:
        return None
    return found, (match[1], *times, memory) if memory else (match[1], *times)


def values_of(line: TimerLine, layout: Layout) -> list[float]:
    """Returns the seconds and bytes in a line's cells."""
    times, sizes = line[1 : 1 + layout.times], line[1 + layout.times :]
    return [*map(seconds, times), *map(_size, sizes)]


def read_rows(text: str, layout: Layout) -> tuple[list[str], list[list[float]]] | None:
    """Returns the names and columns of lines, each after a newline, if all are plain rows.

    A log repeats the same few thousand cells, so each is checked and converted only once.
    """
    name_of, *converters = _cell_readers(layout)
    *cells, rest = text.replace(":", "%)").split("%)")
    width = 1 + len(converters)
    if len(cells) != width * text.count("\n") or rest.strip(" \t") != "ggc" * bool(layout.words):
        return None
    try:
        names = list(map(name_of, cells[::width]))
        return names, [list(map(f, cells[n::width])) for n, f in enumerate(converters, 1)]
    except ValueError:
        return None


@cache
def _cell_readers(layout: Layout) -> list[Callable[[str], Any]]:
    """Returns for each cell a function of all that stands between the cell before and its end."""

    def reader(pattern: str, convert: Callable[[str], object]) -> Callable[[str], Any]:
        match = re.compile(pattern, re.ASCII).fullmatch

        def read(text: str) -> object:
            if not (found := match(text)) or (value := convert(found[1])) == "":
                raise ValueError(text)
            return value

        return _Memo(read).__getitem__

    size = r"\d{1,15}+[ \t]*+kB" if layout.memory == "kB" else r"\d{1,15}+[kMG]?+"
    cells = [(_SECONDS, seconds)] * layout.times + [(size, _size)] * bool(layout.memory)
    words = ("", *layout.words) if layout.words else [""] * len(cells)
    ending = "(?:ggc)?" * bool(layout.words)  # of the row before
    return [reader(rf"[ \t]*+{ending}[ \t]*+\n(.{{1,200}})", timer_name)] + [
        reader(rf"[ \t]*+{word}[ \t]*+({cell}){_OPEN_SHARE}", convert)
        for word, (cell, convert) in zip(words, cells, strict=True)
    ]


def percentages(line: str) -> list[int]:
    return [int(percent) for percent in _PERCENT.findall(line)]


def is_debris(line: str) -> bool:
    return ("%)" in line or line.endswith(":")) and _DEBRIS.match(line) is not None


def continues(start: str, rest: str) -> bool:
    """Says whether a mailer may have wrapped one line of a table into these two."""
    if len(start) > 300 or not _CELLS_ONLY.fullmatch(rest):
        return False
    if start.startswith("Time"):
        return not start.endswith("GGC")
    if total := _TOTAL.fullmatch(start):
        return not total[3] or rest == "kB"
    row = _ROW.fullmatch(start)
    return not (row and row["memory"]) or rest == "ggc"


_Value = TypeVar("_Value")


class _Memo(dict[str, _Value]):
    """Converts each distinct text once."""

    def __init__(self, convert: Callable[[str], _Value]) -> None:
        self._convert = convert

    def __missing__(self, text: str) -> _Value:
        if len(self) > 100_000:
            self.clear()
        value = self[text] = self._convert(text)
        return value


def _timer_name(label: str) -> str:
    """Returns the name without its padding, or nothing if this is no timer's name."""
    name = " ".join(label.split())
    glued = " phase " in name or "TOTAL" in name
    return name if _NAME.fullmatch(name) and not glued else ""


def _seconds(cell: str) -> float:
    """Returns a time, which is infinite if the clock must have wrapped around."""
    time = float(cell.replace(",", "."))
    return max(0.0, time) if _LEAST_TIME < time < _MOST_TIME else inf


def _size(cell: str) -> float:
    digits = cell.rstrip("kMGB")
    return float(digits) * _BYTES.get(cell[len(digits) :], 1)


timer_name = _Memo(_timer_name).__getitem__
seconds = _Memo(_seconds).__getitem__
