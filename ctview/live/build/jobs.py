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
from ctview.live.build.missed_work import ROUNDING, is_gcc_driver
from ctview.live.build.process import Process
from ctview.live.procfs import NOTHING, Counts
from ctview.model.facts import BAD_ENDS
from ctview.toolchain.compile import Compile

_MAIN_KINDS = (Kind.COMPILE, Kind.LINK)
_TOLERATED = 0.2  # the share of a value that may be missing before it is marked partial
_TOLERATED_CPU = 0.004  # seconds; the kernel updates a running process's clock about this often
# These two constants were fitted to wait4's results for tiny compiles, with
# benchmarks/many_compiles.py.
_COST_OF_LATE_FAULTS = 1.5  # CPU time per unread page fault, relative to the earlier faults
_COST_OF_EXITING = 0.002  # CPU seconds of a compiler's last work, which takes no faults


@dataclass(eq=False)
class RecordedJob:
    """One job of a build, and the processes that belong to it.

    A job is one of these:
    - a compile, including its assembler;
    - a link, including its LTO subprocesses;
    - a run of another tool;
    - a ninja build step.
    """

    command: Command
    members: list[Process] = field(default_factory=list)
    ninja: Process | None = None  # the ninja process that started the job
    previous: RecordedJob | None = None  # the job that the same compiler driver ran before
    unit: int = -1
    output_time: float | None = None  # see `note_output`
    # Inferred from the output or ninja's log, if `status` is None.
    inferred_status: str | None = None

    @property
    def compile(self) -> Compile | None:
        """The compiler command that the build ran for this job.

        None if the job is not a compile, if only a subprocess such as cc1 was seen, or if the
        command generates no code.
        """
        command = self.command
        is_whole = command.kind is Kind.COMPILE and not command.is_internal and command.folder
        return command.compiles[0] if is_whole and command.compiles[0].makes_code else None

    @property
    def start(self) -> float:
        return min(process.start for process in self.members)

    @property
    def end(self) -> float:
        return max(max(process.seen, process.start) for process in self.members)

    @property
    def is_running(self) -> bool:
        return not all(process.ended for process in self.members)

    @property
    def used(self) -> Counts:
        total = NOTHING
        for process in self.members:
            total = total.plus(process.own)
        return total

    @property
    def status(self) -> str | None:
        """The job's outcome: `ok`, `failed`, `killed` or `failed or killed`.

        None if the job is still running or its outcome is unknown.
        """
        if self.is_running:
            return None
        codes = [
            process.exit_code for process in self.members if process.parent not in self.members
        ]
        if any(codes):
            return self.bad_end
        return None if None in codes else "ok"

    @property
    def has_ended_badly(self) -> bool:
        return (self.status or self.inferred_status) in BAD_ENDS

    @property
    def bad_end(self) -> str:
        """Returns how an unsuccessful build job ended: `failed`, `killed` or `failed or killed`.

        An error exit can be ambiguous: a compiler driver also exits with an error when a signal
        kills its subprocess. So the result is `failed` only if ctview knows the exit codes of the
        failing process's children too.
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
        """Stores the modification time of the job's output file in `output_time`.

        That time helps to judge whether the job succeeded. It is read now, because a later build
        step may replace or delete the file. `output_time` is 0 if the file is missing or empty. It
        is None if the file proves nothing, as with /dev/null.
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
        """The names of the job's metrics that may be too low by more than 20%.

        That happens when a process exits before ctview can read its final counters.
        """
        if self.is_running:
            return []
        used, max_missing = self.used, NOTHING
        for process in self.members:
            max_missing = max_missing.plus(process.max_missing)
        metrics = []
        if self._may_lack_cpu(used, max_missing):
            metrics.append("cpu")
        if max_missing.minor > _TOLERATED * (used.minor + max_missing.minor):
            metrics.append("minor_faults")
        if self._may_lack_memory():
            metrics.append("peak_memory")
        return metrics

    def _may_lack_cpu(self, used: Counts, max_missing: Counts) -> bool:
        """Returns whether the job's measured CPU time may be too low by more than 20%.

        A process can keep working after ctview last reads its counters. `used` is the measured
        usage, and `max_missing` is an upper bound on the missed usage. That bound comes from the
        parent's counters, which round CPU time to clock ticks. If the rounding makes the bound too
        coarse, this estimates the missed time from the number of page faults after the last read.
        """
        # Take the maximum and not the sum, because the parents' counters are cumulative.
        most = max(process.max_missing.cpu for process in self.members)
        if most <= _TOLERATED * (used.cpu + most):
            return False
        if most > 1.5 * ROUNDING:
            return True
        read = NOTHING
        for process in self.members:
            read = read.plus(process.own).minus(process.inferred)
        late_faults = used.minor + max_missing.minor - read.minor
        missing = _COST_OF_LATE_FAULTS * read.cpu * late_faults / max(read.minor, 1)
        missing -= used.cpu - read.cpu
        if max(self.members, key=lambda process: process.own.minor).max_missing.cpu:
            missing += _COST_OF_EXITING
        return missing > max(_TOLERATED * (used.cpu + missing), _TOLERATED_CPU)

    def _may_lack_memory(self) -> bool:
        """Returns whether the job's measured peak memory may be too low by more than 20%.

        Memory grows through page faults, so this checks what fraction of the job's faults happened
        after ctview last read the peak.
        """
        read = max(process.faults_at_peak for process in self.members)
        most = max(process.own.minor + process.max_missing.minor for process in self.members)
        return most - read > _TOLERATED * most


