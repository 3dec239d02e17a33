"""The guests, and the tests that each runs. A second of a guest's CPU time takes about four."""

from typing import NamedTuple


class Round(NamedTuple):
    """One run of pytest, after these sysctl values have been set."""

    settings: dict[str, int]
    tests: list[str]


class Guest(NamedTuple):
    name: str
    architecture: str
    rounds: list[Round]


def _in(file, *tests):
    return [f"tests/{file}::test_{test}" for test in tests]


DEBIAN = {}  # the kernel's own defaults: no perf events, and no restriction by Yama
UBUNTU = {"kernel.perf_event_paranoid": 4, "kernel.yama.ptrace_scope": 1, "kernel.kptr_restrict": 1}
PERF_ALLOWED = {"kernel.perf_event_paranoid": 2}

COUNTERS = _in(
    "live/counters/test_counts.py",
    "totals_match_getrusage[threads-0.05]",
    "totals_match_getrusage[forks-0.05]",
)
SAMPLERS = ["tests/live/test_on_any_processor.py"]
THREADS = _in(
    "live/activity/test_threads_and_waits.py",
    "threads_have_the_times_that_they_measure_themselves",
)
FORTRAN = _in("live/gcc/test_sampler.py", "fortran")
JOB_STATUSES = _in("record/test_jobs.py", "each_way_to_end_has_its_status") + _in(
    "record/test_job_status.py", "a_zombie_tells_its_status"
)
REFUSED_EVENTS = _in(
    "guests/stock_kernel.py",
    "a_build_has_its_jobs_and_its_culprit",
    "a_program_and_its_orphan_have_exact_totals_and_a_remedy",
    "a_recorded_program_can_be_paused",
)
WITHOUT_YAMA = _in(
    "guests/stock_kernel.py",
    "the_job_log_tells_that_a_compile_failed",
    "without_yama_any_own_process_can_be_paused",
)
UNDER_YAMA = _in(
    "guests/stock_kernel.py",
    "under_yama_attaching_gives_counters_and_says_why_it_cannot_pause",
    "under_yama_a_running_compiler_has_its_time_and_a_reason_for_no_names",
)

GUESTS = {
    guest.name: guest
    for guest in (
        Guest("arm64", "arm64", [Round(DEBIAN, COUNTERS), Round(PERF_ALLOWED, SAMPLERS)]),
        Guest("debian", "amd64", [Round(DEBIAN, COUNTERS + THREADS + JOB_STATUSES + WITHOUT_YAMA)]),
        Guest("ubuntu", "amd64", [Round(UBUNTU, REFUSED_EVENTS + UNDER_YAMA + FORTRAN)]),
    )
}
