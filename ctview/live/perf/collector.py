"""Keeps perf events open on the watched threads, and processes their records in time order."""

from __future__ import annotations

import errno
import os
import random
import struct
import time
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from ctview.live import procfs
from ctview.live.perf.code_files import CodeFiles
from ctview.live.perf.maps import AddressSpace, heap_start, read_maps
from ctview.live.perf.open_events import OpenEvents, ThreadEvents
from ctview.live.perf.process import Process
from ctview.live.perf.ring import SAMPLE, Rings
from ctview.live.perf.samples import Samples, copy_size
from ctview.live.perf.system_call import CLOCK, DEEP_CLOCK, EVERY_MINOR, Event, refusal
from ctview.live.perf.tally import CPU, MINOR
from ctview.live.perf.throttle import Throttle
from ctview.model.slice_log import LogContext

_MAPS, _LOST, _COMM, _EXIT, _FORK, _MMAP2 = -1, 2, 3, 4, 7, 10  # _MAPS is ctview's own
_BY_EXEC = 1 << 13
_IDS = struct.Struct("4xH2xII")  # flags, pid, tid
_TASK_IDS = struct.Struct("8xIIII")  # pid, parent's pid, tid, parent's tid
_LOST_COUNT = struct.Struct("16xQ")
_OUT_OF_RESOURCES = (
    "ctview reached its limit on open files or locked memory, so some threads and child processes "
    "are sampled late or not at all. Raise `ulimit -Hn` and `ulimit -l`"
)
_ATTEMPTS = 4
_CROWDED_RING_SHARE = 0.25
_SHALLOW_RUN = 50  # samples in a row that need no deep copy, after which those end
_CALLERS_IN_A_ROUND = 48
_DEEP_RECORD = 4096  # bytes; only a sample of CPU time is longer
_FRAMES_IN_A_ROUND = 8000  # for each CPU; more would take so long that its ring overflows
_SECOND = 10**9


