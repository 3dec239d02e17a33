"""Sums a profile up in one line."""

from pathlib import PurePath

from ctview.analysis.tables.sheet import metric_label
from ctview.model.display import counted, quantity
from ctview.model.profile import Profile


def headline(profile: Profile, metric: str | None) -> list[str]:
    """Returns the parts of the line: the subject, its formats and its totals, `metric` first."""
    totals = sorted(profile.total.items(), key=lambda item: item[0] != metric)
    parts = [_subject(profile), ", ".join(profile.formats)]
    for name, value in totals:
        label = "allocated" if name == "memory" else metric_label(name)  # it is not a peak
        if name == "wall" and profile.overall and len(profile.units) > 1:
            label = "wall in all jobs"  # they overlap, so the build itself took less
        parts.append(f"{quantity(value, profile.metrics[name])} {label}")
    return [part for part in parts if part]


def _subject(profile: Profile) -> str:
    units, inputs = profile.units, profile.inputs
    if len(units) == 1 and units[0].name:
        return units[0].name
    origin = PurePath(inputs[0]).name if len(inputs) == 1 else ""
    if len(units) > 1:
        jobs = sum(unit.start is not None for unit in units) if profile.overall else 0  # no (other)
        return counted(jobs or len(units), _kind_of_units(profile)) + (origin and f" in {origin}")
    return origin


def _kind_of_units(profile: Profile) -> str:
    if any(unit.start is not None for unit in profile.units):
        return "job"
    return "command" if all(name.startswith("perf-") for name in profile.formats) else "report"
