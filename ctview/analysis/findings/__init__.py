"""Rules that find performance problems in a profile and suggest what to change."""

from collections.abc import Iterator

from ctview.analysis.build.schedule import Schedule, schedule
from ctview.analysis.findings.finding import Finding
from ctview.analysis.findings.ranking import by_saving
from ctview.model.causes import CAUSES
from ctview.model.facts import KIND, NINJA_LOG, REPEATS
from ctview.model.profile import Profile
from ctview.model.totals import TOTALS
from ctview.source.lookup.finder import SourceFinder, SourceOptions

_TINY_COMPILE = 0.5  # seconds, in all
_BUILDS = ("ninja-log", "clang-time-trace", "record")
_COMPILE_FORMATS = ("msvc", "clang-build-analyzer")
_SAMPLERS = ("record", "live", "perf")
# After an edit, these would advise precompiling the edited header, or make each edit rebuild more.
_FOR_CLEAN_BUILDS = ("precompiled-header", "unity-build", "headers")


def findings(profile: Profile, finder: SourceFinder | None = None) -> list[Finding]:
    """Returns the performance problems found in a profile, the largest expected saving first.

    A very short or idle profile has none.
    """
    finder = finder or SourceFinder(SourceOptions(), profile.inputs)
    found = {finding.id: finding for finding in _unranked(profile, finder)}
    if found.keys() & {"fault-disk", "fault-swap", "lock-contention"}:  # these explain the wait
        found.pop("mostly-waiting", None)
    if "rebuild-cause" in found:
        found = {id: finding for id, finding in found.items() if id not in _FOR_CLEAN_BUILDS}
    exact = [found[id].stake for id in ("unity-build", "precompiled-header") if id in found]
    if "headers" in found and exact and max(exact) >= found["headers"].stake / 3:
        del found["headers"]
    plan = build_schedule(profile)
    if largest := _largest_cost(profile, plan, finder, list(found.values())):
        found[largest.id] = largest
    ranked = by_saving(profile, plan, found.values())
    if profile.activity and found.keys() >= {"fault-growth", "fault-churn"}:
        # Churn can hide a leak, and a leak matters more than the time that its faults take.
        ranked.sort(key=lambda finding: finding.id != "fault-growth")
    return ranked


def is_build(profile: Profile) -> bool:
    """Returns whether a profile measures compiles or build jobs, rather than a running program."""
    if not profile.views.keys().isdisjoint(("passes", "phases")):
        return True
    if any(name in _COMPILE_FORMATS for name in profile.formats):  # an excerpt may have no phases
        return True
    return any(KIND in unit.facts or NINJA_LOG in unit.facts for unit in profile.units)


def build_schedule(profile: Profile) -> Schedule | None:
    """Returns when each job (compile, link or other command) of a build started and ended.

    Returns None if the profile is not of a build, or has fewer than two jobs with known times.
    """
    plan = schedule(profile) if len(profile.units) > 1 and is_build(profile) else None
    return plan if plan and len(plan.jobs) > 1 else None


def _largest_cost(
    profile: Profile, plan: Schedule | None, finder: SourceFinder, found: list[Finding]
) -> Finding | None:
    """Returns a fallback finding that names the costliest build job, compiler phase or function.

    Returns None if one of the more specific findings in `found` already explains that cost.
    """
    if not is_build(profile):
        if "functions" not in profile.views:
            return None
        from ctview.analysis.findings.largest_function import largest_function

        return largest_function(profile, finder, found)
    if len(profile.units) > 1:
        from ctview.analysis.findings.largest_job import largest_job

        even_if_usual = not found and not _has_compiler_timings(profile)
        largest = largest_job(profile, plan, found, even_if_usual=even_if_usual)
        if largest or found:
            return largest
    lead = costliest_phase(profile, only_if_slow=True)
    return lead if lead and sum(finding.stake for finding in found) < lead.stake / 2 else None


