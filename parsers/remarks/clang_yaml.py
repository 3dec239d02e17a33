"""Reads the YAML records of Clang's -fsave-optimization-record.

LLVM writes a small, fixed subset of YAML, which a few regexes parse many times faster than a
general loader. They also accept pasted text that has lost its indentation.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from textwrap import dedent

from ctview.model.errors import ParseError
from ctview.model.profile import Profile
from ctview.model.remark import Kind, Remark
from ctview.parsers.input import MAX_LINE, Input
from ctview.parsers.profile_helpers import Warn
from ctview.parsers.remarks.clang_messages import clang_remark, linked
from ctview.parsers.remarks.common import place, profile_of

_KINDS: dict[str, Kind] = {"Passed": "passed", "Missed": "missed", "Failure": "missed"}
_START = re.compile(r"--- !(?=[A-Z][A-Za-z]{1,40}[ \t]*+(?:\n|\Z))")
_QUOTED = r"""'[^']*+(?>''[^']*+)*+'|"[^"\\]*+(?>\\.[^"\\]*+)*+\""""
_HEAD = re.compile(
    r"(\w++)\s++Pass:[ \t]*+(\S*+)\s++Name:[^\n]*+\s++"
    rf"(?:DebugLoc:\s*+\{{\s*+File:\s*+({_QUOTED}|[^,\n]*+),"
    r"\s*+Line:\s*+([0-9]{1,10}),\s*+Column:\s*+([0-9]{1,10})\s*+\}\s*+)?"
    r"Function:\s*+([^\n]*+)"
)
_ARGUMENT = re.compile(
    rf"\n[ \t]*+- [^:\n]++:\s*+({_QUOTED}"
    r"|[^\n]*+(?>\n(?![ \t]*+(?:- [^:\n]++:|DebugLoc:))[^\n]*+)*+)"  # plain, wrapped or a block
)
_END = re.compile(r"\n[ \t]*+\.\.\.[ \t]*+(?:\n|\Z)")
_ESCAPE = re.compile(r"\\(x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|U000[0-9A-Fa-f]{5}|.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "e": "\x1b", "_": " ", "N": "\n", "L": "\n", "P": "\n"}


def parse(source: Input) -> Profile:
    return profile_of("clang-opt-yaml", source, lambda source, warn: linked(_read(source, warn)))


def _read(source: Input, warn: Warn) -> Iterator[Remark]:
    for number, document in _documents(source):
        if remark := _remark(document):
            yield remark
        else:
            warn(number, "a YAML optimization record is cut short or damaged, and was left out")


@lru_cache(maxsize=1 << 10)  # a pass that runs again repeats its records
def _remark(document: str) -> Remark | None:
    head = _HEAD.match(document)
    end = len(document) - 5 if document.endswith("\n...\n") else _end_of(document)
    if not head or end is None:
        return None
    tag, name, file, line, column, symbol = head.groups()
    text = "".join(map(_scalar, _ARGUMENT.findall(document, head.end(), end)))
    where = place(file and _scalar(file), line, column)
    return clang_remark(_KINDS.get(tag, "analysis"), _scalar(name), text, where, _scalar(symbol))


def _end_of(document: str) -> int | None:
    end = _END.search(document)
    return end.start() if end else None


def _documents(source: Input) -> Iterator[tuple[int, str]]:
    """Yields (first line number, text) for each YAML record in Clang's optimization remarks.

    The text starts after `--- !`, with the record's tag, such as `Passed`.
    """
    unfinished, number = None, 0
    for first, block in source.blocks():
        before, *documents = _START.split(block)
        if unfinished is None:
            number = first + before.count("\n")
        elif len(unfinished) < MAX_LINE:
            documents.insert(0, unfinished + before)
        elif _end_of(unfinished) is None:
            raise ParseError(
                source.name,
                "a record has no end: ctview found no closing `...` line for this YAML "
                "optimization record within the size limit",
                number,
            )
        else:  # other text follows the records
            yield number, unfinished
            number = first + before.count("\n")
        unfinished = documents.pop() if documents else None
        for document in documents:
            yield number, document
            number += document.count("\n")
    if unfinished is not None:
        yield number, unfinished


@lru_cache(maxsize=1 << 12)  # most are the same few words and names
def _scalar(text: str) -> str:
    first = text[:1]
    if first == "'":
        return text.rstrip()[1:-1].replace("''", "'")
    if first == '"':
        return _ESCAPE.sub(_unescaped, text.rstrip()[1:-1])
    if first == "|":
        return dedent(text.partition("\n")[2]) + "\n"
    return text.rstrip()


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _ESCAPED.get(code, code)
    point = int(code[1:], 16)
    return "\ufffd" if 0xD800 <= point <= 0xDFFF else chr(point)
