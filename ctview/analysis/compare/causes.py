"""Names what made one recorded build slower or faster than another."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ctview.analysis.compare.changes import changes
from ctview.analysis.compare.estimate import shows_drift
from ctview.analysis.compare.match_jobs import JobPair
from ctview.analysis.compare.new_includes import new_includes
from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.analysis.tables.shorten import brief
from ctview.model.display import counted, quantity
from ctview.source.system_paths import is_system_path

_MOST = 3  # causes of one kind
_WORTH_NAMING = 0.1  # of the change
_OTHER_VALUE = "has another value"
_VIEWS = {"templates": "template", "functions": "function", "lines": "line"}
_VERBS = {"template": "Instantiating ", "function": "Compiling ", "line": ""}


@dataclass(frozen=True)
class Cause:
    """One reason for a change. Causes overlap: a file's seconds hold those of its includes."""

    kind: str  # include, flags, compiler, template, function, line or file
    name: str
    text: str  # a sentence
    seconds: float | None = None  # estimated; negative for a saving
    file: str | None = None  # from the root of the sources
    line: int | None = None
    units: int | None = None


class CauseFinder:
    """Looks for the causes of a change of `seconds`, between an old profile and a new one."""

    def __init__(
        self, pair: ComparedProfiles, jobs: Sequence[JobPair], metric: str, seconds: float
    ) -> None:
        self._pair, self._metric = pair, metric
        self._changed = [job for job in jobs if not shows_drift(job)]
        self._sign, self._least = (1 if seconds > 0 else -1), _WORTH_NAMING * abs(seconds)
        self._side = int(seconds > 0)  # the costlier one

    def causes(self) -> list[Cause]:
        """Returns first what was edited, such as includes and flags, and then where time went."""
        edits = [*self._includes(), *self._settings()]
        edits.sort(key=lambda each: -abs(each.seconds or 0))
        named = {(each.file, each.line) for each in edits}
        rows = [each for each in self._rows() if (each.file, each.line) not in named]
        files = _largest(list(self._files()), 2 * self._least)  # or most would be named
        return [*edits, *_largest(rows, self._least), *files]

    def _includes(self) -> Iterator[Cause]:
        found = new_includes(self._pair, self._side, self._metric)
        for rank, each in enumerate(found[:_MOST]):
            if not rank or each.seconds >= self._least:
                file, verb = self._short(each.file), ("no longer", "now")[self._side]
                place = f"{file}:{each.line}" if each.line else file
                name = each.spelling or self._short(each.header)
                text = f"{place} {verb} includes {name}, in {counted(each.units, 'unit')}."
                seconds = self._sign * each.seconds or None
                line = each.line or None
                yield Cause("include", name, text, seconds, file, line, each.units)

    def _settings(self) -> Iterator[Cause]:
        groups: defaultdict[tuple[str, str, bool], list[JobPair]] = defaultdict(list)
        for job in self._changed:
            if job.old and job.new and job.has_digests:
                old, new = ({w for each in side for w in each.flags.split()} for side in job.prints)
                lists = (("now has", new - old), ("no longer has", old - new))
                if parts := [f"{verb} {' '.join(sorted(some))}" for verb, some in lists if some]:
                    groups["flags", " and ".join(parts), job.is_compile].append(job)
                before, after = (max(each.compiler for each in side) for side in job.prints)
                if before != after:
                    groups["compiler", f"runs {after} in place of {before}", job.is_compile].append(
                        job
                    )
                digests = [{each.digest for each in side} for side in job.prints]
                if job.is_changed and digests[0] == digests[1]:
                    groups["flags", _OTHER_VALUE, job.is_compile].append(job)
        largest = sorted(groups.items(), key=lambda group: -len(group[1]))[:_MOST]
        for (kind, words, is_compile), jobs in largest:
            units = counted(len(jobs), "unit" if is_compile else "link")
            subject = "A string, a macro or an option" if words == _OTHER_VALUE else "The command"
            text = f"{subject} {words}, in {units}."
            seconds = sum(map(self._gain, jobs))
            yield Cause(kind, words, text, seconds, units=len(jobs))

    def _rows(self) -> Iterator[Cause]:
        pair, entries = self._pair, self._pair.profiles[self._side].entries
        for view, kind in _VIEWS.items():
            table = changes(pair.table(view), self._metric) if view in pair.views else None
            if table is None or table.unit != "seconds":
                continue
            old, new = np.nan_to_num(table.values) / [[1], [pair.drift or 1]]
            machine = table.deviations * pair.job_noise * np.minimum(old, new)
            noise = replace(table, machine=None).noise / (pair.drift or 1) + machine
            moved = (new - old) * (abs(new - old) > noise) * self._sign
            for place in np.argsort(-moved)[:_MOST].tolist():
                members = pair.matching.members(view, table.measured.rows[place])[self._side]
                if moved[place] > 0 and members:
                    path, line = entries.file[members[0]], entries.line[members[0]] or None
                    name, file = entries.name[members[0]], path and self._short(path)
                    where = f"{file}:{line}" if file and line else file
                    subject = brief(name) + f" ({where})" * bool(where)
                    subject = _VERBS[kind] + (where or name if kind == "line" else subject)
                    seconds = self._sign * float(moved[place])
                    text = f"{subject} takes {self._amount(seconds)}."
                    yield Cause(kind, name, text, seconds, file, line)

    def _files(self) -> Iterator[Cause]:
        for job in self._changed:
            seconds = self._gain(job)
            if job.row is None or seconds * self._sign <= 2 * self._pair.job_noise * job.before:
                continue
            unit = (job.new or job.old)[0][0]
            path = self._sources.get(unit.name or "") if job.is_compile else None
            name = self._short(path) if path else unit.name or "?"
            state = "is new, and " if not job.old else "is gone, so the build " * (not job.new)
            text = f"{name} {state}takes {self._amount(seconds)}."
            yield Cause("file", name, text, seconds, path and name)

    def _gain(self, job: JobPair) -> float:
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
        """Returns the deepest folder that holds nearly all of the user's files."""
        graph = self._pair.profiles[self._side].includes
        paths = {*filter(None, self._sources.values()), *(graph.files if graph else ())}
        own = [path for path in paths if not is_system_path(path)]
        held = Counter(p[: n + 1] for p in own for n, letter in enumerate(p) if letter == "/" and n)
        return max((f for f, count in held.items() if count > 0.9 * len(own)), key=len, default="")

    def _short(self, path: str) -> str:
        return path.removeprefix(self._root)


def _largest(causes: list[Cause], least: float) -> list[Cause]:
    large = (each for each in causes if abs(each.seconds or 0) >= least)
    return sorted(large, key=lambda each: -abs(each.seconds or 0))[:_MOST]
