"""Groups the processes of a build into jobs: one for each compile, link or other step."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from stat import S_ISREG

from ctview.live.build.commands import (
    ASSEMBLER,
    NINJAS,
    Command,
    Kind,
    compile_command,
    link_command,
)
from ctview.live.build.process import Process
from ctview.live.build.reaping import ROUNDING, is_gcc_driver
from ctview.live.procfs import NOTHING, Counts
from ctview.model.facts import BAD_ENDS
from ctview.toolchain.compile import Compile

_WORK = (Kind.COMPILE, Kind.LINK)
_TOLERATED = 0.2  # the share of a figure that may be missing, before it is marked partial
_TOLERATED_CPU = 0.004  # seconds; the kernel updates a running process's clock about this often
# These two were fitted to wait4's figures for tiny compiles, with benchmarks/many_compiles.py.
_COST_OF_LATE_FAULTS = 1.5  # CPU time for each, relative to the faults that were read
_COST_OF_EXITING = 0.002  # CPU seconds of a compiler's last work, which takes no faults


@dataclass(eq=False)
class RecordedJob:
    """A compile with its assembler, a link with its LTO, another tool, or a step of ninja."""

    command: Command
    members: list[Process] = field(default_factory=list)
    ninja: Process | None = None  # the ninja whose step it is
    previous: RecordedJob | None = None  # the one before it, of the same driver
    unit: int = -1
    output_time: float | None = None  # see `note_output`
    inferred_status: str | None = None  # from its output, where the kernel told no `status`

    @property
    def compile(self) -> Compile | None:
        """The compile as the user spelt it, if it was seen and makes code."""
        command = self.command
        is_whole = command.kind is Kind.COMPILE and not command.is_internal and command.folder
        return command.compiles[0] if is_whole and command.compiles[0].makes_code else None

    @property
    def start(self) -> float:
        return min(each.start for each in self.members)

    @property
    def end(self) -> float:
        return max(max(each.seen, each.start) for each in self.members)

    @property
    def is_running(self) -> bool:
        return not all(each.ended for each in self.members)

    @property
    def used(self) -> Counts:
        total = NOTHING
        for process in self.members:
            total = total.plus(process.own)
        return total

    @property
    def status(self) -> str | None:
        """`ok` or its `bad_end`, or None while it runs or if the kernel did not tell."""
        if self.is_running:
            return None
        tops = [process.exit_code for process in self.members if process.parent not in self.members]
        if any(tops):
            return self.bad_end
        return None if None in tops else "ok"

    @property
    def has_ended_badly(self) -> bool:
        return (self.status or self.inferred_status) in BAD_ENDS

    @property
    def bad_end(self) -> str:
        """How it ended, given that it did not succeed.

        A driver exits with an error after a signal has ended its compiler. So a process's error
        counts as `failed` only if the exit codes of all its children are known too.
        """
        if any((process.exit_code or 0) < 0 for process in self.members):
            return "killed"
        doubtful: set[Process] = set()
        for process in reversed(self.members):  # children first
            if is_gcc_driver(process) and not process.children_seen:
                doubtful.add(process)
            if process.parent and (process.exit_code is None or process in doubtful):
                doubtful.add(process.parent)
        if any(process.exit_code and process not in doubtful for process in self.members):
            return "failed"
        return "failed or killed"

    def note_output(self) -> None:
        """Notes when its output was written, before a later step can replace or delete it.

        The time is 0 if the file is missing or empty, and None if a file would prove nothing.
        """
        output, self.output_time = self.command.output, None
        if not output or (self.command.kind is Kind.COMPILE and not self.compile):
            return
        try:
            file = os.stat(output)
        except FileNotFoundError:
            # An assembler runs once the compiler has succeeded, so the file may have been moved.
            if not any(ASSEMBLER.fullmatch(process.stat.command) for process in self.members):
                self.output_time = 0.0
        except OSError:
            return
        else:
            if S_ISREG(file.st_mode):  # not /dev/null
                self.output_time = file.st_mtime if file.st_size else 0.0

    @property
    def partial(self) -> list[str]:
        """The metrics that may be short by more than the tolerated share."""
        if self.is_running:
            return []
        used, doubt = self.used, NOTHING
        for process in self.members:
            doubt = doubt.plus(process.doubt)
        metrics = []
        if self._may_lack_cpu(used, doubt):
            metrics.append("cpu")
        if doubt.minor > _TOLERATED * (used.minor + doubt.minor):
            metrics.append("minor_faults")
        if self._may_lack_memory():
            metrics.append("peak_memory")
        return metrics

    def _may_lack_cpu(self, used: Counts, doubt: Counts) -> bool:
        """Where the parents' counters are too coarse to tell, the faults show what went unread."""
        most = max(process.doubt.cpu for process in self.members)  # the counters are cumulative
        if most <= _TOLERATED * (used.cpu + most):
            return False
        if most > 1.5 * ROUNDING:
            return True
        read = NOTHING
        for process in self.members:
            read = read.plus(process.own).minus(process.inferred)
        late_faults = used.minor + doubt.minor - read.minor
        missing = _COST_OF_LATE_FAULTS * read.cpu * late_faults / max(read.minor, 1)
        missing -= used.cpu - read.cpu
        if max(self.members, key=lambda process: process.own.minor).doubt.cpu:
            missing += _COST_OF_EXITING
        return missing > max(_TOLERATED * (used.cpu + missing), _TOLERATED_CPU)

    def _may_lack_memory(self) -> bool:
        """Memory grows by faults, so those after the last reading of a peak show what it lacks."""
        read = max(process.faults_at_peak for process in self.members)
        most = max(process.own.minor + process.doubt.minor for process in self.members)
        return most - read > _TOLERATED * most


