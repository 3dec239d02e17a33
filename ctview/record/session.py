"""Profiles a process tree on a background thread.

At first the thread samples stacks. If the processes turn out to be a build, the thread times each
job instead.
"""

from __future__ import annotations

import _thread
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from math import inf
from typing import TYPE_CHECKING

from ctview.live import procfs, yama
from ctview.live.counters.process_tree import ProcessTree
from ctview.live.counters.timelines import TimelineBuilder
from ctview.live.processors import HOST
from ctview.live.procfs import Counts
from ctview.live.sleep import WakeableSleep
from ctview.model.bugs import note_bug
from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Entries, Profile
from ctview.model.slice_log import LogContext
from ctview.model.unplaced import cut_warnings
from ctview.record.thread_watch import ThreadWatch

if TYPE_CHECKING:
    from ctview.live.build.build import Build
    from ctview.live.perf.sampler import LineSampler, PerfUnavailable

SHORTEST_INTERVAL = 0.05
_REREAD_PERIOD, _LONGEST_REREAD_PERIOD = 0.1, 0.5  # seconds; grows with the watch
# The longer the processes have been idle, the less often they are polled. No sample is lost.
_SHARE_OF_IDLE_TIME, _LONGEST_IDLE_SLEEP = 0.04, 0.25
_NAMING = "Still reading debug information; meanwhile only the charts and totals are up to date"
_PAUSING = "Sampling CPU time by pausing the program briefly: "
_NO_PAUSES = (
    f"--pause has no effect on {HOST.name}: pausing a program can interrupt a system call, and "
    "ctview cannot restart that call on this processor"
)


