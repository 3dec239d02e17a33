"""Parses `perf report` and `perf top`, which show a table of percentages for each event."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.profile import Profile
from ctview.parsers.input import Input
from ctview.parsers.perf.columns import OverheadLine
from ctview.parsers.perf.naming import Functions, Metric, metrics_of, time_like, without_core
from ctview.parsers.perf.tables import Table, tables_of

_POSITION = re.compile(r"(?!\?\?)(.+):([1-9][0-9]{0,8})")
# The views of a table that has no symbols, by column.
_VIEWS = {
    "Shared Object": "binaries",
    "Source File": "sources",
    "Command": "commands",
    "Pid:Command": "threads",
    "Tid:Command": "threads",
}
_COMPARISON = (
    "the output of perf diff, which holds changes and no whole profile; "
    "compare the recordings with: ctview diff perf.data.old perf.data"
)


def parse(source: Input) -> Profile:
    found = tables_of(source.lines())
    builder = ProfileBuilder("perf-report")
    runs = _runs([table for table in found if not table.is_comparison])
    if not found:
        return Profile()
    for table in found:
        if table.is_comparison and not runs:
            raise ParseError(source.name, _COMPARISON, table.line)
        if table.is_comparison:
            builder.warn(f"{source.name}:{table.line}: left out {_COMPARISON}")
    if not runs:
        cause = "a perf report with no rows that ctview can read; make it with perf report --stdio"
        raise ParseError(source.name, cause, found[0].line)
    run = source.one_of(runs)
    if source.run is not None and not all(table.event for each in runs for table in each):
        # A listing with no heading can only be compared in percent.
        run = [replace(max(run, key=lambda table: table.count or len(table.rows)), count=None)]
        run[0].event *= len(run[0].events) > 1
    for table in run:
        for doubt in _doubts(table, run):
            builder.warn(f"{source.name}:{table.line}: {doubt}")
    builder.warn(f"{source.name}: costs come from rounded percentages; perf script has exact ones")
    return _profile(builder, [table for table in run if table.rows])


def _runs(tables: list[Table]) -> list[list[Table]]:
    """Groups the tables by recording, which has one for each event."""
    runs: list[list[Table]] = []
    for table in tables:
        events = {each.event for each in runs[-1]} if runs else {""}
        if not table.event or not events.isdisjoint(("", table.event)):
            runs.append([])
        runs[-1].append(table)
    return [run for run in runs if any(table.rows for table in run)]


def _doubts(table: Table, run: list[Table]) -> Iterator[str]:
    if table.lost:
        yield f"perf lost {table.lost} samples"
    if not table.rows:
        if table.samples != "0":
            yield f"the table of {table.event} has no rows of symbols"
        return
    if stand_in := table.columns.stand_in:
        yield f"it has no Overhead column, so costs are the percentages under {stand_in}"
    elif not _is_scaled(table):
        yield "no count is given for one event, so costs are percentages"
    if table.event.startswith("cpu_atom/") and not any("cpu_core/" in t.event for t in run):
        yield "this table is of the efficiency cores alone; that of cpu_core is missing"
    if not any(row.own for row in table.rows):
        yield "it has no Self column, so only totals are known"
        return
    for event in range(len(table.events)):
        covered = sum(table.own(row, event) for row in table.rows)
        if covered < 100 - table.rounding:
            yield f"the rows cover {covered:.1f}%: it is cut short, or filtered"
        elif covered > 100 + table.rounding:
            yield f"the rows add up to {covered:.1f}%, so they are not self costs of one run"


def _is_scaled(table: Table) -> bool:
    """Says whether percentages can become counts. A group's count is of all its events."""
    if table.columns.stand_in:
        return False
    return bool(table.count and table.events == [table.event] and table.event)


