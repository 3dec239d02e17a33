"""Writes sampled costs into the profile, so that they add up to the kernel's exact totals."""

from __future__ import annotations

import math
import mmap
import time
from collections import defaultdict
from collections.abc import Mapping
from enum import Enum, auto
from functools import cache
from typing import Generic, TypeVar

from ctview.live.perf.rows import NOTES, SampleRows
from ctview.live.perf.tally import CPU, IN_CALLS, IN_FAULTS, MAJOR, MINOR, WAITING, Tally
from ctview.live.perf.unwind import Stack
from ctview.live.processors import HOST
from ctview.model.activity import RESIDENT, RESIDENT_GROWTH
from ctview.model.builder import ProfileBuilder
from ctview.model.display import as_text
from ctview.model.facts import ESTIMATED
from ctview.model.profile import NOTE
from ctview.model.slice_log import LogContext
from ctview.model.unplaced import (
    ALLOW_KERNEL_SAMPLES,
    EITHER,
    KERNEL,
    NOT_SAMPLED,
    SPLIT_WITHOUT_PAUSES,
    SYSTEM_CALLS,
    UNPLACED,
)

_SYSCTL = f"`{ALLOW_KERNEL_SAMPLES}`"
_SPLIT = f"To split the kernel's time by caller, use --pause, or first run {_SYSCTL}."
_SPLIT_FURTHER = (
    f"To split all of the kernel's time by caller, run {_SYSCTL}, and then profile again."
)
_NO_FAULTS = (
    f"{NOTE}Sampling by pausing threads measures the CPU time of page faults, but cannot count "
    "the faults of each function and line. Counting them needs perf events"
)
_TICK_NOISE = 0.1  # seconds, in one second of CPU time; it grows with the square root
_METRICS = (MINOR, MAJOR, CPU)
_FAULT_COSTS = {MINOR: 1, MAJOR: 10}  # in CPU time, as multiples of a minor fault
_Key = TypeVar("_Key")
_FAULT_COST_LEEWAY = 2  # a program's faults may cost this many times as much, as those in files do
_MEASURED_PAGES = 256  # too few for a huge page


class Method(Enum):
    """The sampling method: perf events with or without kernel samples, or ptrace pauses."""

    USER_EVENTS = auto()  # perf events that see no time in the kernel
    ALL_EVENTS = auto()
    PAUSES = auto()


class _Balance(Generic[_Key]):
    """Keeps the sum of one metric's samples from exceeding the kernel's exact total for it.

    Samples in excess of the total are held back until the total catches up.
    """

    def __init__(self, whole: bool) -> None:
        self._whole = whole
        self._waiting: defaultdict[_Key, float] = defaultdict(float)
        self.written = self.missing = 0.0

    def take(
        self, samples: Mapping[_Key, float], scale: float | None, most: float
    ) -> dict[_Key, float]:
        """Adds new samples, and returns the costs that can now be written to the profile.

        `samples` and the result map a stack, or the name of a memory mapping, to a cost. `most` is
        the kernel's exact total so far. The sum of all returned costs, over all calls, never
        exceeds `most`. Any excess is kept for a later call.

        Each sample's cost is multiplied by `scale`. If `scale` is None, the costs are scaled up so
        that they add up to the increase in `most`.
        """
        if scale is None:
            new = most - self.written - self.missing - sum(self._waiting.values())
            scale = max(1.0, new / (sum(samples.values()) or 1))
        for key, weight in samples.items():
            self._waiting[key] += weight * scale
        share = min(1.0, max(0.0, most - self.written) / (sum(self._waiting.values()) or 1))
        due, owed, paid = {}, 0.0, 0.0
        for key, weight in self._waiting.items():
            owed += weight * share
            amount = math.floor(owed + 1e-6) - paid if self._whole else weight * share
            if amount > 0:
                due[key] = amount
                paid += amount
        left = ((key, weight - due.get(key, 0)) for key, weight in self._waiting.items())
        self._waiting = defaultdict(float, {key: rest for key, rest in left if rest > 1e-6})
        self.written += paid
        self.missing = max(0.0, most - self.written)
        return due


