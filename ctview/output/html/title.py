"""Makes a web page's title, which names what was measured and the program or build."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from ctview.analysis.findings.wording import listed
from ctview.analysis.tables.sheet import metric_label
from ctview.analysis.tables.shorten import brief
from ctview.model.facts import COMPILER, KIND
from ctview.model.profile import Profile
from ctview.model.timeline import CPU, MINOR_RATE, RSS
from ctview.output.report import Report

_NAMED = 2
_MEASURES = {
    "wall": "elapsed time",
    "cpu": "CPU time",
    "user": "user CPU time",
    "memory": "allocated memory",
    "minor_faults": "minor page faults",
    "major_faults": "major page faults",
}
_WATCHED = {CPU: "CPU use", MINOR_RATE: "page faults", RSS: "memory"}
_OF_A_COMPILER = ("passes", "phases", "headers", "templates")


def _measure_of(metric: str) -> str:
    """Returns a readable name for a metric, such as "elapsed time" for `wall`."""
    return _MEASURES.get(metric, metric_label(metric))


def titled_comparison(report: Report, labels: Sequence[str], metric: str) -> Report:
    """Returns a diff's report with a title that names the metric and the compared inputs."""
    sides = " → ".join(labels)
    rest = [phrase for phrase in report.headline if phrase != sides]
    return replace(report, headline=[f"Change in {_measure_of(metric)}: {sides}", *rest])


def title_of(profile: Profile, metric: str | None) -> str:
    """Returns a page title such as "Build time of logstat" or "Page faults and memory of redis"."""
    units = sorted(profile.units, key=lambda unit: -unit.total.get(metric or "", 0))
    jobs = [unit for unit in units if unit.start is not None and not profile.activity]
    names = [unit.name for unit in jobs or units if unit.name]
    is_compile = any(view in profile.views for view in _OF_A_COMPILER)
    if jobs or is_compile or any(COMPILER in unit.facts for unit in units):
        measure = "Build" if jobs[1:] else "Compile"
        is_time = profile.metrics.get(metric or "", "seconds") == "seconds"
        measure += " time" if is_time else f" cost ({_measure_of(metric or '')})"
        links = [job.name for job in jobs if job.name and job.facts.get(KIND) == "link"]
        names = [PurePath(name.removeprefix("ld ")).name for name in links] or names
    elif profile.timelines:
        present = {series for timeline in profile.timelines for series in timeline.series}
        measure = listed([words for series, words in _WATCHED.items() if series in present])
        names = names or [timeline.command for timeline in profile.timelines]
    elif metric:
        measure = _measure_of(metric)
    else:
        measure = "Optimizer remarks" if profile.remarks else "Profile"
        names = [PurePath(remark.file).name for remark in profile.remarks if remark.file]
    measure = measure[:1].upper() + measure[1:] or "Profile"
    if names:
        return f"{measure} of {_short_list(names)}"
    if inputs := [PurePath(path).name for path in profile.inputs]:
        return f"{measure} in {_short_list(inputs)}"
    return measure


def _short_list(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) <= _NAMED + 1:
        return listed(list(map(brief, names)))
    return listed([*map(brief, names[:_NAMED]), f"{len(names) - _NAMED:,} more"])
