"""Runs the user's command with given variables and flags, times it, and checks its output."""

from __future__ import annotations

import filecmp
import marshal
import math
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import psutil

from ctview.build_hook.shell_line import (
    end_of,
    end_session,
    in_shell,
    processes_in_session,
    run_in_session,
)
from ctview.live.build.launch import inherited_environment
from ctview.model.display import printable
from ctview.model.errors import CtviewError
from ctview.tune.program.builds import Builds
from ctview.tune.program.setting import PLAIN, Setting, TrialFailed

_SHORTEST_RUN = 0.03  # seconds
_LEAST_PROFILED = 1.0  # CPU seconds; a shorter command is repeated, so that it has enough samples
_SLOWEST, _SLOWEST_TRAINING = 3, 30  # times the baseline's time, after which a run is killed
_GRACE, _TIME_AROUND_A_RUN = 2.0, 0.06  # seconds
_POLL_PERIOD = 0.005  # seconds between the first polls of the files that the command has loaded
_LEAST_BUDGET, _MOST_BUDGET, _PLAIN_RUNS_IN_BUDGET = 600, 3600, 60
_STREAMS = ("standard output", "standard error")


class Request(NamedTuple):
    """The options of `tune --run`. `command`, `build` and `test` are shell command lines."""

    command: str
    build: str | None
    test: str | None
    only: list[str]
    budget: float | None  # elapsed seconds


class ProgramRun(NamedTuple):
    """The exit status, times, peak memory and page faults of one run of the user's command."""

    status: int
    elapsed: float
    user: float  # CPU seconds outside the kernel
    peak: int  # bytes, of its largest process
    faults: int


