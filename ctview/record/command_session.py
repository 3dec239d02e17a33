"""Records a command that ctview started: samples it, passes signals to it, and reaps it."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

from ctview.analysis.tables.shorten import brief
from ctview.live import procfs
from ctview.live.build.child import Child
from ctview.live.build.commands import Command, belongs_to_a_build
from ctview.live.build.job_log import JobLog
from ctview.live.build.pacing import Pace
from ctview.live.build.processes import period_at
from ctview.live.procfs import NOTHING, Counts
from ctview.model.display import printable
from ctview.model.profile import Profile
from ctview.record.build_program import BuildProgram
from ctview.record.fingerprints import marks_of_sources
from ctview.record.finishing import Finisher
from ctview.record.session import Watch
from ctview.toolchain.compile import Compile

if TYPE_CHECKING:
    from ctview.live.build.build import Build

_ESCALATION = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
_CHEAP_CHECK = 0.001  # CPU seconds to list the command's processes
_GRACE = 2.0  # seconds for compilers that outlive the command
NO_COMPILER = (
    "No compiler was seen: the build was up to date, its compiles were very short, "
    "or a server or container ran them"
)


class Recording(Watch):
    """Profiles a command that ctview started, and gives snapshots of the profile while it runs.

    It implements the `BuildFeed` protocol. `stop` ends only the sampling. The command runs on until
    it exits: see `wait_for_exit`.
    """

    _format = "record"
    _how_to_pause = "--pause"
    _has_earlier_memory = False

    def __init__(
        self,
        child: Child,
        finisher: Finisher | None,
        interval: float,
        lines: bool,
        pause: bool,
        log: JobLog | None = None,
    ) -> None:
        self.returncode: int | None = None  # 128 + N after signal N
        self.signal_number = 0  # of the signal that ended it
        self.child, self._name, self._pid = child, child.name, child.pid
        self._finisher = finisher
        self._may_be_build = finisher is not None
        self._lines, self._log = lines, log
        self._program: BuildProgram | None = None
        self._looks_like_build = self._may_be_build and bool(log or belongs_to_a_build(self._name))
        self._looks, self._interrupts = Pace(), 0
        self._usage, self._peak, self._exit_time = NOTHING, 0, 0.0
        self._reaped, self._exited = threading.Event(), threading.Event()
        super().__init__(child.pid, interval, None, lines and not self._looks_like_build, pause)
        self._epoch = time.time() - self._now()
        if self._looks_like_build:  # or its first jobs would be over before anybody looks
            self._become_build()
        child.release()
        self._timer = threading.Thread(target=self._time_the_exit, name="ctview exit", daemon=True)
        self._timer.start()
        self._thread.start()

    @property
    def output(self) -> Sequence[str]:
        """The lines that the command has written, if they are captured."""
        return self.child.output.lines()

    @property
    def activity(self) -> str:
        """Progress text for the analysis after a build, such as `reading the includes: 3 of 9`.

        It is empty when there is no progress to report.
        """
        return self._finisher.activity if self._finisher else ""

    @property
    def is_symbolizing(self) -> bool:
        return super().is_symbolizing or bool(self._program and self._program.is_symbolizing)

    @property
    def compiles(self) -> list[Compile]:
        """The compiler command for each source file that the build was seen to compile."""
        return self._finisher.compiles() if self._finisher else []

    @property
    def jobs(self) -> list[tuple[Command, float]]:
        """The command and the CPU seconds of each job of the build, such as a compile or link."""
        return [(job.command, job.used.cpu) for job in self._build.jobs] if self._build else []

    @property
    def has_missed_jobs(self) -> bool:
        return bool(self._build and self._build.has_missed_jobs)

    @property
    def status(self) -> str:
        if self.returncode is not None and not self._finished:
            text = f"{self._name} has ended; {self.activity or 'finishing'}"
        elif self.returncode is not None:
            text = f"{self._name} exited with {self.returncode}"
            text += f" ({signal.strsignal(self.signal_number)})" if self.signal_number else ""
        elif self.child.waits_for_input:
            text = f"{self._name} waits for input; press t to give it the terminal"
        else:
            verb = "stopping" if self._interrupts else "running" if self._finished else "recording"
            text = f"{verb} {self._name}"
            text += f": {self._build.progress(brief)}" if self._build and not self._finished else ""
        return printable(text)

    def interrupt(self) -> None:
        """Sends SIGINT to the recorded command, as Ctrl-C would.

        The second call sends SIGTERM, and later calls send SIGKILL.
        """
        self._interrupts += 1
        number = _ESCALATION[min(self._interrupts, len(_ESCALATION)) - 1]
        self.signal_all(number, every_group=number != signal.SIGINT)

    def hurry(self) -> None:
        """Cuts short the analysis that follows a build, because the user wants to quit."""
        if self._finisher:
            self._finisher.hurry()

    def signal_all(self, number: int, *, every_group: bool = False) -> None:
        """Sends a signal to the recorded command's process group, as a terminal would.

        ctview itself is not signalled, even if it is in that group. With `every_group`, the
        command's descendants in other process groups get the signal too.
        """
        self.hurry()
        if not (root := self.child.stat()):
            return
        has_own_group = root.group == root.pid
        targets = [-root.pid] if has_own_group else []
        for process in (root, *procfs.descendants(root)):
            if not has_own_group if process.group == root.group else every_group:
                targets.append(process.pid)
        for target in targets:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(target, number)
                if root.state == "T":  # a suspended job would not act on it
                    os.kill(target, signal.SIGCONT)

    def signal_command(self, number: int) -> None:
        """Sends a signal to the command's own process only, as `kill PID` does."""
        with suppress(ProcessLookupError, PermissionError):
            if self.child.stat():
                os.kill(self._pid, number)

    def wait_for_status(self) -> None:
        """Waits until the command has exited and `returncode` is set.

        ctview may still be analyzing the build at that point.
        """
        self._reaped.wait()

    def wait_for_exit(self, seconds: float | None = None) -> bool:
        """Waits up to `seconds` for the command to exit and for its profile to be complete.

        Returns False on a timeout.
        """
        return self._exited.wait(seconds)

    def snapshot(self, patience: float | None = None) -> Profile:
        is_complete, profile = self.returncode is not None, super().snapshot(patience)
        if self._program and "files" in profile.views:
            profile = self._program.in_place_of(profile, patience)
        # The run may have become a build since, so the profile must say which it is.
        profile.first_metric, build = "cpu", self._build if "files" in profile.views else None
        profile.elapsed, profile.exit_status = self._exit_time or self._now(), self.returncode
        if is_complete and not self.activity:
            profile.line_marks = marks_of_sources(profile, self._epoch + profile.elapsed)
        if build and profile.overall:
            # Jobs are shown as units. Pid 0 marks a sum, for which no fault findings are made.
            profile.timelines = [replace(profile.overall, pid=0, command="(whole build)")]
            if is_complete and not build.has_compiled:
                profile.warnings.append(NO_COMPILER)
        elif profile.units:
            unit = profile.units[0]
            unit.end = unit.total["wall"] = self._exit_time or self._now()
            profile.metrics["wall"] = "seconds"
            if self._peak:
                unit.total["peak_memory"], profile.metrics["peak_memory"] = self._peak, "bytes"
        return profile

    def _total(self) -> Counts:
        return super()._total().at_least(self._usage)

    def _build_profile(self, build: Build, total: Counts) -> Profile:
        assert self._finisher
        return self._finisher.completed(lambda: build.freeze(total)())

    def _is_build(self) -> bool:
        is_affordable = self._looks.cost < _CHEAP_CHECK or self._now() >= self._looks.due
        if self._may_be_build and not self._looks_like_build and is_affordable:
            self._looks.begin()
            family = self.child.family()
            self._looks_like_build = any(belongs_to_a_build(stat.command) for stat in family)
            self._looks.end(self._now(), min(period_at(self._now()) / 2, 0.01), 0.05)
        return self._looks_like_build

    def _next_build_check(self) -> float:
        return self._looks.due if self._may_be_build else inf

    def _prepare(self, build: Build) -> None:
        if self._log:
            build.listen_to(self._log)
        if self._finisher:
            self._finisher.follow(build, self._epoch)
        if self._lines:
            self._program = BuildProgram(build, self._pid, self._interval, self._began)

    def _drain(self) -> None:
        super()._drain()
        if self._program:
            self._program.step()

    def _sample_period(self) -> float:
        """Returns the seconds between samples.

        The period is shorter at the start of a recording, so that even a short run has enough
        samples for a chart.
        """
        return min(self._interval, max(0.1, self._now() / 20))

    def _time_the_exit(self) -> None:
        """Waits for the command to exit, and stores the time of the exit.

        This runs on its own thread, because the sampling thread may be busy.
        """
        self.child.wait()
        self._exit_time = self._now()

    def _is_over(self) -> bool:
        if not self._root_ended:
            return False
        self._exit_time = self._exit_time or self._now()
        is_compiling = self._build is not None and self._build.is_compiling
        return not is_compiling or self._now() > self._exit_time + _GRACE

    def _finish_up(self) -> None:
        if self._program:
            self._program.stop()
        if self._root_ended:
            self._reap()
            if self._finisher and self._build:
                with self._surviving("analysis of the finished build"):
                    self._finisher.finish(bool(self.returncode), self._notify_waiters)

    def _notify_waiters(self) -> None:
        with self._changed:
            self._samples += 1
            self._changed.notify_all()

    def _run(self) -> None:
        try:
            super()._run()
        finally:
            try:
                self._reap()
            finally:
                if self._finisher:
                    self._finisher.close()
                self._reaped.set()
                self._exited.set()

    def _reap(self) -> None:
        if self.returncode is not None:
            return
        self._timer.join()
        ending = self.child.reap()
        if ending is None:
            self._warn(f"The exit status of {self._name} is unknown, because its parent was killed")
        elif not self._finished:
            self._usage = ending.used.minus(self._baseline[self._pid].own)
            self._peak = ending.peak_memory
            left = (procfs.stat(process.pid) for process in self._tree.living())
            if any(process and not process.is_exiting for process in left):
                self._warn(
                    f"{self._name} exited while processes that it started were still running. "
                    "Their work after that point is not counted"
                )
        self.signal_number = ending.signal_number if ending else 0
        self.returncode = ending.returncode if ending else 2
        self._reaped.set()
