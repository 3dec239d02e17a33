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
from ctview.live.perf.ring import SMALLEST, RingPair, ring_size
from ctview.live.perf.system_call import ANY_CPU, CLOCK, EVERY_MINOR, MAJOR, SOME_MINOR, Event

_EVENTS = (CLOCK, MAJOR, SOME_MINOR, EVERY_MINOR)  # CLOCK reports births, so it opens first
_FILES_ALONE = len(_EVENTS) + RingPair.FILES
_MOST_FILES, _SPARE_FILES = 16_384, 200


class ThreadEvents:
    """The events opened on one thread. They also cover the threads that inherited them."""

    def __init__(self, ring_pairs: list[RingPair]) -> None:
        self.ring_pairs = ring_pairs
        self.inherits = ring_pairs[0].cpu != ANY_CPU
        self.threads: set[int] = set()
        self.descriptors: list[tuple[Event, int]] = []
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()  # counts are read on another thread

    def open(self, tid: int, complete: bool) -> None:
        for event in _EVENTS:
            for rings in self.ring_pairs:
                descriptor = system_call.open_event(event, tid, rings.cpu, enabled=False)
                self.descriptors.append((event, descriptor))
                ring = rings.full if event is EVERY_MINOR else rings.steady
                fcntl.ioctl(descriptor, system_call.SET_OUTPUT, ring.descriptor)
                if complete or event is not EVERY_MINOR:
                    fcntl.ioctl(descriptor, system_call.ENABLE, 0)

    def counts(self) -> Counter[str]:
        """Returns the faults taken in user space, sampled or not."""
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
    """All the events that are open, and the rings that they write to."""

    def __init__(self) -> None:
        self.ring_pairs: list[RingPair] = []
        self.complete = True  # whether every minor fault is sampled
        self._shared: list[RingPair] = []
        self._open: list[ThreadEvents] = []
        self._closed_counts: Counter[str] = Counter()
        self._files_left = 0
        self._lock = threading.Lock()

    def start(self) -> None:
        """Makes the rings. They hang on ctview itself, and so outlive any watched thread."""
        if self._shared:
            return
        system_call.check_platform()
        cpus = system_call.online_cpus()
        size = ring_size(len(cpus))
        try:
            self._files_left = _available_files() - RingPair.FILES * len(cpus)
            for cpu in cpus:
                self.ring_pairs.append(RingPair(os.getpid(), cpu, size, complete=True))
        except OSError as error:
            self.close()
            raise system_call.refusal(error) from error
        self._shared = self.ring_pairs[:]

    def open(self, tid: int, waiting: int) -> ThreadEvents:
        """Opens the events of a thread.

        Inherited events take files for each CPU, and must leave enough for the threads `waiting`.
        """
        files = len(_EVENTS) * len(self._shared)
        if self._files_left - files >= waiting * min(files, _FILES_ALONE):
            events = ThreadEvents(self._shared)
        elif self._files_left >= _FILES_ALONE:
            events = ThreadEvents([RingPair(tid, ANY_CPU, SMALLEST, complete=self.complete)])
            self.ring_pairs += events.ring_pairs
        else:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        self._files_left -= _files_of(events)
        try:
            events.open(tid, self.complete)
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
            self._open = [each for each in self._open if each is not events]
            self._closed_counts = self._closed_counts + events.counts()
        if not events.inherits:
            self.ring_pairs.remove(events.ring_pairs[0])
            events.ring_pairs[0].close()

    def set_complete(self, complete: bool) -> None:
        """Switches an event on or off, since a new period would not reach inherited copies."""
        self.complete, before = complete, time.monotonic_ns()
        for events in self._open:
            for event, descriptor in events.descriptors:
                if event is EVERY_MINOR:
                    fcntl.ioctl(
                        descriptor, system_call.ENABLE if complete else system_call.DISABLE, 0
                    )
        for rings in self.ring_pairs:
            if complete:
                rings.complete_from, rings.complete_until = time.monotonic_ns(), math.inf
            else:
                rings.complete_until = min(rings.complete_until, before)

    def counts(self) -> Counter[str]:
        with self._lock:
            opened, closed = self._open[:], self._closed_counts
        return sum((events.counts() for events in opened), closed)

    def stop(self) -> None:
        """Closes the events. The rings keep what they hold."""
        for events in self._open:
            events.close()

    def close(self) -> None:
        self.stop()
        while self.ring_pairs:
            self.ring_pairs.pop().close()


def _files_of(events: ThreadEvents) -> int:
    return len(_EVENTS) * len(events.ring_pairs) if events.inherits else _FILES_ALONE


def _available_files() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = min(_MOST_FILES, hard)
    if soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return min(soft, _MOST_FILES) - len(os.listdir("/proc/self/fd")) - min(_SPARE_FILES, soft // 4)
