"""Reads the text of `gcc -ftime-report`, and decides which tables can be trusted."""

from collections.abc import Callable, Iterable, Iterator
from math import inf

from ctview.parsers.compile_log import gcc_lines as lines
from ctview.parsers.compile_log.gcc_tables import Table, find_tables
from ctview.parsers.compile_log.gcc_timers import make_report, mark_checking
from ctview.parsers.compile_log.report import Report, Timers
from ctview.parsers.input import Input

FORMAT = "gcc-time-report"

# How many tables may follow an unfinished one before it counts as cut, not as still being written.
_PATIENCE = 64


def read(input: Input, warn: Callable[[str], None]) -> Iterator[Report]:
    def at(table: Table) -> Callable[[str], None]:
        return lambda text: warn(f"{input.name}:{table.first_line}: {text}")

    previous: list[Table] = []
    for group in _open_together(find_tables(input.blocks())):
        torn = group[: _torn_count(group)]
        if torn:
            yield from _leave_out(torn, at(torn[0]))
        for table in group[len(torn) :]:
            if _is_quotation(table, [*previous, *group]):
                continue
            if not table.rows and not table.total:
                if table.heading:
                    at(table)("the report ends before its first row")
                    yield _torn_report(table)
                continue
            report = _report(table, at(table))
            if table.checking:
                mark_checking(report, at(table))
            yield report
        previous = [table for table in group if table.heading or table.rows[1:]] or previous


def _open_together(tables: Iterable[Table]) -> Iterator[list[Table]]:
    """Groups each unfinished table with those that follow, until every heading has its TOTAL."""
    group: list[Table] = []
    unfinished = 0
    for table in tables:
        if table.heading or table.garbled or not table.rows or _resumes(table, group):
            unfinished += bool(table.heading) - table.closed
        group.append(table)
        if (table.closed and unfinished <= 0) or len(group) > _PATIENCE:
            yield group
            group, unfinished = [], 0
    yield group


def _resumes(table: Table, earlier: list[Table]) -> bool:
    """Says whether a table with no heading is the rest of one that was interrupted."""
    headed = [other for other in earlier if other.heading]
    if table.heading or not (table.closed or table.rows) or all(other.closed for other in headed):
        return False
    names = {name for name in table.names if not name.startswith("`")}
    return len(headed) > 1 or headed[0].garbled or names.isdisjoint(headed[0].names)


def _torn_count(group: list[Table]) -> int:
    """Counts the tables up to the last sign of interleaved output.

    All of them are distrusted, because a damaged row can look whole.
    """
    for count in range(len(group), 0, -1):
        table = group[count - 1]
        if table.garbled or _resumes(table, group[: count - 1]) or _has_foreign_rows(table):
            return count
    return 0


def _has_foreign_rows(table: Table) -> bool:
    """Says whether rows with other text between them fail to fit TOTAL by their percentages."""
    if not (table.interrupted and table.total and table.layout):
        return False
    totals = lines.values_of(table.total, table.layout)[: table.layout.times]
    return any(
        abs(time - total * percent / 100) > 0.011 + total * 0.006
        for row, percentages in zip(
            zip(*table.columns, strict=True), table.percentages(), strict=True
        )
        for time, percent, total in zip(row, percentages, totals, strict=False)
    )


def _leave_out(torn: list[Table], warn: Callable[[str], None]) -> Iterator[Report]:
    headed = [table for table in torn if table.heading]
    if not headed and not any(table.rows for table in torn):
        return  # text that merely has percentages in it
    what = f"{len(headed)} reports are" if len(headed) > 1 else "a report is"
    warn(
        f"{what} torn by other output, up to line {torn[-1].last_line}, and left out;"
        " `make -O` and ninja keep each job's output whole"
    )
    yield from map(_torn_report, headed or torn[:1])


def _torn_report(table: Table) -> Report:
    return Report(FORMAT, table.first_line, table.last_line, {}, {}, torn=True)


def _is_quotation(table: Table, neighbours: list[Table]) -> bool:
    """Says whether prose is repeating lines of a report nearby, which must not count twice."""
    if table.heading:
        return False
    quoted = _lines_of(table)
    fuller = (other for other in neighbours if other.heading or len(other.rows) > len(table.rows))
    return any(quoted <= _lines_of(other) for other in fuller)


def _lines_of(table: Table) -> set[tuple[object, ...]]:
    found = set(zip(table.rows, *table.columns, strict=True))
    if table.total and table.layout:
        found.add((table.total[0], *lines.values_of(table.total, table.layout)))
    return found


def _report(table: Table, warn: Callable[[str], None]) -> Report:
    assert table.layout
    metrics = table.layout.metrics(table.heading)
    rows = Timers(table.rows, {metric: [] for metric in metrics})
    rows.columns.update(zip(metrics, table.columns, strict=False))
    totals = lines.values_of(table.total, table.layout) if table.total else []
    total = dict(zip(metrics, totals, strict=False))
    if not table.heading and rows.names[:1] != ["phase setup"]:
        warn("the report has no heading, so its first rows may be missing")
    printed = (
        {} if total else dict(zip(metrics, zip(*table.percentages(), strict=False), strict=False))
    )
    if wrapped := [m for m in metrics if total.get(m) == inf or sum(rows.columns[m]) == inf]:
        warn(f"the {' and '.join(wrapped)} times are impossible, and left out: GCC's clock wrapped")
        for metric in wrapped:
            del rows.columns[metric]
            total.pop(metric, None)
    place = table.first_line, table.last_line
    return make_report(FORMAT, place, rows, total if table.total else None, warn, printed)
