"""Reads pidstat's banners, headings and rows, whatever the locale and the options."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from ctview.model.timeline import CPU, MAJOR_RATE, MINOR_RATE, RSS, VIRTUAL
from ctview.parsers.detectors import PIDSTAT_HEADING
from ctview.parsers.profile_helpers import Warn

_BANNER = re.compile(r"Linux \S+ \((\S*)\) (.{1,40}?)(?: _\S+_| \(\d+ CPU\)|$)")
_CLOCK = re.compile(
    r"(?P<before>[^\s\d:]{1,8} ?)?(\d\d?)[:.시時时點] ?(\d\d)[:.분分] ?(\d\d)[초秒]?"
    r"(?P<after>(?> ?[^\s\d]{1,8}){0,2}+(?: [-+]\d{2,4})?)"
)
_EPOCH = re.compile(r"[0-9]{9,11}")
_NUMBER = re.compile(r"(-?[0-9]{1,20}(?:[.,][0-9]{1,9})?)([%BkMGTP]?)")
_DECIMAL = re.compile(r"[.,]")
_MORNING = {"am", "a.m.", "오전", "上午", "午前"}
_AFTERNOON = {"pm", "p.m.", "오후", "下午", "午後"}
_SERIES = {"minflt/s": MINOR_RATE, "majflt/s": MAJOR_RATE, "VSZ": VIRTUAL, "RSS": RSS, "%CPU": CPU}
_BYTES = {"B": 1, "": 1 << 10, "k": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40, "P": 1 << 50}
_OWNERS = ("UID", "USER", "PID", "TGID")
_MAX_CLOCK_WORDS = 5
_MAX_WRAPS = 5

# The columns to try for a row whose heading is missing.
_USUAL_COLUMNS = [
    (*owner, *values)
    for values in (
        ("minflt/s", "majflt/s", "VSZ", "RSS", "%MEM"),
        ("%usr", "%system", "%guest", "%wait", "%CPU", "CPU"),
    )
    for owner in (("UID", "PID"), ("PID",), ("UID", "TGID", "TID"))
]


@dataclass(frozen=True, slots=True)
class Clock:
    seconds: int
    period: int | None  # seconds after which it wraps around; None for Unix time


@dataclass(frozen=True, slots=True)
class Banner:
    line: int
    host: str
    date: str


@dataclass(frozen=True, slots=True)
class Heading:
    line: int
    clock: Clock | None  # the start of the interval; `-h` does not give it
    columns: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class PidstatSample:
    line: int
    clock: Clock  # the end of the interval
    columns: tuple[str, ...]
    pid: int | None  # None for a thread
    command: str
    values: dict[str, float]
    maybe_cut: bool  # the text ends within its command name


def read_lines(
    lines: Iterable[tuple[int, str]], warn: Warn
) -> Iterator[Banner | Heading | PidstatSample]:
    """Yields pidstat's banners, headings and samples, and skips its `Average:` rows."""
    heading: Heading | None = None
    warned = False
    for number, words, cut in _unwrapped(lines):
        text = " ".join(words)
        if banner := _BANNER.match(text):
            heading, warned = None, False
            yield Banner(number, banner[1], banner[2])
        elif new_heading := _heading(number, words, text):
            heading, warned = new_heading, False
            if new_heading.clock or words[0].startswith("#"):  # else it heads the averages
                yield new_heading
        elif row := _row(number, words, heading, cut):
            if heading is None and not warned:
                warn(number, "pidstat rows have no heading; their columns were guessed")
                warned = True
            yield row
        elif heading and cut and (words[0][0].isdigit() or words[0] == "#"):
            warn(number, "the pidstat report is cut short")
        elif heading and not warned and _looks_like_row(words, heading):
            warn(number, "skipped pidstat rows that have no time or do not match their heading")
            warned = True


def _unwrapped(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, list[str], bool]]:
    """Yields the words of each line, rejoining pidstat rows that a mail client wrapped.

    Each item is (line number, words, is_truncated). A line counts as truncated if it has no final
    newline.
    """
    held: list[str] = []
    first = wraps = wanted = 0
    cut = False
    for number, line in lines:
        if not (words := line.split()):
            continue
        names = _column_names(held)
        is_short = "Command" not in held if names else len(held) < wanted + _clock_words(held)
        is_ours = bool(names) or _clock_words(held) > 0
        is_new = _clock_words(words) > 0 or words[0] in ("#", "Linux") or words[0].endswith(":")
        if is_ours and is_short and not is_new and wraps < _MAX_WRAPS:
            held, wraps = held + words, wraps + 1
        else:
            if held:
                yield first, held, cut
            wanted = len(names) or (0 if words[0] == "Linux" else wanted)
            first, held, wraps = number, words, 0
        cut = not line.endswith("\n")
    if held:
        yield first, held, cut