class Reconciler:
    def __init__(self, builder: ProfileBuilder, unit: int, context: LogContext) -> None:
        self._builder, self._unit = builder, unit
        self.rows = SampleRows(builder, unit, context)
        self._stacks = {metric: _Balance[Stack](metric != CPU) for metric in _METRICS}
        self._mappings = {metric: _Balance[str](True) for metric in _METRICS[:2]}
        self._landed: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._shown: defaultdict[tuple[str, str, str], float] = defaultdict(float)
        self._paused_kernel, self._fault_time = _Balance[Stack](False), _Balance[Stack](False)
        self._has_lost, self._kernel_without_stack = False, 0.0
        self.totals: defaultdict[str, float] = defaultdict(float)  # that only samples give

    def write(
        self,
        tally: Tally,
        counted: Mapping[str, float],
        exact: Mapping[str, float],
        *,
        has_gaps: bool,
        is_last: bool,
        method: Method = Method.USER_EVENTS,
        may_pause: bool = False,
    ) -> None:
        """Writes a batch of samples into the profile, plus rows for the costs that were not
        sampled.

        - `counted` has the total page faults in user space, by metric.
        - `exact` has the kernel's totals by metric, which also include faults in kernel mode.
        - `has_gaps` says that some threads or samples were missed.
        - `is_last` marks the final batch. Earlier batches postpone small changes.
        - `may_pause` says that sampling with ptrace is enabled.
        """
        self._has_lost |= tally.overflowed
        if method is Method.PAUSES:
            self._builder.warn(_NO_FAULTS)
        if method is not Method.ALL_EVENTS:
            remedy = _SPLIT_FURTHER if may_pause else _SPLIT
            if not HOST.stopped_thread:
                remedy = SPLIT_WITHOUT_PAUSES
            for name in (KERNEL, EITHER):
                self.rows.notes[name] = f"{NOTES[name]} {remedy}"
        if method is Method.PAUSES or IN_CALLS in tally.stacks or IN_FAULTS in tally.stacks:
            self._mark_estimated(CPU)
        if tally.thinned or tally.overflowed:
            self._mark_estimated(MINOR)
            self._builder.warn(
                f"{NOTE}Samples were thinned out (only some were kept) or lost, because they "
                "arrived too fast. The totals are exact, but the figures for functions, lines and "
                "memory mappings are scaled estimates"
            )
        self.rows.log_times(tally)
        for metric, costs in tally.spans.items():
            self.rows.charge(metric, costs)
            if metric in (WAITING, RESIDENT):
                self.totals[metric] += sum(costs.values())
        if RESIDENT in tally.spans:
            self._mark_estimated(RESIDENT)
            self._mark_estimated(RESIDENT_GROWTH)
        for metric, account in self._stacks.items():
            if method is Method.PAUSES and metric != CPU:
                continue  # pauses sample time, and faults differ too much in how long they take
            total = exact.get(metric, math.inf)
            scale: float | None
            if metric == CPU:
                most = total - self._kernel_written
                scale = 1 + tally.lost / max(1, tally.received)
            else:
                most, scale = min(total, counted.get(metric, 0)), None if tally.overflowed else 1
            self._add(metric, account.take(tally.stacks.get(metric, {}), scale, most))
            rest = dict.fromkeys(UNPLACED, 0.0)
            if metric == CPU and method is Method.USER_EVENTS:
                if metric in exact:
                    unplaced = self._split_kernel(tally, self._kernel_written + account.missing)
                    rest[NOT_SAMPLED] = min(_missed_user_time(exact, account.written), unplaced)
                    unplaced -= rest[NOT_SAMPLED]
                    rest[EITHER if has_gaps or self._has_lost else KERNEL] = unplaced
            elif metric == CPU:
                self._kernel_without_stack += tally.kernel_without_stack
                missing = account.missing if metric in exact else 0
                rest[KERNEL] = min(self._kernel_without_stack, missing)
                rest[NOT_SAMPLED] = missing - rest[KERNEL]
            else:
                rest[NOT_SAMPLED] = account.missing
                rest[EITHER if has_gaps else SYSTEM_CALLS] = exact.get(metric, most) - most
                landed = self._mappings[metric].take(tally.mappings.get(metric, {}), scale, most)
                for name, value in landed.items():
                    self._landed[metric, as_text(name)] += value
                self._landed.update({(metric, name): value for name, value in rest.items()})
                self._landed[metric, NOT_SAMPLED] = self._mappings[metric].missing  # rounded apart
            for name, value in rest.items():
                if change := self._change("functions", name, metric, value, 0):
                    entry = self.rows.entry("functions", name)
                    self._builder.add_stack([entry], self._unit, change)
        for (metric, name), value in self._landed.items():
            # The builder keeps each addition, so small ones wait: memory stays flat over days.
            if change := self._change("mappings", name, metric, value, 0 if is_last else 0.002):
                entry = self.rows.entry("mappings", name)
                self._builder.add(entry, self._unit, own=change, total=change)

    @property
    def _kernel_written(self) -> float:
        return self._paused_kernel.written + self._fault_time.written

    def _split_kernel(self, tally: Tally, seconds: float) -> float:
        """Divides CPU time in the kernel among the stacks that caused it.

        `seconds` is the total kernel time so far. Each stack's share is estimated from the ptrace
        samples and page fault counts in `tally`. Returns the seconds for which no stack is known.
        """
        paused = _kernel_time_by_pauses(tally)
        self._add(CPU, self._paused_kernel.take(paused, 1, seconds - self._fault_time.written))
        faults = _fault_time_by_counts(tally)
        unpaused = {stack: cost for stack, cost in faults.items() if stack not in paused}
        left = seconds - self._paused_kernel.written
        self._add(CPU, self._fault_time.take(unpaused, _FAULT_COST_LEEWAY, left))
        seconds_per_fault = {metric: ratio * fault_cost() for metric, ratio in _FAULT_COSTS.items()}
        self.rows.log_fault_time(tally, seconds_per_fault)
        return self._fault_time.missing

    def _mark_estimated(self, metric: str) -> None:
        facts = self._builder.unit(self._unit).facts
        facts[ESTIMATED] = " ".join(sorted({*facts.get(ESTIMATED, "").split(), metric}))

    def _add(self, metric: str, stacks: Mapping[Stack, float]) -> None:
        self.rows.charge(metric, stacks)
        for stack, value in stacks.items():
            self.rows.namer.charge_instructions(stack, metric, value)

    def _change(
        self, view: str, name: str, metric: str, value: float, least: float
    ) -> dict[str, float]:
        """Returns `{metric: amount}`, where adding `amount` brings a profile row up to `value`.

        The row is `name` in the table `view`. `least` is a relative threshold: if the amount is at
        most `least * value` in size, the result is an empty dictionary.
        """
        change = value - self._shown[view, name, metric]
        if abs(change) <= least * value:
            return {}
        self._shown[view, name, metric] = value
        return {metric: change}


