"""Defines `Sheet`, a table ready for the screen or a report, and builds it from rows and costs."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import compress
from math import nan
from typing import Any

from ctview.analysis.tables.listing import Listing
from ctview.analysis.tables.priority import BACKGROUND_METRICS, Priority, priority_of
from ctview.analysis.tables.shorten import PLACE_MARK
from ctview.analysis.tables.views import style_of
from ctview.model.activity import (
    BLOCKED,
    RESIDENT_GROWTH,
    RUNNABLE,
    STALLED,
    THREADS,
    WAITS,
    Thread,
)
from ctview.model.costs import WORTH_NUMPY, Floats, is_peak, known
from ctview.model.display import at_least, quantity
from ctview.model.facts import BAD_ENDS, COMPILER, ESTIMATED, KIND, STATUS, USER_MODE
from ctview.model.include_graph import IncludeGraph
from ctview.model.profile import Entries, Profile, Unit, names_at
from ctview.model.totals import TOTALS, spread_of
from ctview.source.system_paths import is_system_path

_MANY = 200  # rows
_SHORT_LABELS = {RESIDENT_GROWTH: "growth"}
_FLAT_VIEWS = (THREADS, WAITS)  # no row contains another, so `self` would say nothing


@dataclass(frozen=True)
class Column:
    """A numeric column of a table, with one value per row in a single unit. NaN means unknown."""

    label: str
    unit: str
    values: Sequence[float]
    whole: float | None = None  # what 100% is, where a share makes sense
    partial: Container[int] = field(default=(), kw_only=True)  # the rows that are lower bounds
    priority: Priority = field(default=Priority.NORMAL, kw_only=True)
    term: str = field(default="", kw_only=True)  # its entry in the glossary, if not its label
    adds_up: bool = field(default=False, kw_only=True)  # no row's figure is part of another's

    def text(self, row: int) -> str:
        """Formats one row's value with its unit, with `≥` before it if it is a lower bound."""
        figure = quantity(self.values[row], self.unit)
        return at_least(figure) if row in self.partial else figure


@dataclass(frozen=True)
class TextColumn(Column):
    """A column that formats its own cells, such as `+1.20 s` or `new`, and sorts by number."""

    unit: str = field(default="", init=False)
    values: Any  # a sequence of floats, or a numpy array
    whole: None = field(default=None, init=False)
    words: Callable[[int], str]
    trend: Callable[[int], float] | None = None  # above 0 is bad news, below 0 good

    def text(self, row: int) -> str:
        return self.words(row)


@dataclass(frozen=True)
class Sheet:
    """A table with a name for each row, and columns of numbers beside it."""

    heading: str
    names: Sequence[str]
    # the first ranks the rows; later ones make room for long names
    columns: Sequence[Column] = ()
    keys: Sequence[Hashable] | None = None  # what each row is, where its number will not do
    shortens: bool = True  # long names lose their middle, as suits code, and not their end
    _: KW_ONLY
    before_bar: int = 0  # so many columns matter more than the bar, on a narrow screen
    name_share: float = 0.4  # of the width, which long names keep
    folds: bool = False  # on the screen, its smallest rows may fold into one
    bare_names: Sequence[str] | None = None  # without the places and marks that `names` add


def metric_label(metric: str) -> str:
    """Returns a metric's name as a column's label."""
    return metric.replace("_", " ")


