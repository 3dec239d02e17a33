"""Reads the time reports and build-tool lines of a log, in parallel chunks where possible.

If parsing in chunks might change the result, `CannotCut` is raised, and the caller parses the log
in one pass.
"""

import heapq
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import NamedTuple

from ctview.parsers import detectors
from ctview.parsers.compile_log.job_lines import JobLine, job_lines
from ctview.parsers.compile_log.report import ReportBatch, TimeReport
from ctview.parsers.input import Input
from ctview.parsers.pieces import Block, Piece, each_piece

_READERS = {  # the detector, and the module that is imported only if it matches
    "gcc-time-report": (detectors.gcc_text, "gcc_text"),
    "gcc-sarif": (detectors.gcc_sarif, "gcc_sarif"),
    "llvm-time-report": (detectors.llvm_text, "llvm_text"),
    "llvm-time-report-json": (detectors.llvm_json, "llvm_json"),
}
_CONTEXT = 2  # blocks, which hold dozens of reports


class _Span(NamedTuple):
    """The line range of a time report in a log, and the parser's state just after that report."""

    first: int
    last: int
    reader_state: tuple[int, ...]


# The last report before a cut between pieces, and the first line of the next, if they are near it.
_Boundary = tuple[_Span | None, int | None]
_Warning = tuple[int, str]  # the line number, and the message


class LogPart(NamedTuple):
    """The build-tool lines, time reports and warnings in one piece of a log, or in all of it."""

    job_lines: Iterable[JobLine]
    reports: ReportBatch
    warnings: list[_Warning]


class CannotCut(Exception):
    """Raised if a log must be parsed in one pass, because splitting could change the result."""


def read_whole(text: Input) -> LogPart:
    part = LogPart(job_lines(text.blocks()), ReportBatch(), [])
    batch = part.reports
    for report in _reports(text, _formats(text.blocks()), part.warnings):
        batch.add(report, is_wanted=text.run in (None, len(batch.attributions) - batch.torn))
    return part


def read_in_pieces(text: Input) -> Iterator[LogPart]:
    boundary: _Boundary | None = (None, None)
    for part, start, end in each_piece(_read_piece, text, context=_CONTEXT):
        if boundary is None or start != boundary:
            raise CannotCut
        boundary = end
        yield part


def _formats(blocks: Iterable[Block]) -> set[str]:
    formats: set[str] = set()
    for _, block in blocks:
        formats |= {name for name in _READERS.keys() - formats if _READERS[name][0](block)}
    return formats


def _reports(text: Input, formats: set[str], warnings: list[_Warning]) -> Iterator[TimeReport]:
    def warn(line: int, message: str) -> None:
        warnings.append((line, message))

    modules = (module for name, (_, module) in _READERS.items() if name in formats)
    readers = [import_module(f"{__package__}.{module}").read(text, warn) for module in modules]
    return heapq.merge(*readers, key=lambda report: report.first_line)


def _read_piece(piece: Piece) -> tuple[LogPart, _Boundary | None, _Boundary | None]:
    """Parses one chunk of a long build log. Returns (contents, start boundary, end boundary).

    A boundary describes the time reports near that edge of the chunk. The caller may join two
    chunks only if the first one's end boundary equals the second one's start boundary. A boundary
    is None if splitting the log there might change the parsed result.
    """
    blocks, own = list(piece.blocks()), piece.own
    formats = _formats(blocks)
    warnings: list[_Warning] = []
    batch, spans = ReportBatch(), []
    for report in _reports(piece, formats, warnings):
        spans.append(_Span(report.first_line, report.last_line, report.reader_state))
        if report.first_line in own:
            batch.add(report)
        elif report.first_line >= own.stop:
            break
    # The last line of the block before a cut may be continued after it.
    starts = [number for number, _ in blocks]
    first = starts.index(own.start)
    lines = job_lines(block for block in blocks[max(first - 1, 0) :] if block[0] < own.stop)
    own_warnings = [(line, message) for line, message in warnings if line in own]
    part = LogPart([line for line in lines if line.number in own], batch, own_warnings)
    # JSON may be of any length, and LLVM's reader remembers to the end that a table was torn.
    has_json = bool(formats & {"gcc-sarif", "llvm-time-report-json"})
    is_doubtful = has_json or ("llvm-time-report" in formats and bool(part.warnings))
    start = None if has_json and first else _boundary(spans, starts, own.start)
    return part, start, None if is_doubtful else _boundary(spans, starts, own.stop)


def _boundary(spans: list[_Span], block_starts: list[int], cut: int) -> _Boundary:
    if cut not in block_starts[1:]:
        return None, None
    at = block_starts.index(cut)
    near = range(block_starts[at - 1], [*block_starts, sys.maxsize][at + 1])
    before = max((span for span in spans if span.first < cut), default=None)
    matters = before and (before.last >= near.start or any(before.reader_state))
    after = (span.first for span in spans if cut <= span.first < near.stop)
    return before if matters else None, min(after, default=None)