def _missed_user_time(exact: Mapping[str, float], sampled: float) -> float:
    """Returns the user CPU seconds without samples, such as those of very short-lived threads.

    The kernel measures user time in clock ticks, so a small difference is noise and gives 0.
    """
    missed = exact.get("user", 0.0) - sampled
    return missed if missed > _TICK_NOISE * math.sqrt(exact[CPU]) + 0.05 * exact[CPU] else 0.0


def _kernel_time_by_pauses(tally: Tally) -> dict[Stack, float]:
    """Returns the CPU seconds in the kernel for each stack, as sampled by pausing threads."""
    seconds = defaultdict(float, tally.stacks.get(IN_CALLS, {}))
    in_user_code: Mapping[Stack, float] = tally.stacks.get(CPU, {})
    for stack, in_faults in tally.stacks.get(IN_FAULTS, {}).items():
        # A `rep` instruction looks like a page fault, but perf events have counted its time.
        seconds[stack] += max(0.0, in_faults - in_user_code.get(stack, 0))
    return seconds


def _fault_time_by_counts(tally: Tally) -> dict[Stack, float]:
    """Estimates the kernel's CPU seconds for each stack from the stack's number of page faults."""
    seconds = defaultdict[Stack, float](float)
    for metric, factor in _FAULT_COSTS.items():
        for stack, faults in tally.stacks.get(metric, {}).items():
            seconds[stack] += faults * factor * fault_cost()
    return seconds


@cache
def fault_cost() -> float:
    """Returns the measured CPU seconds that the kernel needs to fault in one page and free it."""
    # The first runs can be slow, while a virtual machine's host allocates the memory.
    return min(_measure_fault_cost() for _ in range(4))


def _measure_fault_cost() -> float:
    before = time.thread_time()
    with mmap.mmap(-1, _MEASURED_PAGES * mmap.PAGESIZE, mmap.MAP_PRIVATE) as memory:
        memory[:: mmap.PAGESIZE] = bytes(_MEASURED_PAGES)
    return (time.thread_time() - before) / _MEASURED_PAGES
