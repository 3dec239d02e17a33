"""Samples threads by briefly stopping them with ptrace at random times.

The stops are rare enough to slow the threads only slightly.
"""

from __future__ import annotations

import errno
import os
import random
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from ctview.live import procfs
from ctview.live.build.pacing import Pace
from ctview.live.pause import preemption
from ctview.live.pause.ptrace import Pause, StillTracedError, pause
from ctview.live.pause.suspension import turn_to_pause
from ctview.live.pause.watched_processes import WatchedProcess, image_of
from ctview.live.pause.weights import Usage
from ctview.live.procfs import Stat
from ctview.model.bugs import note_bug

# mean seconds between pauses; the share of a core that they may use
_PERIOD, _SHARE = 0.004, 0.1
_MIN_PERIOD = 0.0015  # between tries, while most of them find no thread
_SHORTEST_DELAY = 0.0002  # seconds for a thread to resume after its last stop
_SCAN_PERIOD, _SCAN_SHARE = 0.02, 0.02  # the same for the search for active threads
_STAYS_ACTIVE = 5.0  # seconds after a thread last ran
_MAX_CANDIDATES = 8  # threads that are checked for having been preempted
_STUCK_AFTER = 0.1  # seconds after which the other threads are left to a new tracer
_MAX_SAMPLE_WEIGHT = 1.0  # seconds that one sample may stand for
_COST_OF_REPEAT = 25 / 300e6  # seconds without a pause, for each byte that was read again
# Most processes that are going to call exec do so early, and must not be traced just then.
_MIN_CPU, _MIN_CPU_OF_FORK = 0.005, 0.03


class Sample(NamedTuple):
    member: WatchedProcess
    tid: int
    pause: Pause
    usage: Usage
    time: float


@dataclass
class _Thread:
    member: WatchedProcess
    tid: int
    charged: float  # the CPU seconds up to its last sample
    charged_system: float  # the kernel's part of those
    charged_turns: int
    seen: float  # its CPU seconds at the last scan
    active_until: float = 0
    cpu: int | None = None  # where it last ran
    exempt_until: float = 0


