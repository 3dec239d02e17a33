"""Parses what MSVC prints for /Bt, /Bt+, /d1reportTime and /d2cgsummary."""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ctview.model.builder import ProfileBuilder
from ctview.model.facts import COMPILER, PARTIAL, PARTIAL_VIEWS
from ctview.model.profile import NOTE, Profile
from ctview.parsers.cmake_names import is_source
from ctview.parsers.input import Input
from ctview.parsers.msvc.reader import (
    ROUNDING,
    Compilation,
    MsvcReport,
    Section,
    TimedRow,
    read_log,
)
from ctview.parsers.time_trace.names import normal_path
from ctview.source.demangle import demangle

_DECORATION = re.compile(
    r"^(?:(?:public|protected|private): )?(?:static |virtual )?"
    r"|__(?:cdecl|thiscall|stdcall|fastcall|vectorcall) "
)


class _Node(NamedTuple):
    """One row of a /d1reportTime list, with the rows that enclose it and its self time."""

    path: tuple[int, ...]  # entries, from the outermost row to this one
    total: float
    own: float


def parse(source: Input) -> Profile:
    log = read_log(source)
    reports: defaultdict[Compilation | None, list[MsvcReport]] = defaultdict(list)
    for report in log.reports:
        if report.elapsed is not None or report.functions or any(map(_has_data, report.sections)):
            reports[None if report.is_ambiguous else report.owner].append(report)
    compilations = [job for job in log.compilations if job.has_times or job in reports]
    if source.run is not None and compilations and not log.has_build_tool:
        compilations = [source.one_of(compilations)]  # pasted from before and after a change
        reports.pop(None, None)
    writer = _Writer(source.name, has_times=any(job.has_times for job in compilations))
    for compilation in compilations:
        writer.add_compilation(compilation, reports[compilation])
    if reports[None]:
        writer.add_without_owner(reports[None])
    if any(section.is_torn for report in log.reports for section in report.sections):
        writer.warn(
            "some lists of /d1reportTime are left out, because parallel compilers' output is "
            "interleaved line by line; build without /MP"
        )
    return writer.finish()


def _has_data(section: Section) -> bool:
    return not section.is_torn and bool(section.rows or section.top or section.total is not None)


def _has_indents(section: Section) -> bool:
    return not section.rows or section.rows[0].indent > section.indent


def _readable(symbol: str) -> str:
    name = demangle(symbol)
    return name if name == symbol else _DECORATION.sub("", name)


