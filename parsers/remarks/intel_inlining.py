"""Reads the trees of `->` lines in Intel's inlining reports."""

import re
from typing import NamedTuple

from ctview.model.remark import Kind, Remark
from ctview.parsers.remarks.common import Place, function_name, place, readable

_MARK = re.compile(r"-> ?(?:([A-Z]{3,12})(?: ?\([A-Z ]{1,20}\))?:(?!:) ?)?")
_POSITION = r"\(([0-9]{1,9}), ?([0-9]{1,9})\)"
_CLASSIC = re.compile(rf"(?:(.+?):)??{_POSITION} (?![(\[<])")  # the position, then the name
_LLVM = re.compile(rf"(\S*+) (.+?) {_POSITION}")  # the name, then the position
_AFTER_NAME = re.compile(r" ?\(i?sz = | ?\[\[| <<[A-Z]| \(-?[0-9]{1,12}[<>]")
_OLD_SUFFIX = re.compile(r"\((?:(EXTERN)|[0-9]{1,9})\)$")
_REASONS = {"EXTERN": "EXTERN: function body not available", "INDIRECT": "INDIRECT: indirect call"}
_MAX_DEPTH = 200


class _Call(NamedTuple):
    indent: int
    file: str | None
    via: tuple[str, ...]  # for the calls below it


class InlineTree:
    """The calls of one routine. A call's file is that of the call above it, unless it names one."""

    def __init__(self, routine: str | None, file: str | None = None, *, llvm: bool = False) -> None:
        self._routine, self._llvm = routine, llvm
        self._open = [_Call(-1, file, ())]

    def call(self, indent: int, line: str) -> Remark:
        while self._open[-1].indent >= indent:
            self._open.pop()
        above = self._open[-1]
        mark = _MARK.match(line)
        word, text = (mark[1], line[mark.end() :]) if mark else (None, line)
        name, where = self._name_and_place(_AFTER_NAME.split(text, 1)[0], above.file)
        if old := _OLD_SUFFIX.search(name):
            word, name = word or old[1], name[: old.start()]
        callee = function_name(name) if name and word != "INDIRECT" else None
        if len(self._open) < _MAX_DEPTH:
            via = (*above.via, callee) if word == "INLINE" and callee else above.via
            self._open.append(_Call(indent, where.file or above.file, via))
        is_noise = word in ("DELETE", "DELETED") or name.startswith("llvm.")
        kind: Kind = "passed" if word == "INLINE" else "analysis" if is_noise else "missed"
        return Remark(
            kind,
            "inline",
            readable(line),
            *where,
            function=self._routine,
            callee=callee,
            via=above.via,
            reason=(_reason(line) or _REASONS.get(word or "")) if kind == "missed" else None,
            bookkeeping=is_noise,
        )

    def _name_and_place(self, text: str, file: str | None) -> tuple[str, Place]:
        if not self._llvm and (found := _CLASSIC.match(text)):
            return text[found.end() :], place(found[1] or file, found[2], found[3])
        if found := _LLVM.match(text):
            return found[1], place(found[2], found[3], found[4])
        if self._llvm and (found := re.fullmatch(rf"(\S++) {_POSITION}", text)):
            return "", place(found[1], found[2], found[3])  # an indirect call has no name
        return text.partition(" ")[0] if self._llvm else text, Place(
            file if not self._llvm else None
        )


def _reason(line: str) -> str:
    """Returns a line's reason, without the footnote number of classic reports."""
    text = line.partition("[[")[2].partition("]]")[0].strip()
    return re.sub(r" ?<[0-9]{1,4}>$", "", text)
