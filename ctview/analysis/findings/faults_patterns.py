"""Recognises patterns in a process's faults: growth, reuse, reading a file and bursts."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from statistics import median

from ctview.analysis.findings.faults_steps import Step, coarser, span, steps_of
from ctview.model.costs import known
from ctview.model.faults import LEAST_MAJOR_FAULTS
from ctview.model.timeline import PAGE_SIZE, RSS, RSS_ANON, Timeline

MIB = 1 << 20
_STEP_SECONDS = 0.4
_BUSY_RATE = 500  # minor faults a second; below it they cost a few thousandths of a core
_MAJOR_RATE = 5
_MANY_MAJOR, _MUCH_READ = 500, 64 * MIB  # more than starting a program usually takes
_START_UP_SECONDS = 5.5
_SMALL_BURST = range(8, 2001)


class FaultPatterns:
    """The steps of one timeline that fit each pattern. A list is empty unless its pattern lasts."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        size = timeline.facts.get(PAGE_SIZE, "")
        self.page = int(size) or 4096 if size.isdecimal() else 4096
        self._fine = steps_of(timeline)
        self._steps = coarser(self._fine, _STEP_SECONDS)
        measured = [step for step in self._steps if known(step.gained)]
        self._end = max((step.end for step in measured if step.length >= _STEP_SECONDS), default=0)

        rising, given_back = self._rises(measured)
        others = [step for step in measured if not self._is_rising(step)]
        reading = [step for step in others if self._explains(step.file_gained, step)]
        # A sample can catch a file between two mappings, so a small rise is not yet a pass.
        self.reading = self._lasting(reading, [step.file_gained for step in reading], 64 * MIB)
        taken = {step.index for step in self.reading}
        reused = [step for step in others if step.index not in taken]
        reused = sorted(reused + given_back, key=lambda step: step.end)

        self.growth = self._lasting(rising, [step.gained for step in rising], 8 * MIB)
        reused = [step for step in reused if step.minor >= _BUSY_RATE * step.length]
        self.bursts = self._bursts()
        if self.bursts and all(step.minor < _SMALL_BURST.stop for step in reused):
            reused = []  # they are the bursts
        self.reuse = self._lasting(reused, [step.minor for step in reused], 2000)
        self.major = self._major()

    def level(self, name: str, steps: list[Step]) -> float | None:
        """Returns the median of a size over some steps.

        Thinned ones count only as a last resort.
        """
        column = self.timeline.series.get(name)
        exact = [step for step in steps if not step.is_thinned] or steps
        values = [column[step.index] for step in exact] if column else []
        return median(values) if (values := [*filter(known, values)]) else None

    def major_bursts(self) -> list[Step]:
        """Returns the steps with major faults, joined wherever no quiet time parts them."""
        bursts: list[Step] = []
        for step in self.major:
            if bursts and not _is_pause(bursts[-1], step.start - bursts[-1].end):
                bursts[-1] = bursts[-1].extended(replace(step, length=step.end - bursts[-1].end))
            else:
                bursts.append(step)
        return bursts

    def _major(self) -> list[Step]:
        """Returns the steps with major faults, if those are many or go on for long."""
        busy = [step for step in self._steps if step.major >= _MAJOR_RATE * step.length]
        steps = _without_trickle(
            [
                step
                for step in self._fine
                if step.length > 0 and step.major >= _MAJOR_RATE * step.length
            ]
        )
        faults = sum(step.major for step in steps)
        read = sum(step.read - step.call_bytes for step in steps if step.read > step.call_bytes)
        if faults >= _MANY_MAJOR or (faults >= LEAST_MAJOR_FAULTS and read >= _MUCH_READ):
            return steps
        lasts = self._lasting(busy, [step.major for step in busy], LEAST_MAJOR_FAULTS)
        return steps if lasts else []

    def rise_beneath(self, steps: list[Step]) -> float:
        """Returns by how much memory rose during some churn, or 0 unless it rose throughout."""
        name = RSS_ANON if RSS_ANON in self.timeline.series else RSS
        third = len(steps) // 3
        parts = steps[:third], steps[third:-third], steps[-third:]
        first, middle, last = (self.level(name, part) or 0 for part in parts)
        is_steady = third >= 2 and min(middle - first, last - middle) >= max(4 * MIB, 0.1 * first)
        return max(sum(step.gained for step in steps), last - first) if is_steady else 0

    def _bursts(self) -> list[Step]:
        """Returns small, similar, isolated bursts at flat RSS. Thinned history cannot show them."""
        steps = [step for step in self._fine if not step.is_thinned]
        loud: list[Step] = []
        for is_loud, group in groupby(steps, key=lambda step: step.minor >= _SMALL_BURST.start):
            if is_loud:
                burst, *rest = group
                for step in rest:
                    burst = burst.extended(step)
                loud.append(burst)
        small = [each for each in loud if self._is_small_and_flat(each)]
        quiet = sum(step.minor < _SMALL_BURST.start for step in steps)
        if not small or quiet < (len(steps) - 1) / 2 or 2 * len(small) < len(loud):
            return []
        usual = median(each.minor for each in small)
        alike = [each for each in small if abs(each.minor - usual) <= 0.25 * usual]
        if len(alike) >= 2 and 3 * len(alike) >= 2 * len(small):
            return alike if any(known(each.gained) for each in alike) else []
        # A short watch has room for only one. It counts if RSS did not move at all.
        is_lone = len(small) == 1 and small[0].gained == 0 and small[0].minor >= 16 and quiet > 0
        return small if is_lone and span(self._fine) <= 6.5 else []

    def _is_small_and_flat(self, burst: Step) -> bool:
        moved = self._explains(abs(burst.gained), burst) or self._explains(burst.file_gained, burst)
        return round(burst.minor) in _SMALL_BURST and not (moved or burst.has_forked)

    def _explains(self, size: float, step: Step) -> bool:
        """Says whether so many new bytes account for most of the step's minor faults."""
        return step.minor > 0 and size >= 0.5 * step.minor * self.page

    def _is_rising(self, step: Step) -> bool:
        return self._explains(step.gained, step)

    def _rises(self, steps: list[Step]) -> tuple[list[Step], list[Step]]:
        """Splits the rising steps into lasting growth and rises that are given back."""
        teeth: list[list[Step]] = []
        run: list[Step] = []
        gained = lost = 0.0
        for step in steps:
            if self._is_rising(step):
                run.append(step)
                gained += step.gained
            elif run:
                lost = max(lost - step.gained, 0)
                if lost >= 0.75 * gained:
                    teeth.append(run)
                    run, gained, lost = [], 0.0, 0.0
        given_back = [step for tooth in teeth for step in tooth]
        if len(teeth) >= 2 or (teeth and run):
            usual = median(sum(step.gained for step in tooth) for tooth in teeth)
            return (run, given_back) if gained > 2 * usual else ([], given_back + run)
        return given_back + run, []

    def _lasting(self, steps: list[Step], amounts: list[float], least: float) -> list[Step]:
        """Returns the steps, or none if they are a one-off or only a start-up."""
        if len(steps) < 2 or sum(amounts) < least:
            return []
        start = self._steps[0].end - self._steps[0].length
        last = steps[-1].end - start
        if last <= _START_UP_SECONDS and self._steps[-1].end - start >= 2 * last:
            return []
        # One event can straddle two samples, so leave out the two largest and see what remains.
        by_size = sorted(amounts)
        if span(steps) >= 2.5 and sum(by_size[:-2]) >= min(0.1 * sum(amounts), least):
            return steps
        goes_on = steps[-1].end >= self._end and span(steps) >= 0.6 * (self._end - start)
        is_even = by_size[-2] >= by_size[-1] / 3
        return steps if goes_on and is_even and span(steps) >= 1.5 else []


def _is_pause(burst: Step, gap: float) -> bool:
    """Says whether a gap after a burst is too long to be chance at the burst's rate."""
    return gap >= _STEP_SECONDS and gap * burst.major / burst.length >= 20


def _without_trickle(steps: list[Step]) -> list[Step]:
    """Leaves out slow steps that would join bursts, as long as they have few of the faults."""
    faults = sum(step.major for step in steps)
    peak = max((step.major / step.length for step in steps), default=0)
    for share in (0.05, 0.005):
        fast = [step for step in steps if step.major >= share * peak * step.length]
        if sum(step.major for step in fast) >= 0.95 * faults:
            return fast
    return steps
