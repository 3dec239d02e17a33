"""Turns an annotated report into functions, calls and lines, named as in a raw callgrind file."""

from __future__ import annotations

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable

from ctview.model.builder import ProfileBuilder
from ctview.model.display import share
from ctview.model.facts import ANNOTATED, PARTIAL_ROWS, PARTIAL_VIEWS
from ctview.model.profile import NOTE, Profile
from ctview.parsers.callgrind.build import split_level
from ctview.parsers.cmake_names import is_source
from ctview.parsers.valgrind_annotate.reader import Costs, FunctionRow, Place, Report
from ctview.source.demangle import demangle

_UNKNOWN = "???"
_START_UP = ("(below main)", "_start", "__libc_start_main")  # they do next to nothing themselves
_MOST_UNLISTED_PARTS = 20  # files that are inlined into one function, and too cheap to be listed
_MAY_LACK_CALLS = (
    "The report lists it under two paths, so this total may lack the calls from its own file. "
    "Run callgrind_annotate in another folder, or open the raw file."
)


def build_profile(report: Report, input_name: str) -> Profile:
    builder = ProfileBuilder("valgrind-annotate")
    is_inclusive = not report.by_function and _is_inclusive(report)
    total = {} if is_inclusive and report.is_total_a_sum else report.total
    unit = builder.add_unit(report.command, total)
    if not total:
        builder.warn(f"{NOTE}the text lacks the program's total, so there are no percentages.")
    functions = _Functions(builder, unit, report)
    if report.by_function:
        functions.add_whole_costs()
    elif is_inclusive:
        functions.add_totals()
        builder.warn(f"{NOTE}this report is of --inclusive=yes, so functions have no self cost.")
    else:
        functions.add_self_costs()
    functions.add_calls()
    _add_lines(builder, unit, report)
    builder.unit(unit).facts[ANNOTATED] = "\n".join(report.whole_sources)
    for file in report.shortened_sources:
        builder.warn(f"{input_name}: a part of {file} lacks some lines, so that part is left out")

    listed = _summed(costs for _, costs, _ in report.by_function) or _summed(
        row.costs for row in report.by_file
    )
    has_all = not is_inclusive and listed == total
    builder.unit(unit).facts[PARTIAL_VIEWS] = "lines" if has_all else "functions lines"
    if report.by_file and not (has_all or is_inclusive or report.by_function):
        builder.unit(unit).facts[PARTIAL_ROWS] = "functions"
        event = next(iter(total), "")
        if total.get(event):
            rest = max(0, total[event] - listed.get(event, 0))
            builder.warn(
                f"{NOTE}the report leaves out {share(rest, total[event])} of {event}, which may "
                "include code that was inlined into the listed functions."
            )
    profile = builder.build()
    timing = (name for name in profile.metrics if name.lower().startswith(("time", "cycles")))
    profile.first_metric = next(timing, next(iter(profile.metrics), None))
    return profile


def _summed(rows: Iterable[Costs]) -> Costs:
    sums: Counter[str] = Counter()
    for costs in rows:
        sums.update(costs)
    return dict(sums)


def _is_inclusive(report: Report) -> bool:
    """Says whether the rows include their callees, which the report itself does not say."""
    if not report.by_file:
        return False
    if report.is_said_inclusive:
        return True
    event = next(iter(report.by_file[0].costs))
    costs = [row.costs.get(event, 0) for row in report.by_file]
    if event in report.total and sum(costs) > 1.01 * report.total[event]:
        return True
    return any(
        row.place.function.startswith(_START_UP) and 2 * cost > max(costs)
        for row, cost in zip(report.by_file, costs, strict=True)
    )


def _short_path(path: str, known: set[str]) -> str | None:
    """Returns the known path for the same file. The tool cuts its working folder off most paths."""
    while path and path not in known:
        path = path.partition("/")[2]
    return path or None