class Collector:
    """Keeps perf events open on all watched threads, and counts their samples by stack.

    Not thread-safe, except that any thread may call `self.opened.counts()`.
    """

    def __init__(self, files: CodeFiles, context: LogContext) -> None:
        self.opened, self.samples = OpenEvents(), Samples(context)
        self.warnings: dict[str, None] = {}  # each says that threads have run unwatched
        self._files, self._throttle = files, Throttle()
        self._processes: dict[int, Process] = {}
        self._covered: dict[int, ThreadEvents] = {}
        self._uncovered: dict[int, int] = {}  # tid: pid, for those born without events
        self._queue: list[tuple[int, int, Any]] = []  # time, type, content
        self._idle: set[ThreadEvents] = set()  # may have no threads left
        self._sampled: dict[int, int] = {}  # pid: tid, in this round
        self._has_begun = False
        self.crowded_at = time.monotonic()  # when a ring was last too full to be read less often
        self._random, self._cpu_due = random.Random(), 0.0

    def follow(self, pid: int) -> None:
        self.opened.start()
        tried: set[int] = set()
        for _ in range(_ATTEMPTS):  # a thread may start another before its own turn comes
            tids = [
                tid for tid in _thread_ids(pid) if tid not in self._covered and tid not in tried
            ]
            tids.sort(key=lambda tid: (tid != pid, -_cpu_ticks(pid, tid)))
            tried.update(tids)
            for done, tid in enumerate(tids, 1):
                self._cover(pid, tid, waiting=len(tids) - done)

    @property
    def pids(self) -> Iterable[int]:
        """The pids of the processes whose perf events can write to the ring buffers."""
        return self._processes.keys()

    def drain(self) -> None:
        self._replay()
        strays, self._uncovered = self._uncovered, {}
        for tid, pid in strays.items():
            self._cover(pid, tid, waiting=len(strays))

    def close(self) -> None:
        self.opened.stop()
        self._replay()
        self.opened.close()

    def _cover(self, pid: int, tid: int, waiting: int) -> None:
        self._replay()  # its birth may be on record
        for attempts_left in reversed(range(0 if tid in self._covered else _ATTEMPTS)):
            before = time.monotonic_ns()
            try:
                events = self.opened.open(tid, waiting)
            except OSError as error:
                self._handle_open_error(pid, error)
                return
            if pid not in self._processes:
                self._queue.append((before, _MAPS, (pid, read_maps(tid))))
            self._has_begun = True
            self._join(pid, tid, events)
            if not events.inherits:
                self.warnings[_OUT_OF_RESOURCES] = None
            self._replay()
            if events.threads <= {tid} or not attempts_left:
                return
            # Threads created meanwhile inherited only some events. Closing the events undoes that.
            for owner, process in self._processes.items():
                for newborn in process.threads & events.threads - {tid}:
                    self._uncovered[newborn] = owner
            for member in list(events.threads):
                self._uncover(member)
            self._clean_up_after_round()

    def _handle_open_error(self, pid: int, error: OSError) -> None:
        if error.errno == errno.ESRCH:
            return
        if not self._has_begun:
            raise refusal(error, pid) from error
        is_out_of_resources = error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
        self.warnings[_OUT_OF_RESOURCES if is_out_of_resources else str(refusal(error, pid))] = None

    def _process(self, pid: int) -> Process:
        if pid not in self._processes:
            self._processes[pid] = Process(self._files, AddressSpace(), heap_start(pid))
        return self._processes[pid]

    def _join(self, pid: int, tid: int, events: ThreadEvents) -> None:
        if self._covered.get(tid) is not events:
            self._uncover(tid)  # opened in the instant before its birth was recorded
        self._covered[tid] = events
        events.threads.add(tid)
        self._process(pid).threads.add(tid)

    def _uncover(self, tid: int) -> None:
        if events := self._covered.pop(tid, None):
            events.threads.remove(tid)
            if not events.threads:
                self._idle.add(events)

    def _replay(self) -> None:
        started, now = time.thread_time(), time.monotonic_ns()
        overdue = len(self._queue)
        for rings in self.opened.rings:
            self._read(rings)
        # What is newer than `now` may depend on a record in a ring that was read before it.
        fresh = self._queue[overdue:]
        due = self._queue[:overdue] + [queued for queued in fresh if queued[0] <= now]
        self._queue = [queued for queued in fresh if queued[0] > now]
        faults = 0.0
        for when, kind, content in sorted(due, key=itemgetter(0)):
            if kind == SAMPLE:
                event, record, weight = content
                _, pid, tid = _IDS.unpack_from(record)
                process = self._processes.get(pid) or self._process(pid)
                self.samples.add(process, event, record, weight)
                self._sampled[pid] = tid
                faults += weight if event.metric == MINOR else 0
            else:
                self._handle_record(when, kind, content)
        self.samples.end_round()
        self._clean_up_after_round()
        self._choose_stack_copy_size()
        complete = self.opened.complete
        wanted = self._throttle.affords_every_fault(complete, time.thread_time() - started, faults)
        if complete and any(rings.full.overflowed for rings in self.opened.rings):
            wanted = False
        if wanted != complete:
            self.opened.set_complete(wanted)

    def _choose_stack_copy_size(self) -> None:
        """Chooses how many bytes of stack the kernel copies into each perf sample of CPU time.

        There is a small size and a large size. Small samples leave more room in the ring buffers,
        so the large size is used only if recent stacks did not fit in the small one.
        """
        if depths := self.samples.depths:
            if max(depths) >= min(rings.fitted(CLOCK).stack_bytes for rings in self.opened.rings):
                self.opened.set_clock(DEEP_CLOCK)
                depths.clear()
            elif len(depths) >= _SHALLOW_RUN:
                self.opened.set_clock(CLOCK)
                depths.clear()

    def _clean_up_after_round(self) -> None:
        while self._idle:
            if not (events := self._idle.pop()).threads:
                self.opened.release(events)
        while self._sampled:
            pid, tid = self._sampled.popitem()
            before, process = time.monotonic_ns(), self._processes.get(pid)
            if process and (mappings := process.reread_maps(tid, _SECOND)):
                self._queue.append((before, _MAPS, (pid, mappings)))

    def _read(self, rings: Rings) -> None:
        rings.steady.longest = rings.fitted(self.opened.clock).stack_bytes
        steady, full, tally = rings.steady.read(), rings.full.read(), self.samples.tally
        if max(rings.steady.fullness, rings.full.fullness) > _CROWDED_RING_SHARE:
            self.crowded_at = time.monotonic()
        if rings.full.overflowed:
            rings.complete_until = min(rings.complete_until, full[-1][0])
        low, high = rings.complete_from, rings.complete_until
        kept = self._throttle.share_to_keep(len(steady))
        deep = sum(len(record) > _DEEP_RECORD for _, _, record in steady)
        kept_deep = min(kept, _FRAMES_IN_A_ROUND / (deep * self.samples.frames or 1))
        callers, faults = rings.callers.read(), self.samples.faults.counts
        step = 1 + int(len(callers) / (_CALLERS_IN_A_ROUND * kept if self.opened.complete else 4))
        for when, kind, record in callers[::step]:
            if kind == SAMPLE and (event := rings.events.get(copy_size(record))):
                self._queue.append((when, kind, (event, record, 0)))
        for when, kind, record in full:
            if kind == SAMPLE and low <= when <= high and copy_size(record):
                self._queue.append((when, kind, (EVERY_MINOR, record, 1)))
                faults[_IDS.unpack_from(record)[1]] += 1
        tally.received += len(steady)
        tally.overflowed |= rings.steady.overflowed
        for when, kind, record in steady:
            if kind != SAMPLE:
                self._queue.append((when, kind, record))
            elif event := rings.events.get(copy_size(record)):
                is_minor = event.metric == MINOR
                if not (is_minor and low <= when <= high):
                    share = kept_deep if event.metric == CPU else kept
                    if event.metric != CPU:
                        faults[_IDS.unpack_from(record)[1]] += event.period
                    tally.thinned |= is_minor or share < 1
                    if self._is_kept(event, share):
                        weight = event.period / (_SECOND if event.metric == CPU else 1) / share
                        self._queue.append((when, kind, (event, record, weight)))

    def _is_kept(self, event: Event, share: float) -> bool:
        """Returns whether to keep a perf sample, when only a fraction of them can be decoded.

        `share` is that fraction. CPU samples are kept at regular intervals, so that the total CPU
        time stays accurate. Page fault samples are kept at random, because a regular interval could
        match the period of a loop in the program.
        """
        if event.metric != CPU:
            return self._random.random() < share
        due, self._cpu_due = divmod(self._cpu_due + share, 1)
        return bool(due)

    def _handle_record(self, when: int, kind: int, record: Any) -> None:
        if kind == _MAPS:
            if process := self._processes.get(record[0]):
                process.update_mappings(record[1])
        elif kind == _MMAP2:
            self._process(_IDS.unpack_from(record)[1]).note_mapping(record, when)
        elif kind == _LOST:
            self.samples.tally.lost += _LOST_COUNT.unpack_from(record)[0]
        elif kind == _FORK:
            self._handle_fork(*_TASK_IDS.unpack_from(record))
        elif kind == _EXIT:
            pid, _, tid, _ = _TASK_IDS.unpack_from(record)
            self._uncover(tid)
            threads = self._process(pid).threads
            threads.discard(tid)
            if not threads:
                del self._processes[pid]
        elif kind == _COMM:
            flags, pid, _ = _IDS.unpack_from(record)
            if flags & _BY_EXEC:
                self._handle_exec(pid)

    def _handle_fork(self, pid: int, parent: int, tid: int, parent_tid: int) -> None:
        if pid != parent:
            self._processes[pid] = self._process(parent).forked()
        events = self._covered.get(parent_tid)
        if events and events.inherits:
            self._join(pid, tid, events)
        elif events:
            self._uncovered[tid] = pid
            self._process(pid).threads.add(tid)

    def _handle_exec(self, pid: int) -> None:
        """Resets the state of a process after exec.

        The thread that called exec is the only thread left, and its thread id becomes the pid.
        """
        survivors = self._process(pid).threads & self._covered.keys()
        self._processes[pid] = Process(self._files, AddressSpace(), heap_start(pid))
        for tid in survivors:
            self._join(pid, pid, self._covered[tid])
            if tid != pid:
                self._uncover(tid)


def _thread_ids(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except PermissionError as error:
        raise refusal(error, pid) from error
    except OSError:
        return []


def _cpu_ticks(pid: int, tid: int) -> int:
    """Returns a thread's CPU time in clock ticks. ctview opens events on busy threads first."""
    return sum(map(int, procfs.stat_fields(pid, tid)[11:13]))  # utime and stime
