"""Writes a running build's jobs into a profile, and samples its GCC processes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from ctview.live.build.commands import REMOTE_BUILD_TOOLS, Command, Kind
from ctview.live.build.job_log import JobLog
from ctview.live.build.jobs import JobGrouper, RecordedJob
from ctview.live.build.pacing import Pace, duty
from ctview.live.build.process import Process
from ctview.live.build.processes import Processes, period_at
from ctview.live.gcc.sampler import Compiler, GccSampler, is_compiler
from ctview.live.procfs import NOTHING, Counts, Stat
from ctview.live.sleep import WakeableSleep
from ctview.model.bugs import note_bug
from ctview.model.builder import ProfileBuilder
from ctview.model.facts import COMPILER, KIND, MISSED_JOBS, PARTIAL, STATUS
from ctview.model.profile import Profile
from ctview.toolchain.compile import GCC

OTHER = "(other)"
_OTHER_NOTE = (
    "The cost of the build that belongs to no listed job: make, ninja, shells, and processes that "
    "exited too quickly for ctview to see."
)
_MISSED = (
    "The list of jobs is partial: short compiles or other build steps may be missing. "
    "Their CPU time is in the row (other)"
)
_SAMPLE_PERIOD, _SHARE_UPDATE_PERIOD = 0.005, 0.25
_SHARE_FOR_SCANS = 0.3  # of one core, at most; only many tiny jobs come near it
_SECONDS_TO_COUNT_AS_JOB = 1.0  # for a running tool that has started no subprocess


def totals(counts: Counts) -> dict[str, float]:
    """Converts CPU time and page fault counts to a dictionary keyed by metric name."""
    return {"cpu": counts.cpu, "minor_faults": counts.minor, "major_faults": counts.major}


class Build:
    """Follows a running build, and records the cost of each job (compile, link or other step).

    Each job becomes one `Unit` of the profile. Only one thread may call `step`, `exited` and
    `close`. Any thread may call the other methods.
    """

    def __init__(
        self,
        root: Stat,
        baseline: Mapping[int, Stat],
        now: Callable[[], float],
        sleep: WakeableSleep,
        builder: ProfileBuilder,
    ) -> None:
        self.builder = builder
        self.lock = threading.RLock()  # guards the builder, the sampler and the jobs
        self.jobs: list[RecordedJob] = []
        # Build tools such as make, and compiler drivers that are not part of a job.
        self.commands: list[tuple[Process, Command]] = []
        # True once ninja's log has supplied the jobs that were missed.
        self.is_list_whole = False
        self.on_end: Callable[[RecordedJob], None] = lambda job: None
        self.processes = Processes(root, baseline, now, sleep, self)
        self._grouper, self._gcc = JobGrouper(self._on_job_change), GccSampler(builder)
        self._running: dict[RecordedJob, None] = {}
        self._sampled: dict[Process, Compiler] = {}
        # For each GCC job, the CPU time that has been attributed to rows.
        self._charged: dict[RecordedJob, float] = {}
        self.other = self.add_unit(OTHER)
        builder.declare("peak_memory", "bytes")
        builder.note(builder.entry("files", OTHER), _OTHER_NOTE)
        self._scans, self._samples = Pace(), Pace()
        self._share = duty(1, 1)
        self._last_share_update = 0.0, 0.0  # its time, and the build's CPU time by then
        self._ended_cpu = 0.0

    def progress(self, brief: Callable[[str], str]) -> str:
        """Returns a progress line such as `12 done, 2 running · a.cpp: instantiating meta::Tree`.

        `brief` shortens a C++ name.
        """
        running, sampled = list(self._running), list(self._sampled.items())
        text = f"{len(self.jobs) - len(running)} done, {len(running)} running"
        job = self._grouper.job_of.get(sampled[0][0]) if sampled else None
        doing = sampled[0][1].doing(brief) if job else ""
        if job := job or next(iter(running), None):
            text += f" · {job.command.name.rpartition('/')[2]}"
            if doing:
                text += f": {doing}"
        return text

    @property
    def is_compiling(self) -> bool:
        return any(job.command.kind is Kind.COMPILE for job in list(self._running))

    @property
    def has_compiled(self) -> bool:
        return any(job.command.kind is not Kind.TOOL for job in list(self.jobs))

    @property
    def has_missed_jobs(self) -> bool:
        return self.processes.has_missed

    def add_unit(self, name: str) -> int:
        """Adds a `Unit` (the costs of one build job) to the profile, and returns its index.

        The job also gets a row in the `files` table.
        """
        return self.builder.add_unit(name, {}, row=self.builder.entry("files", name))

    def listen_to(self, log: JobLog) -> None:
        """Uses `log` as a second source of process starts and exits, until `close` is called.

        An LD_PRELOAD library sends its reports to `log`. They reveal short-lived processes that a
        scan of /proc would miss.
        """
        self.processes.log = log
        if log.problem:
            self.builder.warn(
                f"Very short compiles may be missing from the list of jobs: {log.problem}"
            )

    def step(self, now: float) -> float:
        """Scans /proc for the build's processes and samples GCC, if either task is due.

        Returns the time at which to call this method again, on the same clock as `now`.
        """
        share = self._sampling_share(now)
        with self.lock:
            # Each wake-up takes a core from a compiler, so scan early if a sample is due anyway.
            is_sample_due = bool(self._sampled) and now >= self._samples.due
            period = period_at(now - self.processes.last_change)
            if now + (period / 2 if is_sample_due else 0) >= self._scans.due:
                self._scans.begin()
                self.processes.scan()
                self._scans.end(now, period_at(now - self.processes.last_change), _SHARE_FOR_SCANS)
            if self._sampled and now >= self._samples.due:
                self._samples.begin()
                for process in list(self._sampled):
                    self._sample(process)
                self._samples.end(now, _SAMPLE_PERIOD, share * 0.6)
        return min(self._scans.due, self._samples.due) if self._sampled else self._scans.due

    def exited(self, pids: list[int]) -> None:
        """Reads the final CPU time and page faults of build processes that have just exited.

        It also schedules the next scan of /proc sooner, because the build tool is about to start
        its next jobs.
        """
        with self.lock:
            self.processes.exited(pids)
        self._scans.hasten(self.processes.last_change + period_at(0))

    def close(self) -> None:
        """Stops following the build. Processes that are still running are counted up to now."""
        with self.lock:
            self.processes.close()

    def freeze(self, whole: Counts) -> Callable[[], Profile]:
        """Copies the build's current state, and returns a function that makes a profile of the
        copy.

        `whole` is the CPU time and page faults of all the build's processes together. The part that
        belongs to no job is shown in the row `(other)`.
        """
        with self.lock:
            for job in self._running:
                self._update_unit(job)
            used = NOTHING
            for job in self.jobs:
                total = self.builder.unit(job.unit).total
                faults = int(total["minor_faults"]), int(total["major_faults"])
                used = used.plus(Counts(*faults, total["cpu"]))
            self.builder.unit(self.other).total = totals(whole.minus(used).at_least(NOTHING))
            summary: list[str] = []
            with self._catching_sampler_errors():
                self._gcc.settle()
                summary = self._gcc.summary()
            finish = self.builder.freeze()

        def summarised() -> Profile:
            profile = finish()
            profile.warnings += summary
            if self.has_missed_jobs and not self.is_list_whole:
                profile.units[self.other].facts[MISSED_JOBS] = "yes"
                profile.warnings.append(_MISSED)
            return profile

        return summarised

    def born(self, process: Process) -> None:
        self._grouper.born(process)

    def identified(self, process: Process) -> None:
        self._grouper.identified(process)
        job, name = self._grouper.job_of.get(process), process.stat.command
        if job and is_compiler(name) and process not in self._sampled:
            self._charged.setdefault(job, 0.0)
            self.builder.unit(job.unit).facts[COMPILER] = GCC
            with self._catching_sampler_errors():
                compiler = self._gcc.watch(process.stat.pid, job.unit, late=process.is_late)
                self._sampled[process] = compiler
        command = process.command
        if command and command.words and not job and command.kind is not Kind.TOOL:
            self.commands.append((process, command))
        if name in REMOTE_BUILD_TOOLS:
            self.builder.warn(
                f"The build ran {name}. Compiles that {name} passed to a server or a container, "
                "or took from a cache, are not in this profile"
            )

    def ended(self, process: Process) -> None:
        self._ended_cpu += process.own.cpu
        job = self._grouper.job_of.get(process)
        if job and (compiler := self._sampled.pop(process, None)):
            self._charged[job] += process.own.cpu
            with self._catching_sampler_errors():
                compiler.finish(process.own.cpu)
        self._grouper.ended(process)

    def _sampling_share(self, now: float) -> float:
        then, before = self._last_share_update
        if now - then >= _SHARE_UPDATE_PERIOD:
            running = list(self.processes.running.values())
            cpu = self._ended_cpu + sum(process.own.cpu for process in running)
            self._share = duty(len(self._running), (cpu - before) / (now - then))
            self._last_share_update = now, cpu
            with self.lock:
                for process in running:
                    if now - process.start > _SECONDS_TO_COUNT_AS_JOB:
                        self._grouper.start_job_if_leaf_tool(process)
        return self._share

    def _on_job_change(self, job: RecordedJob) -> None:
        if job.unit < 0:
            job.unit = self.builder.add_unit(None, {})
            self.jobs.append(job)
        if job.is_running:
            self._running[job] = None
            if self.builder.unit(job.unit).name != job.command.name:
                self._update_unit(job)
            return
        self._running.pop(job, None)
        if job.status is None:
            job.note_output()
        self._update_unit(job)
        if job in self._charged and (rest := job.used.cpu - self._charged[job]) > 0:
            self._charged[job] += rest
            helper = "(linker)" if job.command.kind is Kind.LINK else "(assembler and driver)"
            self._gcc.charge_helper(job.unit, helper, rest)
        self.on_end(job)

    def _update_unit(self, job: RecordedJob) -> None:
        unit, command = self.builder.unit(job.unit), job.command
        if unit.name != command.name:
            unit.name = command.name
            unit.row = self.builder.entry("files", command.name, file=command.file)
            unit.facts |= command.facts | {KIND: command.kind.value}
        unit.start, unit.end = job.start, job.end
        unit.total = totals(job.used) | {"wall": unit.end - unit.start}
        if peak := max(process.peak for process in job.members):
            unit.total["peak_memory"] = peak
        partial = " ".join(metric for metric in job.partial if metric in unit.total)
        for key, value in ((STATUS, job.status), (PARTIAL, partial)):
            unit.facts.pop(key, None)
            if value:
                unit.facts[key] = value

    def _sample(self, process: Process) -> None:
        # If sampling fails, this compiler is not sampled again.
        compiler = self._sampled.pop(process)
        with self._catching_sampler_errors():
            compiler.sample()
            self._sampled[process] = compiler

    @contextmanager
    def _catching_sampler_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the jobs' own measurements do not depend on the sampler
            note_bug(error)
            self.builder.warn(f"sampling of GCC failed: {type(error).__name__}: {error}")
