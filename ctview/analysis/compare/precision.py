"""Estimates a profile's measurement error, so that noise is not reported as a change."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from ctview.model.display import quantity
from ctview.model.facts import COMPILER, CUTOFFS
from ctview.model.profile import Profile
from ctview.model.totals import TOTALS, spread_of

Numbers = NDArray[np.float64]

_TICK = 0.01  # of gprof, and of GCC up to 14; later GCCs print no more digits than that
_KIB, _MIB = 1 << 10, 1 << 20
_GRANULARITY = 0.0005  # Clang's default
_GCC_TIMERS = ("passes", "phases", "overlapping")
_MEASURED_DIRECTLY = (None, "files")  # read from a clock, not summed from samples
_LAST_DIGIT = {
    "llvm-time-report": 1e-4,
    **dict.fromkeys(("ninja-log", "mprof-report", "msvc", "clang-build-analyzer"), 1e-3),
}
_MIN_SAMPLE_WEIGHT = {"cpu": 0.003, "waiting": 0.02, "minor_faults": 1, "major_faults": 1}
_THINNED_FAULTS = 127  # faults per sample, once there are too many to sample each
_MAX_WEIGHT_RATIO = 30  # times the minimum weight, as when the sampling rate is reduced
_OMITTED = "the rows that the reports omit"
_NEVER_SAMPLED = ("wall", "job_wall", "memory", "minor_faults", "major_faults")


@dataclass(frozen=True)
class Precision:
    """The resolution and sampling error of one table's values."""

    step: float = 0  # two values this close cannot be told apart
    sample: float = 0  # a value's variance is the value times this
    span: float = 0  # Clang's granularity: shorter events were not written
    dropped: float = 0  # a row below this value is omitted from the report
    rounds_large: bool = False  # GCC prints whole MiB from 10 MiB up
    reason: str = ""

    def steps(self, values: Numbers) -> Numbers:
        """Returns the resolution of each of `values`: the smallest change that a report can show.

        A NaN value means that the report omits the row. Its resolution is then the largest cost
        that an omitted row could have.
        """
        steps = np.where(np.isnan(values), max(self.step, self.dropped, self.span), self.step)
        return np.where(values >= 10 * _MIB, _MIB, steps) if self.rounds_large else steps

    def variance(self, values: Numbers) -> Numbers:
        return self.sample * np.abs(np.nan_to_num(values))


def precision(profile: Profile, view: str | None, metric: str) -> Precision:
    """Returns how precisely a metric is measured in the table `view`.

    If `view` is None, returns the precision of the profile's total.
    """
    measured = _measurement_precision(profile, view, metric)
    if view is None or view not in profile.partial_views or view not in profile.views:
        return measured
    if view in profile.lower_bound_views:  # a file's wall time may lack either phase
        phases = ("frontend", "backend") if metric == "wall" else (metric,)
        cutoff = sum(_cutoff(profile, view, phase) for phase in phases)
        return Precision(cutoff, dropped=cutoff, reason=_OMITTED)
    cutoff = _cutoff(profile, view, metric)
    if metric == "wall":  # MSVC lists all of its front end's functions, but few of its back end's
        cutoff = max(cutoff, _cutoff(profile, view, "backend"))
    return replace(measured, dropped=cutoff, reason=measured.reason or _OMITTED)


def _cutoff(profile: Profile, view: str, metric: str) -> float:
    """Returns the cost below which a tool's report leaves rows out of the table `view`.

    Some reports list only their costliest rows, so a missing row may still have a smaller cost.
    """
    if stated := _stated_cutoff(profile, metric):
        return stated
    shares = profile.shares
    in_view = np.isin(shares.left, profile.views[view])
    for side in filter(None, (shares.costs.own.get(metric), shares.costs.total.get(metric))):
        listed = in_view & (np.asarray(side) > 0)
        if listed.any():
            smallest = np.full(len(profile.units), np.inf)
            np.minimum.at(smallest, np.asarray(shares.right)[listed], np.asarray(side)[listed])
            return float(smallest[np.isfinite(smallest)].max())
    return 0


def _stated_cutoff(profile: Profile, metric: str) -> float:
    """Returns the largest cost that a row can have and still be missing from a profile.

    Some tools' reports say that they omit rows below a threshold. A profile can combine several
    such reports, so their thresholds are summed. Returns 0 if no report states one.
    """
    stated = [unit.facts[CUTOFFS] for unit in profile.units if CUTOFFS in unit.facts]
    try:
        return sum(float(json.loads(cutoffs).get(metric, 0)) for cutoffs in stated)
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        return 0


