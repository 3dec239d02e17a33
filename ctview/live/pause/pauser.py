"""Pauses the threads that are running, at a pace that slows them little."""

from __future__ import annotations

import errno
import os
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from ctview.live import procfs
from ctview.live.build.pacing import Pace
from ctview.live.pause.family import Member, image_of
from ctview.live.pause.ptrace import Pause, StillTracedError, pause
from ctview.live.pause.suspension import turn_to_pause
from ctview.live.procfs import Counts, Stat
from ctview.model.bugs import note_bug

_PERIOD, _SHARE = 0.004, 0.1  # seconds between rounds, and the most that they take of a core
_STUCK = 0.1  # seconds after which the other threads are left to a new tracer
_LONGEST = 1.0  # seconds that one sample may stand for
_REST = 4  # times as long as a pause took, which on a busy machine is milliseconds
_TICK = 1 / procfs.TICKS
_CPU_CLOCKS = {98, 100, 228}  # getrusage, times and clock_gettime
_COST_OF_REPEAT = 25 / 300e6  # seconds without a pause, for each byte that was read again
# Most processes that are going to call exec do so early, and must not be traced just then.
_LEAST_CPU, _LEAST_CPU_OF_FORK = 0.005, 0.03
# poll, select, pause, nanosleep, wait4, futex, clock_nanosleep, epoll_wait and their kin
_WAITS = {7, 23, 34, 35, 61, 202, 230, 232, 247, 270, 271, 281, 441}


class Sample(NamedTuple):
    member: Member
    tid: int
    pause: Pause
    used: Counts  # by the thread, since its last sample


@dataclass
class _Thread:
    charged: Counts
    in_kernel: float  # seconds of that
    rests_until: float = 0


class Pauser:
    """Samples `targets` on a thread of its own, into `samples`. Call `keep_going` often."""

    def __init__(self) -> None:
        self.targets: list[Member] = []
        self.samples: deque[Sample] = deque()
        self.problems: deque[str] = deque(maxlen=8)
        self._threads: dict[tuple[Member, int], _Thread] = {}
        self._tracer: threading.Thread | None = None
        self._heartbeat, self._has_paused = 0.0, False

    def keep_going(self) -> None:
        """Starts a tracer if there is none, or if the last one waits for a thread to stop."""
        is_working = self._tracer and self._tracer.is_alive()
        if self.targets and not (is_working and time.monotonic() < self._heartbeat + _STUCK):
            self._heartbeat = time.monotonic()
            self._tracer = threading.Thread(target=self._trace, name="ctview pauses", daemon=True)
            self._tracer.start()

    def close(self) -> None:
        tracer, self._tracer, self.targets = self._tracer, None, []
        if tracer:
            tracer.join(_STUCK)

    def _trace(self) -> None:
        pace, me = Pace(), threading.current_thread()
        try:
            while self._tracer is me and self.targets:
                now = time.monotonic()
                pace.begin()
                threads = [(m, tid) for m in self.targets for tid in procfs.thread_ids(m.stat)]
                self._threads = {key: self._threads[key] for key in self._threads.keys() & threads}
                for member, tid in threads:
                    if self._tracer is me and member in self.targets:
                        self._heartbeat = time.monotonic()
                        self._sample(member, tid)
                pace.end(now, _PERIOD, _SHARE)
                self._heartbeat = pace.due
                time.sleep(max(pace.due - time.monotonic(), _PERIOD / 4))
        except StillTracedError:
            pass
        except Exception as error:  # the end of this thread lets go of any other
            note_bug(error)
            self.problems.append(f"a pause failed: {type(error).__name__}: {error}")

    def _sample(self, member: Member, tid: int) -> None:
        pid = member.stat.pid
        if not (stat := procfs.stat(pid, tid)):
            return
        if not (thread := self._threads.get((member, tid))):
            thread = self._threads.setdefault((member, tid), _Thread(_used(pid, stat), stat.system))
        is_due = stat.state == "R" and time.monotonic() >= thread.rests_until
        known = member.stat
        is_same = image_of(stat) == image_of(known) if tid == pid else stat.stack == known.stack
        if not (is_due and is_same):
            return
        least = _LEAST_CPU_OF_FORK if known.is_fork and tid == pid else _LEAST_CPU
        if thread.charged.cpu < least and _used(pid, stat).cpu < least:
            return
        queued, began = procfs.thread_times(pid, tid)[1], time.monotonic()
        try:
            with turn_to_pause() as is_allowed:
                found = pause(tid, member.process.space) if is_allowed else None
        except OSError as error:
            thread.rests_until = time.monotonic() + _STUCK
            self._explain(member.stat, tid, error)
            return
        if not found:
            return
        self._has_paused, now = True, time.monotonic()
        rest = min(_REST * (now - began), _LONGEST / 4) + found.repeated * _COST_OF_REPEAT
        thread.rests_until = now + rest
        if found.system_call in _CPU_CLOCKS and procfs.thread_times(pid, tid)[1] > queued:
            return  # the scheduler ends a thread's turn in these far more often than it works there
        used = _used(pid, stat).minus(thread.charged).at_least(procfs.NOTHING)
        if found.system_call in _WAITS:  # it may only just have woken, and worked elsewhere
            used = Counts(cpu=used.cpu * stat.system / max(stat.own.cpu, _TICK))
        if found.left_kernel:
            # A thread that enters the kernel while the request to stop is on its way stops there,
            # which is too often. So these samples get no more than the kernel's measured time.
            used = used._replace(cpu=min(used.cpu, max(0, stat.system + _TICK - thread.in_kernel)))
            thread.in_kernel += used.cpu
        thread.charged = thread.charged.plus(used)
        self.samples.append(Sample(member, tid, found, used._replace(cpu=min(used.cpu, _LONGEST))))

    def _explain(self, process: Stat, tid: int, error: OSError) -> None:
        status, now = procfs.read(f"/proc/{tid}/status"), procfs.stat(process.pid, tid)
        if error.errno == errno.ESRCH or not (status and now and now.stack):
            return  # it is exiting
        tracer = procfs.number_after(status, b"\nTracerPid:")
        if not (tracer or self._has_paused):  # or else it was let go just now
            self.problems.append(
                f"{process.command} is not paused: a security policy forbids ptrace"
            )
        elif tracer and not os.path.exists(f"/proc/self/task/{tracer}"):
            self.problems.append(
                f"{process.command} is not paused while process {tracer} traces it"
            )


def _used(pid: int, thread: Stat) -> Counts:
    return thread.own._replace(cpu=procfs.thread_times(pid, thread.pid)[0] or thread.own.cpu)