class _Functions:
    """Adds a row for each function. The report has one for each file that was inlined into it."""

    def __init__(self, builder: ProfileBuilder, unit: int, report: Report) -> None:
        self._builder, self._unit, self._report = builder, unit, report
        rows: defaultdict[str, list[FunctionRow]] = defaultdict(list)
        for row in report.by_file:
            rows[split_level(row.place.function)[0]].append(row)
        self._homes = {name: _homes(parts) for name, parts in rows.items()}

    def _entry(self, place: Place) -> int:
        name, file = split_level(place.function)[0], place.file
        homes = self._homes.get(name, set())
        if len(homes) == 1 and name != _UNKNOWN:
            (file,) = homes
        else:
            file = _short_path(file, homes) or file
        return self._builder.entry(
            "functions",
            "(unknown code)" if name == _UNKNOWN else demangle(name),
            file=None if file == _UNKNOWN else file,
        )

    def _rows_by_entry(self) -> dict[int, list[FunctionRow]]:
        rows: defaultdict[int, list[FunctionRow]] = defaultdict(list)
        for row in self._report.by_file:
            entry = self._entry(row.place)
            rows[entry].append(row)
            if row.object not in ("", _UNKNOWN):
                self._builder.note(entry, f"In {posixpath.basename(row.object)}.")
        return rows

    def add_whole_costs(self) -> None:
        self._homes = {}
        for function, costs, files in self._report.by_function:
            file = next(filter(is_source, files), files[0] if files else _UNKNOWN)
            self._builder.add(self._entry(Place(file, function)), self._unit, own=costs)

    def add_self_costs(self) -> None:
        for entry, rows in self._rows_by_entry().items():
            self._builder.add(entry, self._unit, own=_summed(row.costs for row in rows))

    def add_totals(self) -> None:
        """Adds inclusive costs. The row of a function's own file holds those of its other files."""
        event = next(iter(self._report.by_file[0].costs))
        smallest = min(row.costs.get(event, 0) for row in self._report.by_file)
        for entry, rows in self._rows_by_entry().items():
            rows = [row for row in rows if not split_level(row.place.function)[1]]
            if not rows:
                continue
            largest = max(rows, key=lambda row: row.costs.get(event, 0))
            total = largest.costs
            if twins := _rows_of_one_file(rows, self._builder.entries.file[entry] or _UNKNOWN):
                # The row under the full path has the calls from other files. The other row has
                # those from its own file or, if there are none, is one of the function's parts.
                short, full = twins
                parts = sum(row.costs.get(event, 0) for row in rows if row is not full)
                missing = full.costs.get(event, 0) - parts
                if missing < 0 or missing > _MOST_UNLISTED_PARTS * smallest:
                    total = _summed([short.costs, full.costs])
                elif missing:
                    self._builder.note(entry, _MAY_LACK_CALLS)
            self._builder.add(entry, self._unit, total=total)

    def add_calls(self) -> None:
        calls: defaultdict[tuple[int, int], list[tuple[int, Costs | None]]] = defaultdict(list)
        for (caller, callee), (count, costs) in self._report.calls.items():
            pair = self._entry(caller), self._entry(callee)
            may_nest = pair[0] == pair[1] or split_level(callee.function)[1]
            calls[pair].append((count, None if may_nest else costs))
        for pair, parts in calls.items():
            total = _summed(costs for _, costs in parts if costs)
            self._builder.link(*pair, total=total, count=sum(count for count, _ in parts))


def _homes(rows: list[FunctionRow]) -> set[str]:
    """Returns the files that define a function of one name. Only their rows name an object."""
    files = [row.place.file for row in rows]
    homes = [row.place.file for row in rows if row.object] or list(filter(is_source, files))
    distinct: set[str] = set()
    for file in sorted(set(homes or files[:1]), key=lambda file: (len(file), file)):
        if not _short_path(file, distinct):
            distinct.add(file)
    return distinct


def _rows_of_one_file(rows: list[FunctionRow], file: str) -> list[FunctionRow]:
    """Returns the two rows that name a file by its short and its full path, if it has both."""
    twins = [row for row in rows if _short_path(row.place.file, {file})]
    twins.sort(key=lambda row: len(row.place.file))
    return twins if len(twins) == 2 and twins[0].place.file != twins[1].place.file else []


def _add_lines(builder: ProfileBuilder, unit: int, report: Report) -> None:
    """Adds self costs. There are no totals, as the tool leaves out some of a line's calls."""
    for line in report.lines:
        if 0 < line.number < 1 << 31:
            name = f"{posixpath.basename(line.file)}:{line.number}"
            entry = builder.entry("lines", name, file=line.file, line=line.number)
            builder.add(entry, unit, own=line.costs)
