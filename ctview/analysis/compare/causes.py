"""Finds the changes that made one recorded build slower or faster than another."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ctview.analysis.compare.changes import changes
from ctview.analysis.compare.estimate import shows_drift
from ctview.analysis.compare.match_jobs import JobPair
from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.analysis.tables.shorten import brief
from ctview.model.display import counted, quantity
from ctview.model.include_graph import IncludeGraph, UnitIncludes
from ctview.model.profile import Profile
from ctview.source.system_paths import is_system_path

_MAX_PER_KIND = 3  # causes reported
_MIN_SHARE = 0.1  # of the build's total change
_OTHER_VALUE = "has another value"
_VIEWS = {"templates": "template", "functions": "function", "lines": "line"}
_VERBS = {"template": "Instantiating", "function": "Compiling"}


@dataclass(frozen=True)
class ChangeCause:
    """One reason why a build's time changed, such as a new #include or a changed flag.

    Causes overlap: the time of a source file includes the time of its headers.
    """

    kind: str  # include, flags, compiler, template, function, line or file
    name: str
    text: str  # a sentence
    seconds: float | None = None  # estimated; negative for a saving
    file: str | None = None  # relative to the root of the source tree
    line: int | None = None
    units: int | None = None


class CauseFinder:
    """Finds the reasons why a build's time changed between two recordings.

    The constructor's `seconds` is the size of the change. It is positive if the new build is
    slower.
    """

    def __init__(
        self, pair: ComparedProfiles, jobs: Sequence[JobPair], metric: str, seconds: float
    ) -> None:
        self._pair, self._metric = pair, metric
        self._changed = [job for job in jobs if not shows_drift(job)]
        self._sign, self._min_seconds = (1 if seconds > 0 else -1), _MIN_SHARE * abs(seconds)
        self._side = int(seconds > 0)  # the index of the slower profile

    def causes(self) -> list[ChangeCause]:
        """Returns the reasons why the build's time changed.

        Changes to `#include` lines, flags and compilers come first. Then come the templates,
        functions, lines and files whose compile time changed.
        """
        edits = [*self._includes(), *self._settings()]
        edits.sort(key=lambda cause: -abs(cause.seconds or 0))
        named = {(cause.file, cause.line) for cause in edits}
        rows = [cause for cause in self._rows() if (cause.file, cause.line) not in named]
        # a higher threshold, or most files would be listed
        files = _largest(list(self._files()), 2 * self._min_seconds)
        return [*edits, *_largest(rows, self._min_seconds), *files]

    def _includes(self) -> Iterator[ChangeCause]:
        includes = new_includes(self._pair, self._side, self._metric)
        verb = "now" if self._side else "no longer"
        for rank, include in enumerate(includes[:_MAX_PER_KIND]):
            if rank == 0 or include.seconds >= self._min_seconds:
                file, line = self._relative_path(include.file), include.line or None
                place = f"{file}:{line}" if line else file
                name = include.spelling or self._relative_path(include.header)
                units = counted(include.units, "translation unit")
                text = f"{place} {verb} includes {name}, in {units}."
                seconds = self._sign * include.seconds or None
                yield ChangeCause("include", name, text, seconds, file, line, include.units)

    def _settings(self) -> Iterator[ChangeCause]:
        groups: defaultdict[tuple[str, str, bool], list[JobPair]] = defaultdict(list)
        for job in self._changed:
            if job.old and job.new and job.has_digests:
                for kind, words in _command_changes(job):
                    groups[kind, words, job.is_compile].append(job)
        largest = sorted(groups.items(), key=lambda group: -len(group[1]))[:_MAX_PER_KIND]
        for (kind, words, is_compile), jobs in largest:
            units = counted(len(jobs), "translation unit" if is_compile else "link")
            subject = (
                "A string literal, a macro or a compiler option"
                if words == _OTHER_VALUE
                else "The command"
            )
            text = f"{subject} {words}, in {units}."
            seconds = sum(map(self._added_seconds, jobs))
            yield ChangeCause(kind, words, text, seconds, units=len(jobs))

    def _rows(self) -> Iterator[ChangeCause]:
        pair, entries = self._pair, self._pair.profiles[self._side].entries
        for view, kind in _VIEWS.items():
            table = changes(pair.table(view), self._metric) if view in pair.views else None
            if table is None or table.unit != "seconds":
                continue
            old, new = np.nan_to_num(table.values) / [[1], [pair.drift or 1]]
            machine = table.deviations * pair.job_noise * np.minimum(old, new)
            noise = replace(table, machine=None).noise / (pair.drift or 1) + machine
            moved = np.where(abs(new - old) > noise, new - old, 0) * self._sign
            for place in np.argsort(-moved)[:_MAX_PER_KIND].tolist():
                members = pair.matching.members(view, table.measured.rows[place])[self._side]
                if moved[place] > 0 and members:
                    path, line = entries.file[members[0]], entries.line[members[0]] or None
                    name, file = entries.name[members[0]], path and self._relative_path(path)
                    where = f"{file}:{line}" if file and line else file
                    if kind == "line":
                        subject = where or name
                    else:
                        subject = f"{_VERBS[kind]} {brief(name)}" + (f" ({where})" if where else "")
                    seconds = self._sign * float(moved[place])
                    text = f"{subject} takes {self._amount(seconds)}."
                    yield ChangeCause(kind, name, text, seconds, file, line)

    def _files(self) -> Iterator[ChangeCause]:
        for job in self._changed:
            seconds = self._added_seconds(job)
            if job.row is None or seconds * self._sign <= 2 * self._pair.job_noise * job.before:
                continue
            unit = (job.new or job.old)[0][0]
            path = self._sources.get(unit.name or "") if job.is_compile else None
            name = self._relative_path(path) if path else unit.name or "?"
            subject = name
            if not job.old:
                subject += " is new, and"
            elif not job.new:
                subject += " is gone, so the build"
            text = f"{subject} takes {self._amount(seconds)}."
            yield ChangeCause("file", name, text, seconds, path and name)

    def _added_seconds(self, job: JobPair) -> float:
        return job.after / (self._pair.drift or 1) - job.before

    def _amount(self, seconds: float) -> str:
        return f"about {quantity(abs(seconds), 'seconds')} {'more' if seconds > 0 else 'less'}"

    @cached_property
    def _sources(self) -> dict[str, str | None]:
        profile = self._pair.profiles[self._side]
        rows = profile.views.get("files", ())
        return {profile.entries.name[row]: profile.entries.file[row] for row in rows}

    @cached_property
    def _root(self) -> str:
        """Returns the deepest directory that contains over 90% of the project's own files."""
        graph = self._pair.profiles[self._side].includes
        paths = {*filter(None, self._sources.values()), *(graph.files if graph else ())}
        own = [path for path in paths if not is_system_path(path)]
        folders = Counter(path[: m.end()] for path in own for m in re.finditer("(?<=.)/", path))
        common = (folder for folder, count in folders.items() if count > 0.9 * len(own))
        return max(common, key=len, default="")

    def _relative_path(self, path: str) -> str:
        return path.removeprefix(self._root)


