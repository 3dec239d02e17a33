"""Samples CPU time by stopping threads with ptrace, in the processes where that is safe."""

from __future__ import annotations

import mmap
import os
import re
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

from ctview.live import procfs, yama
from ctview.live.build.commands import SHELLS, belongs_to_a_build
from ctview.live.pause import preemption
from ctview.live.pause.pauser import Pauser
from ctview.live.pause.ptrace import ThreadMode
from ctview.live.pause.watched_processes import WatchedProcess, WatchedProcesses
from ctview.live.pause.weights import Weights
from ctview.live.perf.memory import LiveStack, words_of
from ctview.live.perf.tally import CPU, IN_CALLS, IN_FAULTS, Moment, Tally
from ctview.live.perf.unwind import Stack, Unwinder, stack_copy_reader
from ctview.live.processors import HOST
from ctview.model.profile import NOTE

_MIN_SECONDS, _MIN_SHARE = 0.03, 0.02  # seconds, and of the process's CPU time
_ENOUGH_SAMPLES = 100  # for a standard deviation of at most 5 points
_KERNEL_BY_PAUSES = (
    "Time in the kernel is sampled by pausing the program briefly, "
    "because perf events report that time only to root"
)
_MISSES_KERNEL = (
    f"{NOTE}Kernel time is not split by calling function. ctview samples that time by briefly "
    "pausing threads, and the pauses missed too much of it. This happens when threads sleep and "
    "wake every few microseconds"
)
_UNSUPPORTED = "unbiased samples need /proc/PID/sched and schedstat, which this kernel lacks"
_SANITIZER = re.compile(r"lib(hwasan|[al]san|clang_rt\.(hwasan|[al]san))[-.]")
_NEEDS_SANITIZER = re.compile(b"\0" + _SANITIZER.pattern.encode())
_LEAK_CHECKER = b"LeakSanitizer has encountered a fatal error"