def costliest_phase(profile: Profile, *, only_if_slow: bool = False) -> Finding | None:
    """Returns a finding for a compile's costliest phase, even if that phase's cost is normal.

    Returns None if the profile has no compiler timings. If `only_if_slow` is set, also returns None
    for a quick compile or build.
    """
    if not _has_compiler_timings(profile):
        return None
    from ctview.analysis.findings.compile_time import leading_phase

    return leading_phase(profile, only_if_slow=only_if_slow)


def _has_compiler_timings(profile: Profile) -> bool:
    time = max(profile.total.get(metric, 0.0) for metric in ("wall", "cpu", "user"))
    return time >= _TINY_COMPILE and not profile.views.keys().isdisjoint(("passes", "phases"))


def _code_findings(profile: Profile, finder: SourceFinder) -> list[Finding]:
    """Returns findings about how a program's hot code was compiled, such as -O0 or scalar loops."""
    found: list[Finding] = []
    if (profile.programs or finder.binary) and not is_build(profile):
        from ctview.analysis.findings.in_order_sums import sum_findings
        from ctview.analysis.findings.strided_loops import stride_findings
        from ctview.analysis.findings.unoptimized import unoptimized_findings

        if found := list(unoptimized_findings(profile, finder)):
            return found  # optimization changes which loops are hot, and how they run
        found = [*sum_findings(profile, finder), *stride_findings(profile, finder)]
    if profile.remarks:
        from ctview.analysis.findings.vectorization import vectorization_findings

        explained = {row for finding in found for row in finding.entries}
        found += vectorization_findings(profile, finder, explained)
    return found


def _unranked(profile: Profile, finder: SourceFinder) -> Iterator[Finding]:
    """Runs each rule that applies to a profile, and yields the findings in no particular order.

    A rule's module is imported only if the rule applies, to keep start-up fast.
    """
    views, formats = profile.views.keys(), profile.formats
    if CAUSES in views:
        from ctview.analysis.findings.rebuild_cause import rebuild_findings

        yield from rebuild_findings(profile)
    if any(REPEATS in unit.facts for unit in profile.units):
        from ctview.analysis.findings.compiled_twice import twice_findings

        yield from twice_findings(profile)
    if profile.timelines:
        from ctview.analysis.findings.faults import fault_findings

        yield from fault_findings(profile)
    if TOTALS in views:
        from ctview.analysis.findings.faults import total_fault_findings

        yield from total_fault_findings(profile)
    if profile.activity and profile.activity.stacks:
        from ctview.analysis.findings.memory_growth import growth_findings
        from ctview.analysis.findings.threads import thread_findings

        yield from growth_findings(profile, profile.activity)  # replaces `fault-growth` from above
        yield from thread_findings(profile, profile.activity)
    if "waiting" in profile.metrics:
        from ctview.analysis.findings.waiting import waiting_findings

        yield from waiting_findings(profile)
    if _has_compiler_timings(profile):
        from ctview.analysis.findings.compile_time import compile_findings

        yield from compile_findings(profile)
    if len(profile.units) > 2 and profile.stacks and views & {"headers", "instantiations"}:
        from ctview.analysis.findings.repeated_work import repeated_findings

        yield from repeated_findings(profile)
    if "includes" in views:
        from ctview.analysis.findings.costly_include import include_findings

        yield from include_findings(profile)
    if len(profile.units) > 1 and any(name in formats for name in _BUILDS):
        from ctview.analysis.findings.serial_build import serial_findings

        yield from serial_findings(profile)
    has_program = profile.programs or finder.binary
    if views & {"functions", "lines"}:
        yield from _code_findings(profile, finder)
    is_live = profile.timelines and profile.elapsed is None
    if has_program and not is_live and views.isdisjoint(("passes", "phases")):
        from ctview.analysis.findings.timing_loops import timing_findings

        yield from timing_findings(profile, finder)
    if "functions" in views and any(name.startswith(_SAMPLERS) for name in formats):
        from ctview.analysis.findings.openmp import openmp_findings

        yield from openmp_findings(profile)
    if "gprof" in formats:
        from ctview.analysis.findings.profiler_pitfalls import gprof_findings

        yield from gprof_findings(profile)
    if any(name.startswith("mprof-") for name in formats):
        from ctview.analysis.findings.profiler_pitfalls import recursion_findings

        yield from recursion_findings(profile)