def _command_changes(job: JobPair) -> Iterator[tuple[str, str]]:
    """Yields the kind and description of each difference between a job's old and new commands."""
    old, new = (set(" ".join(run.flags for run in side).split()) for side in job.fingerprints)
    differences = (("now has", new - old), ("no longer has", old - new))
    if parts := [f"{verb} {' '.join(sorted(flags))}" for verb, flags in differences if flags]:
        yield "flags", " and ".join(parts)
    before, after = (max(run.compiler for run in side) for side in job.fingerprints)
    if before != after:
        yield "compiler", f"runs {after} in place of {before}"
    old_digests, new_digests = ({run.digest for run in side} for side in job.fingerprints)
    if job.is_changed and old_digests == new_digests:
        yield "flags", _OTHER_VALUE


def _largest(causes: list[ChangeCause], min_seconds: float) -> list[ChangeCause]:
    large = (cause for cause in causes if abs(cause.seconds or 0) >= min_seconds)
    return sorted(large, key=lambda cause: -abs(cause.seconds or 0))[:_MAX_PER_KIND]


@dataclass
class NewInclude:
    """An `#include` line that makes one of two compared builds read extra headers.

    Both builds read the file that contains the line.
    """

    file: str
    line: int
    spelling: str
    header: str
    units: int = 0
    files: int = 0  # the headers that it pulls in, summed over translation units
    seconds: float = 0