class RunningThreads:
    """Samples the CPU time of running threads by pausing them with ptrace.

    Set `calls_only` if perf events already sample user code. This class then samples only kernel
    time, and skips processes that spend little time in the kernel.
    """

    def __init__(self, *, calls_only: bool) -> None:
        self.warnings: dict[str, None] = {}
        self._calls_only, self._pauser = calls_only, Pauser()
        self._is_safe: WeakKeyDictionary[WatchedProcess, bool] = WeakKeyDictionary()
        self._weights, self._saw_build = Weights(), False
        self._is_closed = False
        self._is_supported = preemption.is_supported()

    def choose(self, family: WatchedProcesses) -> None:
        members = family.members.values()
        self._saw_build |= any(belongs_to_a_build(member.stat.command) for member in members)
        if self._saw_build and not self._calls_only:
            self.warnings[
                "ctview never pauses a build's processes to sample their stacks, so the profile "
                "has no such samples for them"
            ] = None
        self._pauser.targets = [] if self._saw_build else list(filter(self._is_wanted, members))
        self._pauser.keep_going()

    def unwind(self, tally: Tally, running_at: dict[int, Stack]) -> None:
        """Unwinds the stacks that were copied during ptrace stops since the last call.

        Records the time of each sample in `tally`, the batch of costs that will next be written to
        the profile. Stores each thread's latest stack in `running_at`, by thread id.
        """
        while self._pauser.problems:
            self._warn(self._pauser.problems.popleft())
        for _ in range(len(self._pauser.samples)):
            member, tid, pause, usage, time = self._pauser.samples.popleft()
            if self._calls_only:
                self._warn(_KERNEL_BY_PAUSES)
                if pause.place is ThreadMode.USER_CODE:  # perf events have its stack
                    self._weights.add((member, tid), (), pause.place, usage)
                    continue
            sp = pause.registers[HOST.registers.sp]
            word = stack_copy_reader(sp, words_of(pause.stack), LiveStack(tid).word)
            stack = member.stack(tid, partial(Unwinder.walk, registers=pause.registers, word=word))
            self._weights.add((member, tid), stack, pause.place, usage)
            moment = Moment(member.stat.pid, tid, time)
            tally.note_time(CPU, stack, usage.before + usage.finishing, moment)
            running_at[tid] = stack

    def count(self, tally: Tally) -> None:
        """Adds to `tally` the CPU time of the samples that were unwound since the last call."""
        by_stack, tally.kernel_without_stack = self._weights.take()
        for (stack, place), seconds in by_stack.items():
            if not self._calls_only:
                tally.add(CPU, stack, seconds)
            elif place is not ThreadMode.USER_CODE:
                label = IN_CALLS if place is ThreadMode.SYSTEM_CALL else IN_FAULTS
                tally.add(label, stack, seconds)
        if tally.kernel_without_stack:
            self._warn(_MISSES_KERNEL)
        if self._is_closed and 0 < self._weights.samples < _ENOUGH_SAMPLES:
            self._warn(
                f"{NOTE}Fewer than {_ENOUGH_SAMPLES} samples were taken by pausing the program, so "
                "percentages of CPU time may be off by 10 points or more. A longer run gives more "
                "samples"
            )

    def close(self) -> None:
        self._pauser.close()
        self._is_closed = True

    def _is_wanted(self, member: WatchedProcess) -> bool:
        if member not in self._is_safe:
            if is_launcher(member):
                return False
            reason = yama.obstacle(member.stat.pid) if self._is_supported else _UNSUPPORTED
            if not reason and self._calls_only and not _has_kernel_time(member):
                return False
            member.read_maps(member.stat.pid, 0)
            if not member.process.space.mappings and not reason:
                is_running = member.stat.state == "R" and member.stat.rss  # none while it exits
                if member.stat.own.cpu > _MIN_SECONDS and is_running:
                    name = member.stat.command
                    self._warn(
                        f"{name} is not paused for sampling: it is setuid or protected against "
                        "tracing, so ctview cannot read its memory"
                    )
                return False
            if not reason and checks_for_leaks(member):
                reason = "ptrace would make its LeakSanitizer fail; set ASAN_OPTIONS=detect_leaks=0"
            if reason:
                self._warn(f"{member.stat.command} is not paused for sampling: {reason}")
            self._is_safe[member] = not reason
        return self._is_safe[member]

    def _warn(self, text: str) -> None:
        self.warnings[text] = None


def _has_kernel_time(member: WatchedProcess) -> bool:
    """Returns whether a process has spent enough time in the kernel to be worth sampling there."""
    now, then = member.stat, member.first_stat
    least = max(_MIN_SECONDS, _MIN_SHARE * (now.own.cpu - then.own.cpu))
    return now.system - then.system > least


def is_launcher(member: WatchedProcess) -> bool:
    """Returns whether a process is a shell, which must not be sampled with ptrace.

    Shells call exec often, and a setuid program loses its privileges if it is executed while
    traced.
    """
    with suppress(OSError):  # a script's process has the script's name
        return os.path.basename(os.readlink(f"/proc/{member.stat.pid}/exe")) in SHELLS
    return member.stat.command in SHELLS


def checks_for_leaks(member: WatchedProcess) -> bool:
    """Returns whether a process uses LeakSanitizer, and so must not be sampled with ptrace.

    At exit, LeakSanitizer traces all threads itself, and fails if ctview is tracing one.
    """
    pid = member.stat.pid
    if b"detect_leaks=0" in (procfs.read(f"/proc/{pid}/environ") or b""):
        return False
    for mapping in member.process.space.mappings:
        if _SANITIZER.match(os.path.basename(mapping.name)):
            return True
    with (
        suppress(OSError, ValueError),
        open(f"/proc/{pid}/exe", "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as program,
    ):
        # Clang links it statically; GCC's library may be needed, but not loaded yet.
        return program.find(_LEAK_CHECKER) >= 0 or bool(_NEEDS_SANITIZER.search(program))
    return False
