"""Estimates what is rebuilt after an edit, plainly and with a plan, from the timed steps."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from statistics import median

from ctview.experiment.preprocess import real_path
from ctview.tune.configuration import Configuration
from ctview.tune.figures import Pair, times_of
from ctview.tune.history import files_read_by
from ctview.tune.plan import Plan, Step
from ctview.tune.project import Source
from ctview.tune.stand_ins import flags_of
from ctview.tune.trials import Trials


class EditLoop:
    """The times are those of repeated edits: the file has left its group or precompiled header."""

    def __init__(self, trials: Trials, plan: Plan, configuration: Configuration) -> None:
        self._trials, self._plan, self._targets = trials, plan, configuration.targets
        self._headers = plan.headers_alone()
        self._link_cpu = {real_path(output): cpu for output, cpu in trials.link_cpu.items()}
        self._steps = list(plan.steps(trials.sources))
        self._read = {source: files_read_by(source) for source in trials.sources}
        self._times = times_of(trials, [*self._steps, *map(self._alone, trials.sources)])

    def one_compile(self) -> Pair:
        """Returns the median time to compile one edited source."""
        sources = self._trials.sources
        after = median(self._times[self._alone(source)] for source in sources)
        return Pair(median(map(self._trials.cost, sources)), after)

    def typical(self, edits: Sequence[Collection[str]], linked: Sequence[Pair]) -> Pair:
        """Returns the median CPU time of the compiles and links after these edits.

        With no edits, each source is edited by itself. `linked` has the links under a new linker.
        """
        edits = edits or [{path} for path in {real_path(s.compile.path) for s in self._read}]
        link_ratio = sum(p.after for p in linked) / sum(p.before for p in linked) if linked else 1
        pairs = [self._rebuild(set(files), link_ratio) for files in edits]
        return Pair(median(pair.before for pair in pairs), median(pair.after for pair in pairs))

    def _rebuild(self, files: set[str], link_ratio: float) -> Pair:
        readers = {source for source, read in self._read.items() if not read.isdisjoint(files)}
        edited = {source for source in readers if real_path(source.compile.path) in files}
        steps = [self._alone(source) for source in edited if source not in self._plan.borrowed]
        for step in self._steps:
            members = set(step.sources) - edited
            if members and not readers.isdisjoint(members):
                steps.append(step)
        for source in readers & self._plan.borrowed.keys():
            if flags_of(source) != flags_of(self._plan.borrowed[source]):
                steps.append(self._alone(source))
        after = sum(map(self._times.__getitem__, steps))
        rebuilt = readers | {source for step in steps for source in step.sources}
        before = sum(map(self._trials.cost, readers)) + self._links(readers)
        return Pair(before, after + link_ratio * self._links(rebuilt))

    def _alone(self, source: Source) -> Step:
        return Step((source,), self._headers.get(source), self._plan.options.get(source, ()))

    def _links(self, sources: Collection[Source]) -> float:
        changed, seconds = {source.target for source in sources}, 0.0
        for name, target in self._targets.items():
            if name in changed or not changed.isdisjoint(target.needs):
                seconds += self._link_cpu.get(real_path(target.output), 0)
        return seconds