class JobSorter:
    """Decides which job each process belongs to. `changed` hears of every new or changed job."""

    def __init__(self, changed: Callable[[RecordedJob], None]) -> None:
        self.job_of: dict[Process, RecordedJob] = {}  # of the running processes
        self._changed = changed
        self._latest: dict[Process, RecordedJob] = {}  # by driver, and by step of ninja
        self._inside: set[Process] = set()  # the descendants of a compile or a link

    def born(self, process: Process) -> None:
        """Puts what a compile or a link starts into its job."""
        parent = process.parent
        if parent and parent in self.job_of and (parent in self._inside or parent.kind in _WORK):
            self._inside.add(process)
            self._join(process, self.job_of[parent])

    def identified(self, process: Process) -> None:
        """Starts or finds the job of a process that has called exec."""
        command, parent = process.command, process.parent
        if command is None or process in self._inside:
            return
        if parent and parent.command and parent.kind is Kind.DRIVER:
            if command.kind is Kind.TOOL and ASSEMBLER.fullmatch(
                os.path.basename(command.words[0])
            ):
                if parent in self._latest:
                    self._join(process, self._latest[parent])
            elif command.kind in _WORK:
                job = self._start(process, _part_of(parent.command, command))
                job.previous, self._latest[parent] = self._latest.get(parent), job
        elif command.kind in _WORK or (command.kind is Kind.TOOL and _step_of(process)):
            self._start(process, command)

    def prove_tool(self, process: Process) -> None:
        """Makes a job of a tool that started no other process, and so is no launcher."""
        is_leaf = process.kind is Kind.TOOL and not process.has_had_children
        if process.command and is_leaf and process not in self.job_of:
            self._start(process, process.command)

    def ended(self, process: Process) -> None:
        """Lets go of the process."""
        self.prove_tool(process)
        if process not in self.job_of and _step_of(process) is process:
            self._start(process, Command(Kind.TOOL, process.stat.command))
        self._latest.pop(process, None)
        self._inside.discard(process)
        if job := self.job_of.pop(process, None):
            self._changed(job)

    def _start(self, process: Process, command: Command) -> RecordedJob:
        """A step of ninja is one job, named for its compile or link, unless it has several."""
        step = _step_of(process)
        job = self.job_of.get(process) or (self._latest.get(step) if step else None)
        is_second = job and job.command.kind in _WORK and process not in job.members
        if job is None or (is_second and command.kind in _WORK):
            job = RecordedJob(command)
        elif command.kind in _WORK or (process in job.members and job.command.kind is Kind.TOOL):
            job.command = command
        elif job.command.kind is Kind.TOOL and job.command.name.startswith("cmake"):
            job.command = command  # CMake's steps begin with its own `rm`
        if step and step not in self._latest and not step.ended | (step in self.job_of):
            self._latest[step], job.ninja = job, step.parent
            self._join(step, job)
        job.ninja = job.ninja or (step.parent if step is process else None)
        self._join(process, job)
        return job

    def _join(self, process: Process, job: RecordedJob) -> None:
        if self.job_of.get(process) is not job:
            self.job_of[process] = job
            job.members.append(process)
        self._changed(job)


def _step_of(process: Process) -> Process | None:
    """Returns the child of ninja that the process descends from, with no build tool between."""
    while (parent := process.parent) and parent.kind is not Kind.BUILD_TOOL:
        process = parent
    return process if parent and parent.command and parent.command.name in NINJAS else None


def _part_of(driver: Command, child: Command) -> Command:
    """Returns the user's own command for what a driver's child does."""
    if child.kind is Kind.LINK:
        return link_command(driver.words, driver.folder, [driver.output or child.output or ""])
    paths = {each.path for each in child.compiles}
    return next((compile_command(each) for each in driver.compiles if each.path in paths), child)