def new_includes(pair: ComparedProfiles, side: int, metric: str) -> list[NewInclude]:
    """Returns the `#include` lines that make one of two compared builds read extra headers.

    A header is extra if the other build does not read it for the same source file. `side` selects
    the build to examine: 0 for the old one, 1 for the new. The costliest line comes first.
    """
    ours, theirs = pair.profiles[side], pair.profiles[1 - side]
    if not (ours.includes and theirs.includes):
        return []
    graph, other, matching = ours.includes, theirs.includes, pair.matching
    numbers = [matching.file(side, path) for path in graph.files]
    others = [matching.file(1 - side, path) for path in other.files]
    read_before: defaultdict[int, set[int]] = defaultdict(set)
    for unit in other.units:
        headers = (other.header[directive] for directive in unit.directives)
        read_before[others[unit.source]].update(others[f] for f in (unit.source, *headers))
    costs, includes = _mean_header_times(ours, graph, metric), dict[int, NewInclude]()
    for unit in graph.units:
        if before := read_before.get(numbers[unit.source]):
            headers = (graph.header[directive] for directive in unit.directives)
            fresh = {file for file in headers if numbers[file] not in before}
            for directive, files in _new_files_by_directive(graph, unit, fresh) if fresh else ():
                includer, header = graph.includer[directive], graph.header[directive]
                place = graph.files[includer], graph.line[directive]
                blank = NewInclude(*place, graph.spelling[directive], graph.files[header])
                include = includes.setdefault(directive, blank)
                include.units += 1
                include.files += len(files)
                include.seconds += sum(costs.get(file, 0) for file in files)
    own = (include for include in includes.values() if not is_system_path(include.file))
    return sorted(own, key=lambda include: (-include.seconds, -include.files))


def _new_files_by_directive(
    graph: IncludeGraph, unit: UnitIncludes, fresh: set[int]
) -> Iterator[tuple[int, list[int]]]:
    """Groups a translation unit's new headers by the `#include` that brought them in.

    `fresh` holds the file ids of the new headers: those that only one of two compared builds read.
    Yields (directive id, file ids). Each header is listed under the first directive that led to it,
    directly or indirectly.
    """
    entrance: dict[int, int] = {}
    opened: defaultdict[int, list[int]] = defaultdict(list)
    for directive in unit.directives:  # in preprocessing order, so the first one opens the file
        if (header := graph.header[directive]) in fresh and header not in entrance:
            entrance[header] = entrance.get(graph.includer[directive], directive)
            opened[entrance[header]].append(header)
    yield from opened.items()


def _mean_header_times(profile: Profile, graph: IncludeGraph, metric: str) -> dict[int, float]:
    """Returns {file id: mean self time} for the headers.

    The mean is over the translation units that read the header. If a header has no value for
    `metric`, its wall time is used. That happens with Clang's traces.
    """
    own = profile.entries.costs.own
    columns = [np.nan_to_num(own[name]) for name in (metric, "wall") if name in own]
    readers = np.fmax(np.asarray(graph.readers.count), 1)
    return {
        file: float(next((c[row] for c in columns if c[row]), 0) / readers[file])
        for row, file in (graph.header_rows.items() if len(readers) else ())
    }
