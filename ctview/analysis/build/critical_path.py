"""Finds the longest chain of jobs in which each needs the one before."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ctview.model.facts import CRITICAL
from ctview.model.profile import Profile, Unit


def critical_path(profile: Profile) -> list[Unit]:
    """Returns the marked jobs, in order. There are none where dependencies are unknown."""
    marked = (unit for unit in profile.units if CRITICAL in unit.facts)
    return sorted(marked, key=lambda unit: (unit.start or 0, unit.end or 0))


def mark_critical_path(
    jobs: Mapping[str, Unit], needs: Mapping[str, Iterable[str]], known_from: str
) -> None:
    """Gives the fact CRITICAL to the jobs of the chain.

    `needs` lists what must be there before each thing is made, and `jobs` the job that made it.
    A thing without a job, such as a phony target, takes no time.
    """
    longest: dict[str, tuple[float, str | None]] = {}  # the chain's length, and the thing before
    entered: set[str] = set()
    stack = list(jobs)
    while stack:
        thing = stack[-1]
        if thing not in entered:
            entered.add(thing)
            stack += (each for each in needs.get(thing, ()) if each not in entered)
        elif stack.pop() not in longest:
            earlier = ((longest[each][0], each) for each in needs.get(thing, ()) if each in longest)
            length, before = max(earlier, default=(0.0, None))
            job = jobs.get(thing)
            longest[thing] = length + (job.duration if job else 0), before
    last = max(jobs, key=lambda each: longest[each][0], default=None)
    while last is not None:
        if last in jobs:
            jobs[last].facts[CRITICAL] = known_from
        last = longest[last][1]