def entry_sheet(profile: Profile, listing: Listing, metric: str | None) -> Sheet:
    """Builds a table for display from the rows and costs in `listing`.

    The columns of `metric` come first, and then the counts and the other metrics.
    """
    if listing.view == TOTALS:
        return _totals_sheet(profile, listing)
    style = style_of(listing.view)
    columns = _cost_columns(profile, listing, metric) if metric else []
    columns[1:] = [replace(side, label=side.label.partition(" ")[0]) for side in columns[1:]]
    if style.is_saving:
        columns = [
            replace(side, label=f"est. {metric} saved", term="est. saved") for side in columns
        ]
    columns[1:1] = from_graph = header_columns(profile, listing)
    if any(map(known, listing.costs.count)):
        partial = listing.partial.get("count", ())
        columns.append(Column(style.counts, "count", listing.costs.count, partial=partial))
        # A ratio to a lower bound is not one itself.
        if metric and not partial and (totals := listing.sides(metric).get("total")):
            means = _ratios(totals, listing.costs.count)
            partial = listing.partial.get(metric, ())
            columns.append(Column("mean", profile.metrics[metric], means, partial=partial))
    if not style.is_saving:
        columns += _other_metrics(profile, listing, metric)
    heading = style.noun
    if lacks_rows(profile, listing.view):
        heading += " (partial list)"
    names, bare_names = _row_names(profile, listing), _picked(profile.entries.name, listing.entries)
    sheet = Sheet(heading, names, columns, listing.entries, folds=True, bare_names=bare_names)
    if style.is_saving:
        return replace(sheet, before_bar=2, name_share=0.53)
    if listing.view in ("functions", "templates", "instantiations"):
        return replace(sheet, before_bar=2, name_share=0.58)
    return replace(sheet, before_bar=3 if from_graph else 0)


def _totals_sheet(profile: Profile, listing: Listing) -> Sheet:
    """Builds the table of a run's totals, such as the counters of perf stat.

    Each row has its own unit, so the rows are not ranked and get no percentage bar.
    """
    names, figures = [], []
    for row, entry in enumerate(listing.entries):
        metric = profile.entries.name[entry]
        value = listing.costs.own_at(row).get(metric, nan)
        figures.append(quantity(value, profile.metrics.get(metric, "count")))
        marks = [
            mark
            for fact, mark in ((ESTIMATED, "est."), (USER_MODE, "user mode"))
            if any(f" {metric} " in f" {unit.facts.get(fact, '')} " for unit in profile.units)
        ]
        if spread := spread_of(profile, metric):
            marks.append(f"mean of {spread.runs:,} runs, deviation {spread.deviation:.1%}")
        names.append(metric_label(metric) + (f" ({', '.join(marks)})" if marks else ""))
    column = TextColumn("value", [0.0] * len(names), figures.__getitem__)
    return Sheet("measure", names, [column], listing.entries, shortens=False)


def _other_metrics(profile: Profile, listing: Listing, metric: str | None) -> list[Column]:
    """Returns a column for each of a table's metrics, except the ranking metric `metric`.

    If the profile is of a sampled program, all-zero columns are left out, because such a profile
    has many metrics.
    """
    present = listing.metrics(profile)
    others = [other for other in present if other != metric]
    if STALLED in present and listing.view not in _FLAT_VIEWS:  # it stands for these two
        others = [other for other in others if other not in (BLOCKED, RUNNABLE)]
    # A second kind of cost says more than a second clock does.
    others.sort(key=lambda other: profile.metrics[other] == profile.metrics.get(metric or ""))
    columns = []
    for other in others:
        column = _cost_columns(profile, listing, other)[0]
        if profile.activity and not any(value for value in column.values if known(value)):
            continue
        label = column.label.removeprefix("self ") if other in BACKGROUND_METRICS else column.label
        priority = priority_of(profile, other, listing.view)
        columns.append(replace(column, label=label, priority=priority))
    return columns


def _row_names(profile: Profile, listing: Listing) -> Sequence[str]:
    if listing.view == "includes":
        return [_with_line(profile.entries, entry) for entry in listing.entries]
    names = unique_names(profile.entries, listing.entries)
    if listing.view == "files":
        jobs = units_by_row(profile)
        return [
            name + _sum_mark(jobs[entry]) + status_mark(jobs[entry])
            for name, entry in zip(names, listing.entries, strict=True)
        ]
    if listing.view == THREADS:
        threads = threads_by_row(profile)
        return list(map(_with_ids, names, map(threads.get, listing.entries)))
    return names


