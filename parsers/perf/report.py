"""Parses `perf report` and `perf top`, which show a table of percentages for each event."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.facts import CUTOFFS, PARTIAL_VIEWS
from ctview.model.profile import Profile
from ctview.parsers.before_and_after import SIDES, by_heading
from ctview.parsers.input import Input
from ctview.parsers.perf.columns import COUNTS, OverheadLine
from ctview.parsers.perf.naming import Functions, Metric, metrics_of, time_like, without_core
from ctview.parsers.perf.tables import PerfTable, tables_of

_POSITION = re.compile(r"(?!\?\?)(.+):([1-9][0-9]{0,8})")
# The views of a table that has no symbols, by column.
_VIEWS = {
    "Shared Object": "binaries",
    "Source File": "sources",
    "Command": "commands",
    "Pid:Command": "threads",
    "Tid:Command": "threads",
}
_LAST_DIGIT = 0.01  # of a percentage
_COMPARISON = (
    "this is the output of perf diff, which holds differences and not a whole profile; "
    "compare the recordings with: ctview diff perf.data.old perf.data"
)


def parse(source: Input) -> Profile:
    all_tables = tables_of(source.lines())
    builder = ProfileBuilder("perf-report")
    runs = _runs([table for table in all_tables if not table.is_comparison])
    if not all_tables:
        return Profile()
    for table in all_tables:
        if table.is_comparison and not runs:
            raise ParseError(source.name, _COMPARISON, table.line)
        if table.is_comparison:
            builder.warn(f"{source.name}:{table.line}: left out {_COMPARISON}")
    if not runs:
        cause = (
            "a perf report with no rows that ctview can read; generate the report with perf "
            "report --stdio"
        )
        raise ParseError(source.name, cause, all_tables[0].line)
    if source.run is not None and (sides := by_heading(source, runs, lambda run: run[0].line)):
        runs = [*sides[0], *sides[1]]
        source.run_names = SIDES if len(runs) == len(SIDES) else ()
    run = source.one_of(runs)
    if source.run is not None and not all(table.event for recording in runs for table in recording):
        # A listing with no heading can only be compared in percent.
        run = [replace(max(run, key=lambda table: table.count or len(table.rows)), count=None)]
        if len(run[0].events) == 1:
            run[0].event = ""
    for table in run:
        for warning in _warnings(table, run):
            builder.warn(f"{source.name}:{table.line}: {warning}")
    tables = [table for table in run if table.rows]
    if all(table.columns.counts for table in tables):
        return _profile_of_counts(builder, tables)
    builder.warn(
        f"{source.name}: costs come from rounded percentages; for exact costs, open the output of "
        "perf script"
    )
    return _profile(builder, [table for table in tables if not table.columns.counts])


def _runs(tables: list[PerfTable]) -> list[list[PerfTable]]:
    """Groups perf's tables by recording. A recording has one table for each event."""
    runs: list[list[PerfTable]] = []
    for table in tables:
        events = {earlier.event for earlier in runs[-1]} if runs else {""}
        if not table.event or not events.isdisjoint(("", table.event)):
            runs.append([])
        runs[-1].append(table)
    return [run for run in runs if any(table.rows for table in run)]


def _warnings(table: PerfTable, run: list[PerfTable]) -> Iterator[str]:
    if table.lost:
        yield f"perf lost {table.lost} samples"
    if not table.rows:
        if table.samples != "0":
            yield f"perf's table of {table.event} has no rows of symbols"
        return
    if table.columns.counts:
        listed = sum(row.counts[0][0] for row in table.rows)
        if any(other.rows and not other.columns.counts for other in run):
            yield (
                f"perf's table of {table.event} is left out, because it has no percentages and "
                "cannot be combined with the tables that do"
            )
        elif listed < (whole := _total_count(table, table.columns.counts[0])):
            yield (
                f"the rows cover {100 * listed / whole:.1f}% of perf's total; the table is cut "
                "short or filtered"
            )
        return
    if table.warning:
        yield table.warning
    if fallback_share := table.columns.fallback_share:
        yield (
            "there is no Overhead column, so costs are taken from the percentages in perf's "
            f"{fallback_share} column"
        )
    elif not _is_scaled(table):
        yield (
            "perf's table has no `Event count` for each event separately, so costs are shown as "
            "percentages"
        )
    if table.event.startswith("cpu_atom/") and not any("cpu_core/" in other.event for other in run):
        yield "this table covers only the efficiency cores; the table for cpu_core is missing"
    if not any(row.own for row in table.rows):
        yield "the table has no Self column, so only totals are known (costs that include callees)"
        return
    for event in range(len(table.events)):
        covered = sum(table.own(row, event) for row in table.rows)
        if covered < 100 - table.rounding:
            yield (
                f"the rows cover {covered:.1f}% of perf's total; the table is cut short or filtered"
            )
        elif covered > 100 + table.rounding:
            yield (
                f"the rows add up to {covered:.1f}%, so they are not self costs of one run; they "
                "may include callees or mix several runs"
            )


