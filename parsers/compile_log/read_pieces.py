"""Reads the reports and the job lines of a log, a piece at a time where that gives the same."""

import heapq
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import NamedTuple

from ctview.parsers import detectors
from ctview.parsers.compile_log.batch import Batch
from ctview.parsers.compile_log.job_lines import JobLine, job_lines
from ctview.parsers.compile_log.report import Report
from ctview.parsers.input import Input
from ctview.parsers.pieces import Block, Piece, each_piece

_READERS = {  # the test, and the module that is imported only if it passes
    "gcc-time-report": (detectors.gcc_text, "gcc_text"),
    "gcc-sarif": (detectors.gcc_sarif, "gcc_sarif"),
    "llvm-time-report": (detectors.llvm_text, "llvm_text"),
    "llvm-time-report-json": (detectors.llvm_json, "llvm_json"),
}
_CONTEXT = 2  # blocks, which hold dozens of reports
_EVERY_LINE = range(1, sys.maxsize)


class _Span(NamedTuple):
    """Where a report stands, and what its reader still held after it."""

    first: int
    last: int
    carried: tuple[int, ...]


# The last report before a cut, and the first line of the next, where they are near it.
_Seam = tuple[_Span | None, int | None]


class Part(NamedTuple):
    """What some lines of a log hold."""

    job_lines: Iterable[JobLine]
    reports: Batch
    warnings: list[str]


class CannotCut(Exception):
    """Raised if the pieces of a log, each read alone, may not give what the whole does."""


def read_whole(text: Input) -> Part:
    part = Part(job_lines(text.blocks()), Batch(), [])
    batch = part.reports
    for report in _reports(text, _formats(text.blocks()), part.warnings):
        batch.add(report, is_wanted=text.run in (None, len(batch.claims) - batch.torn))
    return part


def read_in_pieces(text: Input) -> Iterator[Part]:
    seam: _Seam | None = (None, None)
    for part, start, end in each_piece(_read_piece, text, context=_CONTEXT):
        if seam is None or start != seam:
            raise CannotCut
        seam = end
        yield part


def _formats(blocks: Iterable[Block]) -> set[str]:
    found: set[str] = set()
    for _, block in blocks:
        found |= {name for name in _READERS.keys() - found if _READERS[name][0](block)}
    return found


def _reports(text: Input, formats: set[str], warnings: list[str]) -> Iterator[Report]:
    modules = (module for name, (_, module) in _READERS.items() if name in formats)
    readers = [
        import_module(f"{__package__}.{each}").read(text, warnings.append) for each in modules
    ]
    return heapq.merge(*readers, key=lambda report: report.first_line)


def _read_piece(piece: Piece) -> tuple[Part, _Seam | None, _Seam | None]:
    """Returns what a piece holds, and how it sees the cut at each end. None fits nothing."""
    blocks, own = list(piece.blocks()), piece.own
    formats = _formats(blocks)
    said: list[str] = []
    batch, spans = Batch(), []
    for report in _reports(piece, formats, said):
        spans.append(_Span(report.first_line, report.last_line, report.carried))
        if report.first_line in own:
            batch.add(report)
        elif report.first_line >= own.stop:
            break
    # The last line of the block before a cut may be continued after it.
    starts = [number for number, _ in blocks]
    first = starts.index(own.start)
    lines = job_lines(block for block in blocks[max(first - 1, 0) :] if block[0] < own.stop)
    part = Part(
        [line for line in lines if line.number in own],
        batch,
        said if own == _EVERY_LINE else [text for text in said if _line_of(text, piece) in own],
    )
    # JSON may be of any length, and LLVM's reader remembers to the end that a table was torn.
    has_json = bool(formats & {"gcc-sarif", "llvm-time-report-json"})
    is_doubtful = has_json or ("llvm-time-report" in formats and bool(part.warnings))
    start = None if has_json and first else _seam(spans, starts, own.start)
    return part, start, None if is_doubtful else _seam(spans, starts, own.stop)


def _line_of(warning: str, text: Input) -> int:
    number = warning.removeprefix(f"{text.name}:").partition(":")[0]
    return int(number) if number.isdigit() else 0


def _seam(spans: list[_Span], block_starts: list[int], cut: int) -> _Seam:
    if cut not in block_starts[1:]:
        return None, None
    at = block_starts.index(cut)
    near = range(block_starts[at - 1], [*block_starts, sys.maxsize][at + 1])
    before = max((span for span in spans if span.first < cut), default=None)
    matters = before and (before.last >= near.start or any(before.carried))
    after = (span.first for span in spans if cut <= span.first < near.stop)
    return before if matters else None, min(after, default=None)
