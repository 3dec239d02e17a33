"""Writes reports into a profile: their rows at once, their units when the owners are known."""

import posixpath
from collections import Counter, defaultdict
from itertools import islice

from ctview.model.builder import ProfileBuilder
from ctview.model.facts import COMMAND, STAGE
from ctview.parsers.compile_log.batch import Batch, ReportedUnit
from ctview.parsers.compile_log.commands import is_absolute, is_source, join_path
from ctview.parsers.compile_log.jobs import LoggedCompile

_CANDIDATES_IN_NOTE = 5


class UnitWriter:
    def __init__(self, builder: ProfileBuilder, input_name: str) -> None:
        self._builder = builder
        self._input_name = posixpath.basename(input_name)
        self._units: list[ReportedUnit] = []
        self._edges: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._notes: dict[tuple[str, str], str] = {}
        self._folders: defaultdict[str, set[str | None]] = defaultdict(set)

    def add_rows(self, reports: Batch) -> None:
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
        names = {job: [self._name(job, s) for s in job.sources if s] for job in jobs}
        for number, unit in enumerate(self._units, 1):
            if unit.claim.job and unit.claim.job.command:
                unit.facts[COMMAND] = unit.claim.job.command
            if unit.source or unit.claim.source:
                self._add_named(unit)
            else:
                sources = (name for job in unit.claim.candidates for name in names[job])
                self._add_unnamed(unit, number, list(dict.fromkeys(islice(sources, 1000))))

    def _name(self, job: LoggedCompile, source: str) -> str:
        """Returns the log's path, with make's folder where two files would share it."""
        if len(self._folders.get(source, ())) > 1 and job.directory:
            return join_path(job.directory, source)
        return source

    def _add_named(self, unit: ReportedUnit) -> None:
        name, copy = unit.source, 0
        if name is None:
            assert unit.claim.source
            job = unit.claim.candidates[0]
            name = self._name(job, unit.claim.source)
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
                f"The log does not say which compile printed this. It may be {', '.join(shown)}"
                f"{others}. With `make -O` or ninja, each report follows its own command.",
            )
