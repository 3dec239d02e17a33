"""Finds gprof and Mono profiles whose numbers are misleading."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctview.analysis.findings.finding import Finding
from ctview.analysis.findings.wording import listed, named, seconds
from ctview.model.display import counted, quantity, share
from ctview.model.profile import Profile

_THREADS = re.compile(
    r"(?:^|[ <])_{0,2}(?:GOMP_|gomp_|omp_|kmpc?_|pthread_|thrd_create|std::j?thread::)"
    r"|\._omp_fn\.|\.omp_outlined"
)
# Start-up and exit stubs and linker labels: a program spends next to no time in them.
_STUBS = re.compile(
    r"_*tcf_|_+fu[0-9]+_|_*(?:frame_dummy|(?:de)?register_tm_clones|data_start)$|_init$|_fini$"
    r"|_+do_global_"
)
_MINGW = re.compile(r"_+fu[0-9]+_|_+mingw_|_+chkstk|_pei386_")
_LEAST_RUN = 0.1  # seconds: ten of gprof's samples

_RECORD = "ctview record -- PROGRAM"
_THREADS_MISSED = (
    "On MinGW gprof samples only the main thread, and on Linux it misses calls when several "
    "threads run. Profile with one thread. Or, on Linux, build with -g and without -pg and run "
    "the program under `ctview record`."
)
_NEIGHBOUR = (
    "Ignore these rows. If a function has no symbol, gprof charges its time to the preceding "
    "symbol in the binary. For a correct profile on Linux, build with -g and without -pg and run "
    "the program under `ctview record`."
)
_RECURSION = (
    "Use the self times and call counts, not the total times of recursive methods. Mono's "
    "sampling mode gives self times."
)


def _matching(profile: Profile, pattern: re.Pattern[str], *, anywhere: bool = False) -> list[int]:
    names, test = profile.entries.name, pattern.search if anywhere else pattern.match
    return [entry for entry in profile.views.get("functions", ()) if test(names[entry])]


def has_thread_symbols(profile: Profile) -> bool:
    """Returns whether a gprof profile shows OpenMP or thread functions.

    If it does, gprof may have missed the time of some threads.
    """
    return "gprof" in profile.formats and bool(_thread_rows(profile))


def _thread_rows(profile: Profile) -> list[int]:
    """Returns the rows of a gprof profile for the OpenMP and thread functions that really ran.

    Rows with no calls and no time, which `gprof -z` also prints, are left out.
    """
    costs = profile.entries.costs
    rows = _matching(profile, _THREADS, anywhere=True)
    return [row for row in rows if costs.count_at(row) or any(costs.own_at(row).values())]


def gprof_findings(profile: Profile) -> Iterator[Finding]:
    """Yields warnings that gprof may have missed threads, or charged time to the wrong symbol."""
    metric = next((m for m in ("cpu", "cycles") if m in profile.entries.costs.own), None)
    if metric is None or (whole := profile.total.get(metric, 0.0)) < _LEAST_RUN:
        return
    names, own = profile.entries.name, profile.entries.costs.own[metric]
    unit = profile.metrics[metric]
    is_time = unit == "seconds"
    if threads := _thread_rows(profile):
        mingw = (
            " Its symbols look like MinGW's, where gprof samples only the main thread."
            if _matching(profile, _MINGW)
            else ""
        )
        yield Finding(
            "gprof-threads",
            "This program uses threads, and gprof may have missed their time.",
            f"The profile has {listed([named(names[row]) for row in threads[:3]])}, which shows "
            f"that threads ran. So the total of {quantity(whole, unit)} and the call counts may "
            f"be too low.{mingw}",
            _THREADS_MISSED,
            whole if is_time else 0,
            "functions",
            tuple(threads),
            _RECORD,
        )
    stubs = [row for row in _matching(profile, _STUBS) if own[row] > 0.01 * whole]
    stubs.sort(key=own.__getitem__, reverse=True)
    time = sum(own[row] for row in stubs)
    if time >= _LEAST_RUN / 2:
        rows = [f"{named(names[row])} ({share(own[row], whole)})" for row in stubs[:3]]
        yield Finding(
            "gprof-misattributed",
            f"{share(time, whole)} of the time is on symbols that cannot have spent it.",
            f"{quantity(time, unit)} is charged to {listed(rows)}. Such symbols are start-up "
            "or exit stubs, or labels that the linker put inside another function.",
            _NEIGHBOUR,
            time if is_time else 0,
            "functions",
            tuple(stubs),
            _RECORD,
        )


def recursion_findings(profile: Profile) -> Iterator[Finding]:
    """Yields a finding if recursion inflates the total times of methods in a Mono profile."""
    entries, totals = profile.entries, profile.entries.costs.total.get("wall")
    if totals is None:
        return
    noted = (entry for entry, note in entries.notes.items() if "level of recursion" in note)
    rows = sorted((row for row in noted if totals[row] > 0), key=totals.__getitem__, reverse=True)
    whole = profile.total.get("wall")
    if not rows or totals[rows[0]] < max(_LEAST_RUN, 0.2 * (whole or 0)):
        return
    worst = totals[rows[0]]
    evidence = (
        f"Mono counts a method's total again at each level of recursion. "
        f"{named(entries.name[rows[0]])} shows {seconds(worst)}"
        + (f" in a run of {seconds(whole)}." if whole else ".")
    )
    title = f"Recursion may inflate the total time of {counted(len(rows), 'method')}."
    action = "mono --profile=log:sample PROGRAM"
    yield Finding(
        "recursion-inflated", title, evidence, _RECURSION, worst, "functions", tuple(rows), action
    )
