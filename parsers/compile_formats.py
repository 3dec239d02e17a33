"""Recognises further formats of compile time."""

import re
from collections.abc import Callable


def msvc(text: str) -> bool:
    if ".dll)=" in text and re.search(r"\b[cC](?:1|1xx|1XX|2)\.dll\)=[0-9]", text):
        return True
    if "Anomalistic Compile Times:" in text or "(top-level only):" in text:
        row = r": [0-9]++[.,](?:[0-9]{6}s|[0-9]{3} sec)\b"
        if re.search(row, text):
            return True
    if "Code Generation Summary" in text and "Total Function Count:" in text:
        return True
    has_heading = "Include Headers:" in text or " Definitions:" in text
    return has_heading and "Count:" in text and bool(re.search(r": [0-9]++[.,][0-9]{6}s\b", text))


def clang_build_analyzer(text: str) -> bool:
    if "Parsing (frontend):" in text and "Codegen & opts (backend):" in text:
        return True
    has_list = " that took longest to " in text or " ms), included via:" in text
    return has_list and bool(re.search(r"[0-9] ms: \S", text))


def valgrind_annotate(text: str) -> bool:
    if "PROGRAM TOTALS" in text and re.search(r"[0-9)][ \t]++PROGRAM TOTALS", text):
        return True
    if "file:function" in text or "function:file" in text:
        heading = r"\w[ \t]++(?:file:function|function:file)[ \t]*+\n(?:[ \t]*+-*+\n){0,3}"
        if re.search(heading + r"[ \t<>]*+[0-9][0-9,]*+[ \t]", text):
            return True
    return "nnotated source" in text and bool(
        re.search(r"-- (?:(?:Auto|User)-annotated source|Annotated source file): \S", text)
    )


# Each format's name, its detector, its module under ctview.parsers, and `whole_file`.
FORMATS: tuple[tuple[str, Callable[[str], bool], str, bool], ...] = (
    ("msvc", msvc, "msvc", False),
    ("clang-build-analyzer", clang_build_analyzer, "clang_build_analyzer", False),
    ("valgrind-annotate", valgrind_annotate, "valgrind_annotate", False),
)
