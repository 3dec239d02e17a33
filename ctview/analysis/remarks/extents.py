"""Finds the first and last line of each loop in C, C++ or Fortran source."""

from __future__ import annotations

import re
from bisect import bisect_left
from typing import NamedTuple

from ctview.source.syntax.strip_comments import code_only

_TOKEN = re.compile(r"[{}();]|\b(?:for|while|do|else)\b")
_DO = re.compile(r"(?:\w++\s*+:\s*+)?do(?:\s*+(\d++)|\s++(?=[a-z])|\s*+$)")
_END_DO = re.compile(r"end\s*+do\b")
_LABELLED = re.compile(r"\s*+(\d*+)\s*+([^!]*+)")


class Extent(NamedTuple):
    first: int
    last: int


def c_loops(text: str) -> list[Extent]:
    code = code_only(text, False)
    newlines = [match.start() for match in re.finditer("\n", code)]
    matches = list(_TOKEN.finditer(code))
    tokens = [*(match[0] for match in matches), "", ""]
    ends = _statement_ends(tokens)
    found, tails = [], set()
    for at, token in enumerate(tokens):
        if token in ("for", "while", "do") and at not in tails:
            if token == "do":
                tails.add(ends[at + 1] + 1)
            first, last = matches[at], matches[min(ends[at], len(matches) - 1)]
            found.append(Extent(*(bisect_left(newlines, m.start()) + 1 for m in (first, last))))
    return found


def _statement_ends(tokens: list[str]) -> list[int]:
    """For each token, the last one of a statement that goes on from there."""
    last = len(tokens) - 1
    ends = [last] * (len(tokens) + 2)
    closers: dict[str, list[int]] = {"}": [], ")": []}
    for at in reversed(range(last)):
        token = tokens[at]
        if token in closers:
            closers[token].append(at)
        if token in ("{", "("):
            waiting = closers["}" if token == "{" else ")"]
            closer = waiting.pop() if waiting else last
            ends[at] = closer if token == "{" else ends[closer + 1]
            if token == "(" and ends[at] < last and tokens[ends[at] + 1] == "else":
                ends[at] = ends[ends[at] + 1]
        elif token == "do":
            ends[at] = ends[ends[at + 1] + 1]
        else:
            ends[at] = at if token in (";", "}") else ends[at + 1]
    return ends


def fortran_loops(text: str, fixed_form: bool) -> list[Extent]:
    found = []
    opened: list[tuple[int, int | None]] = []  # the line, and the label that ends the loop
    for number, line in enumerate(text.lower().split("\n"), 1):
        parts = _LABELLED.match(line)
        if not parts or (fixed_form and line[:1] in ("c", "*")):
            continue
        label = int(parts[1][:9]) if parts[1] else None
        if label is not None and opened and opened[-1][1] == label:
            while opened and opened[-1][1] == label:
                found.append(Extent(opened.pop()[0], number))
            continue
        for statement in map(str.strip, parts[2].split(";")):
            if start := _DO.match(statement):
                opened.append((number, int(start[1][:9]) if start[1] else None))
            elif opened and _END_DO.match(statement):
                found.append(Extent(opened.pop()[0], number))
    return sorted(found, key=lambda loop: (loop.first, -loop.last))
