"""Runs the steps of plans within a budget, and keeps what each took."""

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
_SMALL_BUDGET = 600.0  # seconds; a build that costs more gets about its own cost again
_MARGIN = 0.92  # of the budget that is planned, since each estimate may be low
_OWN_TEXT_WEIGHT = 8  # a byte of the source costs about this many of its headers


class Run(NamedTuple):
    """One measurement of a step."""

    when: float
    cpu: float
    wall: float
    peak: int


@dataclass
class Stage:
    """A line of the table that shows the work."""

    remedy: str
    doing: str
    done: int = 0
    count: int = 0


class Trials:
    """The runs so far, and what may still be spent. Any thread may use it."""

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
        self._kept = 0.0
        self.verifying = 0.0  # CPU seconds, which are not paid from the budget
        self.baseline_cpu = project.recorded_cpu  # of the real plain build, if there was one
        self._lock = threading.Lock()
        self.kept_for_later = 0.0  # what plain compiles, run only for their time, must leave

    @property
    def sources(self) -> list[Source]:
        """The sources that are not known to fail unchanged."""
        return [each for each in self.project.sources if not each.problem]

    @property
    def whole(self) -> float:
        """The CPU time of all compiles and links, as far as it is known by now."""
        return sum(map(self.cost, self.sources)) + sum(self.link_cpu.values())

    @property
    def budget(self) -> float:
        if self._budget is not None:
            return self._budget
        return min(_MOST_BUILDS * self.whole, max(self.whole, _SMALL_BUDGET))

    @property
    def spent(self) -> float:
        """The CPU time so far, ctview's own too. A default budget pays for the plain build."""
        spent = self.runner.spent + time.process_time() - self.verifying
        return spent + self.baseline_cpu if self.pays_for_baseline else spent

    @property
    def pays_for_baseline(self) -> bool:
        return self._budget is None and self.whole * _MOST_BUILDS <= 2 * _SMALL_BUDGET

    @property
    def left(self) -> float:
        """The CPU seconds that may still be planned."""
        return _MARGIN * self.budget - self.spent - self._kept

    def count_as_verifying(self, seconds: float) -> None:
        with self._lock:
            self.verifying += seconds

    @property
    def advice_on_budget(self) -> str:
        """Names a budget with which the trials would finish."""
        enough = max(_MOST_BUILDS * self.whole, 2 * self.budget)
        return f"Use --budget {ceil(enough)}"

    @contextmanager
    def keeping(self, seconds: float) -> Iterator[None]:
        """Holds so much of the budget back from the work in the block."""
        self._kept += seconds
        try:
            yield
        finally:
            self._kept -= seconds

    def cost(self, source: Source) -> float:
        """Returns the CPU time of the source's own compile: measured, or else estimated."""
        if runs := self.runs.get(Step((source,))):
            return sum(each.cpu for each in runs) / len(runs)
        if self._rate[0] != self._plain_runs:
            known = [s for s in self.project.sources if Step((s,)) in self.runs]
            weight = sum(map(_weight, known))
            guess = 1.0 if source.recorded_cpu is not None else 1e-6
            self._rate = self._plain_runs, sum(map(self.cost, known)) / weight if weight else guess
        return self._rate[1] * _weight(source)

    def each(
        self, stage: Stage, work: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> list[tuple[_Item, _Result]]:
        """Does the work on all cores, as a line of the table. Results come in the items' order."""
        numbered = list(enumerate(items))
        stage.count += len(numbered)
        self.stages += [stage] if numbered and not any(s is stage for s in self.stages) else []
        results = {}
        for (number, _), result in self.runner.each(lambda pair: work(pair[1]), numbered):
            results[number] = result
            stage.done += 1
        return [(item, results[number]) for number, item in numbered]

    def run(self, step: Step, *more: str) -> Outcome:
        """Runs and measures a step. The caller discards the outcome's files."""
        compile_ = self.compile_of(step)
        if step.pch:
            header = self.header(step._replace(sources=()))
            if not header.ok:
                return replace(header, output="")
            compile_ = compile_.plus(*pch_options(compile_.family, header.output))
        is_gcc_pch = step.pch and compile_.family != CLANG
        outcome = self.runner.run(compile_, *more, *["-H"] * bool(is_gcc_pch))
        if outcome.ok and is_gcc_pch and not _has_used_header(outcome):
            return replace(outcome, status=1, diagnostics="GCC did not use the precompiled header")
        if outcome.ok and not more:
            self._keep(step, outcome)
        elif step.is_plain and not more:
            step.sources[0].problem = outcome.problem
        return outcome

    def measure(self, step: Step) -> bool:
        """Runs a step for its time alone, and says whether it compiled."""
        outcome = self.run(step)
        outcome.discard()
        return outcome.ok

    def compile_of(self, step: Step) -> Compile:
        """Returns the step's compile, less its precompiled header."""
        first = step.sources[0].compile.plus(*step.options)
        compile_ = step.edits.applied(first) if step.edits else first
        if len(step.sources) == 1:
            return compile_
        paths = [os.path.join(each.compile.folder, each.compile.source) for each in step.sources]
        name = "unity.c" if step.sources[0].language == "c" else "unity.cpp"
        text = unity_text(map(step.edits.path, paths) if step.edits else paths)
        options = unity_options(replace(first, folder=compile_.folder))
        return replace(compile_.plus(*options), source=self.scratch_file(name, text))

    def header(self, step: Step) -> Outcome:
        """Builds a precompiled header, once. Its text is beside it."""
        with self._header_locks.setdefault(step, threading.Lock()):
            if step not in self._headers and step.pch:
                model = self.compile_of(step._replace(sources=(step.pch.model,)))
                names = [
                    step.edits.path(h) if step.edits and h[0] == "/" else h
                    for h in step.pch.headers
                ]
                path = self.scratch_file("pch.h", header_text(names, model.family))
                language = f"{step.pch.model.language}-header"
                more = ["-fpch-instantiate-templates"] * (model.family == CLANG)
                outcome = self.runner.run(replace(model, source=path, language=language), *more)
                if outcome.ok:
                    os.rename(outcome.output, built := f"{path}.gch")
                    self._keep(step, outcome := replace(outcome, output=built))
                self._headers[step] = outcome
            return self._headers[step]

    def scratch_file(self, name: str, text: str) -> str:
        """Writes a file in a new folder of scratch, and returns its path."""
        path = Path(self.runner.folder(), name)
        path.write_bytes(os.fsencode(text))
        return str(path)

    def _keep(self, step: Step, outcome: Outcome) -> None:
        run = Run(time.monotonic(), outcome.cpu, outcome.wall, outcome.peak)
        self.runs.setdefault(step, []).append(run)
        self._plain_runs += step.is_plain


def spread(sources: Sequence[Source], count: int, cost: Callable[[Source], float]) -> list[Source]:
    """Returns so many of the sources, evenly spaced from the cheap to the costly."""
    ranked, count = sorted(sources, key=cost), min(count, len(sources))
    return [ranked[(2 * n + 1) * len(ranked) // (2 * count)] for n in range(count)]


def _weight(source: Source) -> float:
    if source.recorded_cpu is not None:
        return source.recorded_cpu
    own = os.path.getsize(source.compile.path) if source.text is None else source.text.own_size
    return (source.text.size if source.text else 0) + _OWN_TEXT_WEIGHT * own + 20_000


def _has_used_header(outcome: Outcome) -> bool:
    return any(line.startswith("! ") for line in outcome.diagnostics.splitlines())
