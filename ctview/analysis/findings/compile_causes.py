"""Finds why one compilation is slow.

A family of passes counts as a cause once it is well above its share in ordinary code.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import sqrt
from typing import NamedTuple

from ctview.analysis.findings.compile_costs import Compile, TimedEntry, sum_of
from ctview.model.facts import CHECKING
from ctview.model.profile import UNACCOUNTED

_LEAST = 0.4  # seconds
_LONG = 5.0  # seconds; a cost this large is worth a look at a lower share
_TICK = 0.01  # of GCC's timers
_OPTIMIZER = ("alias", "tree-ssa", "inlining", "loops", "rtl", "scheduling")
_LINEAR = ("codegen", "upkeep", "other", "register-allocation")  # all code needs these
# The most of GCC's back end that a family takes when functions are of ordinary size.
_USUAL = {"alias": 0.14, "rtl": 0.32, "tree-ssa": 0.5, "inlining": 0.35, "scheduling": 0.2}
_INITIALIZER = re.compile(
    r"_GLOBAL__sub_I_|__static_initialization|__cxx_global_var_init|`dynamic initializer for "
)


class Cause(NamedTuple):
    """One reason why a compilation is slow, with the time that it takes."""

    id: str
    time: float
    what: str  # the subject of "... takes 60% of the compile"
    rows: list[TimedEntry]  # the timers that show it
    culprits: tuple[str, ...] = ()  # the views that can name the code, best first
    doubt: str = ""


def causes(job: Compile) -> Iterator[Cause]:
    """Yields the causes that stand out in one compilation."""
    yield from _front_end(job)
    for id, family, least_share, what, culprits in (
        ("variable-tracking", "variable-tracking", 0.25, "Variable tracking", ("functions",)),
        ("debug-info", "debug-info", 0.25, "Debug info", ()),
        ("garbage-collection", "gc", 0.2, "Garbage collection", ()),
    ):
        if _stands_out(job, time := sum_of(rows := job.passes(family)), least_share):
            yield Cause(id, time, what, rows, culprits)
    checks = job.passes("checks")
    if CHECKING in job.unit.facts or _stands_out(job, sum_of(checks), 0.15):
        doubt = "Checks inside other passes have no timer, so the real cost is higher."
        yield Cause("checking-build", sum_of(checks), "Compiler self-checking", checks, (), doubt)
    if cause := _initializer(job) or _registers(job) or _huge_function(job):
        yield cause


def _stands_out(job: Compile, time: float, least_share: float, least: float = _LEAST) -> bool:
    return time >= least and time >= job.total * least_share


def unlisted(job: Compile) -> float:
    """Returns the time that a GCC table has no row for. An absent row may hold all of it."""
    is_table = job.is_gcc and job.is_time_report
    listed = sum_of([row for row in job.rows("passes") if row.name != UNACCOUNTED])
    return max(0.0, job.total - listed) if is_table else 0.0


def _front_end(job: Compile) -> Iterator[Cause]:
    rows = job.passes("templates")
    templates = max(sum_of(rows), job.time_in("templates"))
    if _stands_out(job, templates, 0.4) or _stands_out(job, templates, 0.33, _LONG):
        yield Cause("templates", templates, "Template instantiation", rows, ("templates", "lines"))
    rows = job.passes("constexpr")
    if _stands_out(job, time := max(sum_of(rows), job.time_in("constexpr")), 0.25):
        yield Cause("constexpr", time, "Constant evaluation", rows, ("constexpr", "lines"))

    rows = job.rows("overlapping") + job.passes("lookup")
    rows = [row for row in rows if row.name == "overload resolution"][:1]
    # Its timer keeps running while a candidate is instantiated.
    time = sum_of(rows) - templates
    is_listed = any(row.name == "template instantiation" for row in job.passes("templates"))
    if _stands_out(job, time if is_listed else time - unlisted(job), 0.35):
        yield Cause("overloads", time, "Overload resolution", rows, ("lines", "functions"))
    elif not job.is_fortran:
        yield from _headers(job)


def _headers(job: Compile) -> Iterator[Cause]:
    # Bodies that are not inline are mostly in the source file itself.
    rows = [row for row in job.passes("front-end") if row.name != "parser function body"]
    time = sum_of(rows) if job.is_gcc else job.time_in("headers")
    # A second of headers is common. In a build, only their sum says whether they matter.
    is_alone = job.total >= 0.8 * job.profile.total[job.metric]
    is_slow = _stands_out(job, time, 0.4, 3.0) or (is_alone and _stands_out(job, time, 0.55, 1.0))
    if rows and rows[0].name == "preprocessing" and _stands_out(job, rows[0].time, 0.35):
        yield Cause("headers", time, "Reading headers and macros", rows)
    elif is_slow and job.is_time_report:
        doubt = "These timers cover the source file's own declarations too."
        yield Cause("headers", time, "Parsing headers", rows, (), doubt)
    elif is_slow:  # a recording has one row for the whole parser
        inside = min(time, job.time_in("headers"))
        if inside >= time / 2:
            yield Cause("headers", inside, "Parsing headers", [], ("headers",))
        else:
            yield Cause("slow-parsing", time - inside, "Parsing the source itself", [], ("lines",))
    elif job.is_time_report and not job.is_gcc:
        rows = [row for row in job.rows("phases") if row.name.lower().startswith("front end")]
        if _stands_out(job, sum_of(rows), 0.7, 2.0):
            doubt = "This report cannot tell headers from templates or constant evaluation."
            yield Cause("headers", sum_of(rows), "The front end", rows, (), doubt)


def _back_end(job: Compile) -> list[TimedEntry]:
    return job.passes(*_OPTIMIZER, *_LINEAR, "warnings")


def _largest_function(job: Compile) -> TimedEntry | None:
    """Returns the function that dominates, if any, without the time that other causes explain."""
    elsewhere = ("front-end", "templates", "constexpr", "lookup", "variable-tracking", "debug-info")
    for row in job.generated_functions(1):
        time = min(row.time, job.total - sum_of(job.passes(*elsewhere)))
        if _stands_out(job, time, 0.35, 0.6) or _stands_out(job, time, 0.15, _LONG):
            return row._replace(time=time)
    return None


def _initializer(job: Compile) -> Cause | None:
    if job.is_fortran:  # its initializers are data, and never code
        return None
    if not job.is_time_report:
        largest = _largest_function(job)
        if largest is None or not _INITIALIZER.search(largest.name):
            return None
        return Cause("huge-initializer", largest.time, "Initializing globals", [], ("functions",))
    # The pass checks each temporary's lifetime against the rest of its function.
    rows = [row for row in job.passes("warnings") if row.name == "access analysis"]
    if not _stands_out(job, sum_of(rows), 0.12, 0.2) or sum_of(_back_end(job)) < 2 * _LEAST:
        return None
    doubt = "Any other function with thousands of temporaries looks the same."
    rows = _back_end(job)
    return Cause(
        "huge-initializer", sum_of(rows), "What looks like a huge initializer", rows, (), doubt
    )


def _registers(job: Compile) -> Cause | None:
    time = sum_of(rows := job.passes("register-allocation"))
    # Without optimization it has a large share of any file, but keeps in step with code generation.
    if _stands_out(job, time, 0.33) and time > 4 * (sum_of(job.passes("codegen")) or unlisted(job)):
        return Cause("register-allocation", time, "Register allocation", rows, ("functions",))
    return None


def _huge_function(job: Compile) -> Cause | None:
    rows = job.passes(*_OPTIMIZER)
    if not job.is_time_report:
        largest = _largest_function(job)
        return largest and Cause(
            "huge-function", largest.time, "One function", rows, ("functions",)
        )
    every = _back_end(job)
    whole = sum_of(every)
    if not _stands_out(job, whole, 0.4, 0.6):
        return None

    def exceeds(some: list[TimedEntry], usual: float) -> bool:
        """Says whether rows exceed their usual share by more than the sampling error.

        `callgraph construction` is left out, since deferred instantiation lands there.
        """
        time = sum(row.time for row in some if row.name != "callgraph construction")
        return time - sqrt(time * _TICK) > usual * (whole + unlisted(job))

    # Ordinary code spreads over a hundred passes. In a huge function, the superlinear ones lead.
    if job.is_gcc:
        swollen = (exceeds(job.passes(family), usual) for family, usual in _USUAL.items())
        is_lopsided = exceeds(rows[:3], 0.3) or any(swollen)
    else:
        is_lopsided = exceeds(rows[:3], 0.5)
    if not is_lopsided and not (exceeds(every[:1], 0.7) and every[0].time >= _LONG):
        return None
    doubt = "Ordinary code spreads more evenly over the passes."
    return Cause("huge-function", whole, "What looks like one huge function", every, (), doubt)
