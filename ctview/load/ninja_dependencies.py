"""Reads the build.ninja beside a ninja log, to find the critical path and each job's kind."""

import os
from collections.abc import Collection, Sequence
from itertools import pairwise

from ctview.analysis.build.critical_path import critical_path, mark_critical_path
from ctview.model.facts import CRITICAL, KIND, NINJA_LOG, OUTPUT
from ctview.model.profile import Profile
from ctview.toolchain.languages import OBJECTS, is_compiler_input, suffix_of
from ctview.toolchain.ninja import read_dependencies


def add_dependencies(profile: Profile, files: Collection[str]) -> None:
    """Reads build.ninja, and marks the jobs on the build's critical path in the profile.

    `files` has paths of ninja logs. Jobs from other logs are ignored. No job is marked if any job
    is missing from build.ninja, or if the dependencies in build.ninja contradict the jobs' times.
    """
    logged = [unit for unit in profile.units if unit.facts.get(NINJA_LOG) in files]
    jobs = {os.path.normpath(unit.facts[OUTPUT]): unit for unit in logged if OUTPUT in unit.facts}
    latest = {output: unit for output, unit in jobs.items() if unit.start is not None}
    if profile.elapsed is None or not latest:
        return
    needs = read_dependencies(os.path.dirname(logged[0].facts[NINJA_LOG]), jobs)
    for output, job in jobs.items():
        if KIND not in job.facts and output in needs and (kind := _kind(output, needs[output])):
            job.facts[KIND] = kind
    if latest.keys() <= needs.keys():
        mark_critical_path(latest, needs, "ninja")
        path = critical_path(profile)
        if any((first.end or 0) > (then.start or 0) for first, then in pairwise(path)):
            for job in path:
                del job.facts[CRITICAL]


def _kind(output: str, inputs: Sequence[str]) -> str | None:
    if any(suffix_of(path) in OBJECTS for path in inputs):
        return None if suffix_of(output) else "link"
    return None if any(map(is_compiler_input, inputs)) else "tool"
