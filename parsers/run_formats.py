"""Recognises further formats of run time."""

import re
from collections.abc import Callable

PPROF = "pprof"
# These give only the totals of a run, which overlap the costs of any other report of that run.
TOTALS_FORMATS = ("perf-stat", "gnu-time")

_STAT_MARKS = (
    "Performance counter stats for ",
    "seconds time elapsed",
    '"counter-value"',
    "unit events",
    # Rows with no heading.
    "msec task-clock",
    "msec cpu-clock",
    ",,cycles",
    ",,instructions",
)
# The wire type of each field of pprof's `Profile`: 0 is a number, and 2 has a length.
_PPROF_FIELDS = {1: 2, 2: 2, 3: 2, 4: 2, 5: 2, 6: 2, 7: 0, 8: 0, 9: 0, 10: 0, 11: 2, 12: 0, 14: 0}
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"


def perf_stat(text: str) -> bool:
    if any(mark in text for mark in _STAT_MARKS):
        return True
    patterns = (
        r"100(?<=\d[,;|\t]100)[.,]00[,;|\t]",  # a counter that ran all the time, with -x
        *(rf"{event}(?<=\d {{6}}{event})(?!:\s)" for event in ("page-faults", "cycles")),
        r'-clock"?[,;] ?"?\d',
        r"cpu_core/(?<=\d {6}cpu_core/)",
    )
    return any(re.search(pattern, text) for pattern in patterns)


def gnu_time(text: str) -> bool:
    if "time (seconds):" in text or "(wall clock) time" in text:
        return True
    return "%CPU" in text and bool(re.search(r"elapsed\s++[\d?]++%CPU", text))


def pprof(head: bytes) -> bool:
    """Recognises fields of pprof's protocol buffer that lead up to the type of a sample."""
    position = 0
    while field := re.compile(rb"([\x08-\x7f])(%s)" % _VARINT).match(head, position):
        number, wire_type = divmod(field[1][0], 8)
        if _PPROF_FIELDS.get(number) != wire_type:
            return False
        position = field.end()
        if wire_type:
            length = sum((byte & 127) << 7 * place for place, byte in enumerate(field[2]))
            content = head[position : position + length]
            if number in (1, 11) and re.fullmatch(rb"(?:[\x08\x10]%s){1,2}" % _VARINT, content):
                return True
            position += min(length, len(head))
    return False


# Each format's name, its detector, its module under ctview.parsers, and `whole_file`.
FORMATS: tuple[tuple[str, Callable[[str], bool], str, bool], ...] = (
    ("perf-stat", perf_stat, "totals.perf_stat", False),
    ("gnu-time", gnu_time, "totals.gnu_time", False),
    (PPROF, lambda text: False, "pprof", True),  # it is binary, and `pprof` knows it by its bytes
)
