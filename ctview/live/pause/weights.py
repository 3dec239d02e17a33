"""Divides each thread's CPU time among the stacks at which ptrace sampled the thread."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from math import sqrt
from typing import NamedTuple

from ctview.live.pause.ptrace import ThreadMode
from ctview.live.perf.unwind import Stack

_GROUP = 16  # consecutive samples of a thread that get equal weights
_TOLERANCE = 0.15  # of the CPU time, by which samples may understate the kernel's
_UNSEEN_IN_SWITCH = 2.5e-6  # seconds of a context switch in which no timer can preempt the thread


class Usage(NamedTuple):
    """The CPU seconds that a thread used between its previous ptrace stop and the current stop."""

    before: float  # until it was preempted
    finishing: float  # from then on, in the call or fault that it was in
    system: float  # the part of both that the kernel counts as its own
    switches: int = 0


class Weights:
    """Collects samples of paused threads, and converts them to CPU seconds for each stack."""

    def __init__(self) -> None:
        self._groups = defaultdict[Hashable, list[tuple[Stack, ThreadMode, Usage]]](list)
        self._seconds: defaultdict[tuple[Stack, ThreadMode], float] = defaultdict(float)
        self.samples = self._switches = 0
        self._cpu = self._system = self._sampled_in_kernel = 0.0

    def add(self, thread: Hashable, stack: Stack, place: ThreadMode, usage: Usage) -> None:
        self._groups[thread].append((stack, place, usage))
        if len(self._groups[thread]) >= _GROUP:
            self._weigh(thread)

    @property
    def misses_kernel(self) -> bool:
        """Whether the ptrace samples are too incomplete to divide kernel time among stacks.

        There are two possible reasons:
        - Threads switch every few microseconds.
        - The share of samples in the kernel is far below the measured share of system time.
        """
        if self._switches * _UNSEEN_IN_SWITCH > _TOLERANCE * self._cpu:
            return True
        noise = 1.5 / sqrt(self.samples or 1)  # at least three standard deviations
        return self._system - self._sampled_in_kernel > (_TOLERANCE + noise) * self._cpu

    def take(self) -> tuple[dict[tuple[Stack, ThreadMode], float], float]:
        """Returns the CPU seconds sampled since the last call, and starts a new sum.

        The result is a pair. The first item maps a stack and a mode (user code, system call or page
        fault) to seconds. The second item is the seconds in the kernel that cannot be attributed to
        any stack.
        """
        for thread in list(self._groups):
            self._weigh(thread)
        seconds, self._seconds = self._seconds, defaultdict(float)
        if not self.misses_kernel:
            return seconds, 0
        user_time = max(self._cpu - self._system, 0)
        sampled_user_time = self._cpu - self._sampled_in_kernel
        scale = user_time / sampled_user_time if sampled_user_time > user_time else 1
        kept = {
            key: value * scale for key, value in seconds.items() if key[1] is ThreadMode.USER_CODE
        }
        return kept, sum(seconds.values()) - sum(kept.values())

    def _weigh(self, thread: Hashable) -> None:
        """Divides a thread's recent CPU time equally among the samples taken in that time.

        Weighting each sample by the CPU time since the previous one would be biased: the longer
        that interval, the more likely it is to end in a long system call.
        """
        group = self._groups.pop(thread)
        mean = sum(usage.before for _, _, usage in group) / len(group)
        for stack, place, usage in group:
            seconds = mean + usage.finishing
            self._seconds[stack, place] += seconds
            self.samples += 1
            self._switches += usage.switches
            self._cpu += seconds
            self._system += usage.system
            if place is not ThreadMode.USER_CODE:
                self._sampled_in_kernel += seconds