def _measurement_precision(profile: Profile, view: str | None, metric: str) -> Precision:
    formats, unit = profile.formats, profile.metrics.get(metric)
    reports = 1 if view == "files" else sqrt(max(1, len(profile.units)))  # errors partly cancel
    if TOTALS in profile.views:
        return _of_totals(profile, metric)
    if weight := _mean_sample_weight(profile, metric):
        reason = "the noise of sampling"
        return Precision(weight, 0 if view in _MEASURED_DIRECTLY else weight, reason=reason)
    if view not in _MEASURED_DIRECTLY and is_recorded(profile) and "files" not in profile.views:
        weight = _estimated_sample_weight(profile, metric)
        return Precision(weight, weight, reason="the noise of sampling")
    if "gprof" in formats and unit == "seconds":
        reason = "the noise of gprof's 0.01 s samples"
        return Precision(_TICK * reports, 0 if view in _MEASURED_DIRECTLY else _TICK, reason=reason)
    if "gcc-time-report" in formats or "gcc-sarif" in formats:
        return _of_gcc(profile, view, metric, reports)
    if unit != "seconds":
        return Precision()
    has_clang = any(job.facts.get(COMPILER) == "clang" for job in profile.units)
    if "clang-time-trace" in formats or ("record" in formats and has_clang):
        span = _granularity(profile)
        return Precision(span, span=span, reason=f"Clang's granularity of {quantity(span, unit)}")
    if "clang-build-analyzer" in formats and view in (None, "phases"):
        return Precision(0.1, reason="the summary's rounding")
    step = max((_LAST_DIGIT.get(name, 0) for name in formats), default=0)
    return Precision(step * reports, reason="the timer's resolution")


def timer_step(profile: Profile, metric: str) -> float:
    """Returns the resolution, in seconds, of a total from GNU time, or 0 for any other profile."""
    if "gnu-time" not in profile.formats or profile.metrics.get(metric) != "seconds":
        return 0
    if metric == "wall" and profile.total.get(metric, 0) >= 3600:
        return 1
    return 2 * _TICK if metric == "cpu" else _TICK


def _of_totals(profile: Profile, metric: str) -> Precision:
    step = timer_step(profile, metric)
    if spread := spread_of(profile, metric):
        # The 95% confidence interval of a difference, if the other side's runs vary as much.
        error = profile.total.get(metric, 0) * spread.deviation * sqrt(2 / spread.runs)
        step += student(2 * spread.runs - 2) * error
        return Precision(step, reason="the variation between runs")
    return Precision(step, reason="the timer's resolution")


def student(freedom: int) -> float:
    """Approximates the two-sided 95% quantile of Student's t distribution."""
    return 1.96 + 2.4 / freedom + 3 / freedom**2 + 5.3 / freedom**6


def is_recorded(profile: Profile) -> bool:
    """Returns whether ctview sampled the profile itself, rather than read another tool's report."""
    return "record" in profile.formats or "live" in profile.formats


def _estimated_sample_weight(profile: Profile, metric: str) -> float:
    """Estimates the cost, in `metric`, that one sample stands for.

    A program's recording does not store this cost. But all functions with exactly one sample have
    the same cost. So the estimate is the smallest cost that several functions have in common.
    """
    least = _MIN_SAMPLE_WEIGHT.get(metric, 0)
    if not least or metric not in profile.entries.costs.own:
        return 0
    if metric == "minor_faults" and any("thinned" in warning for warning in profile.warnings):
        least = _THINNED_FAULTS
    own = np.asarray(profile.entries.costs.own[metric])
    rows = np.asarray(profile.views.get("functions", ()), np.intp)
    costs, counts = np.unique((own[rows] / least).round(1), return_counts=True)
    shared = costs[(counts >= 3) & (costs >= 1) & (costs <= _MAX_WEIGHT_RATIO)]
    return least * float(shared[0] if len(shared) else 1)


def _mean_sample_weight(profile: Profile, metric: str) -> float:
    """Returns a metric's mean cost per sample, or 0 if the profile has no sample counts.

    It is computed from the rows, because a recording's totals have no sample count.
    """
    own = profile.entries.costs.own
    if "samples" not in own or metric not in own or metric in _NEVER_SAMPLED:
        return 0
    samples, costs = np.asarray(own["samples"]), np.asarray(own[metric])
    sampled = (samples > 0) & ~np.isnan(costs)
    return float(costs[sampled].sum() / samples[sampled].sum()) if sampled.any() else 0


def _of_gcc(profile: Profile, view: str | None, metric: str, reports: float) -> Precision:
    is_timer = view in _GCC_TIMERS
    if metric == "memory":
        rounded = "gcc-time-report" in profile.formats
        reason = "GCC's rounding"
        return Precision(_KIB, dropped=_MIB if is_timer else 0, rounds_large=rounded, reason=reason)
    step, reason = _TICK * reports, "GCC's resolution of 0.01 s"
    if "user" in profile.metrics and view in ("passes", "overlapping"):
        # A tick is charged to whichever pass is running. That is sampling for short passes and
        # exact for long ones, so the standard deviation is taken as half that of sampling.
        reason = "the noise of GCC's 0.01 s ticks"
        return Precision(2 * step, _TICK / 4, dropped=_TICK, reason=reason)
    return Precision(step, dropped=_TICK if is_timer else 0, reason=reason)


def _granularity(profile: Profile) -> float:
    """Estimates the -ftime-trace-granularity of a Clang trace, in seconds, from its events."""
    totals = np.asarray(profile.entries.costs.total.get("wall", ()))
    views = (np.asarray(profile.views.get(v, ()), np.intp) for v in ("headers", "instantiations"))
    spans = totals[np.concatenate(list(views))]
    spans = spans[spans > 0]
    return float(spans.min()) if len(spans) >= 50 else _GRANULARITY
