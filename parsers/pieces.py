"""Cuts a long text into pieces, so that they can be parsed in parallel.

The cuts depend only on the text, so the result does not depend on the number of cores.
"""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from ctview.model.collector import collector_paused
from ctview.model.cores import usable_cores
from ctview.parsers.input import Input
from ctview.parsers.tidy import Tidier, without_colours

Block = tuple[int, str]  # whole lines, and the number of the first
_Result = TypeVar("_Result")
PIECE_BYTES = 8 << 20
_MOST_WORKERS = 6  # the process that feeds them cannot keep more busy
# The rows of GCC and LLVM are most of a log. They hold nothing to tidy, and no other format.
_ROW = r"\n(?: [A-Za-z|].*+(?<=[ (\d]\d%\))| *+\d++\.\d{4} \([ \d.]++%\)  .*+(?<![`>\]]))"
_ROWS = re.compile(rf"{_ROW}(?>{_ROW})*+")


class _Cut(NamedTuple):
    name: str
    blocks: list[tuple[int, bytes]]  # in UTF-8
    own: range
    is_tidy: bool


class Piece(Input):
    """A chunk of a long input, held in memory so that it can be parsed separately.

    `own` is the range of line numbers that this chunk is responsible for. Its other lines overlap
    the neighbouring chunks, and are only context.
    """

    def __init__(self, cut: _Cut) -> None:
        super().__init__(cut.name, io.BytesIO)
        self.own, self.is_tidy = cut.own, cut.is_tidy
        self._raw = [(number, block.decode(errors="replace")) for number, block in cut.blocks]

    def blocks(self, **_: bool) -> Iterator[Block]:
        return iter(self._tidied)

    def digests(self) -> Iterator[tuple[str, str]]:
        """Yields each block of cleaned text as a pair: (whole block, block without timer rows).

        Timer rows are the rows of GCC's and LLVM's time reports. Without them a block is much
        shorter, and so quicker to search for other report formats.
        """
        for (_, block), (_, raw), rest in zip(self._tidied, self._raw, self._rests, strict=True):
            yield block, rest if block is raw else _without_rows(block)

    @cached_property
    def _rests(self) -> list[str]:
        return [_without_rows(block) for _, block in self._raw]

    @cached_property
    def _tidied(self) -> list[Block]:
        if self.is_tidy:
            return self._raw
        tidy = Tidier(self._warn).tidy
        tidied = [
            (number, raw if _has_tidy_rows(raw, rest) and tidy(rest) == rest else tidy(raw))
            for (number, raw), rest in zip(self._raw, self._rests, strict=True)
        ]
        self.is_tidy = tidied == self._raw
        return tidied


def _has_tidy_rows(block: str, rest: str) -> bool:
    """Returns whether a block is mostly GCC or LLVM timer rows, and has no colour codes.

    Such rows need no cleaning. `rest` is the block without those rows.
    """
    return 2 * len(rest) < len(block) and without_colours(block) is block


def _without_rows(block: str) -> str:
    return _ROWS.sub("\n-", block)


def each_piece(
    work: Callable[[Piece], _Result],
    source: Input,
    *,
    context: int = 0,
    split_long_lines: bool = False,
) -> Iterator[_Result]:
    """Cuts the input into chunks, and yields the result of `work` for each chunk, in order.

    Worker processes are used if there are several chunks. `context` is how many blocks of lines a
    chunk also gets from each neighbour.
    """
    cuts = _cuts(source, source.encoded_blocks(split_long_lines=split_long_lines), context)
    first_two = list(islice(cuts, 2))
    task, cuts, is_long = partial(_run, work), chain(first_two, cuts), len(first_two) > 1
    del first_two
    results: Iterable[tuple[_Result, dict[str, None], bool]] = map(task, cuts)
    if is_long and usable_cores() > 1:
        from ctview.parsers.workers import Pool

        pool = Pool(task, size_of=lambda _: PIECE_BYTES, run_here=task)
        results = pool.map(cuts, min(usable_cores(), _MOST_WORKERS))
    is_tidy = True
    with collector_paused() if is_long else nullcontext():
        for result, warnings, was_tidy in results:
            source.warnings |= warnings
            is_tidy &= was_tidy
            yield result
    source.is_tidy = is_tidy


def _run(work: Callable[[Piece], _Result], cut: _Cut) -> tuple[_Result, dict[str, None], bool]:
    piece = Piece(cut)
    return work(piece), piece.warnings, piece.is_tidy


def _cuts(source: Input, blocks: Iterator[tuple[int, bytes]], context: int) -> Iterator[_Cut]:
    before: list[tuple[int, bytes]] = []
    ahead = list(islice(blocks, context + 1))
    while ahead:
        own, size = [], 0
        while ahead and size < PIECE_BYTES:
            own.append(ahead.pop(0))
            size += len(own[-1][1])
            ahead += islice(blocks, 1)
        lines = range(own[0][0], ahead[0][0] if ahead else sys.maxsize)
        yield _Cut(source.name, [*before, *own, *ahead[:context]], lines, source.is_tidy)
        before = own[-context:] if context else []