def _sum_mark(jobs: Sequence[Unit]) -> str:
    """Returns a name suffix such as ` [sum of 2 compiles]` for several jobs, or "" for one."""
    if len(jobs) < 2:
        return ""
    kinds = {job.facts.get(KIND, "compile" if COMPILER in job.facts else "") for job in jobs}
    return f" [sum of {len(jobs):,} {'compiles' if kinds == {'compile'} else 'runs'}]"


def header_columns(profile: Profile, listing: Listing) -> list[Column]:
    """Returns the extra columns of a table of headers, which come from the include graph.

    `units` counts the translation units that read the header, `rebuild` is their compile time, and
    `changes` counts recent commits to the header. The values cover the whole build. Empty columns
    are left out.
    """
    if listing.view != "headers" or not (graph := profile.includes):
        return []
    files = list(map(graph.header_rows.get, listing.entries))

    def column(label: str, unit: str, values: Sequence[float], partial: Container[int]) -> Column:
        cells = array("d", [nan if file is None or not values else values[file] for file in files])
        return Column(label, unit, cells, partial=partial)

    short = {n for n, file in enumerate(files) if file is not None and lacks_units(graph, file)}
    times = graph.readers.total.get(profile.metric or "", ())
    changes = [graph.changes.get(file, nan) for file in range(len(graph.files))]
    columns = (
        column("units", "count", graph.readers.count, short),
        column("rebuild", "seconds", times, short),
        column("changes", "count", changes, ()),
    )
    return [candidate for candidate in columns if any(map(known, candidate.values))]


def lacks_rows(profile: Profile, view: str) -> bool:
    """Returns whether the profile's table named `view` may be missing rows.

    The table of headers is complete only if the profile has a full include graph.
    """
    if view in profile.partial_views:
        return True
    if not (graph := profile.includes):
        return view == "headers"
    return graph.lacks_files if view == "headers" else view == "includes" and graph.is_partial


def lacks_units(graph: IncludeGraph, file: int) -> bool:
    """Returns whether the include graph may undercount the translation units that read `file`."""
    return graph.missing_units > 0 or (graph.lacks_files and is_system_path(graph.files[file]))


def units_by_row(profile: Profile) -> defaultdict[int | None, list[Unit]]:
    """Maps the id of each row of the Files table to the build jobs whose costs make up that row."""
    units = defaultdict(list)
    for unit in profile.units:
        units[unit.row].append(unit)
    return units


def threads_by_row(profile: Profile) -> dict[int | None, Thread]:
    """Maps each row of the Threads table to its thread."""
    return {thread.row: thread for thread in profile.activity.threads} if profile.activity else {}


def _with_ids(name: str, thread: Thread | None) -> str:
    if thread is None or not thread.pid:
        return name
    if thread.tid == thread.pid:
        return f"{thread.pid} {name}"
    return f"{thread.tid or ''} {name} of {thread.pid}".lstrip()


def failure_text(jobs: Sequence[Unit]) -> str:
    """Describes how jobs went wrong, as `failed`, `killed` or `1 of 3 failed`, or returns ""."""
    statuses = [job.facts.get(STATUS) for job in jobs]
    return ", ".join(
        end if count == len(jobs) else f"{count:,} of {len(jobs):,} {end}"
        for end in BAD_ENDS
        if (count := statuses.count(end))
    )


def status_mark(jobs: Sequence[Unit]) -> str:
    """Returns a name suffix such as ` [failed]` if any of the jobs failed or was killed, or ""."""
    return f" [{words}]" if (words := failure_text(jobs)) else ""


