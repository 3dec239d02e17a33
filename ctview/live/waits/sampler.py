"""Estimates at which call stacks each thread was blocked, or was waiting for a CPU core.

The kernel gives each thread's exact totals of those two times, and this module divides the totals
among stacks. If a thread did not run between two polls of /proc, it waited at one stack for the
whole interval. Shorter waits are sampled: each poll notes where the thread is waiting.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from ctview.live import procfs, yama
from ctview.live.counters.thread_clocks import Span, WatchedThread
from ctview.live.idle_check import IdleCheck
from ctview.live.pause.watched_processes import WatchedProcess
from ctview.live.perf.memory import LiveStack, read_memory
from ctview.live.perf.tally import WAITING, Key, Tally, Wait
from ctview.live.perf.unwind import CUT, Stack
from ctview.live.waits.blocked_stack import walk_blocked
from ctview.live.waits.causes import FUTEX, IN_A_FAULT, BlockedCall, Causes, parse_call
from ctview.model.activity import BLOCKED, RUNNABLE
from ctview.model.profile import NOTE
from ctview.model.slice_log import LogContext
from ctview.model.wait_causes import Cause

_UNSEEN, _NO_CORE = Wait((), Cause.UNKNOWN), Wait((), Cause.NO_CORE)
_WINDOW, _LONGEST_WINDOW = 0.25, 5.0  # seconds of short waits that are divided together
_PARKED = 1.0  # seconds
_MAX_POLL_WEIGHT = 0.5  # seconds that one poll may stand for; ctview may have been suspended
_MAX_LOCKS = 10_000
_OWNER = 8  # the offset of the holder's id in glibc's mutex
_FOR_WORK = (Cause.REQUESTS, Cause.CONDITION, Cause.TERMINAL)


@dataclass
class _Sample:
    wait: Wait
    weight: float = 1.0
    most: float | None = None  # seconds that it may stand for, if it is the edge of a long wait


@dataclass
class _Lock:
    """What samples show about one futex: whether threads contend for it or just idle on it."""

    first_waiter: int
    has_other_waiters: bool = False
    is_contended: bool = False  # a thread that waited for it has got it, and was not just parked


@dataclass(eq=False)
class _Waiter:
    thread: WatchedThread
    window_start: float
    wait: Wait | None = None  # where it was blocked at the last poll
    call: BlockedCall | None = None
    since: float = 0.0
    is_long: bool = False
    held_back: float = 0.0  # seconds of that wait, held back until it shows whether it is parked
    parked: float = 0.0  # seconds of it that were counted as a long-held lock
    # The time of short waits that is not yet divided, and the samples that will get it
    blocked: float = 0.0
    queued_after_waking: float = 0.0
    samples: list[_Sample] = field(default_factory=list)
    last_short_waits: list[_Sample] = field(default_factory=list)
    major_faults: float = 0


class WaitSampler:
    """Attributes the time that threads do not run to their stacks, without stopping the threads.

    The metrics are `blocked`, `runnable` (queued for a CPU) and `waiting` (the elapsed time in
    which all threads are blocked).
    """

    def __init__(self, context: LogContext) -> None:
        self.warnings: dict[str, None] = {}
        self._context, self._causes, self._idle_check = context, Causes(), IdleCheck()
        self._waiters: dict[int, _Waiter] = {}
        self._locks: dict[tuple[int, int], _Lock] = {}  # by pid and address
        self._polled_at, self._period = context.now(), 0.0
        self._leader: _Waiter | None = None  # it gets `waiting`, while no thread can run
        self.may_be_idle = False

    def count(
        self,
        spans: Iterable[Span],
        members: Mapping[int, WatchedProcess],
        running_at: dict[int, Stack],
        tally: Tally,
    ) -> None:
        """Adds the threads' wait times from one poll of /proc to `tally`, by stack.

        `spans` are those wait times, and `members` the watched processes by pid. `running_at` holds
        the stack of each thread's latest CPU sample, by thread id.
        """
        now, has_changed = self._context.now(), False
        self._period = now - self._polled_at
        for span in spans:
            thread = span.thread
            if thread.tid not in self._waiters:
                self._waiters[thread.tid] = _Waiter(thread, span.start)
                if not span.has_run and not thread.has_ended and thread.pid in members:
                    # The thread blocked before sampling began, and may never run again.
                    self._sample_wait(self._waiters[thread.tid], members[thread.pid], span)
                    has_changed = True
            waiter = self._waiters[thread.tid]
            if span.has_run:
                self._count_run(waiter, span, running_at.get(thread.tid), tally)
                if not thread.has_ended and thread.pid in members:
                    self._sample_wait(waiter, members[thread.pid], span)
            elif span.end > span.start:
                self._count_long_wait(waiter, span, tally)
            else:
                self._end(waiter, tally)
                running_at.pop(thread.tid, None)
            has_changed |= span.has_run or thread.has_ended
        if has_changed:
            self._leader = self._choose_leader()
        self.may_be_idle = self._leader is not None
        self._count_waiting(tally)

    def count_again(self, pids: Iterable[int], tally: Tally) -> bool:
        """Returns whether all threads in these processes stayed blocked since the last poll.

        If so, this adds the elapsed time to the `waiting` metric in `tally`, and the caller can
        skip the more expensive `count`.
        """
        self.may_be_idle = self.may_be_idle and self._idle_check.are_idle(pids)
        if self.may_be_idle:
            self._count_waiting(tally)
        return self.may_be_idle

    def close(self, tally: Tally) -> None:
        for waiter in list(self._waiters.values()):
            self._end(waiter, tally)

    def _count_waiting(self, tally: Tally) -> None:
        now = self._context.now()
        start, self._polled_at = max(self._polled_at, now - _MAX_POLL_WEIGHT), now
        if self._leader and self._leader.wait:
            _charge(tally, WAITING, self._leader.wait.stack or (CUT,), self._leader, start, now)

    def _choose_leader(self) -> _Waiter | None:
        """Chooses one thread to represent a period in which all threads are blocked.

        The period's time is charged to that thread's stack. Threads that wait for a lock or a join
        are chosen only if there are no others. Among the candidates, the one with the most CPU time
        wins. Returns None if any thread is runnable or stopped.
        """
        leader, rank = None, (False, -1.0)
        for waiter in self._waiters.values():
            if waiter.wait is None or waiter.wait.cause is Cause.STOPPED:
                return None
            is_independent = waiter.wait.cause not in (Cause.JOIN, Cause.LOCK)
            waiter_rank = is_independent, waiter.thread.reading.cpu
            if waiter_rank > rank:
                leader, rank = waiter, waiter_rank
        return leader

    def _end(self, waiter: _Waiter, tally: Tally) -> None:
        self._charge_long_wait(waiter, waiter.thread.counted_until, tally)
        self._divide_short_waits(waiter, waiter.thread.counted_until, tally, is_last=True)
        del self._waiters[waiter.thread.tid]
        if waiter.thread.tid == waiter.thread.pid:
            self._causes.forget(waiter.thread.pid)

    def _count_long_wait(self, waiter: _Waiter, span: Span, tally: Tally) -> None:
        if waiter.wait and not waiter.is_long:
            waiter.is_long = True
            if waiter.samples and waiter.samples[-1].wait is waiter.wait:
                waiter.samples[-1].weight, waiter.samples[-1].most = 0.5, self._period
        if span.end - waiter.since > _WINDOW:
            self._divide_short_waits(waiter, span.start, tally, is_last=True)
            waiter.window_start = span.end
        waiter.held_back += span.blocked
        if not (waiter.wait and waiter.wait.if_lock) or span.end - waiter.since > _PARKED:
            self._charge_long_wait(waiter, span.end, tally)

    def _charge_long_wait(self, waiter: _Waiter, end: float, tally: Tally) -> None:
        if waiter.held_back:
            wait = self._with_kind_of_lock(waiter, end) if waiter.wait else _UNSEEN
            _charge(tally, BLOCKED, wait, waiter, end - waiter.held_back, end, waiter.held_back)
            waiter.parked += waiter.held_back if wait.if_lock is Cause.HELD_LOCK else 0
            waiter.held_back = 0.0

    def _correct_parked(self, waiter: _Waiter, end: float, tally: Tally) -> None:
        """Reclassifies a long lock wait, if the lock turned out to be contended.

        Call this when the wait ends. ctview first assumes that a thread in a long lock wait is just
        idle, and counts the time as `Cause.HELD_LOCK`. This method moves that time to `Cause.LOCK`,
        which means contention.
        """
        seconds, waiter.parked = waiter.parked, 0.0
        if seconds and waiter.wait:
            wait, thread = self._with_kind_of_lock(waiter, end), waiter.thread
            if wait.if_lock is Cause.LOCK:
                parked, start = wait._replace(if_lock=Cause.HELD_LOCK), end - seconds
                tally.add_span(BLOCKED, parked, thread.pid, thread.tid, start, end, -seconds)
                _charge(tally, BLOCKED, wait, waiter, end - seconds, end)

    def _count_run(self, waiter: _Waiter, span: Span, running: Stack | None, tally: Tally) -> None:
        if lock := self._lock_of(waiter):
            # A server may park a thread on a mutex of its own until there is work.
            is_parking = waiter.is_long and self._causes.is_server(waiter.thread.pid)
            lock.is_contended |= lock.has_other_waiters or not is_parking
        self._charge_long_wait(waiter, span.start, tally)
        self._correct_parked(waiter, span.start, tally)
        if waiter.wait and waiter.is_long:  # the end of that wait is in this span
            wait = self._with_kind_of_lock(waiter, span.start)
            waiter.samples.append(_Sample(wait, 0.5, span.end - span.start))
        waiter.wait, waiter.is_long = None, False
        waiter.blocked += span.blocked
        # The kernel does not say which part of the queued time followed a preemption.
        if span.was_woken and not span.was_preempted:
            waiter.queued_after_waking += span.runnable
        else:
            place = Wait(running, Cause.NO_CORE) if running and not span.was_woken else _NO_CORE
            _charge(tally, RUNNABLE, place, waiter, span.start, span.end, span.runnable)
        if (age := span.end - waiter.window_start) >= _WINDOW:
            self._divide_short_waits(waiter, span.end, tally, is_last=age >= _LONGEST_WINDOW)

    def _divide_short_waits(
        self, waiter: _Waiter, end: float, tally: Tally, *, is_last: bool
    ) -> None:
        """Divides the time that a thread spent in short waits among the thread's sampled stacks.

        A short wait is one that ends before the next poll of /proc. If no poll caught the thread in
        such a wait, the time is carried over to the next call. With `is_last`, nothing is carried
        over.
        """
        samples, start = waiter.samples, min(waiter.window_start, end)
        weight = sum(sample.weight for sample in samples)
        short = [sample for sample in samples if sample.most is None]
        left = waiter.blocked
        for sample in samples:
            if sample.most is not None:
                seconds = min(waiter.blocked * sample.weight / weight, sample.most)
                _charge(tally, BLOCKED, sample.wait, waiter, start, end, seconds)
                left -= seconds
        waiter.last_short_waits = short or waiter.last_short_waits
        if is_last and not short:
            short = waiter.last_short_waits or [_Sample(_UNSEEN)]
        for sample in short:
            _charge(tally, BLOCKED, sample.wait, waiter, start, end, left / len(short))
        woken_at = short if len(short) > 1 or not samples else samples
        for sample in woken_at:
            place = Wait(sample.wait.stack, Cause.NO_CORE)
            seconds = waiter.queued_after_waking / len(woken_at)
            _charge(tally, RUNNABLE, place, waiter, start, end, seconds)
        waiter.samples, waiter.blocked = [], 0.0 if short else left
        if woken_at:
            waiter.queued_after_waking = 0.0
        if waiter.blocked + waiter.queued_after_waking < 1e-6:
            waiter.window_start = end

    def _sample_wait(self, waiter: _Waiter, member: WatchedProcess, span: Span) -> None:
        """Samples the stack and the cause of a thread's wait, if the thread is blocked now."""
        thread = waiter.thread
        major_faults, waiter.major_faults = waiter.major_faults, thread.faults.major
        if thread.state == "R" and not span.was_woken:
            return
        text = procfs.read(f"/proc/{thread.pid}/task/{thread.tid}/syscall")
        call = parse_call(thread.tid, text) if text else None
        if call:
            word = LiveStack(thread.tid).word
            word(call.sp)  # copied at once, as the thread may wake
            cause = self._causes.of_call(thread.pid, thread.tid, call)
            stack = member.stack(thread.tid, partial(walk_blocked, thread.tid, call, word))
            may_have_read = call.number != IN_A_FAULT or thread.faults.major > major_faults
            if cause is Cause.UNKNOWN and may_have_read:
                cause = Cause.DISK if call.number == IN_A_FAULT or thread.state == "D" else cause
        elif text is None and thread.state != "R":
            cause, stack = self._causes.of_channel(thread.pid, thread.tid), (CUT,)
            self._explain_refusal(thread.pid)
        else:
            return
        if thread.state in "Tt":
            cause = Cause.STOPPED
        waiter.wait, waiter.call, waiter.since = Wait(stack, cause), call, span.end
        if call and call.number == FUTEX and cause is not Cause.JOIN:
            self._note_lock_user(thread, call.arguments[0])
            waiter.wait = Wait(stack, cause, Cause.LOCK)
            waiter.wait = self._with_kind_of_lock(waiter, span.end)
        waiter.samples.append(_Sample(waiter.wait))

    def _note_lock_user(self, thread: WatchedThread, address: int) -> None:
        if len(self._locks) > _MAX_LOCKS:
            self._locks.clear()
        lock = self._locks.setdefault((thread.pid, address), _Lock(thread.tid))
        lock.has_other_waiters |= lock.first_waiter != thread.tid

    def _lock_of(self, waiter: _Waiter) -> _Lock | None:
        if not (waiter.wait and waiter.wait.if_lock and waiter.call):
            return None
        return self._locks.get((waiter.thread.pid, waiter.call.arguments[0]))

    def _with_kind_of_lock(self, waiter: _Waiter, now: float) -> Wait:
        """Returns a thread's current wait, with its field `if_lock` updated.

        `if_lock` is the cause to report if the wait turns out to be for a lock. Its value is:
        - the cause of the lock holder's own wait, if the holder is waiting for work;
        - `Cause.HELD_LOCK` (the thread is idle), after a long wait on an uncontended lock;
        - `Cause.LOCK` (contention) otherwise.
        """
        wait, call, thread = waiter.wait, waiter.call, waiter.thread
        assert wait
        if not (wait.if_lock and call):
            return wait
        address, kind = call.arguments[0], Cause.LOCK
        lock = self._lock_of(waiter)
        if call.is_glibc_lock:
            if not (lock and lock.is_contended) and now - waiter.since > _PARKED:
                kind = Cause.HELD_LOCK
            owner = int.from_bytes(read_memory(thread.tid, address + _OWNER, 4), "little")
            holder = self._waiters.get(owner)
            if holder and holder.wait and holder.wait.cause in _FOR_WORK:
                kind = holder.wait.cause  # the threads take turns to wait for work
        return wait if kind is wait.if_lock else wait._replace(if_lock=kind)

    def _explain_refusal(self, pid: int) -> None:
        if not self.warnings and (obstacle := yama.obstacle(pid)):
            self.warnings[
                f"{NOTE}ctview cannot read the stacks of waiting threads, so it shows why they "
                f"wait, but no source line: {obstacle}"
            ] = None


def _charge(
    tally: Tally,
    metric: str,
    key: Key,
    waiter: _Waiter,
    start: float,
    end: float,
    seconds: float | None = None,
) -> None:
    seconds = end - start if seconds is None else seconds
    if seconds > 1e-9:
        tally.add_span(metric, key, waiter.thread.pid, waiter.thread.tid, start, end, seconds)
