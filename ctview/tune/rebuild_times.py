"""Estimates the time of an incremental rebuild after an edit, with and without tuning."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from statistics import median

from ctview.experiment.preprocess import real_path
from ctview.tune.compile_flags import flags_of
from ctview.tune.configuration import Configuration
from ctview.tune.figures import Pair, times_of
from ctview.tune.plan import Plan, Step
from ctview.tune.project import Source, files_read_by
from ctview.tune.trials import Trials


class RebuildTimes:
    """Estimates incremental rebuild times from the compiles that were timed.

    The first edit of a file takes that file out of its unity group or precompiled header. The
    estimates are for the edits after that first one.
    """

    def __init__(self, trials: Trials, plan: Plan, configuration: Configuration) -> None:
        self._trials, self._plan, self._targets = trials, plan, configuration.targets
        self._headers = plan.headers_alone()
        self._link_cpu = {real_path(output): cpu for output, cpu in trials.link_cpu.items()}
        steps = list(plan.steps(trials.sources))
        self._step_of = {source: step for step in steps for source in step.sources}
        self._readers: defaultdict[str, set[Source]] = defaultdict(set)
        for source in trials.sources:
            for file in files_read_by(source):
                self._readers[file].add(source)
        self._times = times_of(trials, [*steps, *map(self._alone, trials.sources)])

    def one_source(self) -> Pair:
        """Returns the median compile time after editing one source file, untuned and tuned."""
        return _medians([self._compiles(files)[0] for files in self._single_edits()])

    def typical(self, edits: Sequence[set[str]], linked: Sequence[Pair]) -> Pair:
        """Returns the median CPU time to recompile and relink after an edit, untuned and tuned.

        Each item of `edits` is the set of files that one commit changed. If `edits` is empty, each
        source file counts as one edit. `linked` has each link's time with the old and the new
        linker.
        """
        link_ratio = sum(p.after for p in linked) / sum(p.before for p in linked) if linked else 1
        pairs = []
        for files in edits or self._single_edits():
            compiles, readers, rebuilt = self._compiles(files)
            before = compiles.before + self._links(readers)
            pairs.append(Pair(before, compiles.after + link_ratio * self._links(rebuilt)))
        return _medians(pairs)

    def _single_edits(self) -> list[set[str]]:
        return [
            {path} for path in {real_path(source.compile.path) for source in self._trials.sources}
        ]

    def _compiles(self, files: set[str]) -> tuple[Pair, set[Source], set[Source]]:
        """Estimates the recompilation that follows an edit of the given files.

        Returns three values:

        - the CPU seconds of the recompilation, untuned and tuned;
        - the sources that read an edited file;
        - the sources that the tuned build recompiles.
        """
        readers = set[Source]().union(*(self._readers[file] for file in files))
        edited = {source for source in readers if real_path(source.compile.path) in files}
        steps = set()
        for source in readers:
            if owner := self._plan.borrowed.get(source):
                if flags_of(source) != flags_of(owner):
                    steps.add(self._alone(source))
            else:
                steps.add(self._alone(source) if source in edited else self._step_of[source])
        times = Pair(sum(map(self._trials.cost, readers)), sum(self._times[s] for s in steps))
        return times, readers, readers | {source for step in steps for source in step.sources}

    def _alone(self, source: Source) -> Step:
        return Step((source,), self._headers.get(source), self._plan.options.get(source, ()))

    def _links(self, sources: Collection[Source]) -> float:
        changed, seconds = {source.target for source in sources}, 0.0
        for name, target in self._targets.items():
            if name in changed or not changed.isdisjoint(target.needs):
                seconds += self._link_cpu.get(real_path(target.output), 0)
        return seconds


def _medians(pairs: Sequence[Pair]) -> Pair:
    return Pair(median(pair.before for pair in pairs), median(pair.after for pair in pairs))
