"""Watches a running process: its counters, and the lines that its faults come from."""

from __future__ import annotations

import os
import select
import threading
import time
from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING

from ctview.live.processes import find_process
from ctview.live.recorder import Recorder
from ctview.live.tree import ProcessTree
from ctview.load.feed import Feed
from ctview.model.builder import ProfileBuilder
from ctview.model.display import printable
from ctview.model.profile import Profile

if TYPE_CHECKING:
    from ctview.live.perf.sampler import LineSampler

SHORTEST_INTERVAL = 0.05
_GLANCE_PERIOD = 0.1


def attach(
    pid: int, interval: float = 1.0, *, duration: float | None = None, sample_lines: bool = True
) -> Feed:
    """Counting has begun when this returns. It ends after `duration`, or with the last process."""
    return _Watch(find_process(str(pid)), interval, duration, sample_lines)


class _Watch:
    def __init__(self, pid: int, interval: float, duration: float | None, lines: bool) -> None:
        self._interval = max(interval, SHORTEST_INTERVAL)
        self._duration = inf if duration is None else duration
        self._builder = ProfileBuilder("live")
        self._unit = self._builder.add_unit(None, {})
        self._building = threading.Lock()  # held through slow work, so never by the sampling thread
        self._changed = threading.Condition()  # guards the recorder and what follows
        self._warnings: dict[str, None] = {}
        self._samples = 0
        self._awaited = threading.local()
        self._stopping = self._finished = self._root_ended = False

        self._tree = ProcessTree(pid)
        # Opening the sampler takes a while. Faults counted meanwhile would have no samples, and
        # would pass for faults inside system calls, so the baseline comes second.
        self._sampler = self._start_sampler() if lines else None
        self._began = time.monotonic()
        self._recorder = Recorder(self._tree.root, self._tree.baseline())
        self._alarm = _Alarm(pid)
        self._thread = threading.Thread(target=self._run, name="ctview counters", daemon=True)
        self._thread.start()

    @property
    def interval(self) -> float:
        return self._interval

    @interval.setter
    def interval(self, seconds: float) -> None:
        self._interval = max(seconds, SHORTEST_INTERVAL)
        self._alarm.ring()

    @property
    def status(self) -> str:
        name = f"{self._tree.root.pid} {printable(self._recorder.command)}"
        if self._root_ended:
            return f"{name} exited" + ("" if self._finished else "; watching its descendants")
        return f"{'watched' if self._finished else 'watching'} {name}"

    @property
    def finished(self) -> bool:
        return self._finished

    def wait(self, seconds: float) -> bool:
        with self._changed:
            # A sample that came while the caller was busy with the last one counts as the next.
            seen = getattr(self._awaited, "samples", self._samples)
            arrived = self._changed.wait_for(
                lambda: self._finished or self._samples > seen, min(seconds, threading.TIMEOUT_MAX)
            )
            self._awaited.samples = self._samples
            return arrived

    def snapshot(self) -> Profile:
        with self._building:
            with self._changed:
                recorder = self._recorder
                timelines, overall = recorder.timelines(), recorder.overall()
                minor, major, cpu = recorder.total
                elapsed, warnings = recorder.time, list(self._warnings)
            unit = self._builder.unit(self._unit)
            unit.name, unit.start, unit.end = overall.command, 0.0, elapsed
            unit.total = {"minor_faults": minor, "major_faults": major, "cpu": cpu}
            for warning in warnings:
                self._builder.warn(warning)
            if self._sampler:
                self._sampler.settle(unit.total)
            profile = self._builder.snapshot()
        profile.timelines, profile.overall = timelines, overall
        profile.first_metric = "minor_faults"
        return profile

    def stop(self) -> None:
        self._stopping = True
        self._alarm.ring()
        self._thread.join()

    def _start_sampler(self) -> LineSampler | None:
        from ctview.live.perf.sampler import LineSampler, PerfUnavailable

        sampler = None
        try:
            sampler = LineSampler(self._builder, self._unit)
            for process in self._tree.living():
                sampler.follow(process.pid)
        except PerfUnavailable as error:
            self._warnings[str(error)] = None
            if sampler:
                sampler.close()
            return None
        return sampler

    def _run(self) -> None:
        try:
            self._watch()
        except Exception as error:  # what was counted so far must still reach the user
            self._warn_of("watching", error)
        finally:
            try:
                self._alarm.close()
                if self._sampler:
                    self._sampler.close()
            finally:
                with self._changed:
                    self._finished = True
                    self._changed.notify_all()

    def _watch(self) -> None:
        planned = glanced = 0.0  # when the last sample was due, so that delays do not add up
        while True:
            due = min(planned + self._interval, self._duration)
            if self._duration - due < SHORTEST_INTERVAL / 2:
                due = self._duration
            pause = min(due - self._now(), _GLANCE_PERIOD)
            if self._sampler:
                pause = min(pause, self._sampler.drain_period)
            exited = self._alarm.sleep(0 if self._stopping else pause)
            now = self._now()
            is_last = self._stopping or now >= self._duration
            if is_last or exited or now >= due:
                self._sample()
                planned = due if 0 <= now - due < self._interval / 2 else now
                is_last = is_last or not self._tree.living()
            elif now - glanced >= _GLANCE_PERIOD:
                self._tree.glance()
                glanced = now
            self._drain()
            if is_last:
                return

    def _sample(self) -> None:
        # An exit or a stop can come right after a sample, and a sliver would give wild rates.
        earliest = self._recorder.time + SHORTEST_INTERVAL / 2
        if self._stopping:
            time.sleep(max(earliest - self._now(), 0))
        now = max(self._now(), earliest)
        readings = self._tree.sample()
        with self._changed:
            self._recorder.add(now, readings)
            self._warnings.update(self._tree.warnings)
            self._root_ended = self._tree.root_has_ended
            self._samples += 1
            self._changed.notify_all()

    def _drain(self) -> None:
        if self._sampler:
            try:
                self._sampler.drain()
            except Exception as error:  # the counters do not depend on it
                self._sampler.close()
                self._warn_of("sampling of lines", error)

    def _warn_of(self, work: str, error: Exception) -> None:
        with self._changed:
            self._warnings[f"{work} stopped early: {type(error).__name__}: {error}"] = None

    def _now(self) -> float:
        return time.monotonic() - self._began


class _Alarm:
    """A sleep that another thread, or the exit of a process, cuts short."""

    def __init__(self, pid: int) -> None:
        self._lock = threading.RLock()  # a signal handler may ring while its thread is ringing
        self._bell, self._button = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._open = [self._bell, self._button]
        self._poll = select.poll()
        self._poll.register(self._bell, select.POLLIN)
        with suppress(OSError, AttributeError):  # before Linux 5.3 the next sample finds the exit
            self._open.append(os.pidfd_open(pid))
            self._poll.register(self._open[-1], select.POLLIN)

    def sleep(self, seconds: float) -> bool:
        """True, once, when the process has exited."""
        exited = False
        for file, _ in self._poll.poll(max(seconds, 0) * 1000):
            if file == self._bell:
                os.read(file, 4096)
            else:
                self._poll.unregister(file)
                exited = True
        return exited

    def ring(self) -> None:
        with self._lock, suppress(BlockingIOError):
            if self._open:
                os.write(self._button, b"!")

    def close(self) -> None:
        with self._lock:
            while self._open:
                os.close(self._open.pop())
