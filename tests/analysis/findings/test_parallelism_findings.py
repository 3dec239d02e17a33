"""A build is told to use -j where that helps, and only there."""

from itertools import accumulate, pairwise

import pytest

from ctview.analysis.findings import findings, serial_build
from ctview.load.files import load
from tests.builds import recording
from tests.support import SLOW_COMPILES

PLAIN_MAKE = {"job_limit": "1"}


def in_turn(*times):
    return {f"{n}.c": span for n, span in enumerate(pairwise(accumulate(times, initial=0)))}


def of_schedule(profile):
    return [finding for finding in findings(profile) if finding.id != "largest-cost"]


def advised(*arguments, **settings):
    return [(found.id, found.advice) for found in of_schedule(recording(*arguments, **settings))]


@pytest.mark.parametrize("times", [(0.45,) * 4, (9, 0.5, 0.5, 0.5), (20, 20)])
@pytest.mark.parametrize("other", [PLAIN_MAKE, {}, PLAIN_MAKE | {"missed_jobs": "1"}])
def test_independent_jobs_in_turn_are_told_to_use_j(times, other):
    (finding,) = of_schedule(recording(in_turn(*times), {}, other=other))
    assert (finding.id, finding.action) == ("no-parallelism", 'make -j"$(nproc)"')
    assert finding.stake == pytest.approx(sum(times) - max(times))
    assert "estimated from files" in finding.evidence


def test_a_real_chain_is_not():
    jobs = in_turn(3, 3, 3, 3)
    needs = {then: [first] for first, then in pairwise(jobs)}
    assert advised(jobs, needs, other=PLAIN_MAKE) == [("serial-build", serial_build.CHAIN.why)]


def test_nor_is_a_build_that_had_j_or_that_is_tiny():
    found = advised(in_turn(3, 3, 3, 3), {}, other={"job_limit": "8"})
    assert found == [("serial-build", serial_build.HELD_BACK.why)]
    assert not advised(in_turn(0.1, 0.1, 0.1, 0.1), {}, other=PLAIN_MAKE)


@pytest.mark.parametrize("needs", [{}, None])
def test_a_lone_job_among_parallel_ones(needs):
    jobs = {"big.c": (0, 30), "a.c": (0, 0.5), "b.c": (0.5, 1), "c.c": (1, 1.5)}
    assert advised(jobs, needs) == [("serial-build", serial_build.LONE_JOB.why)]


def test_a_lone_job_off_the_critical_path_only_started_late():
    jobs = {"a.c": (0, 12), "b.c": (0, 6), "c.c": (6, 12), "late.c": (12, 22)}
    assert advised(jobs, {}) == [("serial-build", serial_build.HELD_BACK.why)]


def test_without_dependencies_jobs_in_turn_never_hear_that_cores_cannot_help():
    found = advised(in_turn(9, 1, 1, 1), elapsed=None)
    assert found == [("serial-build", serial_build.ONE_AT_A_TIME)]


def test_nothing_rests_on_missed_jobs_or_partial_times():
    jobs = in_turn(3, 3, 3, 3)
    assert not advised(jobs, {}, other={"missed_jobs": "1"}, other_cpu=5)
    assert not advised(jobs | {"0.c": (0, 3, {"partial": "wall"})}, {}, other=PLAIN_MAKE)
    slow = load([str(SLOW_COMPILES / "templates.txt")])
    assert findings(slow)
    slow.units[0].facts["partial"] = "user wall"
    assert not findings(slow)