class NamesOnDemand(Sequence[str]):
    """A sequence of row names, each computed on access, as a large build's names stay on disk."""

    def __init__(
        self,
        length: int,
        name_at: Callable[[int], str],
        take: Callable[[Sequence[int]], list[str]] | None = None,
    ) -> None:
        """Creates a sequence of `length` names, where `name_at(i)` computes the name of row i.

        `take`, if given, computes the names of a list of rows in one faster call.
        """
        self._rows, self._name_at = range(length), name_at
        self.take = take or (lambda rows: list(map(name_at, rows)))

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return names_at(self, self._rows)

    def __getitem__(self, index: Any) -> Any:
        found = self._rows[index]
        if isinstance(index, slice):
            return NamesOnDemand(len(found), lambda row: self._name_at(found[row]))
        return self._name_at(found)


def _picked(names: Sequence[str], rows: Sequence[int]) -> NamesOnDemand:
    return NamesOnDemand(len(rows), lambda row: names[rows[row]])


def unique_names(entries: Entries, rows: Sequence[int]) -> Sequence[str]:
    """Returns the names of the table rows `rows`, adding file and line to any duplicate names."""
    if len(rows) >= _MANY:
        placed = list(compress(range(len(rows)), map(entries.file.__getitem__, rows)))
        if len(placed) < len(rows):  # the others' names may be on disk
            told = dict(zip(placed, unique_names(entries, [rows[n] for n in placed]), strict=True))

            def take(places: Sequence[int]) -> list[str]:
                names = entries.names_of([rows[place] for place in places])
                return list(map(told.get, places, names))

            return NamesOnDemand(len(rows), lambda place: take([place])[0], take)
    names = list(map(entries.name.__getitem__, rows))
    if len(set(names)) == len(names):
        return names
    uses, namesakes = Counter(names), defaultdict(list)
    for number, name in enumerate(names):
        if uses[name] > 1 and entries.file[rows[number]]:
            namesakes[name].append(number)
    for name, numbers in namesakes.items():
        forms = zip(*(_places(entries, rows[number]) for number in numbers), strict=True)
        for number, place in zip(numbers, max(forms, key=lambda f: len(set(f))), strict=True):
            names[number] = name + PLACE_MARK + place
    return names


def _with_line(entries: Entries, entry: int) -> str:
    file = "/".join((entries.file[entry] or "").split("/")[-2:])
    return f"{entries.name[entry]}{PLACE_MARK}{file}:{entries.line[entry]}"


def _places(entries: Entries, entry: int) -> tuple[str, ...]:
    """Returns several ways to write an entry's source location, from shortest to longest."""
    file, number = entries.file[entry] or "", entries.line[entry]
    line = f":{number}" if number else ""
    parts = file.replace("\\", "/").split("/")
    return parts[-1], parts[-1] + line, "/".join(parts[-2:]), file, file + line


def _cost_columns(profile: Profile, listing: Listing, metric: str) -> list[Column]:
    sides = listing.sides(metric)
    unit, whole = profile.metrics[metric], None if is_peak(metric) else listing.whole.get(metric)
    label = _SHORT_LABELS.get(metric, metric_label(metric))
    is_sampled = len(profile.units) == 1 and listing.view != THREADS
    if is_sampled and metric in profile.units[0].facts.get(ESTIMATED, "").split():
        label += " (est.)"
    partial = listing.partial.get(metric, ())

    def column(label: str, side: str) -> Column:
        adds_up = (side == "self" or listing.view == "files") and not is_peak(metric)
        return Column(
            label, unit, sides[side], whole, partial=partial, term=metric, adds_up=adds_up
        )

    if listing.view in _FLAT_VIEWS and "self" in sides:
        return [column(label, "self")]
    if len(sides) == 2 and sides["self"].tobytes() == sides["total"].tobytes():
        return [column(label, "self")]
    return [column(f"{side} {label}", side) for side in sides]


def _ratios(totals: Floats, counts: Floats) -> Floats:
    if len(totals) >= WORTH_NUMPY:
        import numpy as np

        return array("d", (totals / np.where(counts, counts, nan)).tobytes())
    return array("d", [t / c if c else nan for t, c in zip(totals, counts, strict=True)])
