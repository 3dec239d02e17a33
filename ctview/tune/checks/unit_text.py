"""Detects whether a unity file or precompiled header changes a source's preprocessed text.

Both techniques put other files before the source. The text changes if a macro leaks from an earlier
file, or is defined too late for a header that was already read. It also changes if two headers
share an include guard, or if a `#pragma pack` surrounds a header.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from ctview.experiment.preprocess import marked_path, real_path
from ctview.source.syntax.c_lexer import LINE_MARKER, without_comments

_MARKER = re.compile(rb"\n# %b[^\n]*" % LINE_MARKER)
_INCLUDE = re.compile(rb"\n#(?:include|import)[^\n]*")
_MACRO = re.compile(rb"\n#(?:define|undef) (\w+)[^\n]*")  # as -dD prints them
_WORD = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_TOOLCHAIN = re.compile(
    r"/usr/(?:include|lib\w*)/|.*/(?:include/c\+\+|lib\w*/(?:gcc|clang)|sysroot/usr)/"
)
_TYPEDEF = re.compile(rb"typedef .*?(\w+);")
_PACK = re.compile(rb"\n\s*#\s*pragma\s+pack\s*\(([^)\n]*)\)")
_RECORD = re.compile(rb"\b(?:struct|class|union)\b")
_BLANKS = b" \t\r\n"

Readings = dict[str, list[bytes]]  # by file: its own text, for each inclusion that gave any
_known_texts: dict[bytes, bytes] = {}  # most texts occur in many units, and are stored once


@dataclass
class UnitText:
    """The preprocessed text of one translation unit, split by the file that each part came from."""

    source: str
    readings: Readings = field(default_factory=dict)
    macros: dict[str, set[str]] = field(default_factory=dict)  # by file; only with -dD

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {file: sum(map(len, texts)) for file, texts in self.readings.items()}

    @cached_property
    def size(self) -> int:
        return sum(self.sizes.values())

    @property
    def own_size(self) -> int:
        """The size in bytes of the source file's own preprocessed text, without its headers."""
        return self.sizes.get(self.source, 0)

    def own_texts(self) -> Iterator[tuple[str, bytes]]:
        """Yields the path and preprocessed text of each file that is not a system header."""
        for file, texts in self.readings.items():
            yield from ((file, text) for text in texts if not is_toolchain(file))


@lru_cache(maxsize=1 << 16)
def is_toolchain(file: str) -> bool:
    """Returns whether a file is a header or library of the compiler or the operating system.

    The preprocessed text of such headers depends on the order in which they are included.
    """
    return bool(_TOOLCHAIN.match(file))


def split_by_source(text: bytes, folder: str, sources: Sequence[str]) -> list[UnitText]:
    """Splits the preprocessor's output for a unity file into one part for each source.

    The first item of the result is the text that came before the first source.
    """
    parts = [UnitText(""), *(UnitText(real_path(source)) for source in sources)]
    numbers = {part.source: number for number, part in enumerate(parts)}
    pieces = _MARKER.split(b"\n" + _INCLUDE.sub(b"\n", text))
    if len(pieces) == 1:  # as from a command that makes a precompiled header, even with -E
        return parts
    stack: list[tuple[str, list[bytes]]] = [(real_path(marked_path(folder, pieces[2]) or ""), [])]
    current, is_built_in = 0, False
    # the `#pragma pack` stack, and its top at the start of each open file
    packing, entered_with = [b""], [b""]
    has_packing = b"pragma pack" in text

    def close() -> None:
        (file, own), packed = stack.pop(), entered_with.pop()
        part = parts[numbers.get(file, current) if not stack else current]
        pieces = _MACRO.split(b"".join(own))
        if len(pieces) > 1 and file:
            part.macros.setdefault(file, set()).update(map(os.fsdecode, pieces[1::2]))
        if lines := b"\n".join(filter(None, map(bytes.strip, b"".join(pieces[::2]).split(b"\n")))):
            if packed and not is_toolchain(file) and _RECORD.search(lines):
                lines = b"#packed %s\n%s" % (packed, lines)
            part.readings.setdefault(file, []).append(_known_texts.setdefault(lines, lines))

    for name, flag, own in zip(pieces[2::4], pieces[3::4], pieces[4::4], strict=True):
        path = marked_path(folder, name)
        if flag == b" 1":
            if len(stack) == 1 and not is_built_in and path:  # and so not by -include
                current = numbers.get(stack[0][0]) or numbers.get(real_path(path), current)
            stack.append((real_path(path) if path else "", []))
            entered_with.append(packing[-1])
        elif flag and len(stack) > 1:
            close()
        is_built_in = path is None
        stack[-1][1].append(own if path else b"")  # the rest is the compiler's own macros
        if has_packing:
            packing = _packing_after(own, packing)
    while stack:
        close()
    return parts


def _packing_after(text: bytes, before: Sequence[bytes]) -> list[bytes]:
    """Returns the `#pragma pack` stack after preprocessed text, given the stack before it.

    An empty entry stands for the default alignment.
    """
    stack = list(before)
    for given in _PACK.findall(text):
        size = b"".join(re.findall(rb"\b\d+", given))
        if b"pop" in given:
            stack = stack[:-1] or stack
        elif b"push" in given:
            stack.append(size or stack[-1])
        else:
            stack[-1] = size
    return stack


