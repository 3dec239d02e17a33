"""Finds reasons why a comparison may mislead, such as different compilers or a busy machine."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ctview.analysis.compare.changes import changes
from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.analysis.findings.finding import Finding
from ctview.model.display import counted, quantity
from ctview.model.facts import CHECKING, COMPILER, USER_MODE, WHOLE_BUILD, WHOLE_SYSTEM
from ctview.model.totals import TOTALS


def comparison_pitfalls(compared: ComparedProfiles) -> list[Finding]:
    """Returns a finding for each reason why a comparison may mislead, the most serious first."""
    rules = _threads, _compilers, _checking, _waiting, _file_counts, _run_counts, _counter_modes
    findings = [finding for rule in rules for finding in rule(compared)]
    return sorted(findings, key=lambda finding: -finding.stake)


def _gap(compared: ComparedProfiles) -> float:
    """Returns the seconds between the largest and the smallest of the profiles' totals."""
    if compared.metrics[compared.metric] != "seconds":
        return 0
    return float(np.nan_to_num(np.ptp(compared.totals(compared.metric))))


def _threads(compared: ComparedProfiles) -> Iterator[Finding]:
    if not any("gprof" in profile.formats for profile in compared.profiles):
        return
    from ctview.analysis.findings.profiler_pitfalls import has_thread_symbols

    threaded = [side for side, run in enumerate(compared.profiles) if has_thread_symbols(run)]
    if not threaded:
        return
    totals = compared.totals(compared.metric)
    side = min(threaded, key=totals.__getitem__)
    title = "One of the compared gprof profiles may cover only the main thread."
    if totals[side] < totals.max():
        title = "The faster-looking profile may cover only the main thread."
    yield Finding(
        "gprof-threads",
        title,
        f"{compared.inputs[side]} has OpenMP or thread functions. On MinGW, gprof samples only the "
        "main thread, so work that moved to other threads looks like a saving. On Linux, gprof "
        f"adds up the time of all threads, but undercounts calls.{_vanished_work(compared, side)}",
        "gprof never shows wall time. Profile each program with `ctview record` to measure wall "
        "time and all threads.",
        _gap(compared),
        action="ctview record -- PROGRAM",
    )


def _vanished_work(compared: ComparedProfiles, side: int) -> str:
    table = changes(compared.table("functions"), None) if "functions" in compared.views else None
    if table is None:
        return ""
    values, calls = table.values, table.measured.counts
    fall = -table.change_to(side)
    fall *= (fall > table.noise_to(side)) & (values[side] < values[0] / 2)
    fall *= np.abs(calls[side] - calls[0]) <= 0.1 * calls[0]
    if not fall.any():
        return ""
    place = int(fall.argmax())
    return (
        f" The time of {table.names[place]} fell from {table.value_text(0, place)} to "
        f"{table.value_text(side, place)}, although its number of calls barely changed."
    )


def _compilers(compared: ComparedProfiles) -> Iterator[Finding]:
    named = [{unit.facts.get(COMPILER) for unit in run.units} - {None} for run in compared.profiles]
    is_one_msvc = len({"msvc" in names for names in named}) > 1
    if all(named) and (is_one_msvc or len({"gcc" in names for names in named}) > 1):
        compilers = "MSVC and other compilers" if is_one_msvc else "GCC and LLVM"
        yield Finding(
            "different-compilers",
            f"{compilers} have different passes: compare only the totals.",
            "A compiler pass shown as new or gone may have another name in the other compiler.",
            "Rows can be compared only between reports from the same compiler.",
            _gap(compared),
            action="Compare the totals, or measure both versions with the same compiler",
        )


def _checking(compared: ComparedProfiles) -> Iterator[Finding]:
    checks = [any(CHECKING in unit.facts for unit in run.units) for run in compared.profiles]
    if len(set(checks)) > 1:
        yield Finding(
            "checking-build",
            "Only some of the compared compilers ran internal consistency checks.",
            f"The compiler's report in {compared.inputs[checks.index(True)]} says that extra "
            "checks were enabled, which inflates the compile times.",
            "A compiler's internal checks slow some of its passes more than others.",
            _gap(compared),
            action="Measure again with release builds of the compiler, and without -fchecking",
        )


def _waiting(compared: ComparedProfiles) -> Iterator[Finding]:
    wall, cpu = compared.totals("wall"), compared.totals("user") + compared.totals("system")
    waits = np.maximum(wall - cpu, 0)
    if np.ptp(waits) > max(0.2, 0.1 * wall.max(), 0.5 * np.ptp(wall)):
        side = int(waits.argmax())
        yield Finding(
            "waiting",
            "Much of the difference in wall time is waiting, not work.",
            f"{compared.inputs[side]} took {quantity(wall[side], 'seconds')} of wall time but only "
            f"{quantity(cpu[side], 'seconds')} of CPU time. A busy machine or a slow disk can "
            "cause that.",
            "User-mode CPU time does not include waiting, so compare that instead. To compare wall "
            "time, measure again on an idle machine.",
            float(np.ptp(waits)),
            action="Add --metric user to this command",
        )


def _file_counts(compared: ComparedProfiles) -> Iterator[Finding]:
    if any(WHOLE_BUILD in unit.facts for profile in compared.profiles for unit in profile.units):
        return  # a summary does not say how many compiles it has
    sizes = [sum(COMPILER in unit.facts for unit in profile.units) for profile in compared.profiles]
    if len(set(sizes)) > 1 and all(sizes):
        held = zip(compared.inputs, sizes, strict=True)
        yield Finding(
            "different-files",
            "The totals cover different numbers of compilations.",
            "; ".join(f"{name} has {counted(size, 'compilation')}" for name, size in held) + ".",
            "The Files table shows which source files are in only some of the profiles.",
            _gap(compared),
            action="If a build was incremental, clean it and measure it again",
        )


def _run_counts(compared: ComparedProfiles) -> Iterator[Finding]:
    sizes = [len(profile.units) for profile in compared.profiles]
    if TOTALS in compared.views and len(set(sizes)) > 1:
        held = zip(compared.inputs, sizes, strict=True)
        yield Finding(
            "different-runs",
            "The totals add up different numbers of runs.",
            "; ".join(f"{name} has {counted(size, 'run')}" for name, size in held) + ".",
            "When given a folder, ctview adds up all the reports in it. To compare the reports as "
            "repeated runs instead, pass each file separately.",
            _gap(compared),
            action="Put --old or --new before each file",
        )


def _counter_modes(compared: ComparedProfiles) -> Iterator[Finding]:
    modes = set()
    for profile in compared.profiles:
        for unit in profile.units:
            in_user_mode = compared.metrics.keys() & unit.facts.get(USER_MODE, "").split()
            modes.add((WHOLE_SYSTEM in unit.facts, frozenset(in_user_mode)))
    if len(modes) > 1:
        yield Finding(
            "different-counters",
            "perf measured the compared runs with different settings.",
            "Either only some of the runs count time in the kernel, or only some were measured "
            "system-wide.",
            "Without permission to measure the kernel, perf counts only user mode, and appends :u "
            "to the counter's name.",
            0,
            action="Measure both versions again as the same user, with the same options",
        )
