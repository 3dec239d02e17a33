"""Finds programs and procedures in free-form and fixed-form Fortran."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ctview.source.function_names import MAIN_PROGRAM, Signature
from ctview.source.syntax.definition import Definition

_MAX_STATEMENT = 2000
_NOISE = re.compile(r"""'[^']*+'?|"[^"]*+"?|!.*""")
_GROUP = re.compile(r"\([^()]*+\)")
_PREFIX = (
    r"(?>pure|impure|elemental|(?:non_)?recursive|module|attributes|integer|real|logical|byte"
    r"|complex|character|double|precision|type|class|[\d*@\s])"
)
_OPENING = re.compile(
    rf"{_PREFIX}*+(?P<kind>subroutine|function)\s*+(?P<name>[a-z][\w$]*+)"
    r"(?>[\s@]|result|bind)*+"
    r"|(?P<unit>program|module\s++procedure|module|submodule\s*+@|block\s*+data)"
    r"\s*+(?P<unit_name>[a-z]\w*+)?"
)
_END = re.compile(
    r"end\s*+(?:(?:subroutine|function|program|(?:sub)?module|procedure|block\s*+data)[\s\w$]*+)?"
)
_ANCESTOR = re.compile(r"submodule\s*+\(\s*+(\w++)")
_C_NAME = re.compile(r"""bind\s*+\(\s*+c\s*+,\s*+name\s*+=\s*+["']\s*+([\w$]++)""")
_INTERFACE = re.compile(r"(end\s*+|abstract\s++)?interface(?:\s[\s\w@]*+)?")


class _Unit(NamedTuple):
    kind: str
    name: str
    line: int
    alias: str = ""  # a procedure's name in C, or a submodule's ancestor


def fortran_definitions(text: str, fixed_suffix: bool) -> list[Definition]:
    """Returns the programs and procedures that Fortran source defines, in line order.

    A procedure with several names, such as a `bind(c)` name, is listed once for each name.
    """
    definitions = []
    opened: list[_Unit] = []
    interfaces = 0
    for number, statement, written in statements(text.lower().split("\n"), fixed_suffix):
        if match := _INTERFACE.fullmatch(statement):
            ends = (match[1] or "").startswith("end")
            interfaces = max(0, interfaces + (-1 if ends else 1))
        elif interfaces:
            continue  # an interface only declares
        elif _END.fullmatch(statement):
            if opened:
                definitions += _define(opened, number)
        elif opening := _opening(statement):
            kind, name = opening
            # A submodule's procedures get their symbols from its ancestor module, or from itself.
            alias = (_ANCESTOR if kind == "module" else _C_NAME).search(written[:_MAX_STATEMENT])
            opened.append(_Unit(kind, name, number, alias[1] if alias else ""))
        elif not opened and not statement.startswith("include"):
            opened.append(_Unit("program", "", number))  # the PROGRAM statement is optional
    while opened:
        definitions += _define(opened, None)
    return sorted(definitions, key=lambda definition: definition.line)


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


def _define(opened: list[_Unit], last: int | None) -> list[Definition]:
    """Pops the innermost Fortran program, module or procedure from the stack `opened`.

    The stack holds the units whose `end` statement has not been read yet. `last` is the line of the
    popped unit's `end`, or None if the file ended first. Returns a `Definition` for each name of a
    program or procedure. Returns an empty list for a module.
    """
    kind, name, line, alias = opened.pop()
    if kind == "module" or not (name or last):
        return []
    scope = tuple(outer.name for outer in opened[-5:] if outer.name)
    names = [MAIN_PROGRAM, name] if kind == "program" else [name, alias]
    signatures = [Signature("fortran", symbol, scope) for symbol in dict.fromkeys(names) if symbol]
    if opened and opened[-1].kind == "module" and opened[-1].alias:
        signatures.append(Signature("fortran", name, (opened[-1].alias,)))
    return [Definition(signature, line, last) for signature in signatures]


def statements(lines: list[str], fixed_suffix: bool) -> Iterator[tuple[int, str, str]]:
    """Yields the first line number, simplified text and original text of each Fortran statement.

    In the simplified text, called the shape, strings and labels are removed, and each `(...)` is
    replaced by `@`. `fixed_suffix` says whether the file's suffix suggests fixed-form source.
    """
    fixed = fixed_suffix and not any(re.match(r" {0,4}[abe-z]", line) for line in lines)
    joined: list[tuple[int, list[str], list[str]]] = []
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
            joined[-1][2].append(line)
        else:
            joined.append((number, [code], [line]))
    for number, pieces, originals in joined:
        written = "".join(original.partition("!")[0].replace("&", "") for original in originals)
        for statement in "".join(pieces).split(";"):
            for _ in range(4):
                statement = _GROUP.sub("@", statement)
            if statement := statement[:_MAX_STATEMENT].lstrip("0123456789 \t").rstrip():
                yield number, statement, written
