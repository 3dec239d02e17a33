"""Turns a build's jobs into units, and samples those that are GCC."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ctview.live.build.commands import ELSEWHERE, Command, Kind
from ctview.live.build.jobs import Process, Processes
from ctview.live.build.pacing import Pace, duty
from ctview.live.gcc.sampler import Compiler, GccSampler
from ctview.live.procfs import NOTHING, Counts
from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile

OTHER = "(other)"
_OTHER_NOTE = "make, shells and compiler drivers, and jobs too short to be seen between two scans."
_SAMPLE_PERIOD, _SCAN_PERIOD, _WEIGHING_PERIOD = 0.005, 0.02, 0.25
_PROVEN_LEAF = 1.0  # seconds without a child, after which a running tool is shown as a job


@dataclass
class RecordedJob:
    process: Process
    command: Command
    unit: int
    compiler: Compiler | None = None  # while it is sampled


def totals(counts: Counts) -> dict[str, float]:
    return {"cpu": counts.cpu, "minor_faults": counts.minor, "major_faults": counts.major}


class Build:
    """One thread calls `step`, `exited` and `close`. Any may call the rest."""

    def __init__(self, processes: Processes, builder: ProfileBuilder) -> None:
        self.processes, self.builder = processes, builder
        self.lock = threading.Lock()  # guards the builder, the sampler and the jobs
        self.on_clang: Callable[[RecordedJob], None] = lambda job: (
            None
        )  # when it starts, and when it ends
        self.has_compiled = False
        self._gcc = GccSampler(builder)
        self._running: dict[Process, RecordedJob] = {}
        self._done, self._used = 0, NOTHING
        self._other = self.add_unit(Command(Kind.OVERHEAD, OTHER))
        builder.declare("peak_memory", "bytes")
        builder.note(builder.entry("files", OTHER), _OTHER_NOTE)
        self._scans, self._samples = Pace(_SCAN_PERIOD), Pace(_SAMPLE_PERIOD)
        self._share, self._weighed = duty(1, 1), (0.0, 0.0)  # when, and the CPU time by then

    def progress(self, brief: Callable[[str], str]) -> str:
        """Such as `12 done, 2 running · a.cpp: instantiating meta::Tree`."""
        jobs = list(self._running.values())
        text = f"{self._done} done, {len(jobs)} running"
        if not jobs:
            return text
        oldest = min(jobs, key=lambda job: (job.compiler is None, job.process.start))
        doing = compiler.doing(brief) if (compiler := oldest.compiler) else ""
        return f"{text} · {oldest.command.name.rpartition('/')[2]}" + (doing and f": {doing}")

    @property
    def is_compiling(self) -> bool:
        return any(job.command.kind is not Kind.TOOL for job in list(self._running.values()))

    def add_unit(self, command: Command) -> int:
        row = self.builder.entry("files", command.name, file=command.file)
        return self.builder.add_unit(command.name, {}, row=row)

    def step(self, now: float) -> float:
        """Does what is due, and returns when to come back."""
        share = self._duty(now)
        if now >= self._scans.due:
            self._scans.begin()
            self._account(self.processes.scan())
            self._scans.end(now, share * 0.4)
        sampled = [job for job in self._running.values() if job.compiler]
        if sampled and now >= self._samples.due:
            self._samples.begin()
            for job in sampled:
                self._sample(job)
            self._samples.end(now, share * 0.6)
        return min(self._scans.due, self._samples.due) if sampled else self._scans.due

    def exited(self, pids: list[int]) -> None:
        self._account(self.processes.exited(pids))

    def close(self) -> None:
        """What still runs is counted up to here."""
        self._account(self.processes.scan())
        self._account(list(self.processes.running.values()), is_last=True)

    def freeze(self, whole: Counts) -> Callable[[], Profile]:
        """`whole` is what all processes together have used."""
        with self.lock:
            used = self._used
            for job in self._running.values():
                used = used.plus(self._write(job))
            self.builder.unit(self._other).total = totals(whole.minus(used).at_least(NOTHING))
            summary: list[str] = []
            with self._surviving():
                self._gcc.settle()
                summary = self._gcc.summary()
            finish = self.builder.freeze()

        def summarised() -> Profile:
            profile = finish()
            profile.warnings += summary
            return profile

        return summarised

    def _duty(self, now: float) -> float:
        then, before = self._weighed
        if now - then >= _WEIGHING_PERIOD:
            cpu = self._used.cpu + sum(process.used.cpu for process in self._running)
            self._share = duty(len(self._running), (cpu - before) / (now - then))
            self._weighed = now, cpu
        return self._share

    def _account(self, ended: list[Process], *, is_last: bool = False) -> None:
        with self.lock:
            for process in ended if is_last else (*self.processes.running.values(), *ended):
                job, command = self._running.get(process), process.command
                if command and job is None and process.is_job:
                    is_proven = process.ended or process.seen - process.start > _PROVEN_LEAF
                    if is_proven or is_last or command.kind is not Kind.TOOL:
                        self._begin(process, command)
                elif command and job and job.command is not command and process.is_job:
                    self._replace(job, command)
                if process.stat.command in ELSEWHERE:
                    self.builder.warn(
                        f"{process.stat.command} ran: compiles that it left to a server, "
                        "a container or a cache are not in this profile"
                    )
            for process in ended:
                if job := self._running.pop(process, None):
                    self._end(job)

    def _begin(self, process: Process, command: Command) -> None:
        self._start(RecordedJob(process, command, self.add_unit(command)))

    def _replace(self, job: RecordedJob, command: Command) -> None:
        """A wrapper has called exec."""
        unit = self.builder.unit(job.unit)
        unit.name, unit.row = (
            command.name,
            self.builder.entry("files", command.name, file=command.file),
        )
        self._start(RecordedJob(job.process, command, job.unit))

    def _start(self, job: RecordedJob) -> None:
        process, kind = job.process, job.command.kind
        self._running[process] = job
        self.has_compiled |= kind is not Kind.TOOL
        self.builder.unit(job.unit).facts = job.command.facts
        if kind is Kind.GCC and not process.ended:
            with self._surviving():
                job.compiler = self._gcc.watch(process.stat.pid, job.unit, late=process.is_late)
        elif kind is Kind.CLANG:
            self.on_clang(job)

    def _sample(self, job: RecordedJob) -> None:
        with self.lock:
            compiler, job.compiler = job.compiler, None  # one that fails is left alone
            with self._surviving():
                if compiler:
                    compiler.sample()
                job.compiler = compiler
        self.processes.read_clock(job.process)

    def _end(self, job: RecordedJob) -> None:
        used = self._write(job)
        self._done, self._used = self._done + 1, self._used.plus(used)
        if compiler := job.compiler:
            job.compiler = None
            with self._surviving():
                compiler.finish(used.cpu)
        if job.command.kind is Kind.CLANG:
            self.on_clang(job)

    def _write(self, job: RecordedJob) -> Counts:
        process, unit = job.process, self.builder.unit(job.unit)
        used, unit.start, unit.end = process.used, process.start, max(process.seen, process.start)
        unit.total = totals(used) | {"wall": unit.end - unit.start}
        if process.peak:
            unit.total["peak_memory"] = process.peak
        return used

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the figures of the jobs do not depend on the sampler
            self.builder.warn(f"sampling of GCC failed: {type(error).__name__}: {error}")
