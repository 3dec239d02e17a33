"""Finds a build that runs one job at a time for much of its length."""

from __future__ import annotations

from collections.abc import Iterator

from ctview.analysis.build.schedule import schedule
from ctview.analysis.findings import compile_advice as advice
from ctview.analysis.findings.finding import Finding
from ctview.analysis.findings.wording import listed, named, seconds, title_with
from ctview.model.display import counted, share
from ctview.model.profile import Profile

_FEWEST_JOBS = 4
_LEAST_IDLE = 5.0  # seconds


def serial_findings(profile: Profile) -> Iterator[Finding]:
    """Yields a finding if one job often ran alone. Its stake is half of that time."""
    plan = schedule(profile)
    if plan is None or len(plan.jobs) < _FEWEST_JOBS:
        return
    alone, length = sum(plan.alone.values()), plan.length
    if alone < max(_LEAST_IDLE, 0.35 * length):
        return
    longest = sorted(plan.alone, key=plan.alone.__getitem__, reverse=True)[:10]
    longest = [number for number in longest if plan.alone[number] >= 0.01 * alone]
    names = [profile.units[number].name or "an unnamed job" for number in longest]
    times = [
        f"{named(name)} ({seconds(plan.alone[n])})" for name, n in zip(names, longest, strict=True)
    ]
    evidence = (
        f"For {seconds(alone)} of {seconds(length)}, only one of the build's "
        f"{counted(len(plan.jobs), 'job')} was running, and never more than {plan.widest} at once."
    )
    if times:
        evidence += f" Longest alone: {listed(times[:3])}."
    if longest and plan.alone[longest[0]] >= alone / 2:
        part = share(plan.alone[longest[0]], length)
        title = title_with(names[0], "", f" runs alone for {part} of the build.")
        remedy = advice.LONE_JOB
    else:
        title = f"The build runs one job at a time for {share(alone, length)} of its length."
        remedy = advice.ONE_AT_A_TIME
    rows = (profile.units[number].row for number in longest)
    entries = tuple(dict.fromkeys(row for row in rows if row is not None))
    yield Finding(
        "serial-build", title, evidence, remedy, alone / 2, "files" if entries else None, entries
    )
