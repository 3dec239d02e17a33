"""Finds the source line and the memory mapping where most faults happen."""

from __future__ import annotations

from dataclasses import dataclass

from ctview.model.display import share
from ctview.model.profile import Profile


@dataclass(frozen=True)
class FaultLocation:
    """Where most faults happen, as a sentence and as the row that shows it."""

    text: str = ""  # a sentence, with a space before it
    view: str | None = None
    entries: tuple[int, ...] = ()
    in_file: bool | None = None  # None unless the samples settle it for this finding
    mapping: int | None = None  # the entry of the mapping with the most
    place: str = ""  # ` at FILE:LINE`, if the samples settle it for this finding


def fault_location(profile: Profile, metric: str, faults: float) -> FaultLocation:
    """Returns the line and mapping with the most faults of one kind.

    The tables cover all processes and phases, of which the finding has only `faults`.
    """
    total = profile.total.get(metric, 0)
    line, mapping = _top(profile, "lines", metric), _top(profile, "mappings", metric)
    if not total or not (line or mapping):
        return FaultLocation()
    names = profile.entries.name
    parts = []
    if line:
        parts.append(f"{share(line[1], total)} are at {names[line[0]]}")
    if mapping:
        parts.append(f"{share(mapping[1], total)} land in {names[mapping[0]]}")
    text = f" Of all {metric.replace('_', ' ')} watched, {' and '.join(parts)}."
    # Whatever other phases did there, the rest of the mapping's faults must be this finding's.
    is_settled = mapping is not None and mapping[1] - (total - faults) >= 0.5 * faults
    view, top = ("lines", line) if line else ("mappings", mapping)
    in_file = _is_file(profile, mapping[0]) if mapping and is_settled else None
    place = f" at {names[line[0]]}" if line and line[1] - (total - faults) >= 0.5 * faults else ""
    return FaultLocation(
        text, view, (top[0],) if top else (), in_file, mapping[0] if mapping else None, place
    )


def _top(profile: Profile, view: str, metric: str) -> tuple[int, float] | None:
    """Returns a view's costliest row and its cost.

    Rows in parentheses have no place, and are skipped.
    """
    costs, names = profile.entries.costs.own.get(metric), profile.entries.name
    if costs is None:
        return None
    rows = [row for row in profile.views.get(view, ()) if costs[row] > 0 and names[row][:1] != "("]
    top = max(rows, key=costs.__getitem__, default=None)
    return None if top is None else (top, costs[top])


def _is_file(profile: Profile, entry: int) -> bool | None:
    name = profile.entries.name[entry]
    if name.startswith("/"):
        return True
    return False if name.strip("[]").startswith(("anon", "heap", "stack")) else None