class _Writer:
    """Adds MSVC compilations to a profile.

    `has_times` is whether the log has the timing lines that MSVC's /Bt option prints. Without those
    lines, a compilation's total wall time is unknown.
    """

    def __init__(self, input_name: str, *, has_times: bool) -> None:
        self._builder = ProfileBuilder("msvc")
        self._input_name, self._has_times = input_name, has_times
        self._spellings: dict[str, str] = {}
        self._entry = cache(self._find_entry)
        self._edge_times: defaultdict[tuple[int, int], float] = defaultdict(float)
        self._units = 0
        for metric in ("in_headers", "frontend", "backend"):
            self._builder.declare(metric, "seconds")

    def warn(self, text: str) -> None:
        self._builder.warn(f"{self._input_name}: {text}")

    def finish(self) -> Profile:
        if self._units and not self._has_times:
            self._builder.warn(
                f"{NOTE}without /Bt+ the log does not say how long a compile took, so there are "
                "no percentages of its wall time."
            )
        for (parent, child), seconds in self._edge_times.items():
            self._builder.link(parent, child, total={"wall": seconds})
        return self._builder.build()

    def add_compilation(self, compilation: Compilation, reports: list[MsvcReport]) -> None:
        front, back = compilation.front_end, compilation.back_end
        if back is None:
            back = next((report.elapsed for report in reports if report.is_summary), None)
        total, partial = {}, []
        if front is not None:
            total["frontend"] = front
        elif not self._has_times:
            for section in (section for report in reports for section in report.sections):
                if section.view == "headers" and section.total is not None and not section.is_torn:
                    total["in_headers"] = section.total
        elif least := max(
            (report.least_time for report in reports if not report.is_summary), default=0.0
        ):
            total["frontend"] = least
            partial.append("frontend")
        if back is not None:
            total["backend"] = back
        if self._has_times and total:
            total = {"wall": sum(total.values()), **total}
            if front is None or back is None:
                partial.append("wall")

        builder = self._builder
        self._units += 1
        name = self._path(compilation.source) if compilation.source else None
        if name:
            row = builder.entry("files", name, file=name if is_source(name) else None)
        else:
            label = f"(report {self._units} in {posixpath.basename(self._input_name)})"
            row = builder.entry("files", label)
            builder.note(row, "The log does not name this source file. Use /Bt+ to name it.")
        facts = {COMPILER: "msvc", PARTIAL: " ".join(partial)} if partial else {COMPILER: "msvc"}
        unit = builder.add_unit(name, total, row=row, facts=facts)

        root = [row] if front is None else [row, builder.entry("phases", "Front end")]
        in_headers = self._add_reports(reports, unit, root)
        if front is not None:
            builder.add_stack(root, unit, {"wall": max(0.0, front - in_headers)})
        if back is not None and self._has_times:
            builder.add_stack([row, builder.entry("phases", "Back end")], unit, {"wall": back})

    def add_without_owner(self, reports: list[MsvcReport]) -> None:
        """Adds the rows of MSVC time reports whose source file is unknown, and warns about them.

        This happens in a parallel build with /MP. The build's total time is not increased, because
        each compilation's total already includes the time of these rows.
        """
        self.warn(
            f"under /MP the log does not say which source printed {len(reports)} of the reports; "
            "their rows count towards the build's totals, but not towards any file"
        )
        self._add_reports(reports, self._builder.add_unit(None, {}), None)

    def _add_reports(self, reports: list[MsvcReport], unit: int, root: list[int] | None) -> float:
        """Adds the headers, classes and functions in MSVC's reports to the compilation `unit`.

        If `root` is given, each header is added as a stack: the row ids in `root`, then the
        header's chain of includes. Returns the total seconds of the headers that were added as
        stacks.
        """
        in_headers, partial_views = 0.0, set()
        for report in reports:
            for row in report.functions:
                costs = {"wall": row.seconds, "backend": row.seconds}
                entry = self._builder.entry("functions", _readable(row.name))
                self._builder.add(entry, unit, own=costs, total=costs)
                partial_views.add("functions")
            for section in filter(_has_data, report.sections):
                nodes = list(self._nodes(section))
                if not self._is_whole(section, nodes):
                    self._add_totals(section, nodes, unit)
                    partial_views.add(section.view)
                elif section.view == "headers" and root:
                    self._add_header_stacks(nodes, unit, root)
                    in_headers += sum(max(0.0, node.own) for node in nodes)
                else:
                    self._add_sums(section.view, nodes, unit)
        if partial_views:
            self._builder.unit(unit).facts[PARTIAL_VIEWS] = " ".join(sorted(partial_views))
        return in_headers

    def _is_whole(self, section: Section, nodes: list[_Node]) -> bool:
        """Returns whether self times can be computed from a list that MSVC's /d1reportTime printed.

        That needs every row, with its indentation and with consistent times. Otherwise this warns
        and returns False.
        """
        if not _has_indents(section):
            problem = "has lost its indentation"
        elif section.count != len(section.rows):
            problem = "is an excerpt"
        elif any(node.own < -ROUNDING for node in nodes):
            problem = "has nested rows that take longer than their parent row"
        else:
            return True
        self.warn(f"a list of /d1reportTime {problem}, so it gives total times but no self times")
        return False

    def _nodes(self, section: Section) -> Iterator[_Node]:
        """Yields each row of a /d1reportTime list with its self time, after its nested rows."""
        open_rows: list[TimedRow] = []
        path: list[int] = []
        nested: list[float] = []
        for row in (*section.rows, TimedRow(-1, "", 0.0)):
            while open_rows and open_rows[-1].indent >= row.indent:
                seconds = open_rows.pop().seconds
                yield _Node(tuple(path), seconds, seconds - nested.pop())
                path.pop()
            if row.indent >= 0:
                if nested:
                    nested[-1] += row.seconds
                open_rows.append(row)
                path.append(self._entry(section.view, row.name))
                nested.append(0.0)

    def _add_header_stacks(self, nodes: list[_Node], unit: int, root: list[int]) -> None:
        for node in nodes:
            self._builder.add_stack((*root, *node.path), unit, {"wall": max(0.0, node.own)})
        for entry, count in Counter(node.path[-1] for node in nodes).items():
            self._builder.add(entry, unit, count=count)

    def _add_sums(self, view: str, nodes: list[_Node], unit: int) -> None:
        """Adds each row of an MSVC /d1reportTime list to the profile, with self and total time.

        The rows are not added to the profile's tree of `#include` stacks. Classes and functions
        have no place in that tree, because the log does not say which header defines them.
        """
        own: defaultdict[int, float] = defaultdict(float)
        totals, counts = _outermost_totals(nodes), Counter(node.path[-1] for node in nodes)
        for node in nodes:
            *outer, entry = node.path
            own[entry] += max(0.0, node.own)
            if outer and entry not in outer:
                self._edge_times[outer[-1], entry] += node.total
        for entry, seconds in own.items():
            self._builder.add(
                entry,
                unit,
                own=_costs(view, seconds),
                total=_costs(view, totals[entry]),
                # a count would look like calls
                count=None if view == "functions" else counts[entry],
            )

    def _add_totals(self, section: Section, nodes: list[_Node], unit: int) -> None:
        if not _has_indents(section):  # of two rows with one name, one may include the other
            counts = Counter(node.path[-1] for node in nodes)
            nodes = [node for node in nodes if counts[node.path[-1]] == 1]
        totals = _outermost_totals(nodes)
        in_top_list: defaultdict[int, float] = defaultdict(float)
        for row in section.top or ():
            in_top_list[self._entry(section.view, row.name)] += row.seconds
        for entry in {**totals, **in_top_list}:
            seconds = max(totals[entry], in_top_list[entry])
            self._builder.add(entry, unit, total=_costs(section.view, seconds))

    def _find_entry(self, view: str, name: str) -> int:
        if view != "headers":
            return self._builder.entry(view, " ".join(name.split()))
        path = self._path(name)
        return self._builder.entry(view, path, file=path)

    def _path(self, raw: str) -> str:
        """Normalises a path, and returns it in the letter case in which the log first showed it.

        Windows ignores case in file names, so one file may appear in several spellings.
        """
        path = normal_path(raw.strip())
        return self._spellings.setdefault(path.lower(), path)


def _outermost_totals(nodes: list[_Node]) -> defaultdict[int, float]:
    totals: defaultdict[int, float] = defaultdict(float)
    for node in nodes:
        if node.path[-1] not in node.path[:-1]:
            totals[node.path[-1]] += node.total
    return totals


def _costs(view: str, seconds: float) -> dict[str, float]:
    """Returns the costs, by metric, of a /d1reportTime row that took `seconds`.

    `view` names the row's table. Every row gets the `wall` metric. A row of the "functions" table
    also gets the `frontend` metric, to separate this time from the function's back-end time.
    """
    return {"wall": seconds, "frontend": seconds} if view == "functions" else {"wall": seconds}
