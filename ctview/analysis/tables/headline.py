"""Builds the one-line heading that describes a profile."""

from pathlib import PurePath

from ctview.analysis.tables.priority import BACKGROUND_METRICS, Priority, priority_of
from ctview.analysis.tables.sheet import metric_label
from ctview.model.display import at_least, counted, quantity
from ctview.model.facts import MISSED_JOBS
from ctview.model.profile import Profile
from ctview.model.totals import TOTALS


def headline(profile: Profile, metric: str | None) -> list[str]:
    """Returns the parts of a profile's one-line heading.

    They are: what was profiled, any selected time range or threads, the input formats, the elapsed
    time and the totals. A narrow screen drops parts from the end. If there were many major page
    faults, their count is placed before the elapsed time, so that it stays visible.
    """
    about_run = []
    if profile.elapsed is not None:
        about_run.append(f"{quantity(profile.elapsed, 'seconds')} elapsed")
    if status := profile.exit_status:
        about_run.append(
            f"failed with status {status}" if status > 0 else f"killed by signal {-status}"
        )
    chosen = [_total(profile, metric, is_chosen=True)] if metric and metric in profile.total else []
    essential: list[str] = []
    others: list[str] = []
    for name in profile.total:
        if TOTALS in profile.views and name != "cpu":  # the table has them all
            continue
        if name != metric and name not in BACKGROUND_METRICS:
            is_essential = priority_of(profile, name) is Priority.ESSENTIAL
            (essential if is_essential else others).append(_total(profile, name, is_chosen=False))
    parts = [_subject(profile), profile.scope, ", ".join(profile.formats)]
    if metric and priority_of(profile, metric) is Priority.ESSENTIAL:
        parts += [*chosen, *about_run, *others]
    else:
        parts += [*essential, *about_run, *chosen, *others]
    return [part for part in parts if part]


def _total(profile: Profile, metric: str, *, is_chosen: bool) -> str:
    """Formats a metric's total with its label.

    Returns "" for wall time if the heading already shows the elapsed time. The exception is a wall
    time that is summed over several jobs and is the selected metric (`is_chosen`).
    """
    value, is_sum = profile.total[metric], len(profile.units) > 1
    label = "allocated" if metric == "memory" else metric_label(metric)  # it is not a peak
    if metric in ("wall", "job_wall") and profile.elapsed is not None:
        if not (is_chosen and is_sum):
            return ""
        label += " summed over jobs"
    elif metric == "wall" and profile.overall and is_sum:
        label = "wall in all jobs"  # they overlap, so the build itself took less
    figure = quantity(value, profile.metrics[metric])
    if any(unit.total.get(metric) == value and metric in unit.partial for unit in profile.units):
        figure = at_least(figure)
    return f"{figure} {label}"


def _subject(profile: Profile) -> str:
    units, inputs = profile.units, profile.inputs
    if len(units) == 1 and units[0].name:
        return units[0].name
    origin = PurePath(inputs[0]).name if len(inputs) == 1 else ""
    if len(units) > 1:
        jobs = sum(unit.start is not None for unit in units) if profile.overall else 0  # no (other)
        count = counted(jobs or len(units), _kind_of_units(profile))
        if any(MISSED_JOBS in unit.facts for unit in units):
            count = f"at least {count}"
        return f"{count} in {origin}" if origin else count
    return origin


def _kind_of_units(profile: Profile) -> str:
    if any(unit.start is not None for unit in profile.units):
        return "job"
    if TOTALS in profile.views:
        return "run"
    return "command" if all(name.startswith("perf-") for name in profile.formats) else "report"