def _column_names(words: list[str]) -> list[str]:
    start = words[: _MAX_CLOCK_WORDS + 2]
    if "PID" not in start and "TGID" not in start:
        return []
    return words[next(index for index, word in enumerate(words) if word in _OWNERS) :]


def _heading(number: int, words: list[str], text: str) -> Heading | None:
    names = _column_names(words)
    if "Command" not in names or not PIDSTAT_HEADING.search(text):
        return None
    clock = _clock(" ".join(words[: -len(names)]))
    return Heading(number, clock, tuple(names[: names.index("Command")]))


@lru_cache(maxsize=64)
def _clock(text: str) -> Clock | None:
    if _EPOCH.fullmatch(text):
        return Clock(int(text), None)
    if not (match := _CLOCK.fullmatch(text)):
        return None
    hours, minutes, seconds = map(int, match.group(2, 3, 4))
    marks = set(f"{match['before'] or ''} {match['after']}".lower().split())
    period = 24 * 3600
    if marks & (_MORNING | _AFTERNOON):
        hours = hours % 12 + (12 if marks & _AFTERNOON else 0)
    elif marks:  # a time zone, or AM or PM in an unknown language
        hours, period = hours % 12, 12 * 3600
    return Clock(hours * 3600 + minutes * 60 + seconds, period)


def _clock_words(words: list[str]) -> int:
    """Returns how many of a line's first words form a timestamp, including AM or PM."""
    for count in range(1, min(len(words), _MAX_CLOCK_WORDS - 1) + 1):
        if _clock(" ".join(words[:count])):
            mark = "".join(words[count : count + 1]).lower()
            return count + (mark in _MORNING or mark in _AFTERNOON)
    return 0


def _row(number: int, words: list[str], heading: Heading | None, cut: bool) -> PidstatSample | None:
    if not (shortest := _clock_words(words)):
        return None
    for start in range(shortest, _MAX_CLOCK_WORDS + 1):
        if not (clock := _clock(" ".join(words[:start]))):
            break
        for columns in [heading.columns] if heading else _USUAL_COLUMNS:
            cells = dict(zip(columns, words[start:], strict=False))
            command = " ".join(words[start + len(columns) :])
            fits = command and (heading or _has_usual_shape(cells, command))
            values = _values(cells) if fits else None
            if values is not None:
                pid = cells.get("PID") or cells["TGID"]
                return PidstatSample(
                    number, clock, columns, None if pid == "-" else int(pid), command, values, cut
                )
    return None


def _has_usual_shape(cells: dict[str, str], command: str) -> bool:
    """Checks a guess at the columns of a pidstat row that has no heading.

    `cells` maps each guessed column name to its text. Returns True if decimals appear only where
    pidstat prints them: in rates, percentages and sizes with a unit. Also, `command` must not start
    with a number.
    """
    return not _NUMBER.fullmatch(command.partition(" ")[0]) and all(
        bool(_DECIMAL.search(cell)) == (name[0] == "%" or "/" in name or cell[-1] in _BYTES)
        for name, cell in cells.items()
    )


def _values(cells: dict[str, str]) -> dict[str, float] | None:
    """Parses the memory, CPU and page fault values of a pidstat row.

    Returns None if a cell does not fit its column.
    """
    values = {}
    for name, cell in cells.items():
        if name in ("USER", "policy") or (cell == "-" and name in ("TGID", "TID", "CPU")):
            continue
        match = _NUMBER.fullmatch(cell)
        if not match or (name in _OWNERS and not cell.isdigit()):
            return None
        if name in _SERIES and not cell.startswith("-"):
            scale = _BYTES.get(match[2], 1) if name in ("VSZ", "RSS") else 1
            values[_SERIES[name]] = float(match[1].replace(",", ".")) * scale
    return values


def _looks_like_row(words: list[str], heading: Heading) -> bool:
    """Returns whether a line that failed to parse still looks like a pidstat sample.

    Samples start with a time or a number, whereas averages start with a label.
    """
    numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words[: len(heading.columns)])
    if _clock_words(words):
        return numbers > 1
    starts = words[0].isdigit() or words[0].lower() in _MORNING | _AFTERNOON
    return starts and numbers >= len(heading.columns) - 2
