"""The estimate of a change, and its range, from hand-made times."""

from math import exp, log, sqrt

import pytest

from ctview.analysis.compare.estimate import MAX_DRIFT, from_jobs, from_spreads, from_totals
from ctview.analysis.compare.match_jobs import JobPair
from ctview.model.fingerprint import Fingerprint
from ctview.model.profile import Unit
from ctview.model.totals import Spread


def job(before, after, *, edited=False):
    old, new = Unit("a.c", {"cpu": before}), Unit("a.c", {"cpu": after})
    old.fingerprint = Fingerprint("old", values="same")
    new.fingerprint = Fingerprint("new" if edited else "old", values="same")
    return JobPair(1, [[old]], [[new]], "cpu")


def estimate(jobs, reference=(), fault_ratio=None):
    old, new = sum(pair.before for pair in jobs), sum(pair.after for pair in jobs)
    return from_jobs(jobs, [old], [new], reference, fault_ratio)


def test_one_run_of_each_allows_for_any_plausible_drift():
    assert from_totals([10], [12]).ratio == pytest.approx((1.2 / MAX_DRIFT, 1.2, 1.2 * MAX_DRIFT))


def test_repeated_runs_give_students_interval():
    margin = exp(2.306 * 0.02 * sqrt(2 / 5))  # from a table, for 8 degrees of freedom
    ratio = from_spreads(1.2, Spread(5, 0.02), Spread(5, 0.02)).ratio
    assert ratio == pytest.approx((1.2 / margin, 1.2, 1.2 * margin), rel=1e-4)


def test_the_timers_resolution_widens_the_range():
    exact = Spread(3, 0)
    assert from_spreads(1, exact, exact).ratio == (1, 1, 1)
    assert log(from_spreads(1, exact, exact, rounding=0.05).ratio.high) == pytest.approx(0.05)


def test_unchanged_jobs_correct_for_a_slower_machine():
    result = estimate([job(1, 1.2)] * 9 + [job(1, 2.4, edited=True)])
    assert (result.drift, result.ratio.value) == pytest.approx((1.2, 1.1))
    assert 1 < result.ratio.low < 1.1 < result.ratio.high < 1.2


def test_the_calibration_workload_replaces_unchanged_jobs():
    result = estimate([job(1, 1.32, edited=True)] * 4, reference=[1, 1.2])
    assert result.drift is None
    assert (result.reference_drift, result.ratio.value) == pytest.approx((1.2, 1.1))


def test_an_implausible_calibration_only_widens_the_range():
    result = estimate([job(1, 1, edited=True)] * 4, reference=[1, 2])
    assert result.reference_drift is None
    assert result.ratio == pytest.approx((0.5, 1, MAX_DRIFT))


def test_page_faults_narrow_the_range_only_if_they_agree():
    jobs = [job(1, 1.2, edited=True)] * 10
    wide, agreeing = estimate(jobs), estimate(jobs, fault_ratio=1.25)
    assert agreeing.is_confirmed and agreeing.ratio.value == wide.ratio.value
    assert wide.ratio.low < 1 < agreeing.ratio.low and 1.25 <= agreeing.ratio.high < wide.ratio.high
    assert estimate(jobs, fault_ratio=3) == wide


def test_unchanged_jobs_that_double_are_not_dismissed_as_drift():
    result = estimate([job(1, 2)] * 10)
    assert len(result.unexplained) == 10 and result.drift is None
    assert result.ratio.low <= 1 and result.ratio.high >= 2
