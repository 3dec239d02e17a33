"""Detects when a build spends much of its time running only one job."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ctview.analysis.build.schedule import Schedule, schedule
from ctview.analysis.build.story import path_caveat, path_steps
from ctview.analysis.findings.commands import in_parallel
from ctview.analysis.findings.compile_costs import time_of
from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.analysis.findings.wording import estimated, listed, named, seconds, title_with
from ctview.model.display import counted, share
from ctview.model.facts import CRITICAL, KIND, MISSED_JOBS
from ctview.model.profile import Profile, Unit

_FEWEST_JOBS = 4
_LEAST_IDLE = 5.0  # seconds
_LEAST_GAIN = 0.75

USE_JOBS = "Independent jobs can run in parallel, if there are idle cores."
ONE_AT_A_TIME = "If the build already has -j, look for dependencies that serialize the jobs."
CHAIN = Advice(
    "Speed up or split {job}, or remove the next job's dependency on it",
    "These jobs wait for each other, so a higher -j gains little.",
)
HELD_BACK = Advice(
    "Start {job} earlier",
    "The critical path does not explain why the other jobs waited. Look for a low -j, a ninja "
    "pool, make's .NOTPARALLEL, or directories that are built one after another.",
)
LONE_JOB = Advice(
    "Split {job}, or start it earlier",
    "More cores cannot shorten a job that runs alone.",
)
LONE_LINK = Advice(
    "Link {job} with -fuse-ld=lld, or with -flto=auto if it uses GCC's LTO",
    "A higher -j cannot shorten a link, but a linker that uses several cores can.",
)


def serial_findings(profile: Profile) -> Iterator[Finding]:
    """Yields a finding if a build ran one job at a time, for lack of -j or due to dependencies."""
    plan = schedule(profile)
    if (
        plan
        and _is_accurate_enough(plan)
        and (finding := _no_parallelism(plan) or _serial_build(plan))
    ):
        yield finding


def _is_accurate_enough(plan: Schedule) -> bool:
    """Returns whether a build's job timings are complete enough to judge its parallelism.

    A recording can miss some jobs, or time only part of them. Returns True if those jobs add up to
    little time.
    """
    doubt = sum(unit.duration for unit in plan.units if "wall" in unit.partial)
    if plan.limit != 1:  # or else no missed job can have run beside another
        doubt += sum(time_of(unit) for unit in plan.profile.units if MISSED_JOBS in unit.facts)
    return doubt <= 0.1 * sum(plan.alone.values())


def _is_one_at_a_time(plan: Schedule) -> bool:
    """Returns whether a build's jobs ran almost entirely one after another.

    Returns True if the overlap between jobs is at most a fifth of the jobs' total time. That total
    excludes the longest job. Otherwise a parallel build with one very long job would look serial.
    """
    longest = max(unit.duration for unit in plan.units)
    return plan.work - plan.busy <= 0.2 * (plan.work - longest)


def _no_parallelism(plan: Schedule) -> Finding | None:
    """Returns a finding if independent build jobs ran one after another, or else None.

    The finding says how much time building with -j could save.
    """
    if not plan.critical or plan.limit not in (None, 1) or not _is_one_at_a_time(plan):
        return None
    gain = plan.elapsed - plan.best_elapsed()
    if gain < max(_LEAST_GAIN, 0.05 * plan.elapsed):
        return None
    title = f"The build ran one job at a time; -j could save up to {share(gain, plan.elapsed)}."
    evidence = (
        f"The jobs took {seconds(plan.elapsed)} one after another, but the critical path takes "
        f"only {seconds(plan.critical_length)}{path_caveat(plan)}: {path_steps(plan)}. At best the "
        f"build would take {estimated(plan.best_elapsed(2))} with 2 jobs at once, and "
        f"{estimated(plan.best_elapsed())} with any number."
    )
    rows = _rows(plan.critical)
    view = "files" if rows else None
    action, saving = in_parallel(plan.profile), Saving(gain, is_elapsed=True)
    return Finding("no-parallelism", title, evidence, USE_JOBS, gain, view, rows, action, saving)


def _serial_build(plan: Schedule) -> Finding | None:
    """Returns a finding if only one job was running for much of a build, or else None.

    The estimated saving is half of the time during which only one job ran.
    """
    profile, alone, length = plan.profile, sum(plan.alone.values()), plan.length
    if len(plan.jobs) < _FEWEST_JOBS or alone < max(_LEAST_IDLE, 0.35 * length):
        return None
    longest = sorted(plan.alone, key=plan.alone.__getitem__, reverse=True)[:10]
    longest = [number for number in longest if plan.alone[number] >= 0.01 * alone]
    names = [profile.units[number].name or "an unnamed job" for number in longest]
    times = [
        f"{named(name)} ({seconds(plan.alone[n])})" for name, n in zip(names, longest, strict=True)
    ]
    evidence = (
        f"For {seconds(alone)} of {seconds(length)}, only one of the build's "
        f"{counted(len(plan.jobs), 'job')} was running. The build never ran more than "
        f"{plan.widest} at once."
    )
    if times:
        evidence += f" These ran alone longest: {listed(times[:3])}."
    if plan.critical:
        evidence += f" The critical path takes {seconds(plan.critical_length)}{path_caveat(plan)}."
    # Without dependencies, a long job among others that ran in turn may only lack -j.
    may_lack_jobs = not plan.critical and plan.limit in (None, 1) and _is_one_at_a_time(plan)
    if longest and plan.alone[longest[0]] >= alone / 2 and not may_lack_jobs:
        part = share(plan.alone[longest[0]], length)
        title = title_with(names[0], "", f" runs alone for {part} of the build.")
        is_needed = not plan.critical or CRITICAL in profile.units[longest[0]].facts
        is_link = profile.units[longest[0]].facts.get(KIND) == "link"
        remedy = LONE_LINK if is_link else LONE_JOB
        remedy = remedy if is_needed else HELD_BACK
    else:
        title = f"The build runs one job at a time for {share(alone, length)} of the time."
        on_path = sum(time for n, time in plan.alone.items() if CRITICAL in profile.units[n].facts)
        remedy = Advice(in_parallel(profile), ONE_AT_A_TIME)
        if plan.critical:
            remedy = CHAIN if on_path >= 0.8 * alone else HELD_BACK
    rows = _rows(profile.units[number] for number in longest)
    view = "files" if rows else None
    action = remedy.action.replace("{job}", named(names[0]) if names else "the longest job")
    saving = Saving(alone / 2, is_upper_bound=False, is_elapsed=True)
    return Finding(
        "serial-build", title, evidence, remedy.why, alone / 2, view, rows, action, saving
    )


def _rows(jobs: Iterable[Unit]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(job.row for job in jobs if job.row is not None))
