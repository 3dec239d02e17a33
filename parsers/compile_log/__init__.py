"""Parses the time reports of GCC and LLVM, alone or within the log of a build.

All these formats share one `parse` function, because a log can mix compilers. To match a report
with its compilation, the parser needs all the earlier reports and build steps.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from ctview.model.builder import ProfileBuilder
from ctview.model.facts import COMMAND, STAGE
from ctview.model.profile import Profile
from ctview.parsers.compile_log.commands import is_absolute, is_source, join_path
from ctview.parsers.compile_log.jobs import JobReader, LoggedCompile
from ctview.parsers.compile_log.match_reports import Attribution, attribute_reports
from ctview.parsers.compile_log.read_pieces import CannotCut, LogPart, read_in_pieces, read_whole
from ctview.parsers.compile_log.report import EXTRA_CHECKS, ReportBatch, ReportedUnit
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import warner

_CANDIDATES_IN_NOTE = 5


def parse(input: Input) -> Profile:
    if input.run is None:
        with suppress(CannotCut):
            return _profile(input, read_in_pieces(input))
    return _profile(input, [read_whole(input)])


def _profile(input: Input, parts: Iterable[LogPart]) -> Profile:
    builder, job_reader = ProfileBuilder(), JobReader()
    writer, warn = _UnitWriter(builder, input.name), warner(builder, input.name)
    attributions: list[Attribution] = []
    formats: dict[str, None] = {}
    torn, warned_of_checks = 0, False
    for lines, reports, warnings in parts:
        for line in lines:
            job_reader.read(line)
        writer.add_rows(reports)
        attributions += reports.attributions
        formats |= reports.formats
        torn += reports.torn
        for number, text in warnings:
            if not (warned_of_checks and text == EXTRA_CHECKS):
                warn(number, text)
            warned_of_checks |= text == EXTRA_CHECKS
    if not attributions:
        return builder.build()
    events = job_reader.events()
    jobs = [event for event in events if isinstance(event, LoggedCompile)]
    if not job_reader.has_build_tool:  # pasted reports may be from before and after a change
        input.runs = max(input.runs, len(attributions) - torn)
    is_build = job_reader.has_build_tool or len(jobs) > 1 or torn > 1
    if is_build:
        builder.add_format("build-log")
    for name in formats:
        builder.add_format(name)
    attribute_reports(events, attributions, is_build=is_build, has_lto=job_reader.has_lto)
    writer.finish(jobs)
    return builder.build()


class _UnitWriter:
    """Writes compilers' time reports into a profile, as one unit (compilation) per report.

    Timer rows are added as the log is read. The units are added at the end, once it is known which
    compilation printed each report.
    """

    def __init__(self, builder: ProfileBuilder, input_name: str) -> None:
        self._builder = builder
        self._input_name = posixpath.basename(input_name)
        self._units: list[ReportedUnit] = []
        self._edges: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._notes: dict[tuple[str, str], str] = {}
        self._folders: defaultdict[str, set[str | None]] = defaultdict(set)

    def add_rows(self, reports: ReportBatch) -> None:
        entries = [self._builder.entry(view, name) for view, name in reports.timers]
        units = range(len(self._units), len(self._units) + len(reports.units))
        self._builder.add_own_costs(
            list(map(entries.__getitem__, reports.timer_of)),
            list(map(list(units).__getitem__, reports.unit_of)),
            reports.columns,
        )
        for parent, child, cost in reports.breakdowns:
            self._edges[parent, child].update(cost)
        self._notes.update(reports.notes)
        self._units += reports.units

    def finish(self, jobs: list[LoggedCompile]) -> None:
        builder = self._builder
        for (parent, child), cost in self._edges.items():
            ends = builder.entry("passes", parent), builder.entry("overlapping", child)
            builder.link(*ends, own=cost, total=cost)
        for (view, name), text in self._notes.items():
            builder.note(builder.entry(view, name), text)
        for job in jobs:
            for source in job.sources:
                if source and not is_absolute(source):
                    self._folders[source].add(job.directory)
        names = {job: [self._name(job, path) for path in job.sources if path] for job in jobs}
        for number, unit in enumerate(self._units, 1):
            if unit.attribution.job and unit.attribution.job.command:
                unit.facts[COMMAND] = unit.attribution.job.command
            if unit.source or unit.attribution.source:
                self._add_named(unit)
            else:
                sources = (name for job in unit.attribution.candidates for name in names[job])
                self._add_unnamed(unit, number, list(dict.fromkeys(islice(sources, 1000))))

    def _name(self, job: LoggedCompile, source: str) -> str:
        """Returns the path to display for a source file, normally just as the build log gives it.

        The same relative path may be compiled in several directories. In that case, make's working
        directory is prepended to tell the files apart.
        """
        if len(self._folders.get(source, ())) > 1 and job.directory:
            return join_path(job.directory, source)
        return source

    def _add_named(self, unit: ReportedUnit) -> None:
        name, copy = unit.source, 0
        if name is None:
            assert unit.attribution.source
            job = unit.attribution.candidates[0]
            name = self._name(job, unit.attribution.source)
            if job.directory is None and not is_absolute(name):
                copy = job.line
        file = name if unit.source or is_source(name) else None
        row = self._builder.entry("files", name, file=file, copy=copy)
        self._builder.add_unit(name, unit.total, row=row, facts=unit.facts)

    def _add_unnamed(self, unit: ReportedUnit, number: int, candidates: list[str]) -> None:
        kind = "link-time report" if unit.facts.get(STAGE) == "lto" else "report"
        row = self._builder.entry("files", f"({kind} {number} in {self._input_name})")
        self._builder.add_unit(None, unit.total, row=row, candidates=candidates, facts=unit.facts)
        if candidates:
            shown = candidates[-_CANDIDATES_IN_NOTE:]
            others = ", or an earlier one" if shown != candidates else ""
            self._builder.note(
                row,
                "The log does not say which compile printed this time report. It may be "
                f"{', '.join(shown)}"
                f"{others}. With `make -O` or ninja, each report follows its own command.",
            )
