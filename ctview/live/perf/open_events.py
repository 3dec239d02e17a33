"""The events that are open on the watched threads, within the limit on open files."""

from __future__ import annotations

import errno
import fcntl
import math
import os
import resource
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

from ctview.live.perf import kernel
from ctview.live.perf.kernel import ANY_CPU, CLOCK, EVERY_MINOR, MAJOR, SOME_MINOR, Event
from ctview.live.perf.ring import SMALLEST, Lane, ring_size

_EVENTS = (CLOCK, MAJOR, SOME_MINOR, EVERY_MINOR)  # CLOCK reports births, so it opens first
_FILES_ALONE = len(_EVENTS) + Lane.FILES
_MOST_FILES, _SPARE_FILES = 16_384, 200


class Tap:
    """The events opened on one thread. They also cover the threads that inherited them."""

    def __init__(self, lanes: list[Lane]) -> None:
        self.lanes = lanes
        self.inherits = lanes[0].cpu != ANY_CPU
        self.threads: set[int] = set()
        self.events: list[tuple[Event, int]] = []
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()  # counts are read on another thread

    def open(self, tid: int, complete: bool) -> None:
        for event in _EVENTS:
            for lane in self.lanes:
                descriptor = kernel.open_event(event, tid, lane.cpu, enabled=False)
                self.events.append((event, descriptor))
                ring = lane.full if event is EVERY_MINOR else lane.steady
                fcntl.ioctl(descriptor, kernel.SET_OUTPUT, ring.descriptor)
                if complete or event is not EVERY_MINOR:
                    fcntl.ioctl(descriptor, kernel.ENABLE, 0)

    def counts(self) -> Counter[str]:
        """The faults taken in user space, sampled or not."""
        with self._lock:
            if self.events:
                self._counts = Counter()
            for event, descriptor in self.events:
                if event is MAJOR or event is SOME_MINOR:
                    count = int.from_bytes(os.read(descriptor, 8), sys.byteorder)
                    self._counts[event.metric] += count
            return self._counts

    def close(self) -> None:
        self.counts()
        with self._lock:
            while self.events:
                os.close(self.events.pop()[1])


class Taps:
    def __init__(self) -> None:
        self.lanes: list[Lane] = []
        self.complete = True  # whether every minor fault is sampled
        self._shared: list[Lane] = []
        self._open: list[Tap] = []
        self._closed_counts: Counter[str] = Counter()
        self._files_left = 0
        self._lock = threading.Lock()

    def start(self) -> None:
        """Makes the rings. They hang on ctview itself, and so outlive any watched thread."""
        if self._shared:
            return
        kernel.check_platform()
        cpus = kernel.online_cpus()
        size = ring_size(len(cpus))
        try:
            self._files_left = _available_files() - Lane.FILES * len(cpus)
            for cpu in cpus:
                self.lanes.append(Lane(os.getpid(), cpu, size, complete=True))
        except OSError as error:
            self.close()
            raise kernel.refusal(error) from error
        self._shared = self.lanes[:]

    def open(self, tid: int, waiting: int) -> Tap:
        """Inherited events take files for each CPU: they must leave enough for those `waiting`."""
        files = len(_EVENTS) * len(self._shared)
        if self._files_left - files >= waiting * min(files, _FILES_ALONE):
            tap = Tap(self._shared)
        elif self._files_left >= _FILES_ALONE:
            tap = Tap([Lane(tid, ANY_CPU, SMALLEST, complete=self.complete)])
            self.lanes += tap.lanes
        else:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        self._files_left -= _files_of(tap)
        try:
            tap.open(tid, self.complete)
        except OSError:
            self.release(tap)
            raise
        with self._lock:
            self._open.append(tap)
        return tap

    def release(self, tap: Tap) -> None:
        tap.close()
        self._files_left += _files_of(tap)
        with self._lock:
            self._open = [each for each in self._open if each is not tap]
            self._closed_counts = self._closed_counts + tap.counts()
        if not tap.inherits:
            self.lanes.remove(tap.lanes[0])
            tap.lanes[0].close()

    def set_complete(self, complete: bool) -> None:
        """Switches an event on or off, since a new period would not reach inherited copies."""
        self.complete, before = complete, time.monotonic_ns()
        for tap in self._open:
            for event, descriptor in tap.events:
                if event is EVERY_MINOR:
                    fcntl.ioctl(descriptor, kernel.ENABLE if complete else kernel.DISABLE, 0)
        for lane in self.lanes:
            if complete:
                lane.complete_from, lane.complete_until = time.monotonic_ns(), math.inf
            else:
                lane.complete_until = min(lane.complete_until, before)

    def counts(self) -> Counter[str]:
        with self._lock:
            taps, closed = self._open[:], self._closed_counts
        return sum((tap.counts() for tap in taps), closed)

    def stop(self) -> None:
        """Closes the events. The rings keep what they hold."""
        for tap in self._open:
            tap.close()

    def close(self) -> None:
        self.stop()
        while self.lanes:
            self.lanes.pop().close()


def _files_of(tap: Tap) -> int:
    return len(_EVENTS) * len(tap.lanes) if tap.inherits else _FILES_ALONE


def _available_files() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = min(_MOST_FILES, hard)
    if soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return min(soft, _MOST_FILES) - len(os.listdir("/proc/self/fd")) - min(_SPARE_FILES, soft // 4)
