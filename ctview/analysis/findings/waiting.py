"""Finds a run that was asleep or blocked for most of its time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ctview.analysis.findings.finding import Finding, Saving
from ctview.analysis.findings.wording import estimated, listed, named, seconds
from ctview.model.activity import BLOCKED, WAITS
from ctview.model.display import share
from ctview.model.profile import Profile
from ctview.model.wait_causes import Cause, cause_of

_LEAST_SHARE, _LEAST_TIME = 0.5, 0.2  # of the run, and in seconds
_ADVICE = (
    "Faster code will not shorten the time spent waiting. To see the callers that wait, use "
    "--metric waiting."
)


def waiting_findings(profile: Profile) -> Iterator[Finding]:
    """Yields a finding if a program spent at least half of its run with every thread blocked."""
    run = sum(unit.duration for unit in profile.units)
    waiting = min(profile.total.get("waiting", 0.0), run)
    if waiting < max(_LEAST_TIME, _LEAST_SHARE * run):
        return
    blocked = _blocked_by_cause(profile)
    is_idle = profile.elapsed is None or blocked[Cause.REQUESTS] >= waiting / 2
    if is_idle and blocked[Cause.DISK] < waiting / 2:
        return  # waiting is normal for a server, or for a process that ctview attached to
    view, rows = _places(profile, waiting)
    names, own = profile.entries.name, profile.entries.costs.own.get("waiting")
    places = [f"{named(names[row])} ({share(own[row], waiting)})" for row in rows if own]
    preposition = "at" if view == "lines" else "in"
    place = f" {preposition} {named(names[rows[0]])}" if rows else ""
    if rows and (cause := _cause_at(profile, names[rows[0]])):
        place += f" ({cause})"
    yield Finding(
        "mostly-waiting",
        f"The program was asleep or blocked for {share(waiting, run)} of the time.",
        f"No thread could run for about {estimated(waiting)} of {seconds(run)}."
        + (f" It waited {preposition} {listed(places)}." if places else ""),
        _ADVICE,
        waiting,
        view,
        rows,
        f"Shorten the wait{place}, or do other work during it",
        Saving(waiting, is_elapsed=True),
    )


def _blocked_by_cause(profile: Profile, place: str | None = None) -> defaultdict[Cause, float]:
    """Returns the seconds that threads were blocked, by cause, such as a lock or the disk.

    If `place` names a source line or function, only the waits there count.
    """
    entries, seconds_by_cause = profile.entries, defaultdict[Cause, float](float)
    for row in profile.views.get(WAITS, ()):
        name = entries.name[row]
        if place is None or name.endswith(f" {place}"):
            seconds_by_cause[cause_of(name)] += entries.costs.own_at(row).get(BLOCKED, 0)
    return seconds_by_cause


def _cause_at(profile: Profile, place: str) -> Cause | None:
    """Returns what threads mostly wait for at a line or function, or None if that is unclear."""
    blocked = _blocked_by_cause(profile, place)
    for cause, time in blocked.items():
        if time > sum(blocked.values()) / 2 and cause is not Cause.UNKNOWN:
            return cause
    return None


def _places(profile: Profile, waiting: float) -> tuple[str | None, tuple[int, ...]]:
    """Finds the source lines, or else the functions, where the program waits longest.

    Returns the table's name ("lines" or "functions") and up to three indexes in `profile.entries`.
    `waiting` is the total wait in seconds. Returns (None, ()) if neither table accounts for half of
    that total.
    """
    names, own = profile.entries.name, profile.entries.costs.own.get("waiting")
    for view in ("lines", "functions"):
        rows = [
            (own[row], row)
            for row in profile.views.get(view, ())
            if own and own[row] >= 0.05 * waiting and not names[row].startswith("(")
        ]
        if sum(time for time, _ in rows) >= waiting / 2:
            return view, tuple(row for _, row in sorted(rows, reverse=True)[:3])
    return None, ()
