"""Sums a profile up in one line."""

from pathlib import PurePath

from ctview.analysis.tables.sheet import metric_label
from ctview.model.display import at_least, counted, quantity
from ctview.model.facts import MISSED_JOBS
from ctview.model.profile import Profile


def headline(profile: Profile, metric: str | None) -> list[str]:
    """Returns the parts of the line: subject, formats, elapsed time, and totals, `metric` first."""
    totals = sorted(profile.total.items(), key=lambda item: item[0] != metric)
    parts, is_sum = [_subject(profile), ", ".join(profile.formats)], len(profile.units) > 1
    if profile.elapsed is not None:
        parts.append(f"{quantity(profile.elapsed, 'seconds')} elapsed")
    if status := profile.exit_status:
        parts.append(
            f"failed with status {status}" if status > 0 else f"killed by signal {-status}"
        )
    for name, value in totals:
        label = "allocated" if name == "memory" else metric_label(name)  # it is not a peak
        if name in ("wall", "job_wall") and profile.elapsed is not None:
            if name != metric or not is_sum:
                continue
            label += " summed over jobs"
        elif name == "wall" and profile.overall and is_sum:
            label = "wall in all jobs"  # they overlap, so the build itself took less
        figure = quantity(value, profile.metrics[name])
        if any(unit.total.get(name) == value and name in unit.partial for unit in profile.units):
            figure = at_least(figure)
        parts.append(f"{figure} {label}")
    return [part for part in parts if part]


def _subject(profile: Profile) -> str:
    units, inputs = profile.units, profile.inputs
    if len(units) == 1 and units[0].name:
        return units[0].name
    origin = PurePath(inputs[0]).name if len(inputs) == 1 else ""
    if len(units) > 1:
        jobs = sum(unit.start is not None for unit in units) if profile.overall else 0  # no (other)
        count = counted(jobs or len(units), _kind_of_units(profile))
        return (
            "at least " * any(MISSED_JOBS in unit.facts for unit in units)
            + count
            + (origin and f" in {origin}")
        )
    return origin


def _kind_of_units(profile: Profile) -> str:
    if any(unit.start is not None for unit in profile.units):
        return "job"
    return "command" if all(name.startswith("perf-") for name in profile.formats) else "report"
