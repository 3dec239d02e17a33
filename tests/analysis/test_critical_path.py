from functools import cache
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from ctview.analysis.build.critical_path import mark_critical_path
from ctview.model.profile import Unit


def marked(times, needs):
    jobs = {name: Unit(name, {}, start=0, end=time) for name, time in times.items()}
    mark_critical_path(jobs, needs, "ninja")
    return [name for name, job in jobs.items() if job.facts == {"critical": "ninja"}]


def test_the_path_leads_through_things_that_no_job_made():
    needs = {"app": ["all objects", "c"], "all objects": ["a", "b"]}
    assert marked({"a": 1, "b": 3, "c": 2, "app": 1}, needs) == ["b", "app"]


def test_circles_long_chains_and_no_jobs():
    assert marked({"a": 1, "b": 2}, {"a": ["b", "a"], "b": ["a"]}) == ["a", "b"]
    names = list(map(str, range(5000)))
    assert marked(dict.fromkeys(names, 1), {b: [a] for a, b in pairwise(names)}) == names
    assert marked({}, {}) == []


@given(st.lists(st.tuples(st.integers(1, 9), st.sets(st.integers(0, 9))), min_size=1, max_size=10))
def test_no_chain_is_longer(jobs):
    times = {str(n): time for n, (time, _) in enumerate(jobs)}
    needs = {str(n): [str(m) for m in before if m < n] for n, (_, before) in enumerate(jobs)}
    longest = cache(lambda name: times[name] + max(map(longest, needs[name]), default=0))
    path = marked(times, needs)
    assert sum(map(times.get, path)) == max(map(longest, times))
    assert all(first in needs[then] for first, then in pairwise(path))
