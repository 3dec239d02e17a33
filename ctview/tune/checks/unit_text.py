"""Compares what the compiler sees of a source alone with what it sees of it in company.

A macro that leaks from an earlier file, or comes too late for a header that was already read,
changes that text. So does a guard that two headers share, and a `#pragma pack` around a header.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from ctview.experiment.preprocess import marked_path, real_path

_MARKER = re.compile(rb'\n# \d+ "((?>[^"\\\n]|\\.)*+)"( [12])?[^\n]*')
_INCLUDE = re.compile(rb"\n#(?:include|import)[^\n]*")
_MACRO = re.compile(rb"\n#(?:define|undef) (\w+)[^\n]*")  # as -dD prints them
_COMMENT_OR_WORD = re.compile(rb"/\*.*?\*/|//[^\n]*|([A-Za-z_]\w*)", re.DOTALL)
_TOOLCHAIN = re.compile(
    r"/usr/(?:include|lib\w*)/|.*/(?:include/c\+\+|lib\w*/(?:gcc|clang)|sysroot/usr)/"
)
_TYPEDEF = re.compile(rb"typedef .*?(\w+);")
_PACK = re.compile(rb"\n\s*#\s*pragma\s+pack\s*\(([^)\n]*)\)")
_RECORD = re.compile(rb"\b(?:struct|class|union)\b")
_BLANKS = b" \t\r\n"

Readings = dict[str, list[bytes]]  # by file: its own text, each time that it gave any
_known_texts: dict[bytes, bytes] = {}  # most are read by many units, and are held once


@dataclass
class UnitText:
    """The preprocessed text of one source, by the file that it came from."""

    source: str
    readings: Readings = field(default_factory=dict)
    macros: dict[str, set[bytes]] = field(default_factory=dict)  # by file; only with -dD

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {file: sum(map(len, texts)) for file, texts in self.readings.items()}

    @cached_property
    def size(self) -> int:
        return sum(self.sizes.values())

    @property
    def own_size(self) -> int:
        """The size of the source's own text, after its macros are expanded."""
        return self.sizes.get(self.source, 0)

    def own_texts(self) -> Iterator[tuple[str, bytes]]:
        """Yields the text of each file that is not the toolchain's or the system's."""
        for file, texts in self.readings.items():
            yield from ((file, text) for text in texts if not is_toolchain(file))


@lru_cache(maxsize=1 << 16)
def is_toolchain(file: str) -> bool:
    """Says whether the file is one of the system's, whose text depends on the order of reading."""
    return bool(_TOOLCHAIN.match(file))


def split(text: bytes, folder: str, sources: Sequence[str]) -> list[UnitText]:
    """Returns what came before the first source, and then the part of each source."""
    parts = [UnitText(""), *(UnitText(real_path(each)) for each in sources)]
    numbers = {part.source: number for number, part in enumerate(parts)}
    pieces = _MARKER.split(b"\n" + _INCLUDE.sub(b"\n", text))
    if len(pieces) == 1:  # as from a command that makes a precompiled header, even with -E
        return parts
    stack: list[tuple[str, list[bytes]]] = [(real_path(marked_path(folder, pieces[1]) or ""), [])]
    current, is_built_in = 0, False
    packing, entered_with = [b""], [b""]  # the pragma's stack, and its top as each file began
    has_packing = b"pragma pack" in text

    def close() -> None:
        (file, own), packed = stack.pop(), entered_with.pop()
        part = parts[numbers.get(file, current) if not stack else current]
        pieces = _MACRO.split(b"".join(own))
        if len(pieces) > 1 and file:
            part.macros.setdefault(file, set()).update(pieces[1::2])
        if lines := b"\n".join(filter(None, map(bytes.strip, b"".join(pieces[::2]).split(b"\n")))):
            if packed and not is_toolchain(file) and _RECORD.search(lines):
                lines = b"#packed %s\n%s" % (packed, lines)
            part.readings.setdefault(file, []).append(_known_texts.setdefault(lines, lines))

    for name, flag, own in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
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
            packing = packing_after(own, packing)
    while stack:
        close()
    return parts