class JobGrouper:
    """Assigns each process of a build to a job. It calls `changed` for every new or changed job."""

    def __init__(self, changed: Callable[[RecordedJob], None]) -> None:
        self.job_of: dict[Process, RecordedJob] = {}  # of the running processes
        self._changed = changed
        self._latest: dict[Process, RecordedJob] = {}  # by compiler driver, or by ninja's child
        self._inside: set[Process] = set()  # the descendants of a compile or a link

    def born(self, process: Process) -> None:
        """Adds a new process to its parent's job, if an ancestor is a compile or a link."""
        parent = process.parent
        if (
            parent
            and parent in self.job_of
            and (parent in self._inside or parent.kind in _MAIN_KINDS)
        ):
            self._inside.add(process)
            self._join(process, self.job_of[parent])

    def identified(self, process: Process) -> None:
        """Assigns a process to a new or existing job, once its command line is known."""
        command, parent = process.command, process.parent
        if command is None or process in self._inside:
            return
        if parent and parent.command and parent.kind is Kind.DRIVER:
            if command.kind is Kind.TOOL and ASSEMBLER.fullmatch(
                os.path.basename(command.words[0])
            ):
                if parent in self._latest:
                    self._join(process, self._latest[parent])
            elif command.kind in _MAIN_KINDS:
                job = self._start(process, _user_command_for(parent.command, command))
                job.previous, self._latest[parent] = self._latest.get(parent), job
        elif command.kind in _MAIN_KINDS or (command.kind is Kind.TOOL and _ninja_step_of(process)):
            self._start(process, command)

    def start_job_if_leaf_tool(self, process: Process) -> None:
        """Creates a build job for a tool such as `ar`, unless the tool has had child processes.

        A tool with children gets no job, because it might do nothing but launch other jobs.
        """
        is_leaf = process.kind is Kind.TOOL and not process.has_had_children
        if process.command and is_leaf and process not in self.job_of:
            self._start(process, process.command)

    def ended(self, process: Process) -> None:
        """Updates the job of a process that has exited, and stops tracking the process."""
        self.start_job_if_leaf_tool(process)
        if process not in self.job_of and _ninja_step_of(process) is process:
            self._start(process, Command(Kind.TOOL, process.stat.command))
        self._latest.pop(process, None)
        self._inside.discard(process)
        if job := self.job_of.pop(process, None):
            self._changed(job)

    def _start(self, process: Process, command: Command) -> RecordedJob:
        """Adds the process to a job for `command`, creating the job if needed, and returns the job.

        All processes of a ninja step form one job, named after its compile or link. A second
        compile or link in the same step gets its own job.
        """
        step = _ninja_step_of(process)
        job = self.job_of.get(process) or (self._latest.get(step) if step else None)
        is_second = job and job.command.kind in _MAIN_KINDS and process not in job.members
        if job is None or (is_second and command.kind in _MAIN_KINDS):
            job = RecordedJob(command)
        elif command.kind in _MAIN_KINDS or (
            process in job.members and job.command.kind is Kind.TOOL
        ):
            job.command = command
        elif job.command.kind is Kind.TOOL and job.command.name.startswith("cmake"):
            job.command = command  # CMake's steps begin with its own `rm`
        if step and step not in self._latest and not step.ended and step not in self.job_of:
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


def _ninja_step_of(process: Process) -> Process | None:
    """Returns the first process of the ninja step that this process belongs to.

    That is the process itself or an ancestor. Returns None if the nearest build tool above the
    process is not ninja.
    """
    while (parent := process.parent) and parent.kind is not Kind.BUILD_TOOL:
        process = parent
    return process if parent and parent.command and parent.command.name in NINJAS else None


def _user_command_for(driver: Command, child: Command) -> Command:
    """Returns a command that does only the work of `child`, a subprocess of a compiler driver.

    The command is in the form that a user would type. For example, if `driver` is `gcc a.c b.c` and
    `child` is cc1 compiling a.c, the result is `gcc -c a.c`.
    """
    if child.kind is Kind.LINK:
        return link_command(driver.words, driver.folder, [driver.output or child.output or ""])
    paths = {compile_.path for compile_ in child.compiles}
    for compile_ in driver.compiles:
        if compile_.path in paths:
            return compile_command(compile_)
    return child
