"""Makes a profile of one run's totals, or of the mean of several runs."""

from dataclasses import dataclass, field, replace
from statistics import fmean, stdev

from ctview.model.builder import ProfileBuilder
from ctview.model.facts import CPU_PERCENT, ESTIMATED, SPREAD, USER_MODE, WHOLE_SYSTEM
from ctview.model.faults import MAJOR_FAULTS, MINOR_FAULTS
from ctview.model.profile import Profile
from ctview.model.totals import PAGE_FAULTS, TOTALS, Spread, encode_spreads
from ctview.parsers.before_and_after import SIDES, by_heading
from ctview.parsers.input import Input

EVERY_RUN = -1  # as `Input.run`, it selects the mean of all runs, if they ran the same command
_FIRST = ("wall", "cpu", "user", "system", "peak_memory", PAGE_FAULTS, MINOR_FAULTS, MAJOR_FAULTS)


@dataclass(frozen=True)
class Total:
    """One measurement of a whole run, such as its wall time or a `perf stat` counter."""

    value: float
    unit: str = "count"
    spread: Spread | None = None
    estimate: str = ""  # why the value is not exact
    is_user_mode: bool = False


@dataclass
class RunTotals:
    """The measurements that `perf stat` or GNU time printed for one run of a command, by metric."""

    command: str | None = None
    totals: dict[str, Total] = field(default_factory=dict)
    exit_status: int | None = None
    is_whole_system: bool = False
    warnings: list[str] = field(default_factory=list)
    cpu_percent: str = ""
    line: int = 0  # where it starts

    def add_cpu_time(self) -> None:
        """Sets the `cpu` metric to user plus system time, unless CPU time was measured directly."""
        if {"user", "system"} <= self.totals.keys() and not self.is_whole_system:
            seconds = round(self.totals["user"].value + self.totals["system"].value, 9)
            self.totals.setdefault("cpu", Total(seconds, "seconds"))


def profile_of(format_name: str, runs: list[RunTotals], source: Input) -> Profile:
    """Builds a profile from the totals that `perf stat` or GNU time printed for one or more runs.

    Depending on `source.run`, the profile shows either one run or the mean of several runs. The
    profile is empty if `runs` is empty.
    """
    if not runs:
        return Profile()
    run, builder = _chosen(runs, source), ProfileBuilder(format_name)
    metrics = [metric for metric in dict.fromkeys([*_FIRST, *run.totals]) if metric in run.totals]
    values = {metric: run.totals[metric].value for metric in metrics}
    unit = builder.add_unit(run.command, values, facts=_facts(run))
    for metric in metrics:
        total, cost = run.totals[metric], {metric: values[metric]}
        builder.declare(metric, total.unit)
        entry = builder.entry(TOTALS, metric)
        builder.add(entry, unit, own=cost, total=cost)
        if note := _note(total):
            builder.note(entry, note)
    for warning in run.warnings:
        builder.warn(warning)
    profile = builder.build()
    profile.exit_status = run.exit_status
    return profile


def _chosen(runs: list[RunTotals], source: Input) -> RunTotals:
    if source.run is None:
        return source.one_of(runs)
    sides = by_heading(source, runs, lambda run: run.line)
    if source.run != EVERY_RUN:
        if sides and all(map(_are_alike, sides)):
            source.run_names = SIDES
            return _mean(source.one_of(sides))
        return source.one_of([*sides[0], *sides[1]] if sides else runs)
    first = runs[0]
    if sides:
        runs, first = sides[0], sides[0][0]
        first.warnings.append(
            f"{source.name}: the file has runs headed 'before' and 'after'; "
            "this comparison uses only the 'before' runs"
        )
    if _are_alike(runs):
        return _mean(runs)
    first.warnings.append(
        f"{source.name}: its {len(runs)} runs differ in their command or their counters, "
        "so only the first is compared, instead of their mean"
    )
    return first


def _are_alike(runs: list[RunTotals]) -> bool:
    return len({(run.command, frozenset(run.totals)) for run in runs}) == 1


def _mean(runs: list[RunTotals]) -> RunTotals:
    if len(runs) == 1:
        return runs[0]
    totals = {}
    for metric, first in runs[0].totals.items():
        values = [run.totals[metric].value for run in runs]
        mean = fmean(values)
        spread = Spread(len(runs), stdev(values) / mean if mean else 0.0)
        totals[metric] = replace(first, value=mean, spread=spread)
    failure = next((run.exit_status for run in runs if run.exit_status), runs[0].exit_status)
    warnings = [warning for run in runs for warning in run.warnings]
    return replace(runs[0], totals=totals, exit_status=failure, warnings=warnings, cpu_percent="")


def _facts(run: RunTotals) -> dict[str, str]:
    totals = run.totals.items()
    spreads = {metric: total.spread for metric, total in totals if total.spread}
    facts = {
        ESTIMATED: " ".join(metric for metric, total in totals if total.estimate),
        USER_MODE: " ".join(metric for metric, total in totals if total.is_user_mode),
        SPREAD: encode_spreads(spreads) if spreads else "",
        CPU_PERCENT: run.cpu_percent,
        WHOLE_SYSTEM: "yes" if run.is_whole_system else "",
    }
    return {key: fact for key, fact in facts.items() if fact}


def _note(total: Total) -> str:
    sentences = []
    if total.spread:
        runs, deviation = total.spread
        sentences.append(
            f"The mean of {runs:,} runs, with a standard deviation of {deviation:.1%}."
        )
    if total.estimate:
        sentences.append(total.estimate)
    if total.is_user_mode:
        sentences.append("Counted in user mode only, without the kernel.")
    return " ".join(sentences)
