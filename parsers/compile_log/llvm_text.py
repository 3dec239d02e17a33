"""Reads the tables of `clang -ftime-report`, and of `-time-passes` in opt, llc and lld."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from ctview.parsers.compile_log.llvm_groups import Kind
from ctview.parsers.compile_log.llvm_processes import Waiting, by_process
from ctview.parsers.compile_log.llvm_report import make_report
from ctview.parsers.compile_log.llvm_tables import read_groups
from ctview.parsers.compile_log.report import Report
from ctview.parsers.input import Input

FORMAT = "llvm-time-report"


def read(input: Input, warn: Callable[[str], None]) -> Iterator[Report]:
    """Yields a report for each process. Their ranges of lines rise and do not overlap."""

    @lru_cache(maxsize=1)  # one warning, however many groups of a report it is about
    def warn_at(line: int, text: str) -> None:
        warn(f"{input.name}:{line}: {text}")

    last_line, waiting = 0, Waiting(warn_at)
    for groups in by_process(read_groups(input.blocks(), warn_at), waiting):
        if not groups:
            continue
        starts = (group.first_line for group in groups if group.first_line > last_line)
        first_line = min(starts, default=last_line + 1)
        last_line = max(first_line, groups[-1].last_line)
        report = make_report(FORMAT, groups, first_line, last_line)
        if not any(group.kind in (Kind.WHOLE, Kind.PARSING) for group in groups):
            if report.torn:
                continue  # scraps, which do not show that a process has ended
            warn_at(
                last_line,
                "the report is cut short or has no time for the whole run; "
                "its total is that of the timers it has",
            )
        report.carried = waiting.state()
        yield report