class Pauser:
    """Samples the processes in `targets` by briefly stopping their threads with ptrace.

    Each stop appends a copy of the thread's registers and stack to `samples`. The work is done on a
    background thread. Call `keep_going` regularly to keep that thread running.
    """

    def __init__(self) -> None:
        self.targets: list[WatchedProcess] = []
        self.samples: deque[Sample] = deque()
        self.problems: deque[str] = deque(maxlen=8)
        self._threads: dict[tuple[WatchedProcess, int], _Thread] = {}
        self._tracer: threading.Thread | None = None
        self._heartbeat, self._has_paused = 0.0, False

    def keep_going(self) -> None:
        """Starts the background thread that samples with ptrace, or replaces it if it is stuck."""
        is_working = self._tracer and self._tracer.is_alive()
        if self.targets and not (is_working and time.monotonic() < self._heartbeat + _STUCK_AFTER):
            self._heartbeat = time.monotonic()
            self._tracer = threading.Thread(target=self._trace, name="ctview pauses", daemon=True)
            self._tracer.start()

    def close(self) -> None:
        tracer, self._tracer, self.targets = self._tracer, None, []
        if tracer:
            tracer.join(_STUCK_AFTER)

    def _trace(self) -> None:
        tries, scans, me = Pace(), Pace(), threading.current_thread()
        active: list[_Thread] = []
        success_rate = 1.0
        try:
            preemption.prepare_to_preempt()
            while self._tracer is me and self.targets:
                if (now := time.monotonic()) >= scans.due:
                    scans.begin()
                    active = self._scan(now)
                    scans.end(now, _SCAN_PERIOD, _SCAN_SHARE)
                # Exponential delays cannot fall into step with the program, or with its last stop.
                mean = max(tries.due - now, _PERIOD * success_rate, _MIN_PERIOD)
                delay = _SHORTEST_DELAY + random.expovariate(1 / mean)
                self._heartbeat = time.monotonic() + delay
                tries.begin()
                found_thread = self._try_to_sample(active, delay)
                success_rate += (found_thread - success_rate) / 64
                tries.end(time.monotonic(), 0, _SHARE)
        except StillTracedError:
            pass
        except Exception as error:  # when this thread ends, the kernel detaches its tracees
            note_bug(error)
            self.problems.append(
                f"sampling by pausing the program failed: {type(error).__name__}: {error}"
            )

    def _scan(self, now: float) -> list[_Thread]:
        """Returns the threads of the target processes that have run recently, most recent first."""
        threads = {}
        for member in self.targets:
            pid = member.stat.pid
            for tid in procfs.thread_ids(member.stat):
                used = procfs.thread_times(pid, tid)[0]
                thread = self._threads.get((member, tid))
                if not thread:
                    if not (stat := procfs.stat(pid, tid)):
                        continue
                    turns = preemption.turns_on_cpu(pid, tid)
                    thread = _Thread(member, tid, used, stat.system, turns, seen=used)
                    has_run = stat.state == "R"
                else:
                    has_run = used > thread.seen
                if has_run and preemption.is_real_time(tid):
                    thread.active_until = 0
                    name = member.stat.command
                    self.problems.append(
                        f"The real-time threads of {name} cannot be sampled by pausing them"
                    )
                elif has_run:
                    thread.active_until = now + _STAYS_ACTIVE
                    thread.cpu = preemption.last_cpu(pid, tid)
                thread.seen, threads[member, tid] = used, thread
        self._threads = threads
        active = [thread for thread in threads.values() if thread.active_until > now]
        return sorted(active, key=lambda thread: thread.active_until, reverse=True)

    def _try_to_sample(self, active: list[_Thread], delay: float) -> bool:
        """Tries to take one sample, by preempting one of the `active` threads and then stopping it.

        The calling thread picks an active thread at random, and moves to the same CPU. It then
        sleeps for `delay` seconds, so that waking up preempts the thread on that CPU. Returns
        whether one of the `active` threads was preempted.
        """
        chosen = random.choice(active) if active else None
        cpu = preemption.last_cpu(chosen.member.stat.pid, chosen.tid) if chosen else None
        if chosen is None or cpu is None:
            time.sleep(_SCAN_PERIOD)
            return False
        chosen.cpu = cpu
        others = [thread for thread in active if thread.cpu == cpu and thread is not chosen]
        if switched_at := preemption.preempt(cpu, delay):
            for thread in [chosen, *others][:_MAX_CANDIDATES]:
                if preemption.ran_until(thread.member.stat.pid, thread.tid, switched_at):
                    self._sample(thread, switched_at)
                    return True
        return False

    def _sample(self, thread: _Thread, switched_at: int) -> None:
        member, tid, process = thread.member, thread.tid, thread.member.stat
        if member not in self.targets or time.monotonic() < thread.exempt_until:
            return
        stat, used = procfs.stat(process.pid, tid), procfs.thread_times(process.pid, tid)[0]
        if not stat or stat.state not in "RSD":  # it may have blocked in the call that it was in
            return
        is_first = tid == process.pid
        is_same = image_of(stat) == image_of(process) if is_first else stat.stack == process.stack
        least = _MIN_CPU_OF_FORK if process.is_fork and is_first else _MIN_CPU
        if not is_same or used < least or not preemption.ran_until(process.pid, tid, switched_at):
            return
        try:
            with turn_to_pause() as is_allowed:
                paused = pause(tid, member.process.space) if is_allowed else None
        except OSError as error:
            thread.exempt_until = time.monotonic() + _STUCK_AFTER
            self._report_ptrace_error(process, tid, error)
            return
        if not paused:
            return
        self._has_paused = True
        thread.exempt_until = time.monotonic() + paused.repeated * _COST_OF_REPEAT
        stopped_at = max(paused.cpu, used)
        before = min(max(used - thread.charged, 0), _MAX_SAMPLE_WEIGHT)
        turns = max(preemption.turns_on_cpu(process.pid, tid), thread.charged_turns)
        system = stat.system - thread.charged_system
        usage = Usage(before, stopped_at - used, system, turns - thread.charged_turns)
        thread.charged, thread.charged_system, thread.charged_turns = stopped_at, stat.system, turns
        self.samples.append(Sample(member, tid, paused, usage, time.monotonic()))

    def _report_ptrace_error(self, process: Stat, tid: int, error: OSError) -> None:
        status, now = procfs.read(f"/proc/{tid}/status"), procfs.stat(process.pid, tid)
        if error.errno == errno.ESRCH or not (status and now and now.stack):
            return  # it is exiting
        tracer = procfs.number_after(status, b"\nTracerPid:")
        if not (tracer or self._has_paused):  # otherwise another tracer has just detached
            self.problems.append(
                f"{process.command} is not paused for sampling: a security policy forbids ptrace, "
                "which ctview needs to pause threads and read their stacks"
            )
        elif tracer and not os.path.exists(f"/proc/self/task/{tracer}"):
            self.problems.append(
                f"{process.command} is not paused for sampling while process {tracer} traces it, "
                "because ptrace allows only one tracer"
            )