class Bench:
    """Runs and times the user's command for `tune --run`, and tracks the remaining budget."""

    def __init__(self, request: Request, scratch: Path, show: Callable[[str], None]) -> None:
        self.request, self.scratch, self.show = request, scratch, show
        self._began, self.environment = time.monotonic(), inherited_environment()
        self.builds = Builds(request.build, scratch, self.environment) if request.build else None
        self.plain_runs: list[ProgramRun] = []
        self.loaded: set[str] = set()  # the files that the plain run mapped
        self.overridden: set[str] = set()  # the variables that the command sets for its program
        self.clears_environment = False
        self._files_of_plain_run: set[str] | None = None
        self.other_results: dict[Setting, str] = {}  # how each differs from the plain one
        self.count = 0
        self._time_of_check = 0.0
        self.last_run = PLAIN
        self._outputs = [scratch / "stdout", scratch / "stderr"]
        self._plain_outputs = [scratch / "plain-stdout", scratch / "plain-stderr"]

    @property
    def plain_time(self) -> float:
        """The median elapsed seconds of the last three baseline runs."""
        return median_low([run.elapsed for run in self.plain_runs[-3:]] or [0.0])

    @property
    def _slowest_plain_time(self) -> float:
        return max(run.elapsed for run in self.plain_runs)

    @property
    def time_of_a_run(self) -> float:
        """The seconds to allow for one run of the command, including the check of its output."""
        return self.plain_time + self._time_of_check + _TIME_AROUND_A_RUN

    @property
    def build_time(self) -> float:
        return self.builds.seconds if self.builds else 0.0

    @property
    def spent(self) -> float:
        return time.monotonic() - self._began

    @property
    def budget(self) -> float:
        one_trial = self.build_time / 4 + (self.plain_runs[0].elapsed if self.plain_runs else 0)
        usual = min(max(_LEAST_BUDGET, _PLAIN_RUNS_IN_BUDGET * one_trial), _MOST_BUDGET)
        return self.request.budget or usual

    def left(self) -> float:
        """Returns the seconds left for trials, after reserving a final baseline build and run."""
        return self.budget - self.spent - self.build_time - self.plain_time

    def start(self) -> None:
        """Builds and runs the untuned program, to get the baseline time and output.

        Raises CtviewError if the program fails or is too short to time. Also raises it if two runs
        give different results, or if `--test` fails.
        """
        if self.builds:
            self.show("building")
            self.builds.build_plain(self.request.budget)
        limit = self.request.budget and self.left()
        first = self._execute(PLAIN, limit, self._watch_first_run)
        if first is None:
            raise CtviewError("one run of the command takes longer than --budget allows")
        errors = end_of(self._outputs[1]) or "it printed no error"
        if first.status and (first.elapsed < 1 or not 0 < first.status < 126):
            raise CtviewError(f"the command failed with status {first.status}: {errors}")
        if first.elapsed < _SHORTEST_RUN:
            raise CtviewError(
                f"the command takes under {_SHORTEST_RUN} s, which is too short to time. Give it "
                "more work. If it reads standard input, put `< FILE` in the command"
            )
        for output, kept in zip(self._outputs, self._plain_outputs, strict=True):
            shutil.copyfile(output, kept)
        self.plain_runs.append(first)
        began = time.monotonic()
        self._check(PLAIN, first)
        self._time_of_check = time.monotonic() - began
        if self.builds:
            self.builds.keep_plain(self.loaded)
        if self.left() < first.elapsed:
            raise CtviewError(
                "--budget leaves no time for a trial after the untuned run. "
                f"{self.advice_on_budget}"
            )
        self.run(PLAIN)
        self._files_of_plain_run = set(os.listdir())

    def finish(self) -> None:
        """Runs the untuned command a last time, to overwrite the files that tuned runs wrote."""
        if self.builds or self.last_run != PLAIN:
            self._execute(PLAIN, None)

    def files_from_trials(self) -> list[str]:
        """Returns the names of the files that trials with added flags or variables left behind.

        These are all files that have appeared in the current folder since the first untuned runs.
        """
        before = self._files_of_plain_run
        return [] if before is None else sorted(set(os.listdir()) - before)

    @property
    def advice_on_budget(self) -> str:
        enough = _PLAIN_RUNS_IN_BUDGET * self.time_of_a_run + 15 * self.build_time
        return f"Use --budget {max(enough, 2 * self.budget):.0f}"

    def prepare(self, setting: Setting) -> None:
        """Builds the program with the compiler flags in `setting`, unless that was done before."""

        def train() -> None:
            limit = min(_SLOWEST_TRAINING * self._slowest_plain_time + _GRACE, self.left())
            if self._execute(setting, limit) is None:
                raise TrialFailed("its training run for profile-guided optimization took too long")

        if self.builds and not self.builds.has(setting):
            self.show(f"building with {setting.build}")
            self.builds.make(setting, train, self.left)

    def run(self, setting: Setting) -> ProgramRun:
        """Runs and times the command with a setting's variables and flags, and checks the result.

        The run is compared with the untuned run. A difference in output is recorded in
        `self.other_results`. Raises TrialFailed if the exit status differs or the run is far too
        slow.
        """
        if self.builds:
            self.builds.put_in_place(setting)
        limit = _SLOWEST * self._slowest_plain_time + _GRACE
        run = self._execute(setting, None if setting == PLAIN else limit)
        if run is None:
            raise TrialFailed(f"over {_SLOWEST} times as slow")
        self._check(setting, run)
        if setting == PLAIN:
            self.plain_runs.append(run)
        return run

    def record(self, setting: Setting) -> Path | None:
        """Profiles the command with `ctview record`. Returns the profile, or None if that fails."""
        self.show("profiling")
        self.prepare(setting)
        if self.builds:
            self.builds.put_in_place(setting)
        saved = self.scratch / f"{self.count}.ctv"
        record = [sys.executable, "-m", "ctview", "record", "--as-program", "--no-pause"]
        repeats = math.ceil(_LEAST_PROFILED / max(self.plain_runs[-1].user, self.plain_time / 2))
        line = "; ".join([shlex.join(in_shell(self.request.command))] * repeats)
        command = [*record, "-o", str(saved), "--", *in_shell(line)]
        self.count, self.last_run = self.count + 1, setting
        run_in_session(command, self.environment, self.scratch / "recording", self.left())
        return saved if saved.exists() else None

    def _execute(
        self,
        setting: Setting,
        limit: float | None,
        on_start: Callable[[subprocess.Popen[bytes], float | None], None] = lambda *_: None,
    ) -> ProgramRun | None:
        self.count, self.last_run = self.count + 1, setting
        self.show(f"run {self.count}, after {self.spent:.0f} of {self.budget:.0f} s: {setting}")
        request, result = self.scratch / "request", self.scratch / "result"
        environment = self.environment | dict(setting.environment)
        stdout, stderr = self._outputs
        request.write_bytes(marshal.dumps((self.request.command, environment, str(stdout))))
        result.unlink(missing_ok=True)
        timer = [sys.executable, "-IS", str(Path(__file__).with_name("timer.py"))]
        command = [*timer, str(request), str(result)]
        run_in_session(command, self.environment, stderr, limit, lambda p: on_start(p, limit))
        return ProgramRun(*marshal.loads(result.read_bytes())) if result.exists() else None

    def _watch_first_run(self, timer: subprocess.Popen[bytes], limit: float | None) -> None:
        """Watches the processes of the user's command during its first run.

        `self.loaded` receives the programs and libraries that the processes map into memory.
        `self.overridden` receives the names of environment variables set by the command itself.
        Raises CtviewError if the command leaves processes running.
        """
        began, busiest, seen = time.monotonic(), 0.0, self.environment
        while timer.poll() is None:
            for pid in set(processes_in_session(timer.pid)) - {timer.pid}:
                with suppress(OSError, psutil.Error):
                    process = psutil.Process(pid)
                    self.loaded.update(mapped.path for mapped in process.memory_maps())
                    used, variables = sum(process.cpu_times()[:2]), process.environ()
                    if used > busiest and process.cmdline():  # one that has ended has neither
                        busiest, seen = used, variables
            seconds = time.monotonic() - began
            if limit is not None and seconds > limit:
                end_session(timer)
            with suppress(subprocess.TimeoutExpired):
                timer.wait(min(_POLL_PERIOD + seconds / 20, 0.25))
        self.overridden = {name for name in seen if seen[name] != self.environment.get(name)}
        self.clears_environment = 2 * len(self.environment.keys() & seen) < len(self.environment)
        if processes_in_session(timer.pid):
            end_session(timer)
            raise CtviewError(
                "the command leaves processes running, so it cannot be timed; make it wait for them"
            )

    def _check(self, setting: Setting, run: ProgramRun) -> None:
        if run.status != self.plain_runs[0].status:
            difference = f"its exit status is {run.status} instead of {self.plain_runs[0].status}"
            if setting == PLAIN:
                raise CtviewError(f"two untuned runs differ: {difference}")
            raise TrialFailed(difference)
        if self.request.test:
            difference = self._failure_of_test(setting)
        else:
            difference = self._difference_in_output()
        if difference and setting == PLAIN and self.request.test:
            raise CtviewError(f"with the untuned program, {difference}")
        if difference and setting == PLAIN:
            raise CtviewError(
                f"two untuned runs differ: {difference}. Use --test to check the result instead"
            )
        if difference:
            self.other_results.setdefault(setting, difference)

    def _failure_of_test(self, setting: Setting) -> str:
        """Runs the `--test` command, and returns a description of its failure, or "" if it passes.

        The baseline program is tested only on its first two runs.
        """
        if setting == PLAIN and len(self.plain_runs) > 1:
            return ""
        outputs = {"CTVIEW_OUTPUT": self._outputs[0], "CTVIEW_PLAIN_OUTPUT": self._plain_outputs[0]}
        environment = self.environment | dict(setting.environment)
        environment |= {name: str(path) for name, path in outputs.items()}
        log, limit = self.scratch / "test", None if setting == PLAIN else max(self.left(), _GRACE)
        status = run_in_session(in_shell(self.request.test or ""), environment, log, limit)
        if status is None:
            raise TrialFailed("--test ran past the budget")
        return f"--test fails: {end_of(log)[-200:] or f'status {status}'}" if status else ""

    def _difference_in_output(self) -> str:
        filecmp.clear_cache()
        for name, new, old in zip(_STREAMS, self._outputs, self._plain_outputs, strict=True):
            if filecmp.cmp(new, old, shallow=False):
                continue
            with new.open("rb") as new_lines, old.open("rb") as old_lines:
                for number, pair in enumerate(zip_longest(new_lines, old_lines, fillvalue=b""), 1):
                    if pair[0] != pair[1]:
                        now, before = _excerpts(*pair)
                        return f"line {number} of its {name} has '{now}', not '{before}'"
        return ""


def _excerpts(first: bytes, second: bytes) -> list[str]:
    """Returns the parts of two lines around their first difference."""
    differing = (place for place, (a, b) in enumerate(zip_longest(first, second)) if a != b)
    start = max(0, next(differing) - 25)
    parts = (line[start : start + 40].decode(errors="replace").strip() for line in (first, second))
    return list(map(printable, parts))
