"""Finds out why one translation unit is slow to compile.

Related compiler passes, such as those for register allocation, are judged as a group. A group
counts as a cause if its share of the compile time is far larger than usual.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import sqrt
from typing import NamedTuple

from ctview.analysis.findings.compile_costs import CompileTimes, TimedEntry, sum_of
from ctview.model.facts import CHECKING
from ctview.model.profile import UNACCOUNTED

_MIN_SECONDS = 0.4  # seconds
_LONG = 5.0  # seconds; a cost this large is reported at a lower share
_TICK = 0.01  # of GCC's timers
_OPTIMIZER = ("alias", "tree-ssa", "inlining", "loops", "rtl", "scheduling")
_LINEAR = ("codegen", "upkeep", "other", "register-allocation")  # all code needs these
# The largest share of GCC's back-end time that each family takes on ordinary functions.
_USUAL = {"alias": 0.14, "rtl": 0.32, "tree-ssa": 0.5, "inlining": 0.35, "scheduling": 0.2}
_INITIALIZER = re.compile(
    r"_GLOBAL__sub_I_|__static_initialization|__cxx_global_var_init|`dynamic initializer for "
)


class Slowdown(NamedTuple):
    """One reason why a compilation is slow, with the time that it takes."""

    id: str
    time: float
    what: str  # the subject of "... takes 60% of the compile"
    rows: list[TimedEntry]  # the timers that show it
    # the tables that can show which code is responsible, best first
    culprits: tuple[str, ...] = ()
    doubt: str = ""


def causes(job: CompileTimes) -> Iterator[Slowdown]:
    """Yields the reasons why a compile is slow, such as templates or one huge function."""
    yield from _front_end(job)
    for id, family, least_share, what, culprits in (
        ("variable-tracking", "variable-tracking", 0.25, "Variable tracking", ("functions",)),
        ("debug-info", "debug-info", 0.25, "Debug info", ()),
        ("garbage-collection", "gc", 0.2, "Garbage collection", ()),
    ):
        if _stands_out(job, time := sum_of(rows := job.passes(family)), least_share):
            yield Slowdown(id, time, what, rows, culprits)
    checks = job.passes("checks")
    if CHECKING in job.unit.facts or _stands_out(job, sum_of(checks), 0.15):
        doubt = (
            "The compiler also checks itself inside other passes. Those checks have no timer, so "
            "the real cost is higher."
        )
        yield Slowdown(
            "checking-build", sum_of(checks), "Compiler self-checking", checks, (), doubt
        )
    if cause := _initializer(job) or _registers(job) or _huge_function(job):
        yield cause


def _stands_out(
    job: CompileTimes, time: float, least_share: float, least: float = _MIN_SECONDS
) -> bool:
    return time >= least and time >= job.total * least_share


def unlisted_time(job: CompileTimes) -> float:
    """Returns the seconds that a GCC -ftime-report counts in its total but in none of its rows.

    Returns 0 for other kinds of input. The input may be only an excerpt of a report. In that case,
    all the unlisted time could belong to a single pass whose row was cut off.
    """
    is_table = job.is_gcc and job.is_time_report
    listed = sum_of([row for row in job.rows("passes") if row.name != UNACCOUNTED])
    return max(0.0, job.total - listed) if is_table else 0.0


def _front_end(job: CompileTimes) -> Iterator[Slowdown]:
    rows = job.passes("templates")
    templates = max(sum_of(rows), job.time_in("templates"))
    if _stands_out(job, templates, 0.4) or _stands_out(job, templates, 0.33, _LONG):
        yield Slowdown(
            "templates", templates, "Template instantiation", rows, ("templates", "lines")
        )
    rows = job.passes("constexpr")
    if _stands_out(job, time := max(sum_of(rows), job.time_in("constexpr")), 0.25):
        yield Slowdown("constexpr", time, "Constant evaluation", rows, ("constexpr", "lines"))

    rows = job.rows("overlapping") + job.passes("lookup")
    rows = [row for row in rows if row.name == "overload resolution"][:1]
    # Its timer keeps running while a candidate is instantiated.
    time = sum_of(rows) - templates
    is_listed = any(row.name == "template instantiation" for row in job.passes("templates"))
    if _stands_out(job, time if is_listed else time - unlisted_time(job), 0.35):
        yield Slowdown("overloads", time, "Overload resolution", rows, ("lines", "functions"))
    elif not job.is_fortran:
        yield from _headers(job)


def _headers(job: CompileTimes) -> Iterator[Slowdown]:
    # Bodies that are not inline are mostly in the source file itself.
    rows = [row for row in job.passes("front-end") if row.name != "parser function body"]
    time = sum_of(rows) if job.is_gcc else job.time_in("headers")
    # One second in headers is common. In a build, only the sum over all files matters.
    is_alone = job.total >= 0.8 * job.profile.total[job.metric]
    is_slow = _stands_out(job, time, 0.4, 3.0) or (is_alone and _stands_out(job, time, 0.55, 1.0))
    if rows and rows[0].name == "preprocessing" and _stands_out(job, rows[0].time, 0.35):
        yield Slowdown("headers", time, "Reading headers and macros", rows)
    elif is_slow and job.is_time_report:
        doubt = (
            "This time includes parsing the source file's own declarations, not only those in "
            "headers."
        )
        yield Slowdown("headers", time, "Parsing headers", rows, (), doubt)
    elif is_slow:  # a recording has one row for the whole parser
        inside = min(time, job.time_in("headers"))
        if inside >= time / 2:
            yield Slowdown("headers", inside, "Parsing headers", [], ("headers",))
        else:
            yield Slowdown(
                "slow-parsing", time - inside, "Parsing the source itself", [], ("lines",)
            )
    elif job.is_time_report and not job.is_gcc:
        rows = [row for row in job.rows("phases") if row.name.lower().startswith("front end")]
        if _stands_out(job, sum_of(rows), 0.7, 2.0):
            doubt = (
                "This report gives one time for the whole front end. That time may go to "
                "headers, templates or constant evaluation."
            )
            yield Slowdown("headers", sum_of(rows), "The front end", rows, (), doubt)


def _back_end(job: CompileTimes) -> list[TimedEntry]:
    return job.passes(*_OPTIMIZER, *_LINEAR, "warnings")


def _largest_function(job: CompileTimes) -> TimedEntry | None:
    """Returns the function that takes longest to compile, or None if none is unusually slow.

    The returned time has an upper limit: the compile's total time, minus the time spent in the
    front end and on debug information.
    """
    elsewhere = ("front-end", "templates", "constexpr", "lookup", "variable-tracking", "debug-info")
    for row in job.generated_functions(1):
        time = min(row.time, job.total - sum_of(job.passes(*elsewhere)))
        if _stands_out(job, time, 0.35, 0.6) or _stands_out(job, time, 0.15, _LONG):
            return row._replace(time=time)
    return None


def _initializer(job: CompileTimes) -> Slowdown | None:
    if job.is_fortran:  # its initializers are data, and never code
        return None
    if not job.is_time_report:
        largest = _largest_function(job)
        if largest is None or not _INITIALIZER.search(largest.name):
            return None
        return Slowdown(
            "huge-initializer", largest.time, "Initializing globals", [], ("functions",)
        )
    # The pass checks each temporary's lifetime against the rest of its function.
    rows = [row for row in job.passes("warnings") if row.name == "access analysis"]
    if not _stands_out(job, sum_of(rows), 0.12, 0.2) or sum_of(_back_end(job)) < 2 * _MIN_SECONDS:
        return None
    doubt = (
        "This is a guess: any other function with thousands of temporaries would slow the same "
        "compiler passes."
    )
    rows = _back_end(job)
    return Slowdown(
        "huge-initializer", sum_of(rows), "What looks like a huge initializer", rows, (), doubt
    )


def _registers(job: CompileTimes) -> Slowdown | None:
    time = sum_of(rows := job.passes("register-allocation"))
    # At -O0, register allocation takes a large share of any file, but in proportion to code
    # generation.
    if _stands_out(job, time, 0.33) and time > 4 * (
        sum_of(job.passes("codegen")) or unlisted_time(job)
    ):
        return Slowdown("register-allocation", time, "Register allocation", rows, ("functions",))
    return None


def _huge_function(job: CompileTimes) -> Slowdown | None:
    rows = job.passes(*_OPTIMIZER)
    if not job.is_time_report:
        if largest := _largest_function(job):
            return Slowdown("huge-function", largest.time, "One function", rows, ("functions",))
        return None
    every = _back_end(job)
    whole = sum_of(every)
    if not _stands_out(job, whole, 0.4, 0.6):
        return None

    def exceeds(some: list[TimedEntry], usual: float) -> bool:
        """Returns whether a group of compiler passes takes an unusually large part of the time.

        `some` lists the group's passes. `usual` is the group's largest share of back-end time on
        ordinary code. The group must exceed that share by more than the sampling error. GCC's timer
        `callgraph construction` is left out, because it also counts deferred template
        instantiation.
        """
        time = sum(row.time for row in some if row.name != "callgraph construction")
        return time - sqrt(time * _TICK) > usual * (whole + unlisted_time(job))

    # Ordinary code spreads its time over a hundred passes. In a huge function, the superlinear
    # passes dominate.
    if job.is_gcc:
        swollen = (exceeds(job.passes(family), usual) for family, usual in _USUAL.items())
        is_lopsided = exceeds(rows[:3], 0.3) or any(swollen)
    else:
        is_lopsided = exceeds(rows[:3], 0.5)
    if not is_lopsided and not (exceeds(every[:1], 0.7) and every[0].time >= _LONG):
        return None
    doubt = (
        "This is a guess, made because a few compiler passes take much of the time. Ordinary "
        "code spreads its time more evenly over the passes."
    )
    return Slowdown("huge-function", whole, "What looks like one huge function", every, (), doubt)
