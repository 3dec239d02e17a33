"""Recognises the reports of nvcc, the CUDA compiler."""

import re
from collections.abc import Callable

TRACE_START = re.compile(r'\{\s*+"otherData"\s*+:\s*+(?=\{[^{}]*?"isNVRTC")')
_HEADING = re.compile(r"phase name\W{1,9}phase input files")
_ROW = re.compile(r"nvcc[ \t\"]*+[,;\t][ \t\"]*+[0-9][0-9.,' ]*+[\t\"]*+[;,]?[ \t\"]*+ms\b")


def time_table(text: str) -> bool:
    return ("phase name" in text and bool(_HEADING.search(text))) or bool(_ROW.search(text))


def pasted_time_trace(text: str) -> bool:
    return '"isNVRTC"' in text and bool(TRACE_START.search(text))


def time_trace(head: str) -> bool:
    return bool(TRACE_START.match(head.lstrip("\ufeff \t\r\n")))


# Each format's name, its detector, its module under ctview.parsers, and `whole_file`.
FORMATS: tuple[tuple[str, Callable[[str], bool], str, bool], ...] = (
    ("nvcc-time", time_table, "nvcc.time_table", False),
    ("nvcc-time-trace", pasted_time_trace, "nvcc.time_trace", False),
    ("nvcc-time-trace", time_trace, "nvcc.time_trace", True),
)
