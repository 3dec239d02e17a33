"""Runs and times trial compiles, and keeps the account of tune's CPU-time budget.

Callers estimate what a trial will cost, and ask `Trials.can_afford` before they run it.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import NamedTuple, TypeVar

from ctview.experiment.runner import Outcome, Runner
from ctview.toolchain.compile import CLANG, Compile
from ctview.tune.generated_text import header_text, pch_options, unity_options, unity_text
from ctview.tune.plan import Step
from ctview.tune.project import Project, Source

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_BUILDS = 4.0
_SMALL_BUDGET = 600.0  # seconds; a longer build gets a budget of one clean build
_MARGIN = 0.92  # the fraction of the budget that is planned, since estimates may be low
_OWN_TEXT_WEIGHT = 8  # a byte of the source costs about this many of its headers


class Run(NamedTuple):
    """The CPU time and peak memory of one trial compile, and when it ended."""

    when: float
    cpu: float
    peak: int


@dataclass
class Stage:
    """One row of tune's progress table: the speedup being tried, the activity, and its progress."""

    remedy: str
    doing: str
    done: int = 0
    count: int = 0


class Trials:
    """Runs trial compiles, stores their timings, and tracks the remaining budget. Thread-safe."""

    def __init__(self, project: Project, runner: Runner, budget: float | None) -> None:
        self.project, self.runner, self._budget = project, runner, budget
        self.runs: dict[Step, list[Run]] = {}  # of those that succeeded
        self.link_cpu: dict[str, float] = {}  # by output
        self.stages: list[Stage] = []
        self.saving_so_far: Callable[[str], str] = lambda remedy_id: ""  # in words, for the table
        self._headers: dict[Step, Outcome] = {}
        self._header_locks: dict[Step, threading.Lock] = {}
        self._rate: tuple[int, float] = -1, 0.0
        self._plain_runs = 0
        self._reserved = 0.0
        # CPU seconds spent on verification, which the budget does not count
        self.verifying = 0.0
        self.baseline_cpu = project.recorded_cpu  # of the full untuned build, if one was made
        self._lock = threading.Lock()

    @property
    def sources(self) -> list[Source]:
        """The project's sources, except those whose original compile command is known to fail."""
        return [source for source in self.project.sources if not source.problem]

    @property
    def build_cpu(self) -> float:
        """The CPU seconds of all compiles and links of a clean build, measured or estimated."""
        return sum(map(self.cost, self.sources)) + sum(self.link_cpu.values())

    @property
    def budget(self) -> float:
        if self._budget is not None:
            return self._budget
        return min(_MOST_BUILDS * self.build_cpu, max(self.build_cpu, _SMALL_BUDGET))

    @property
    def spent(self) -> float:
        """The CPU seconds charged to `--budget` so far, including those of the ctview process.

        Verification is not charged. The full untuned build is normally not charged either. The
        exception is a short build when the user gave no `--budget`.
        """
        spent = self.runner.spent + time.process_time() - self.verifying
        return spent + self.baseline_cpu if self.budget_includes_baseline else spent

    @property
    def budget_includes_baseline(self) -> bool:
        return self._budget is None and self.build_cpu * _MOST_BUILDS <= 2 * _SMALL_BUDGET

    @property
    def left(self) -> float:
        """The CPU seconds of `--budget` that trials may still use.

        A safety margin is subtracted, and so are the seconds set aside by `with
        self.reserving(...)`.
        """
        return _MARGIN * self.budget - self.spent - self._reserved

    def can_afford(self, seconds: float) -> bool:
        """Returns whether the remaining budget covers a trial of this many CPU seconds."""
        return self.left > seconds

    def can_afford_verifying(self, seconds: float) -> bool:
        """Returns whether the budget covers a compile that is needed to verify the tuning.

        Unlike `can_afford`, this may use the safety margin and the reserved seconds.
        """
        return self.budget - self.spent >= seconds

    def count_as_verifying(self, seconds: float) -> None:
        with self._lock:
            self.verifying += seconds

    @property
    def advice_on_budget(self) -> str:
        """A sentence that suggests a `--budget` large enough to finish the trials."""
        enough = max(_MOST_BUILDS * self.build_cpu, 2 * self.budget)
        return f"Use --budget {ceil(enough)}"

    @contextmanager
    def reserving(self, seconds: float) -> Iterator[None]:
        """Reserves CPU seconds of the budget, which trials inside the `with` block cannot use."""
        self._reserved += seconds
        try:
            yield
        finally:
            self._reserved -= seconds

    def cost(self, source: Source) -> float:
        """Returns the CPU seconds of a source's untuned compile, measured or else estimated."""
        if runs := self.runs.get(Step((source,))):
            return sum(run.cpu for run in runs) / len(runs)
        if self._rate[0] != self._plain_runs:
            timed = [s for s in self.project.sources if Step((s,)) in self.runs]
            weight = sum(map(_weight, timed))
            guess = 1.0 if source.recorded_cpu is not None else 1e-6
            self._rate = self._plain_runs, sum(map(self.cost, timed)) / weight if weight else guess
        return self._rate[1] * _weight(source)

    def run_stage(
        self, stage: Stage, work: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> list[tuple[_Item, _Result]]:
        """Calls `work` on every item in parallel, and shows the progress as a row of the table.

        Returns (item, result) pairs in the order of the items.
        """
        numbered = list(enumerate(items))
        stage.count += len(numbered)
        if numbered and not any(shown is stage for shown in self.stages):
            self.stages.append(stage)
        results = {}
        for (number, _), result in self.runner.each(lambda pair: work(pair[1]), numbered):
            results[number] = result
            stage.done += 1
        return [(item, results[number]) for number, item in numbered]

    def run_once(self, stage: Stage, work: Callable[[], _Result]) -> _Result:
        """Calls `work` once and returns its result. `stage` is its row in the progress table."""
        return self.run_stage(stage, lambda _: work(), [None])[0][1]

    def run(self, step: Step, *more: str) -> Outcome:
        """Runs one compile in a scratch folder, and stores its timing.

        `more` are extra compiler options. If there are any, the timing is not stored. The caller
        must call `discard` on the outcome, to delete the output files.
        """
        compile_ = self.compile_of(step)
        if step.pch:
            header = self.header(step._replace(sources=()))
            if not header.ok:
                return replace(header, output="")
            compile_ = compile_.plus(*pch_options(compile_.family, header.output))
        is_gcc_pch = step.pch and compile_.family != CLANG
        outcome = self.runner.run(compile_, *more, *(["-H"] if is_gcc_pch else []))
        if outcome.ok and is_gcc_pch and not _has_used_header(outcome):
            return replace(outcome, status=1, diagnostics="GCC did not use the precompiled header")
        if outcome.ok and not more:
            self._store_timing(step, outcome)
        elif step.is_plain and not more:
            step.sources[0].problem = outcome.problem
        return outcome

    def measure(self, step: Step) -> bool:
        """Times one trial compile, deletes its output, and returns whether it succeeded."""
        outcome = self.run(step)
        outcome.discard()
        return outcome.ok

    def time_if_affordable(self, source: Source) -> None:
        """Times the source's untuned compile, if the remaining budget covers it."""
        if self.can_afford(self.cost(source)):
            self.measure(Step((source,)))

    def compile_of(self, step: Step) -> Compile:
        """Returns the command for one compile of a tuned build, without precompiled header options.

        If `step` has several sources, this also writes their unity file.
        """
        first = step.sources[0].compile.plus(*step.options)
        compile_ = step.edits.applied(first) if step.edits else first
        if len(step.sources) == 1:
            return compile_
        paths = [source.given_path for source in step.sources]
        name = "unity.c" if step.sources[0].language == "c" else "unity.cpp"
        text = unity_text(map(step.edits.path, paths) if step.edits else paths)
        options = unity_options(replace(first, folder=compile_.folder))
        return replace(compile_.plus(*options), source=self.scratch_file(name, text))

    def header(self, step: Step) -> Outcome:
        """Builds a step's precompiled header on first use, and returns that compile's outcome.

        The outcome's `output` is the `.gch` file. The header's text is at that path without `.gch`.
        """
        with self._header_locks.setdefault(step, threading.Lock()):
            if step not in self._headers and step.pch:
                model = self.compile_of(step._replace(sources=(step.pch.model,)))
                names = map(step.edits.path, step.pch.headers) if step.edits else step.pch.headers
                path = self.scratch_file("pch.h", header_text(names, model.family))
                language = f"{step.pch.model.language}-header"
                more = ["-fpch-instantiate-templates"] if model.family == CLANG else []
                outcome = self.runner.run(replace(model, source=path, language=language), *more)
                if outcome.ok:
                    os.rename(outcome.output, built := f"{path}.gch")
                    self._store_timing(step, outcome := replace(outcome, output=built))
                self._headers[step] = outcome
            return self._headers[step]

    def scratch_file(self, name: str, text: str) -> str:
        """Writes a file into a new scratch subfolder, and returns its path."""
        path = Path(self.runner.folder(), name)
        path.write_bytes(os.fsencode(text))
        return str(path)

    def _store_timing(self, step: Step, outcome: Outcome) -> None:
        run = Run(time.monotonic(), outcome.cpu, outcome.peak)
        self.runs.setdefault(step, []).append(run)
        self._plain_runs += step.is_plain


def sample_by_cost(
    sources: Sequence[Source], count: int, cost: Callable[[Source], float]
) -> list[Source]:
    """Returns `count` of the sources, evenly spaced from the cheapest to the most expensive."""
    ranked, count = sorted(sources, key=cost), min(count, len(sources))
    return [ranked[(2 * n + 1) * len(ranked) // (2 * count)] for n in range(count)]


def _weight(source: Source) -> float:
    if source.recorded_cpu is not None:
        return source.recorded_cpu
    own = os.path.getsize(source.compile.path) if source.text is None else source.text.own_size
    return (source.text.size if source.text else 0) + _OWN_TEXT_WEIGHT * own + 20_000


def _has_used_header(outcome: Outcome) -> bool:
    return any(line.startswith("! ") for line in outcome.diagnostics.splitlines())