class Watch:
    """Samples a process tree, and gives snapshots of its profile.

    At first it samples the stacks of a program. Once `_is_build` returns True, it tracks compile
    jobs instead. The constructor reads the initial CPU and page fault counters. A subclass must
    then call `_thread.start()` to begin sampling.

    The class has every member of `Feed`, the interface that the TUI reads, except `status`.
    """

    _format = "live"
    _how_to_pause = "the key p or --pause"
    _has_earlier_memory = True

    def __init__(
        self,
        pid: int,
        interval: float,
        duration: float | None,
        lines: bool,
        pause: bool,
        origin: float | None = None,
    ) -> None:
        """Reads the initial CPU and page fault counters of the process `pid` and its descendants.

        `origin` is the `time.monotonic` value that sample times count from. The default is now.
        """
        self._interval = max(interval, SHORTEST_INTERVAL)
        self._duration = inf if duration is None else duration
        self._builder = ProfileBuilder(self._format)
        self._unit = self._builder.add_unit(None, {})
        # held during slow work, so the sampling thread never takes it
        self._building = threading.Lock()
        self._changed = threading.Condition()  # guards the timelines and the fields below
        self._warnings: dict[str, None] = {}
        self._samples = 0
        self._awaited = threading.local()
        self._stopping = self._finished = self._root_ended = False
        self._build: Build | None = None
        self._retired = Entries()  # the entries of the last snapshot as a program

        self._may_pause = pause and HOST.stopped_thread is not None
        if pause and not self._may_pause:
            self._warnings[_NO_PAUSES] = None
        self._refusal = ""  # why perf events were refused, if pauses could replace them
        self._offer = ""  # the warning that offers pauses

        self._tree, self._context = ProcessTree(pid), LogContext()
        # Opening the sampler takes a while. Faults counted meanwhile would have no samples, and
        # would pass for faults inside system calls, so the baseline comes second.
        self._sampler = self._start_sampler() if lines else None
        self._began = time.monotonic()
        self._context.origin = self._began if origin is None else origin
        readings = self._tree.baseline()
        self._threads = ThreadWatch(self._builder, self._context)
        if self._sampler and self._has_earlier_memory:
            self._sampler.expect_earlier_memory(self._tree.living())
        self._baseline = {reading.stat.pid: reading.stat for reading in readings}
        self._timelines = TimelineBuilder(self._tree.root, readings)
        self._threads.begin(self._tree.living())
        self._sleep = WakeableSleep()
        self._sleep.watch(pid)
        self._thread = threading.Thread(target=self._run, name="ctview counters", daemon=True)

    @property
    def interval(self) -> float:
        return self._interval

    @interval.setter
    def interval(self, seconds: float) -> None:
        self._interval = max(seconds, SHORTEST_INTERVAL)
        self._sleep.ring()

    @property
    def finished(self) -> bool:
        return self._finished

    @property
    def is_symbolizing(self) -> bool:
        return bool((sampler := self._sampler) and sampler.is_symbolizing)

    @property
    def could_pause(self) -> bool:
        if self._may_pause or self._finished or self._build:
            return False
        return bool(self._refusal or ((sampler := self._sampler) and sampler.could_pause))

    def allow_pauses(self) -> None:
        self._may_pause = True
        self._sleep.ring()

    def wait(self, seconds: float) -> bool:
        with self._changed:
            # A sample that came while the caller was busy with the last one counts as the next.
            seen = getattr(self._awaited, "samples", self._samples)
            arrived = self._changed.wait_for(
                lambda: self._finished or self._samples > seen, min(seconds, threading.TIMEOUT_MAX)
            )
            self._awaited.samples = self._samples
            return arrived

    def snapshot(self, patience: float | None = None) -> Profile:
        with self._building:
            with self._changed:
                timelines, overall = self._timelines.timelines(), self._timelines.overall()
                total, elapsed, warnings = self._total(), self._timelines.time, list(self._warnings)
                build, sampler = self._build, self._sampler
                threads = None if build else self._threads.frozen()
            if build:
                profile = self._build_profile(build, total)
                if self._retired:
                    from ctview.model.merge import keeping_ids  # numpy

                    profile = keeping_ids(self._retired, profile)
            else:
                unit = self._builder.unit(self._unit)
                unit.name, unit.start, unit.end = overall.command, 0.0, elapsed
                minor, major, cpu = total
                unit.total = {"minor_faults": minor, "major_faults": major, "cpu": cpu}
                exact = unit.total | {"user": self._threads.user_time}
                if sampler and not sampler.settle(exact, patience):
                    warnings.insert(0, _NAMING)
                assert threads
                profile = self._threads.snapshot(threads, unit, sampler)
                warnings += cut_warnings(profile)
                self._retired = profile.entries
        profile.warnings = [*warnings, *profile.warnings]
        profile.timelines, profile.overall = timelines, overall
        profile.first_metric = "cpu" if build else "minor_faults"
        return profile

    def stop(self) -> None:
        self._stopping = True
        self._sleep.ring()
        with self._changed:
            self._changed.wait_for(lambda: self._finished)

    def _total(self) -> Counts:
        return self._timelines.total

    def _build_profile(self, build: Build, total: Counts) -> Profile:
        return build.freeze(total)()

    def _is_build(self) -> bool:
        """Returns whether the processes are a build. It is polled until it returns True."""
        raise NotImplementedError

    def _next_build_check(self) -> float:
        """Returns the time at which `_is_build` should be called again."""
        return inf

    def _is_over(self) -> bool:
        return not self._tree.living()

    def _sample_period(self) -> float:
        return self._interval

    def _prepare(self, build: Build) -> None:
        """Lets a subclass set up a new `Build`, before any process is added to that build."""

    def _finish_up(self) -> None:
        """Lets a subclass do work after the last sample, before `finished` becomes true."""

    def _start_sampler(self) -> LineSampler | None:
        from ctview.live.perf.sampler import LineSampler, PerfUnavailable
        from ctview.live.perf.system_call import check_platform

        try:
            check_platform()
        except PerfUnavailable as error:
            self._warnings[str(error)] = None
            return None
        sampler = LineSampler(self._builder, self._unit, self._context)
        try:
            for process in self._tree.living():
                sampler.follow(process.pid)
        except PerfUnavailable as error:
            sampler.close()
            self._offer_pauses(error)
            return None
        return sampler

    def _offer_pauses(self, refusal: PerfUnavailable) -> None:
        """Warns that the kernel refused perf events, so the profile will have no source lines.

        If ctview could get lines by briefly pausing the program instead, the warning says how.
        """
        pid = self._tree.root.pid
        if not HOST.stopped_thread:
            self._offer = str(refusal)
        elif obstacle := yama.obstacle(pid):
            is_enough = "`sudo" in refusal.cause and not self._may_pause
            self._offer = str(refusal) + (
                "" if is_enough else f". Nor can ctview sample by pausing: {obstacle}"
            )
        elif procfs.read(f"/proc/{pid}/auxv") is None:  # it is closed to ctview
            self._offer = str(refusal)
        else:
            self._refusal = refusal.cause
            self._offer = (
                f"no source lines; {self._how_to_pause} samples CPU time by pausing the program. "
                "That gives source lines, but may make the program's write() calls return early. "
                f"Perf events would give lines without pauses, but {refusal.cause}"
            )
        self._warnings[self._offer] = None

    def _begin_pauses(self) -> None:
        if self._refusal:
            from ctview.live.perf.sampler import LineSampler  # slow enough to miss a first job

            sampler = LineSampler(self._builder, self._unit, self._context)
            with self._changed:
                del self._warnings[self._offer]
                self._warnings[_PAUSING + self._refusal] = None
                self._sampler, self._refusal, self._offer = sampler, "", _PAUSING + self._refusal
        if self._sampler:
            self._sampler.allow_pauses()

    def _become_build(self) -> None:
        """Stops sampling stacks, and starts following compile jobs.

        Sampling would slow the compilers, and mix their functions with the user's.
        """
        from ctview.live.build.build import Build

        if self._sampler:
            # Closing events waits for the kernel, for seconds on a busy machine. Even
            # `Thread.start` waits, for a free core, and first jobs would pass meanwhile.
            _thread.start_new_thread(self._sampler.close, (), {"read_rest": False})
            if self._total().cpu > 1:
                self._warn(
                    "The watched process started a build, so ctview switched to timing its jobs, "
                    "and dropped the stack samples that it had taken until then"
                )
        builder = ProfileBuilder(self._format)
        build = Build(self._tree.root, self._baseline, self._now, self._sleep, builder)
        self._prepare(build)
        build.processes.adopt([self._tree.root.pid, *(stat.pid for stat in self._tree.living())])
        with self._changed:
            self._sampler, self._build, self._refusal = None, build, ""
            self._warnings.pop(self._offer, None)  # a build needs no lines

    def _run(self) -> None:
        try:
            with self._surviving("watching"), ExitStack() as priority:
                self._watch(priority)
            if self._sampler:
                self._sampler.close()
            if self._build:
                with self._surviving("tracking of the build's jobs"):
                    self._build.close()
            self._finish_up()
        finally:
            self._sleep.close()
            with self._changed:
                self._finished = True
                self._changed.notify_all()

    def _watch(self, priority: ExitStack) -> None:
        # `planned` is when the last sample was due, to avoid drift
        planned = glanced = told = 0.0
        ran = 0.0  # when a watched process last ran
        if self._build:
            priority.enter_context(_raised_priority())
        while True:
            is_idle = self._is_idle()
            ran = ran if is_idle else self._now()
            if not is_idle or self._now() >= self._next_build_check():
                if self._may_pause and not self._build:
                    self._begin_pauses()
                if self._threads.is_due:
                    self._notice_build(priority)
                    self._poll_threads(up_to_date=False)
                self._notice_build(priority)
                self._drain()
            period = self._sample_period()
            due = min(planned + period, self._duration)
            if self._duration - due < SHORTEST_INTERVAL / 2:
                due = self._duration
            doze = min((self._now() - ran) * _SHARE_OF_IDLE_TIME, _LONGEST_IDLE_SLEEP)
            wake = min(due, self._now() + max(_REREAD_PERIOD, doze))
            if self._build:
                wake = min(wake, self._build.step(self._now()))
            else:
                pause = self._threads.pause(self._sampler)
                wake = min(wake, self._now() + max(pause, doze), self._next_build_check())
            exited = self._sleep.sleep(0 if self._stopping else wake - self._now())
            if self._build and exited:
                self._build.exited(exited)
            now = self._now()
            is_last = self._stopping or now >= self._duration
            if is_last or self._tree.root.pid in exited or now >= due:
                is_news = period >= self._interval or now - told >= self._interval
                self._notice_build(priority)
                self._sample(is_news)
                told = now if is_news else told
                planned = due if 0 <= now - due < period / 2 else now
                is_last = is_last or self._is_over()
            elif now - glanced >= min(max(_REREAD_PERIOD, now / 40), _LONGEST_REREAD_PERIOD):
                self._tree.glance()
                glanced = now
            if is_last:
                return

    def _notice_build(self, priority: ExitStack) -> None:
        """Switches from sampling stacks to tracking compile jobs if a build has started.

        The switch also raises this thread's priority until the `priority` stack is closed. Call
        this right before unwinding any call stack. Unwinding can be slow enough for ctview to miss
        a short compile.
        """
        if not self._build and self._is_build():
            self._become_build()
            priority.enter_context(_raised_priority())

    def _sample(self, is_news: bool) -> None:
        # An exit or a stop can come right after a sample, and a sliver would give wild rates.
        earliest = self._timelines.time + SHORTEST_INTERVAL / 2
        if self._stopping:
            time.sleep(max(earliest - self._now(), 0))
        now = max(self._now(), earliest)
        readings = self._tree.sample()
        self._poll_threads(up_to_date=True)
        with self._changed:
            self._timelines.add(now, readings)
            if not self._build:
                self._threads.count_rest(self._timelines.total)
            self._warnings.update(self._tree.warnings)
            self._root_ended = self._tree.root_has_ended
            self._samples += is_news
            self._changed.notify_all()

    def _is_idle(self) -> bool:
        """Returns whether no watched process has run lately, so there are no samples to read."""
        if not (sampler := self._sampler) or (self._may_pause and sampler.could_pause):
            return False
        is_idle = sampler.is_idle(self._tree.living())
        if is_idle:
            self._threads.note_idle()
        return is_idle

    def _poll_threads(self, *, up_to_date: bool) -> None:
        if self._build or not (up_to_date or self._threads.is_due):
            return
        with self._surviving_sampler():
            self._threads.look(self._tree.living(), self._sampler, up_to_date=up_to_date)

    def _drain(self) -> None:
        if sampler := self._sampler:
            with self._surviving_sampler():
                sampler.drain()

    @contextmanager
    def _surviving_sampler(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the counters do not depend on it
            if self._sampler:
                self._sampler.close()
            self._warn_of("sampling of lines", error)

    @contextmanager
    def _surviving(self, work: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # what was counted so far must still reach the user
            self._warn_of(work, error)

    def _warn_of(self, work: str, error: Exception) -> None:
        note_bug(error)
        self._warn(f"{work} stopped early: {type(error).__name__}: {error}")

    def _warn(self, text: str) -> None:
        with self._changed:
            self._warnings[text] = None

    def _now(self) -> float:
        return time.monotonic() - self._began


@contextmanager
def _raised_priority() -> Iterator[None]:
    """Raises this thread's scheduling priority inside a `with` block, where that is allowed.

    The thread polls for a build's processes, and misses short jobs if it runs late. Nothing that
    the thread starts inherits the priority. A priority that the user chose is left unchanged.
    """
    is_raised = False
    with suppress(OSError):
        if os.sched_getscheduler(0) == os.SCHED_OTHER and not os.getpriority(os.PRIO_PROCESS, 0):
            os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
            os.setpriority(os.PRIO_PROCESS, 0, -15)
            is_raised = True
    try:
        yield
    finally:
        if is_raised:
            os.setpriority(os.PRIO_PROCESS, 0, 0)