def _profile(builder: ProfileBuilder, tables: list[Table]) -> Profile:
    functions = Functions(builder)
    scaled = dict.fromkeys(without_core(table.event) for table in tables if _is_scaled(table))
    metrics = metrics_of(builder, scaled)
    commands = {row.cells.get("Command") for table in tables for row in table.rows}
    unit = builder.add_unit(commands.pop() if len(commands) == 1 else None, {})
    with_samples = len({without_core(e) for table in tables for e in table.events}) == 1 and all(
        re.fullmatch("[0-9]{1,15}", row.cells.get("Samples", ""))
        for table in tables
        for row in table.rows
    )
    percent_metrics: list[tuple[int, int, str]] = []  # the one of most samples is least
    for table in tables:
        rows: defaultdict[int, list[OverheadLine]] = defaultdict(list)
        for row in table.rows:
            for entry in _entries(builder, functions, row):
                rows[entry].append(row)
        for column, event in enumerate(table.events):
            if _is_scaled(table):
                metric = metrics[without_core(event)]
            else:
                metric = Metric(" ".join(filter(None, (event, table.columns.stand_in, "percent"))))
                percent_metrics.append((-_samples(table), len(percent_metrics), metric.name))
            _Column(builder, table, column).charge(unit, rows, metric, with_samples=with_samples)
    profile = builder.build()
    first = min(percent_metrics)[2] if not metrics else next(iter(metrics.values())).name
    profile.first_metric = time_like(metrics.values()) or first
    return profile


def _samples(table: Table) -> int:
    """Returns the number of samples, as far as the heading's `12K` tells it."""
    digits = table.samples.rstrip("KMG")
    return int(digits or 0) * int(1000 ** " KMG".index(table.samples[len(digits) :] or " "))


def _entries(builder: ProfileBuilder, functions: Functions, row: OverheadLine) -> Iterator[int]:
    """Yields what a row's cost belongs to, in each view."""
    if row.symbol:
        yield functions.entry(row.symbol, row.cells.get("Shared Object", ""))
    for column, text in row.cells.items():
        if column == "Source:Line":
            place = _POSITION.fullmatch(text)
            file, line = (place[1], int(place[2])) if place else (None, None)
            yield builder.entry("lines", text.rpartition("/")[2], file=file, line=line)
        elif not row.symbol and column not in ("Samples", "Period"):
            yield builder.entry(_VIEWS.get(column, column.lower()), text)


class _Column:
    """The percentages of one event."""

    def __init__(self, builder: ProfileBuilder, table: Table, column: int) -> None:
        self._builder, self._table, self._column = builder, table, column

    def _own(self, rows: list[OverheadLine]) -> float:
        return sum(self._table.own(row, self._column) for row in rows)

    def _total(self, rows: list[OverheadLine]) -> float | None:
        """Returns the total of rows that share a name, if it is known.

        Such rows, as overloads, may call each other unless their commands differ.
        """
        if not all(map(self._table.has_children, rows)):
            return None
        total = sum(self._table.total(row, self._column) for row in rows)
        may_nest = max(Counter(row.cells.get("Command") for row in rows).values()) > 1
        return None if may_nest and total > self._own(rows) else min(total, 100)

    def charge(
        self,
        unit: int,
        by_entry: dict[int, list[OverheadLine]],
        metric: Metric,
        *,
        with_samples: bool,
    ) -> None:
        """Adds the costs to those of the same event on other kinds of core."""
        table, builder = self._table, self._builder
        whole = (table.count or 0) / metric.per_unit if _is_scaled(table) else 100
        totals = builder.unit(unit).total
        totals[metric.name] = totals.get(metric.name, 0) + whole
        if with_samples:
            listed = sum(int(row.cells["Samples"]) for row in table.rows)
            totals["samples"] = totals.get("samples", 0) + max(_samples(table), listed)
        for entry, rows in by_entry.items():
            own = {metric.name: self._own(rows) * whole / 100} if rows[0].own else {}
            if with_samples:
                own["samples"] = sum(int(row.cells["Samples"]) for row in rows)
            total = self._total(rows)
            if total is None and table.has_children(rows[0]):
                builder.note(entry, "Several symbols share this row, so its total is unknown.")
            inclusive = {} if total is None else {metric.name: total * whole / 100}
            builder.add(entry, unit, own=own, total=inclusive)