def _is_scaled(table: PerfTable) -> bool:
    """Returns whether a perf table's percentages can be converted to event counts.

    The conversion needs the total count of the table's event. A table with several events side by
    side cannot be converted, because perf prints only their combined count.
    """
    if table.columns.fallback_share:
        return False
    return bool(table.count and table.events == [table.event] and table.event)


def _profile(builder: ProfileBuilder, tables: list[PerfTable]) -> Profile:
    functions = Functions(builder)
    scaled = dict.fromkeys(without_core(table.event) for table in tables if _is_scaled(table))
    metrics = metrics_of(builder, scaled)
    unit, cutoffs = _add_unit(builder, tables), Counter[str]()
    events = {without_core(event) for table in tables for event in table.events}
    with_samples = len(events) == 1 and all(
        re.fullmatch("[0-9]{1,15}", row.cells.get("Samples", ""))
        for table in tables
        for row in table.rows
    )
    # the table with the most samples sorts first
    percent_metrics: list[tuple[int, int, str]] = []
    for table in tables:
        rows: defaultdict[int, list[OverheadLine]] = defaultdict(list)
        for row in table.rows:
            for entry in _entries(builder, functions, row):
                rows[entry].append(row)
        for column, event in enumerate(table.events):
            if _is_scaled(table):
                metric = metrics[without_core(event)]
            else:
                words = event, table.columns.fallback_share, "percent"
                metric = Metric(" ".join(filter(None, words)))
                percent_metrics.append((-_samples(table), len(percent_metrics), metric.name))
            percentages = _EventColumn(builder, table, column)
            percentages.charge(unit, rows, metric, with_samples=with_samples)
            cutoffs.update(percentages.cutoffs(metric, with_samples=with_samples))
    profile = _with_cutoffs(builder.build(), cutoffs)
    first = min(percent_metrics)[2] if not metrics else next(iter(metrics.values())).name
    profile.first_metric = time_like(metrics.values()) or first
    return profile


def _profile_of_counts(builder: ProfileBuilder, tables: list[PerfTable]) -> Profile:
    """Builds a profile from perf tables that have exact counts, as with `-F sample,sym`."""
    functions, cutoffs = Functions(builder), Counter[str]()
    events = dict.fromkeys(without_core(event) for table in tables for event in table.events)
    metrics = metrics_of(builder, [event or "period" for event in events])
    unit = _add_unit(builder, tables)
    totals = builder.unit(unit).total
    for table in tables:
        entries = [list(_entries(builder, functions, row)) for row in table.rows]
        for (column, name), (place, event) in product(
            enumerate(table.columns.counts), enumerate(table.events)
        ):
            metric = metrics[without_core(event) or "period"]
            if name == "Samples":
                metric = Metric("samples" if len(events) == 1 else f"{metric.name} samples")
            counts = [row.counts[column][place] for row in table.rows]
            for row_entries, count in zip(entries, counts, strict=True):
                for entry in row_entries:
                    builder.add(entry, unit, own={metric.name: count / metric.per_unit})
            listed = sum(counts)
            whole = max(listed, _total_count(table, name))
            totals[metric.name] = totals.get(metric.name, 0) + whole / metric.per_unit
            if listed < whole:
                is_sorted = counts == sorted(counts, reverse=True)
                cutoff = counts[-1] if is_sorted else whole - listed
                cutoffs.update({metric.name: cutoff / metric.per_unit})
    profile = _with_cutoffs(builder.build(), cutoffs)
    used = [metric for metric in metrics.values() if metric.name in profile.metrics]
    profile.first_metric = time_like(used)
    return profile


def _total_count(table: PerfTable, column: str) -> int:
    """Returns the total that a perf table's title gives for its Samples or Period column, or 0."""
    if len(table.events) > 1:
        return 0
    return _samples(table) if column == "Samples" else table.count or 0


def _add_unit(builder: ProfileBuilder, tables: list[PerfTable]) -> int:
    commands = {row.cells.get("Command") for table in tables for row in table.rows}
    return builder.add_unit(commands.pop() if len(commands) == 1 else None, {})


