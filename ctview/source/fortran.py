"""Finds programs and procedures in free-form and fixed-form Fortran."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctview.source.definition import Definition
from ctview.source.names import MAIN_PROGRAM, Signature

_MAX_STATEMENT = 2000
_NOISE = re.compile(r"""'[^']*+'?|"[^"]*+"?|!.*""")
_GROUP = re.compile(r"\([^()]*+\)")
_PREFIX = (
    r"(?:pure|impure|elemental|(?:non_)?recursive|module|attributes|integer|real|logical|byte"
    r"|complex|character|double|precision|type|class|[\d*@\s])"
)
_OPENING = re.compile(
    rf"{_PREFIX}*+(?P<kind>subroutine|function)\s*+(?P<name>[a-z][\w$]*+)"
    r"(?:[\s@]|result|bind)*+"
    r"|(?P<unit>program|module\s++procedure|module|submodule\s*+@|block\s*+data)"
    r"\s*+(?P<unit_name>[a-z]\w*+)?"
)
_END = re.compile(
    r"end\s*+(?:(?:subroutine|function|program|(?:sub)?module|procedure|block\s*+data)[\s\w$]*+)?"
)
_INTERFACE = re.compile(r"(end\s*+|abstract\s++)?interface(?:\s[\s\w@]*+)?")


def scan_fortran(text: str, fixed_suffix: bool) -> list[Definition]:
    found = []
    opened: list[tuple[str, str, int]] = []  # kind, name, line
    interfaces = 0
    for number, statement in _statements(text.lower().split("\n"), fixed_suffix):
        if match := _INTERFACE.fullmatch(statement):
            ends = (match[1] or "").startswith("end")
            interfaces = max(0, interfaces + (-1 if ends else 1))
        elif interfaces:
            continue  # an interface only declares
        elif _END.fullmatch(statement):
            if opened:
                found += _define(opened, number)
        elif opening := _opening(statement):
            opened.append((*opening, number))
        elif not opened and not statement.startswith("include"):
            opened.append(("program", "", number))  # the PROGRAM statement is optional
    while opened:
        found += _define(opened, None)
    return sorted(found, key=lambda each: each.line)


def _opening(statement: str) -> tuple[str, str] | None:
    match = _OPENING.fullmatch(statement)
    if not match:
        return None
    if match["kind"]:
        # `real function_values(3)` and `integer functions` declare variables.
        spaced = statement[match.end("kind")].isspace()
        return ("procedure", match["name"]) if spaced or match["kind"] == "subroutine" else None
    kind = match["unit"].split()[-1]
    return kind if kind in ("program", "procedure") else "module", match["unit_name"] or ""


def _define(opened: list[tuple[str, str, int]], last: int | None) -> list[Definition]:
    """Closes the innermost unit."""
    kind, name, line = opened.pop()
    if kind == "module" or not (name or last):
        return []
    scope = tuple(outer for _, outer, _ in opened[-5:] if outer)
    names = [MAIN_PROGRAM, name] if kind == "program" else [name]
    return [Definition(Signature("fortran", each, scope), line, last) for each in names if each]


def _statements(lines: list[str], fixed_suffix: bool) -> Iterator[tuple[int, str]]:
    """Each statement with its first line. Strings and labels go; each (...) becomes an @."""
    fixed = fixed_suffix and not any(re.match(r" {0,4}[abe-z]", line) for line in lines)
    joined: list[tuple[int, list[str]]] = []
    goes_on = False
    for number, line in enumerate(lines, 1):
        continues = goes_on
        if line.lstrip()[:1] in ("", "!", "#") and not (fixed and line.startswith("     #")):
            continue
        if fixed:
            if line[0] in "cd*":
                continue
            tabbed = re.match(r"[ \d]{0,5}\t([1-9])?", line)
            continues = bool(tabbed[1]) if tabbed else line[5:6] not in " 0"
            has_card_number = len(line) <= 80 and line[71:72] == " "
            line = line[tabbed.end() :] if tabbed else line[6 : 72 if has_card_number else None]
        code = _NOISE.sub("", line).strip()
        goes_on = code.endswith("&")
        code = code.strip("&") if fixed or code.startswith("&") else " " + code.rstrip("&")
        if continues and joined:
            joined[-1][1].append(" " + code if fixed else code)
        else:
            joined.append((number, [code]))
    for number, pieces in joined:
        for statement in "".join(pieces).split(";"):
            for _ in range(4):
                statement = _GROUP.sub("@", statement)
            if statement := statement[:_MAX_STATEMENT].lstrip("0123456789 \t").rstrip():
                yield number, statement