def read_unit_text(text: bytes, folder: str, source: str) -> UnitText:
    """Parses the preprocessor's output for a single source file."""
    return join_parts(split_by_source(text, folder, [source]))


def join_parts(parts: Sequence[UnitText]) -> UnitText:
    """Concatenates consecutive parts of a translation unit's preprocessed text.

    The result takes its `source` path from the last part.
    """
    whole = UnitText(parts[-1].source)
    for part in parts:
        for file, texts in part.readings.items():
            whole.readings.setdefault(file, []).extend(texts)
        for file, names in part.macros.items():
            whole.macros[file] = whole.macros.get(file, set()) | names
    return whole


def changed_file(by_itself: UnitText, before: UnitText, own: UnitText) -> str | None:
    """Checks whether a source's preprocessed text changes when it is put in a unity file.

    Returns the path of a file, such as a header, whose text changes, or None if none does.
    `by_itself` is the source's text when compiled alone. `own` is its text in the unity file, and
    `before` is the text that precedes it there.
    """
    for file in own.readings.keys() - by_itself.readings.keys():
        if not is_toolchain(file):
            return file
    suspects = []
    for file, expected in by_itself.readings.items():
        mine, earlier = own.readings.get(file, []), before.readings.get(file, [])
        if mine == expected or (not mine and earlier == expected):
            continue
        if is_toolchain(file):
            suspects.append(file)
        elif not _is_same(expected, earlier, mine):
            return file
    if not suspects or not _sets_system_macro(combined := join_parts([before, own])):
        return None
    return _changed_in_toolchain(suspects, by_itself, combined)


def _sets_system_macro(unit: UnitText) -> bool:
    """Returns whether the project defines or undefines a macro that a system header mentions.

    If the project sets no such macro, only the include order can change the text of system headers.
    That is harmless, because system headers are written to work in any order.
    """
    own = {name for file, names in unit.macros.items() if not is_toolchain(file) for name in names}
    system_headers = filter(is_toolchain, {*unit.macros, *unit.readings})
    return any(not own.isdisjoint(words_in(file)) for file in system_headers)


@lru_cache(maxsize=1 << 12)
def words_in(file: str) -> frozenset[str]:
    """Returns the identifiers in a C or C++ file, ignoring comments.

    Returns an empty set if the file is unreadable.
    """
    with suppress(OSError), open(file, "rb") as stream:
        return frozenset(_WORD.findall(without_comments(os.fsdecode(stream.read()))))
    return frozenset()


def _is_same(expected: list[bytes], earlier: list[bytes], mine: list[bytes]) -> bool:
    """Returns whether a source gets the same text from a header when alone and in a unity file.

    Each list has one preprocessed text for each inclusion of the header:

    - `expected`: the inclusions by the source when it is compiled alone.
    - `mine`: the inclusions by the source in the unity file.
    - `earlier`: the inclusions that precede the source in the unity file.

    A text that is missing from `mine` is accepted if it is in `earlier`. That happens when the
    header has no include guard, but is included by a header that has one.
    """
    waiting, seen = list(map(_tokens, mine)), set(map(_tokens, earlier))
    for text in map(_tokens, expected):
        if waiting and waiting[0] == text:
            waiting.pop(0)
        elif text not in seen:
            return False
    return not waiting


def _changed_in_toolchain(files: list[str], by_itself: UnitText, combined: UnitText) -> str | None:
    """Returns the first system header in `files` that preprocesses differently, or None.

    `by_itself` is a source's text when compiled alone, and `combined` is its text after other
    sources or headers. A line that only moved to another header does not count, because the C
    library declares a type in whichever header is included first.
    """
    for file in files:
        expected, actual = by_itself.readings[file], combined.readings.get(file, [])
        if set(expected) <= set(actual):
            continue
        lost, gained = (_lines(a) - _lines(b) for a, b in ((expected, actual), (actual, expected)))
        lost, gained = _not_elsewhere(lost, combined, file), _not_elsewhere(gained, by_itself, file)
        # A file such as stddef.h gives different text to each includer, so only one inclusion can
        # gain.
        if lost or (gained and len(actual) == len(expected) == 1):
            return file
    return None


def _tokens(text: bytes) -> bytes:
    """Returns preprocessed text without the whitespace outside string literals.

    Line markers break lines in different places, so whitespace cannot be compared.
    """
    parts = text.split(b'"')
    parts[::2] = (part.translate(None, _BLANKS) for part in parts[::2])
    return b'"'.join(parts)


def _lines(texts: Sequence[bytes]) -> set[bytes]:
    return {b" ".join(line.split()) for text in texts for line in text.split(b"\n")}


def _not_elsewhere(lines: set[bytes], unit: UnitText, file: str) -> set[bytes]:
    """Returns those of the preprocessed `lines` that are not found in another C library header.

    Every C library header that the translation unit reads is searched, except `file`. Two typedefs
    of the same name count as the same line.
    """

    def key(line: bytes) -> bytes:
        return match[1] if (match := _TYPEDEF.fullmatch(line)) else line

    if not lines:
        return lines
    known: set[bytes] = set()
    for other, texts in unit.readings.items():
        if other != file and is_toolchain(other) and "/c++/" not in other:
            known.update(map(key, _lines(texts)))
    return {line for line in lines if key(line) not in known}