def _with_cutoffs(profile: Profile, cutoffs: Mapping[str, float]) -> Profile:
    """Marks the profile as incomplete if perf's report omitted rows, and returns the profile.

    `cutoffs` maps each metric to an upper bound on the cost of any omitted row. It is empty if no
    row was omitted.
    """
    if cutoffs:
        views = " ".join(profile.views)
        profile.units[0].facts |= {PARTIAL_VIEWS: views, CUTOFFS: json.dumps(cutoffs)}
    return profile


def _samples(table: PerfTable) -> int:
    """Returns the number of samples in a perf table's title, which may be rounded, as in `12K`."""
    digits = table.samples.rstrip("KMG")
    return int(digits or 0) * int(1000 ** " KMG".index(table.samples[len(digits) :] or " "))


def _entries(builder: ProfileBuilder, functions: Functions, row: OverheadLine) -> Iterator[int]:
    """Yields the id of each profile row that a perf row's cost goes to, such as its function."""
    if row.symbol:
        yield functions.entry(row.symbol, row.cells.get("Shared Object", ""))
    for column, text in row.cells.items():
        if column == "Source:Line":
            place = _POSITION.fullmatch(text)
            file, line = (place[1], int(place[2])) if place else (None, None)
            yield builder.entry("lines", text.rpartition("/")[2], file=file, line=line)
        elif not row.symbol and column not in COUNTS:
            yield builder.entry(_VIEWS.get(column, column.lower()), text)


class _EventColumn:
    """The percentages of one perf event, such as cycles, in a `perf report` table.

    The method `charge` adds them to the profile as costs.
    """

    def __init__(self, builder: ProfileBuilder, table: PerfTable, column: int) -> None:
        self._builder, self._table, self._column = builder, table, column

    def _own(self, rows: list[OverheadLine]) -> float:
        return sum(self._table.own(row, self._column) for row in rows)

    def _total(self, rows: list[OverheadLine]) -> float | None:
        """Returns the sum of the inclusive percentages of `perf report` rows that share a name.

        Returns None if a row has no inclusive cost, or if the sum could count time twice. Functions
        with one name, such as overloads, may call each other. So the rows are summed only if they
        differ in perf's Command or Time column, or if all their cost is self cost.
        """
        if not all(row.total for row in rows):
            return None
        total = sum(self._table.total(row, self._column) for row in rows)
        contexts = Counter((row.cells.get("Command"), row.cells.get("Time")) for row in rows)
        may_nest = max(contexts.values()) > 1
        return None if may_nest and total > self._own(rows) else min(total, 100)

    def _total_count(self, metric: Metric) -> float:
        return (self._table.count or 0) / metric.per_unit if _is_scaled(self._table) else 100

    def cutoffs(self, metric: Metric, *, with_samples: bool) -> dict[str, float]:
        """Returns, by metric name, an upper bound on the cost of any row that perf's table omits.

        The result is empty if the table is complete. `with_samples` adds a bound for the number of
        samples.
        """
        table = self._table
        rest = 100 - self._own(table.rows)
        if rest <= table.rounding:
            return {}
        ranked_by = table.total if table.rows[0].total else table.own
        percents = [ranked_by(row, self._column) for row in table.rows]
        is_sorted = percents == sorted(percents, reverse=True)
        percent = max(_LAST_DIGIT, percents[-1]) if is_sorted else rest
        cutoffs = {metric.name: percent * self._total_count(metric) / 100}
        if with_samples and (covered := 100 - rest):
            listed = sum(int(row.cells["Samples"]) for row in table.rows)
            cutoffs["samples"] = percent * listed / covered
        return cutoffs

    def charge(
        self,
        unit: int,
        by_entry: dict[int, list[OverheadLine]],
        metric: Metric,
        *,
        with_samples: bool,
    ) -> None:
        """Adds one perf event's costs to the profile's rows, and to the total of the profiled run.

        `unit` is the id of that run. `by_entry` maps each profile row's id to its rows in perf's
        table. On a hybrid CPU, the tables of all core types add to the same metric.
        """
        table, builder = self._table, self._builder
        whole = self._total_count(metric)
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
            if total is None and rows[0].total:
                builder.note(
                    entry,
                    "Several symbols share this row and may call each other, so the row's total "
                    "cost, with callees, is unknown.",
                )
            inclusive = {} if total is None else {metric.name: total * whole / 100}
            builder.add(entry, unit, own=own, total=inclusive)
