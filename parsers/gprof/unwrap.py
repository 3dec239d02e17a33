"""Puts rows that a mailer wrapped back on one line.

In a quoted mail that was wrapped again, a `>` that starts a line cannot be told from quoting and
is gone before it gets here, so angle brackets need not balance in a whole name.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ctview.parsers.gprof import syntax
from ctview.parsers.template_brackets import open_angles

_MAX_PIECES = 500
_BSD_PERCENT = re.compile(r"[0-9]+[.,][0-9] ")
_AFTER_SIGNATURE = re.compile(
    r"(?:const|volatile|&&?)(?:$|::| [\[(<&v])|\[clone\b|<cycle\b|[\[(][0-9]+[\])]$|\(\S+:[0-9]"
)
_SIGNATURE_END = re.compile(r"(?:[)\]]|(?:^|\) )const)$")
_IN_TEMPLATE = re.compile(r"::|[\w*&]>|^[(,]")
# Only templates are printed with a return type, so a second word goes on to a `<`.
_TEMPLATE = re.compile(r"(?:[\w*&]++ ){0,3}[^\s<]*+<(?!-)|\(anonymous\b")
_LEADING_WORD = re.compile(r"\b(?:operator|virtual|thunk|constructors|destructors|keyed|to)$")


class Line(NamedTuple):
    number: int
    text: str
    last: bool = False  # the input ends in it, with no newline
    wrapped: bool = False

    @property
    def cut(self) -> bool:
        return self.last and not _is_whole(_depth(self.text), open_angles(self.text), self.text)

    @property
    def lost_brackets(self) -> bool:
        return self.wrapped and open_angles(self.text) > 0


def unwrapped(lines: Iterable[tuple[int, str]]) -> Iterator[Line]:
    """Yields the lines that are not blank, with single spaces and with each row whole."""
    numbers: list[int] = []
    pieces: list[str] = []
    ended = True
    for number, raw in lines:
        if not (text := " ".join(raw.split())):
            continue
        is_row = syntax.ROW_START.match(text) or syntax.UNTIMED_ARC_START.match(text)
        is_mark = text == syntax.SPONTANEOUS or syntax.SEPARATOR.match(text)
        if is_row or is_mark or len(pieces) == _MAX_PIECES:
            yield from _release(numbers, pieces, ended=True)
            numbers, pieces = [], []
        if is_row or pieces:
            numbers.append(number)
            pieces.append(text)
            ended = raw.endswith("\n")
        else:
            yield Line(number, text)
    yield from _release(numbers, pieces, ended=ended)


def _release(numbers: list[int], pieces: list[str], *, ended: bool) -> Iterator[Line]:
    """Yields a row joined with the pieces that belong to it, then the lines that do not."""
    if not pieces:
        return
    used = 1
    if len(pieces) > 1:
        is_flat = syntax.FLAT_NUMBERS.match(pieces[0])
        has_index = not is_flat or _BSD_PERCENT.match(pieces[0])
        used = (has_index and _indexed_length(pieces)) or (_flat_length(pieces) if is_flat else 1)
    text = " ".join(pieces[:used])
    yield Line(numbers[0], text, not ended, used > 1)
    for number, piece in zip(numbers[used:], pieces[used:], strict=True):
        yield Line(number, piece)


def _flat_length(pieces: list[str]) -> int:
    length, depth, angles = 1, _depth(pieces[0]), open_angles(pieces[0])
    whole = _is_whole(depth, angles, pieces[0]) and not syntax.FLAT_NUMBERS.fullmatch(pieces[0])
    for position, piece in enumerate(pieces[1:], 1):
        before = pieces[position - 1]
        if whole and not (_continues(before, piece) or (angles > 0 and _IN_TEMPLATE.search(piece))):
            break
        depth, angles = depth + _depth(piece), angles + open_angles(piece)
        if whole := _is_whole(depth, angles, piece):
            length = position + 1
    return length


def _is_whole(depth: int, angles: int, end: str) -> bool:
    return depth <= 0 and (angles <= 0 or _SIGNATURE_END.search(end) is not None)


def _continues(before: str, piece: str) -> bool:
    if _AFTER_SIGNATURE.match(piece) or _LEADING_WORD.search(before):
        return True
    if _SIGNATURE_END.search(before):
        return False
    return bool(_TEMPLATE.match(piece) or (before[-1] in ">*&" and _IN_TEMPLATE.search(piece)))


def _indexed_length(pieces: list[str]) -> int:
    """Counts the pieces of a row that ends in an index, such as `[4]`.

    Graph lines and BSD rows end so, but so may a piece of `double (&) [4])`.
    """
    first, depth = 0, 0
    for length, piece in enumerate(pieces, 1):
        depth += _depth(piece)
        if syntax.INDEX.search(piece):
            if depth <= 0:
                return length
            first = first or length
    return first


def _depth(text: str) -> int:
    return text.count("(") - text.count(")")
