"""Parses the text of `gcc -ftime-report`, skipping tables garbled by a parallel build."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import inf

from ctview.parsers.compile_log.gcc_tables import GccTable, find_tables, values_of
from ctview.parsers.compile_log.gcc_timers import make_report, mark_checking
from ctview.parsers.compile_log.report import TimeReport, Timers
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import Warn

FORMAT = "gcc-time-report"

# An unfinished table counts as truncated, not as still being written, once this many follow it.
_MAX_OPEN_TABLES = 64


def read(input: Input, warn: Warn) -> Iterator[TimeReport]:
    previous: list[GccTable] = []
    for group in _overlapping_tables(find_tables(input.blocks())):
        torn = group[: _torn_count(group)]
        if torn:
            yield from _skip_torn(torn, partial(warn, torn[0].first_line))
        for table in group[len(torn) :]:
            if _is_quotation(table, [*previous, *group]):
                continue
            if not table.rows and not table.total:
                if table.heading:
                    warn(table.first_line, "the report ends before its first row of GCC timers")
                    yield _torn_report(table)
                continue
            report = _report(table, partial(warn, table.first_line))
            if table.checking:
                mark_checking(report, partial(warn, table.first_line))
            yield report
        previous = [table for table in group if table.heading or table.rows[1:]] or previous


def _overlapping_tables(tables: Iterable[GccTable]) -> Iterator[list[GccTable]]:
    """Groups GCC timer tables whose output may be interleaved, as in a parallel build.

    A table opens with a heading and closes with a TOTAL line. A group ends when no table is open.
    """
    group: list[GccTable] = []
    unfinished = 0
    for table in tables:
        if table.heading or table.garbled or not table.rows or _resumes(table, group):
            unfinished += bool(table.heading) - table.closed
        group.append(table)
        if (table.closed and unfinished <= 0) or len(group) > _MAX_OPEN_TABLES:
            yield group
            group, unfinished = [], 0
    yield group


def _resumes(table: GccTable, earlier: list[GccTable]) -> bool:
    """Returns whether a GCC timer table with no heading is the rest of one of the `earlier` tables.

    That happens when other output, as in a parallel build, interrupts a time report.
    """
    headed = [other for other in earlier if other.heading]
    if table.heading or not (table.closed or table.rows) or all(other.closed for other in headed):
        return False
    names = {name for name in table.names if not name.startswith("`")}
    return len(headed) > 1 or headed[0].garbled or names.isdisjoint(headed[0].names)


def _torn_count(group: list[GccTable]) -> int:
    """Returns how many GCC timer tables at the start of `group` must be discarded as garbled.

    Parallel compilers may have printed these tables at the same time. The count runs up to and
    including the last table with signs of interleaved output. Earlier tables are included because a
    damaged row can look intact.
    """
    for count in range(len(group), 0, -1):
        table = group[count - 1]
        if table.garbled or _resumes(table, group[: count - 1]) or _has_foreign_rows(table):
            return count
    return 0


def _has_foreign_rows(table: GccTable) -> bool:
    """Returns whether a GCC timer table contains rows that another compiler process printed.

    Only tables with other text between their rows are checked. A row counts as foreign if its times
    and percentages do not agree with this table's TOTAL line.
    """
    if not (table.interrupted and table.total and table.layout):
        return False
    totals = values_of(table.total, table.layout)[: table.layout.times]
    rows = zip(*table.columns, strict=True)
    for row, percentages in zip(rows, table.percentages(), strict=True):
        for time, percent, total in zip(row, percentages, totals, strict=False):
            if abs(time - total * percent / 100) > 0.011 + total * 0.006:
                return True
    return False


def _skip_torn(torn: list[GccTable], warn: Callable[[str], None]) -> Iterator[TimeReport]:
    headed = [table for table in torn if table.heading]
    if not headed and not any(table.rows for table in torn):
        return  # text that merely has percentages in it
    what = f"{len(headed)} reports are" if len(headed) > 1 else "a report is"
    warn(
        f"{what} interleaved with other output, up to line {torn[-1].last_line}, and left out;"
        " use `make -O` or ninja to keep each job's output together"
    )
    yield from map(_torn_report, headed or torn[:1])


def _torn_report(table: GccTable) -> TimeReport:
    return TimeReport(FORMAT, table.first_line, table.last_line, {}, {}, torn=True)


def _is_quotation(table: GccTable, neighbours: list[GccTable]) -> bool:
    """Returns whether a table with no heading only quotes lines of a nearby report.

    Forum posts and mails do that, and the quoted lines must not be counted twice.
    """
    if table.heading:
        return False
    quoted = _lines_of(table)
    fuller = (other for other in neighbours if other.heading or len(other.rows) > len(table.rows))
    return any(quoted <= _lines_of(other) for other in fuller)


def _lines_of(table: GccTable) -> set[tuple[object, ...]]:
    rows = set(zip(table.rows, *table.columns, strict=True))
    if table.total and table.layout:
        rows.add((table.total[0], *values_of(table.total, table.layout)))
    return rows


def _report(table: GccTable, warn: Callable[[str], None]) -> TimeReport:
    assert table.layout
    metrics = table.layout.metrics(table.heading)
    rows = Timers(table.rows, {metric: [] for metric in metrics})
    rows.columns.update(zip(metrics, table.columns, strict=False))
    totals = values_of(table.total, table.layout) if table.total else []
    total = dict(zip(metrics, totals, strict=False))
    if not table.heading and rows.names[:1] != ["phase setup"]:
        warn("GCC's time report has no heading, so its first rows may be missing")
    printed = (
        {} if total else dict(zip(metrics, zip(*table.percentages(), strict=False), strict=False))
    )
    if wrapped := [name for name in metrics if inf in (total.get(name), sum(rows.columns[name]))]:
        warn(f"GCC's clock overflowed, so the {' and '.join(wrapped)} times are left out")
        for metric in wrapped:
            del rows.columns[metric]
            total.pop(metric, None)
    place = table.first_line, table.last_line
    return make_report(FORMAT, place, rows, total if table.total else None, warn, printed)
