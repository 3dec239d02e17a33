"""Finds the periods in which a rate, such as page faults per second, was far above normal."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

from ctview.model.costs import known
from ctview.model.timeline import Timeline

_ABOVE_USUAL = 3  # a burst's peak is at least so many times the usual rate
_EDGE = 0.2  # of its height above the usual rate, where a burst begins and ends
_SMALLEST = 0.01  # of the largest burst


class Burst(NamedTuple):
    """A period in which a rate, such as page faults per second, was far above normal.

    `size` is the excess: the count in the period, minus the count expected at the usual rate.
    """

    start: float
    end: float
    size: float


def bursts(timeline: Timeline, name: str, start: float, end: float) -> list[Burst]:
    """Returns the periods between `start` and `end` in which a rate was far above normal.

    `name` is the timeline's series for that rate, such as page faults per second. The largest burst
    comes first.
    """
    times, values = timeline.times, timeline.series.get(name)
    if not values:
        return []
    in_sight = range(bisect_right(times, start), bisect_right(times, end + 1e-6))
    rising = sorted((index for index in in_sight if known(values[index])), key=values.__getitem__)
    if not rising:
        return []
    usual = values[rising[len(rising) // 4]]  # not the median: a burst may fill most of the time
    free, found = set(rising), []
    for peak in reversed(rising):
        if values[peak] <= _ABOVE_USUAL * usual:
            break
        if peak not in free:
            continue
        edge = usual + _EDGE * (values[peak] - usual)
        first = last = peak
        while first - 1 in free and values[first - 1] > edge:
            first -= 1
        while last + 1 in free and values[last + 1] > edge:
            last += 1
        run = range(first, last + 1)
        size = sum((values[i] - usual) * (times[i] - timeline.start_of(i)) for i in run)
        found.append(Burst(timeline.start_of(first), times[last], size))
        # The adjacent samples hold the burst's start and end, and are not bursts themselves.
        free -= {first - 1, *run, last + 1}
    found.sort(key=lambda burst: -burst.size)
    return [burst for burst in found if burst.size >= _SMALLEST * found[0].size]