def packing_after(text: bytes, before: Sequence[bytes] = (b"",)) -> list[bytes]:
    """Returns the stack of `#pragma pack` after the text. No digits stand for the default."""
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


def alone(text: bytes, folder: str, source: str) -> UnitText:
    """Returns the text of a source that was preprocessed by itself."""
    return joined(split(text, folder, [source]))


def joined(parts: Sequence[UnitText]) -> UnitText:
    """Returns the parts as one, under the last one's source."""
    whole = UnitText(parts[-1].source)
    for part in parts:
        for file, texts in part.readings.items():
            whole.readings.setdefault(file, []).extend(texts)
        for file, names in part.macros.items():
            whole.macros[file] = whole.macros.get(file, set()) | names
    return whole


def difference(by_itself: UnitText, before: UnitText, own: UnitText) -> str | None:
    """Returns a file whose text differs, if the source's `own` part comes after `before`."""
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
    if not suspects or not _has_macro_of_the_toolchain(company := joined([before, own])):
        return None
    return _changed_in_toolchain(suspects, by_itself, company)


def _has_macro_of_the_toolchain(unit: UnitText) -> bool:
    """Says whether the user's files set a macro that a system header names.

    Without one, those headers differ only by the order of reading, which they are made to bear.
    """
    own = set[bytes]().union(*(names for f, names in unit.macros.items() if not is_toolchain(f)))
    return any(
        not own.isdisjoint(words_in(f)) for f in {*unit.macros, *unit.readings} if is_toolchain(f)
    )


@lru_cache(maxsize=1 << 12)
def words_in(file: str) -> frozenset[bytes]:
    """Returns the identifiers in a file's code."""
    with suppress(OSError), open(file, "rb") as stream:
        return frozenset(_COMMENT_OR_WORD.findall(stream.read()))
    return frozenset()


def _is_same(expected: list[bytes], earlier: list[bytes], mine: list[bytes]) -> bool:
    """A file without a guard may have been read before, on behalf of a header that has one."""
    waiting, seen = list(map(_tokens, mine)), set(map(_tokens, earlier))
    for text in map(_tokens, expected):
        if waiting and waiting[0] == text:
            waiting.pop(0)
        elif text not in seen:
            return False
    return not waiting


def _changed_in_toolchain(files: list[str], by_itself: UnitText, company: UnitText) -> str | None:
    """The C library declares a type in whichever header comes first, so a line may have moved."""
    for file in files:
        expected, found = by_itself.readings[file], company.readings.get(file, [])
        if set(expected) <= set(found):
            continue
        lost, gained = (_lines(a) - _lines(b) for a, b in ((expected, found), (found, expected)))
        lost, gained = _not_elsewhere(lost, company, file), _not_elsewhere(gained, by_itself, file)
        # Each reading of a file such as stddef.h gives what its includer asked for.
        if lost or (gained and len(found) == len(expected) == 1):
            return file
    return None


def _tokens(text: bytes) -> bytes:
    """Line markers break lines in other places, so blanks outside strings do not count."""
    parts = text.split(b'"')
    parts[::2] = (each.translate(None, _BLANKS) for each in parts[::2])
    return b'"'.join(parts)


def _lines(texts: Sequence[bytes]) -> set[bytes]:
    return {b" ".join(line.split()) for text in texts for line in text.split(b"\n")}


def _not_elsewhere(lines: set[bytes], unit: UnitText, file: str) -> set[bytes]:
    """Returns the lines that no other header of the C library has, however it spells a type."""

    def key(line: bytes) -> bytes:
        return found[1] if (found := _TYPEDEF.fullmatch(line)) else line

    others = (
        f for f in unit.readings if lines and f != file and is_toolchain(f) and "/c++/" not in f
    )
    known = set(map(key, _lines([text for each in others for text in unit.readings[each]])))
    return {line for line in lines if key(line) not in known}
