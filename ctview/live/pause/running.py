"""Chooses the processes to pause, and counts the pauses by stack."""

from __future__ import annotations

from functools import partial
from weakref import WeakKeyDictionary

from ctview.live import yama
from ctview.live.build.commands import belongs_to_a_build
from ctview.live.pause import preemption
from ctview.live.pause.exemptions import checks_for_leaks, is_launcher
from ctview.live.pause.family import Family, Member
from ctview.live.pause.pauser import Pauser
from ctview.live.pause.ptrace import Place
from ctview.live.pause.weights import Weights
from ctview.live.perf.memory import LiveStack, words_of
from ctview.live.perf.tally import CPU, IN_CALLS, IN_FAULTS, Moment, Tally
from ctview.live.perf.unwind import Stack, Unwinder, copied
from ctview.live.processors import HOST
from ctview.model.profile import NOTE

_LEAST_TIME, _LEAST_SHARE = 0.03, 0.02  # seconds, and of the process's CPU time
_ENOUGH_SAMPLES = 100  # for a standard deviation of at most 5 points
_FOR_CALLS = (
    "Time in the kernel is sampled by pausing the program for moments, "
    "as perf events show it only to root"
)
_MISSES_KERNEL = (
    f"{NOTE}Pauses missed too much of the kernel's time to divide it among its callers, "
    "as happens when threads sleep and wake every few microseconds"
)
_UNSUPPORTED = "this kernel lacks /proc/PID/sched or schedstat, without which samples are biased"


class RunningThreads:
    """Samples CPU time by pauses.

    With `calls_only` it adds to perf events just the time in the kernel, where there is much.
    """

    def __init__(self, *, calls_only: bool) -> None:
        self.warnings: dict[str, None] = {}
        self._calls_only, self._pauser = calls_only, Pauser()
        self._is_safe: WeakKeyDictionary[Member, bool] = WeakKeyDictionary()
        self._weights, self._saw_build = Weights(), False
        self._is_closed = False
        self._is_supported = preemption.is_supported()

    def choose(self, family: Family) -> None:
        members = family.members.values()
        self._saw_build |= any(belongs_to_a_build(each.stat.command) for each in members)
        if self._saw_build and not self._calls_only:
            self.warnings["A build's processes are never paused, so they have no samples"] = None
        self._pauser.targets = [] if self._saw_build else list(filter(self._is_wanted, members))
        self._pauser.keep_going()

    def unwind(self, tally: Tally, running_at: dict[int, Stack]) -> None:
        """Unwinds the samples that have come in, and notes their times and each thread's last."""
        while self._pauser.problems:
            self._warn(self._pauser.problems.popleft())
        for _ in range(len(self._pauser.samples)):
            member, tid, pause, usage, time = self._pauser.samples.popleft()
            if self._calls_only:
                self._warn(_FOR_CALLS)
                if pause.place is Place.USER_CODE:  # perf events have its stack
                    self._weights.add((member, tid), (), pause.place, usage)
                    continue
            sp = pause.registers[HOST.registers.sp]
            word = copied(sp, words_of(pause.stack), LiveStack(tid).word)
            stack = member.stack(tid, partial(Unwinder.walk, registers=pause.registers, word=word))
            self._weights.add((member, tid), stack, pause.place, usage)
            moment = Moment(member.stat.pid, tid, time)
            tally.note_time(CPU, stack, usage.before + usage.finishing, moment)
            running_at[tid] = stack

    def count(self, tally: Tally) -> None:
        """Adds the CPU time of the samples that were unwound since the last call."""
        by_stack, tally.kernel_without_stack = self._weights.take()
        for (stack, place), seconds in by_stack.items():
            if not self._calls_only:
                tally.add(CPU, stack, seconds)
            elif place is not Place.USER_CODE:
                tally.add(IN_CALLS if place is Place.SYSTEM_CALL else IN_FAULTS, stack, seconds)
        if tally.kernel_without_stack:
            self._warn(_MISSES_KERNEL)
        if self._is_closed and 0 < self._weights.samples < _ENOUGH_SAMPLES:
            self._warn(
                f"{NOTE}There were under {_ENOUGH_SAMPLES} pauses, so shares of CPU time may be "
                "off by 10 points or more. A longer run gives more"
            )

    def close(self) -> None:
        self._pauser.close()
        self._is_closed = True

    def _is_wanted(self, member: Member) -> bool:
        if member not in self._is_safe:
            if is_launcher(member):
                return False
            reason = yama.obstacle(member.stat.pid) if self._is_supported else _UNSUPPORTED
            if not reason and self._calls_only and not _has_kernel_time(member):
                return False
            member.read_maps(member.stat.pid, 0)
            if not member.process.space.mappings and not reason:
                is_running = member.stat.state == "R" and member.stat.rss  # none while it exits
                if member.stat.own.cpu > _LEAST_TIME and is_running:
                    self._warn(f"{member.stat.command} is not paused: it is setuid or protected")
                return False
            if not reason and checks_for_leaks(member):
                reason = "its LeakSanitizer would fail; set ASAN_OPTIONS=detect_leaks=0"
            if reason:
                self._warn(f"{member.stat.command} is not paused: {reason}")
            self._is_safe[member] = not reason
        return self._is_safe[member]

    def _warn(self, text: str) -> None:
        self.warnings[text] = None


def _has_kernel_time(member: Member) -> bool:
    """Says whether enough of its CPU time is the kernel's to be worth splitting."""
    now, then = member.stat, member.first_stat
    least = max(_LEAST_TIME, _LEAST_SHARE * (now.own.cpu - then.own.cpu))
    return now.system - then.system > least
