"""Turns a build's jobs into units, and samples the processes that are GCC."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from ctview.live.build.commands import ELSEWHERE, Command, Kind
from ctview.live.build.job_log import JobLog
from ctview.live.build.jobs import JobSorter, RecordedJob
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
_OTHER_NOTE = "make, ninja and shells, and anything too short to be seen between two scans."
_MISSED = "The list of jobs is partial: some may have ended unseen. Their CPU time is in (other)"
_HELPERS = ("(assembler and driver)", "(linker)")
_SAMPLE_PERIOD, _WEIGHING_PERIOD = 0.005, 0.25
_SHARE_FOR_SCANS = 0.3  # of a core, at most; only a stream of tiny jobs comes near it
_PROVEN_LEAF = 1.0  # seconds without a child, after which a running tool is shown as a job


def totals(counts: Counts) -> dict[str, float]:
    """Returns the counts by the name of their metric."""
    return {"cpu": counts.cpu, "minor_faults": counts.minor, "major_faults": counts.major}


class Build:
    """Follows a build. One thread calls `step`, `exited` and `close`; any may call the rest."""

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
        self.commands: list[tuple[Process, Command]] = []  # build tools, and drivers of no job
        self.is_list_whole = False  # ninja's log has given the jobs that were missed
        self.on_end: Callable[[RecordedJob], None] = lambda job: None
        self.processes = Processes(root, baseline, now, sleep, self)
        self._sorter, self._gcc = JobSorter(self._changed), GccSampler(builder)
        self._running: dict[RecordedJob, None] = {}
        self._sampled: dict[Process, Compiler] = {}
        self._charged: dict[RecordedJob, float] = {}  # the CPU time that has rows, for GCC's jobs
        self.other = self.add_unit(OTHER)
        builder.declare("peak_memory", "bytes")
        builder.note(builder.entry("files", OTHER), _OTHER_NOTE)
        self._scans, self._samples = Pace(), Pace()
        self._share, self._weighed = duty(1, 1), (0.0, 0.0)  # when, and the CPU time by then
        self._ended_cpu = 0.0

    def progress(self, brief: Callable[[str], str]) -> str:
        """Returns words such as `12 done, 2 running · a.cpp: instantiating meta::Tree`."""
        running, sampled = list(self._running), list(self._sampled.items())
        text = f"{len(self.jobs) - len(running)} done, {len(running)} running"
        job = self._sorter.job_of.get(sampled[0][0]) if sampled else None
        doing = sampled[0][1].doing(brief) if job else ""
        if job := job or next(iter(running), None):
            text += f" · {job.command.name.rpartition('/')[2]}" + (doing and f": {doing}")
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
        """Adds a unit with a row in `files`, and returns its number."""
        return self.builder.add_unit(name, {}, row=self.builder.entry("files", name))

    def listen_to(self, log: JobLog) -> None:
        """Adds what the preloaded library reports to what the scans find, until `close`."""
        self.processes.log = log
        if log.problem:
            self.builder.warn(f"Very short compiles may be missing from the list: {log.problem}")

    def step(self, now: float) -> float:
        """Does what is due, and returns when to come back."""
        share = self._duty(now)
        with self.lock:
            # Each wake-up takes a core from a compiler, so a scan shares a sample's if it can.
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
        """Takes the last readings of these processes. Their successors are about to start."""
        with self.lock:
            self.processes.exited(pids)
        self._scans.hasten(self.processes.last_change + period_at(0))

    def close(self) -> None:
        """Counts what still runs up to here."""
        with self.lock:
            self.processes.close()

    def freeze(self, whole: Counts) -> Callable[[], Profile]:
        """Copies the build so far. `whole` is what all processes together have used."""
        with self.lock:
            for job in self._running:
                self._write(job)
            used = NOTHING
            for job in self.jobs:
                total = self.builder.unit(job.unit).total
                faults = int(total["minor_faults"]), int(total["major_faults"])
                used = used.plus(Counts(*faults, total["cpu"]))
            self.builder.unit(self.other).total = totals(whole.minus(used).at_least(NOTHING))
            summary: list[str] = []
            with self._surviving():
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
        self._sorter.born(process)

    def identified(self, process: Process) -> None:
        self._sorter.identified(process)
        job, name = self._sorter.job_of.get(process), process.stat.command
        if job and is_compiler(name) and process not in self._sampled:
            self._charged.setdefault(job, 0.0)
            self.builder.unit(job.unit).facts[COMPILER] = GCC
            with self._surviving():
                compiler = self._gcc.watch(process.stat.pid, job.unit, late=process.is_late)
                self._sampled[process] = compiler
        if (command := process.command) and command.words and not job:
            self.commands += [] if command.kind is Kind.TOOL else [(process, command)]
        if name in ELSEWHERE:
            self.builder.warn(
                f"{name} ran: compiles that it left to a server, "
                "a container or a cache are not in this profile"
            )

    def ended(self, process: Process) -> None:
        self._ended_cpu += process.own.cpu
        job = self._sorter.job_of.get(process)
        if job and (compiler := self._sampled.pop(process, None)):
            self._charged[job] += process.own.cpu
            with self._surviving():
                compiler.finish(process.own.cpu)
        self._sorter.ended(process)

    def _duty(self, now: float) -> float:
        then, before = self._weighed
        if now - then >= _WEIGHING_PERIOD:
            running = list(self.processes.running.values())
            cpu = self._ended_cpu + sum(process.own.cpu for process in running)
            self._share = duty(len(self._running), (cpu - before) / (now - then))
            self._weighed = now, cpu
            with self.lock:
                for process in running:
                    if now - process.start > _PROVEN_LEAF:
                        self._sorter.prove_tool(process)
        return self._share

    def _changed(self, job: RecordedJob) -> None:
        if job.unit < 0:
            job.unit = self.builder.add_unit(None, {})
            self.jobs.append(job)
        if job.is_running:
            self._running[job] = None
            if self.builder.unit(job.unit).name != job.command.name:
                self._write(job)
            return
        self._running.pop(job, None)
        if job.status is None:
            job.note_output()
        self._write(job)
        if job in self._charged and (rest := job.used.cpu - self._charged[job]) > 0:
            self._charged[job] += rest
            self._gcc.charge_helper(job.unit, _HELPERS[job.command.kind is Kind.LINK], rest)
        self.on_end(job)

    def _write(self, job: RecordedJob) -> None:
        unit, command = self.builder.unit(job.unit), job.command
        if unit.name != command.name:
            unit.name = command.name
            unit.row = self.builder.entry("files", command.name, file=command.file)
            unit.facts |= command.facts | {KIND: command.kind.value}
        unit.start, unit.end = job.start, job.end
        unit.total = totals(job.used) | {"wall": unit.end - unit.start}
        if peak := max(each.peak for each in job.members):
            unit.total["peak_memory"] = peak
        partial = " ".join(metric for metric in job.partial if metric in unit.total)
        for key, value in ((STATUS, job.status), (PARTIAL, partial)):
            unit.facts.pop(key, None)
            unit.facts |= {key: value} if value else {}

    def _sample(self, process: Process) -> None:
        compiler = self._sampled.pop(process)  # one that fails is left alone
        with self._surviving():
            compiler.sample()
            self._sampled[process] = compiler

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the figures of the jobs do not depend on the sampler
            note_bug(error)
            self.builder.warn(f"sampling of GCC failed: {type(error).__name__}: {error}")
