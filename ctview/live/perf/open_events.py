"""Opens perf events on the watched threads, within the limit on open files."""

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

from ctview.live.perf import system_call
from ctview.live.perf.ring import Rings, ring_size, smallest_ring
from ctview.live.perf.system_call import (
    ANY_CPU,
    CALLERS,
    CLOCK,
    DEEP_CLOCK,
    EVERY_MINOR,
    MAJOR,
    SOME_MINOR,
    Event,
)
from ctview.live.perf.tally import CPU

# MAJOR reports births, so it opens first.
_EVENTS = (MAJOR, CLOCK, DEEP_CLOCK, CALLERS, SOME_MINOR, EVERY_MINOR)
_FAULTS = (MAJOR.metric, SOME_MINOR.metric)
_FILES_ALONE = len(_EVENTS) + Rings.FILES
_MAX_FILES, _SPARE_FILES = 16_384, 200


class ThreadEvents:
    """The perf events opened on one thread.

    If `inherits` is true, the events also sample any threads and processes that the thread starts.
    """

    def __init__(self, rings: list[Rings]) -> None:
        self.rings = rings
        self.inherits = rings[0].cpu != ANY_CPU
        self.threads: set[int] = set()
        self.descriptors: list[tuple[Event, int]] = []
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()  # counts are read on another thread

    def open(self, tid: int, off: set[Event], in_kernel: bool) -> None:
        for event in _EVENTS:
            for rings in self.rings:
                fitted = rings.fitted(event)._replace(
                    in_kernel=in_kernel and event.metric == CPU,
                    with_page_size=event.metric in _FAULTS and system_call.tells_page_sizes(),
                )
                descriptor = system_call.open_event(fitted, tid, rings.cpu, enabled=False)
                self.descriptors.append((event, descriptor))
                fcntl.ioctl(descriptor, system_call.SET_OUTPUT, rings.ring_of(event).descriptor)
                if event not in off:
                    fcntl.ioctl(descriptor, system_call.ENABLE, 0)

    def counts(self) -> Counter[str]:
        """Returns the exact numbers of minor and major page faults in user space."""
        with self._lock:
            if self.descriptors:
                self._counts = Counter()
            for event, descriptor in self.descriptors:
                if event is MAJOR or event is SOME_MINOR:
                    count = int.from_bytes(os.read(descriptor, 8), sys.byteorder)
                    self._counts[event.metric] += count
            return self._counts

    def close(self) -> None:
        self.counts()
        with self._lock:
            while self.descriptors:
                os.close(self.descriptors.pop()[1])


class OpenEvents:
    """All the perf events that ctview has open, and the ring buffers that they write to."""

    def __init__(self) -> None:
        self.rings: list[Rings] = []
        self.complete = True  # whether every minor fault is sampled
        self.clock = DEEP_CLOCK  # the event that samples CPU time now
        self.in_kernel = False  # whether it does so in the kernel too
        self._shared: list[Rings] = []
        self._open: list[ThreadEvents] = []
        self._closed_counts: Counter[str] = Counter()
        self._files_left = 0
        self._lock = threading.Lock()

    def start(self) -> None:
        """Creates the perf ring buffers for each CPU.

        The buffers are attached to ctview's own process, so they outlive any watched thread.
        """
        if self._shared:
            return
        system_call.check_platform()
        cpus = system_call.online_cpus()
        size = ring_size(len(cpus))
        try:
            self._files_left = _available_files() - Rings.FILES * len(cpus)
            for cpu in cpus:
                self.rings.append(Rings(os.getpid(), cpu, size, complete=True))
        except OSError as error:
            self.close()
            raise system_call.refusal(error) from error
        self._shared, self.in_kernel = self.rings[:], system_call.may_sample_kernel()

    def open(self, tid: int, waiting: int) -> ThreadEvents:
        """Opens the perf events that sample one thread. Raises OSError on failure.

        If possible, the events are inheritable: they also sample the threads and processes that
        this thread starts later. Inheritable events need separate file descriptors for each CPU. So
        they are used only if enough descriptors remain for the other threads. `waiting` is the
        number of other threads that still need events.
        """
        files = len(_EVENTS) * len(self._shared)
        if self._files_left - files >= waiting * min(files, _FILES_ALONE):
            events = ThreadEvents(self._shared)
        elif self._files_left >= _FILES_ALONE:
            events = ThreadEvents([Rings(tid, ANY_CPU, smallest_ring(), complete=self.complete)])
            self.rings += events.rings
        else:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        self._files_left -= _files_of(events)
        try:
            off = {CLOCK, DEEP_CLOCK, EVERY_MINOR} - {self.clock, self.complete and EVERY_MINOR}
            events.open(tid, off, self.in_kernel)
        except OSError:
            self.release(events)
            raise
        with self._lock:
            self._open.append(events)
        return events

    def release(self, events: ThreadEvents) -> None:
        events.close()
        self._files_left += _files_of(events)
        with self._lock:
            self._open = [opened for opened in self._open if opened is not events]
            self._closed_counts = self._closed_counts + events.counts()
        if not events.inherits:
            self.rings.remove(events.rings[0])
            events.rings[0].close()

    def _switch(self, wanted: Event, on: bool) -> None:
        """Enables or disables one kind of perf event on all threads.

        To change a setting such as the sampling rate, ctview disables one event and enables
        another. Modifying an event would not affect the copies that new threads have inherited.
        """
        for events in self._open:
            for event, descriptor in events.descriptors:
                if event is wanted:
                    fcntl.ioctl(descriptor, system_call.ENABLE if on else system_call.DISABLE, 0)

    def set_clock(self, clock: Event) -> None:
        if clock is not self.clock:
            self._switch(self.clock, False)
            self._switch(clock, True)
            self.clock = clock

    def set_complete(self, complete: bool) -> None:
        self.complete, before = complete, time.monotonic_ns()
        self._switch(EVERY_MINOR, complete)
        for rings in self.rings:
            if complete:
                rings.complete_from, rings.complete_until = time.monotonic_ns(), math.inf
            else:
                rings.complete_until = min(rings.complete_until, before)

    def counts(self) -> Counter[str]:
        with self._lock:
            opened, closed = self._open[:], self._closed_counts
        return sum((events.counts() for events in opened), closed)

    def stop(self) -> None:
        """Closes the perf events. Unread records stay in the ring buffers."""
        for events in self._open:
            events.close()

    def close(self) -> None:
        self.stop()
        while self.rings:
            self.rings.pop().close()


def _files_of(events: ThreadEvents) -> int:
    return len(_EVENTS) * len(events.rings) if events.inherits else _FILES_ALONE


def _available_files() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = min(_MAX_FILES, hard)
    if soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return min(soft, _MAX_FILES) - len(os.listdir("/proc/self/fd")) - min(_SPARE_FILES, soft // 4)
