"""Finds a build's critical path: the longest chain of jobs that depend on one another."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ctview.model.facts import CRITICAL
from ctview.model.profile import Profile, Unit


def critical_path(profile: Profile) -> list[Unit]:
    """Returns the jobs on a build's critical path in order, or [] if dependencies are unknown."""
    marked = (unit for unit in profile.units if CRITICAL in unit.facts)
    return sorted(marked, key=lambda unit: (unit.start or 0, unit.end or 0))


def mark_critical_path(
    jobs: Mapping[str, Unit], needs: Mapping[str, Iterable[str]], known_from: str
) -> None:
    """Finds a build's critical path, and sets `job.facts[CRITICAL] = known_from` for its jobs.

    `jobs` maps each target to the job that built it. `needs` maps each target to its prerequisites.
    `known_from` names the source of `needs`: `ninja`, or `files` if the prerequisites were inferred
    from the files that the jobs read and wrote. A target without a job, such as a phony target,
    takes no time.
    """
    # the chain's length, and the previous target
    longest: dict[str, tuple[float, str | None]] = {}
    entered: set[str] = set()
    stack = list(jobs)
    while stack:
        target = stack[-1]
        if target not in entered:
            entered.add(target)
            stack += (needed for needed in needs.get(target, ()) if needed not in entered)
        elif stack.pop() not in longest:
            earlier = (
                (longest[name][0], name) for name in needs.get(target, ()) if name in longest
            )
            length, before = max(earlier, default=(0.0, None))
            job = jobs.get(target)
            longest[target] = length + (job.duration if job else 0), before
    last = max(jobs, key=lambda name: longest[name][0], default=None)
    while last is not None:
        if last in jobs:
            jobs[last].facts[CRITICAL] = known_from
        last = longest[last][1]
