"""Explains a program's page faults, from counters sampled over time or from a run's totals."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from heapq import nlargest
from itertools import pairwise
from math import inf
from statistics import median

from ctview.analysis.findings import faults_advice as advice
from ctview.analysis.findings.faults_evidence import (
    FaultLocation,
    describe_bursts,
    disk_advice,
    fault_location,
    major_rate,
    reads_of,
)
from ctview.analysis.findings.faults_patterns import (
    MIB,
    FaultInterval,
    FaultPatterns,
    minor_faults,
    span,
    steps_of,
)
from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.analysis.findings.wording import estimated, rounded_count, seconds
from ctview.model.costs import known
from ctview.model.display import clock, counted, quantity
from ctview.model.facts import WHOLE_SYSTEM
from ctview.model.faults import (
    LEAST_MAJOR_FAULTS,
    LEAST_SHARE,
    MAJOR_FAULTS,
    MAJOR_SECONDS,
    MINOR_FAULTS,
    MINOR_SECONDS,
)
from ctview.model.profile import Profile, Unit
from ctview.model.timeline import NUMA_BALANCING, RSS, RSS_ANON, RSS_FILE, SWAP, Timeline
from ctview.model.totals import PAGE_FAULTS

_EXAMINED = 12
_PAGE = 4096  # the smallest page size
_LEAST_MINOR_FAULTS, _LEAST_MINOR_SHARE = 20_000, 0.1
_REUSED = 4  # times the peak memory; first touches and copy-on-write explain less
_RECORD = "ctview record -- PROGRAM"


def fault_findings(profile: Profile) -> list[Finding]:
    """Returns a finding for each pattern in the page faults, such as steady memory growth.

    If several processes show the same pattern, the finding describes the process that loses the
    most time.
    """
    processes = [timeline for timeline in profile.timelines if timeline.pid and timeline.times]
    by_id: dict[str, list[tuple[Finding, Timeline]]] = {}
    for timeline in nlargest(_EXAMINED, processes, key=_cost):
        if _cost(timeline):
            for finding in _ProcessFaults(profile, timeline).findings():
                if _matters(profile, timeline, finding):
                    by_id.setdefault(finding.id, []).append((finding, timeline))
    found = []
    for kind, cases in by_id.items():
        if kind == "fault-growth" and sum(_is_job(timeline) for _, timeline in cases) >= 2:
            cases = [case for case in cases if not _is_job(case[1])]
        if cases:
            worst = max((finding for finding, _ in cases), key=lambda finding: finding.stake)
            also = (
                " Other watched processes show the same pattern of page faults."
                if len(cases) > 1
                else ""
            )
            found.append(replace(worst, evidence=worst.evidence + also))
    return found


def _matters(profile: Profile, timeline: Timeline, finding: Finding) -> bool:
    """Returns whether the page faults in a finding cost enough of the run's CPU time to report.

    Also returns True if the CPU time is unknown.
    """
    if finding.id == "fault-bursts" and profile.elapsed is None:
        return True  # it claims no cost, and only explains the spikes in the live chart
    run = profile.total.get("cpu") or sum(filter(known, (step.cpu for step in steps_of(timeline))))
    return finding.stake >= LEAST_SHARE * run


def _cost(timeline: Timeline) -> float:
    minor, major = timeline.minor_faults or 0, timeline.major_faults or 0
    return minor * MINOR_SECONDS + major * MAJOR_SECONDS


def _is_job(timeline: Timeline) -> bool:
    """Returns whether a process is a child that has exited, such as a compiler in a build.

    Memory growth is normal in such a process.
    """
    return timeline.parent is not None and timeline.ended


def _size(size: float) -> str:
    return quantity(size, "bytes")


def _finding(
    id: str, title: str, evidence: str, remedy: Advice, cost: Saving, where: FaultLocation
) -> Finding:
    action = remedy.action.format(place=where.place)
    stake, saving = cost.seconds, None if id == "fault-bursts" else cost
    return Finding(
        id, title, evidence, remedy.why, stake, where.view, where.entries, action, saving
    )


class _ProcessFaults:
    def __init__(self, profile: Profile, timeline: Timeline) -> None:
        self._profile, self._timeline = profile, timeline
        self._patterns = FaultPatterns(timeline)
        self._name = timeline.command
        self._who = f"{timeline.command} (PID {timeline.pid})"

    def findings(self) -> Iterator[Finding]:
        patterns = self._patterns
        if patterns.growth:
            yield self._growth(patterns.growth)
        if patterns.reuse:
            yield self._reuse(patterns.reuse)
        if patterns.reading and not (patterns.reuse or patterns.major):
            yield self._reading(patterns.reading)
        if patterns.major:
            yield self._major(patterns.major)
        if patterns.bursts:
            yield self._bursts(patterns.bursts)

    def _minor(
        self, id: str, title: str, evidence: str, remedy: Advice, steps: list[FaultInterval]
    ) -> Finding:
        faults = minor_faults(steps)
        where = fault_location(self._profile, "minor_faults", faults)
        stake, most = faults * MINOR_SECONDS, sum(step.cpu for step in steps)
        cost = f" At about 3 µs each, they cost roughly {seconds(stake)}."
        # A clock that moves in ticks can show nothing for a short time.
        most, kind = (most, "CPU time") if most > 0 else (span(steps), "time")
        most = min(most, self._profile.total.get("cpu") or most)
        if is_capped := stake > most:
            stake = most
            cost = (
                f" The faults cost at most {seconds(most)}, which is all of the process's {kind} "
                "in that period."
            )
        return _finding(
            id, title, evidence + cost + where.text, remedy, Saving(stake, is_capped), where
        )

    def _took(self, steps: list[FaultInterval], faults: float) -> str:
        period = f"{clock(steps[0].start)} and {clock(steps[-1].end)}"
        rate = rounded_count(faults / span(steps))
        return f"{self._who} took {rounded_count(faults)} minor faults ({rate}/s) between {period}"

    def _growth(self, steps: list[FaultInterval]) -> Finding:
        faults, gained = minor_faults(steps), sum(step.gained for step in steps)
        is_anonymous = RSS_ANON in self._timeline.series
        evidence = (
            f"{self._took(steps, faults)}, while {'anonymous memory' if is_anonymous else 'RSS'} "
            f"rose by {_size(gained)}: {_size(gained / faults)} for each fault."
        )
        if gained / faults > 4 * self._patterns.page:
            evidence += " Several pages per fault means huge pages"
            evidence += "." if is_anonymous else " or a mapped file; `ctview PID` shows which."
        title = f"{self._name} keeps touching new memory: {_size(gained / span(steps))} a second."
        return self._minor("fault-growth", title, evidence, advice.GROWTH, steps)

    def _reuse(self, steps: list[FaultInterval]) -> Finding:
        """Returns the finding for minor faults that do not increase memory use.

        The finding names one of three causes: mapping a file repeatedly, copy-on-write after fork,
        or freeing and reallocating memory.
        """
        faults, level = minor_faults(steps), self._patterns.level
        rate = rounded_count(faults / span(steps))
        anon, file, rss = (level(name, steps) or 0 for name in (RSS_ANON, RSS_FILE, RSS))
        in_file = fault_location(self._profile, "minor_faults", faults).in_file
        evidence = (
            f"{self._took(steps, faults)}, enough for {_size(faults * self._patterns.page)} or more"
        )
        if rise := self._patterns.rise_beneath(steps):
            evidence += (
                ". The process freed most of that memory, but its memory still rose by "
                f"{_size(rise)}."
            )
        else:
            evidence += f", but kept little of it: RSS was about {_size(rss)}."
        if in_file or (in_file is None and file >= max(8 * MIB, 8 * anon)):
            if file:
                evidence += f" Mapped files hold {_size(file)} and anonymous memory {_size(anon)}."
            title = f"{self._name} takes {rate} faults a second on a mapped file that is cached."
            if not in_file:
                evidence += advice.OR_CHURN
            return self._minor("fault-file", title, evidence, advice.FILE_AGAIN, steps)
        forking = [step for step in steps if step.has_forked]
        if minor_faults(forking) >= 0.75 * faults:
            evidence += (
                f" It was starting child processes during {span(forking):.2g} s of that time."
            )
            title = f"{self._name} takes {rate} faults a second: probably copy-on-write after fork."
            return self._minor("fault-cow", title, evidence, advice.COPY_ON_WRITE, steps)
        title = f"{self._name} frees and reallocates memory: {rate} faults a second."
        if RSS_ANON not in self._timeline.series:
            evidence += advice.RSS_ALONE
            title = f"{self._name} takes {rate} faults a second at flat RSS: probably memory churn."
        elif in_file is None:
            evidence += advice.OR_FILE
        return self._minor("fault-churn", title, evidence, advice.CHURN, steps)

    def _reading(self, steps: list[FaultInterval]) -> Finding:
        gained = sum(step.file_gained for step in steps)
        evidence = (
            f"{self._took(steps, minor_faults(steps))}. In that time, the resident size of its "
            f"mapped files and shared memory rose by {_size(gained)}. It took few or no major "
            "faults, so the data came from the page cache."
        )
        title = f"{self._name} reads through a mapped file that is already in memory."
        return self._minor("fault-file", title, evidence, advice.FILE_ONCE, steps)

    def _major(self, steps: list[FaultInterval]) -> Finding:
        faults, swap = sum(step.major for step in steps), self._patterns.level(SWAP, steps)
        bursts, reads = self._patterns.major_bursts(), reads_of(steps, self._patterns.page)
        where = fault_location(self._profile, "major_faults", faults)
        evidence = f"{self._who} took {describe_bursts(bursts)}{reads.text}"
        access, remedy = disk_advice(self._profile, where, reads)
        id, source = "fault-disk", "disk"
        if swap is None:
            evidence += advice.FILE_OR_SWAP
        elif not swap:
            evidence += (
                " None of the process's memory is in swap, so the pages come from mapped files."
            )
        elif where.in_file:
            evidence += f" It has {_size(swap)} in swap, but the faults are in a mapped file."
        else:
            evidence += f" It has {_size(swap)} in swap."
            sizes = [self._timeline.series[SWAP][step.index] for step in steps]
            if where.in_file is False or len(set(filter(known, sizes))) > 1:
                id, remedy, source = "fault-swap", advice.SWAP, "swap"
            if where.in_file is None:
                evidence += advice.FILE_OR_SWAP
        fastest = major_rate(max(bursts, key=lambda burst: burst.major / burst.length))
        pace = ":" if len(bursts) == 1 else f" in {len(bursts):,} bursts: up to"
        title = f"{self._name} waits for {source}{pace} {fastest} major faults a second."
        stake = min(faults * MAJOR_SECONDS, span(steps))
        saving = Saving(stake, is_upper_bound=stake == span(steps))
        return _finding(id, title, evidence + where.text + access, remedy, saving, where)

    def _bursts(self, bursts: list[FaultInterval]) -> Finding:
        size = median(burst.minor for burst in bursts)
        gaps = [round(after.end - before.end, 1) for before, after in pairwise(bursts)]
        evidence = (
            f"{self._who} had {counted(len(bursts), 'burst')} of about {rounded_count(size)} "
            f"minor faults ({_size(size * self._patterns.page)} of pages)"
        )
        if not gaps:
            evidence += " at flat RSS. Watch for longer to see whether it repeats."
        elif min(gaps) == max(gaps):
            evidence += f", {clock(gaps[0])} apart, at flat RSS."
        else:
            evidence += f", {clock(min(gaps))} to {clock(max(gaps))} apart, at flat RSS."
        shape = "Small bursts" if gaps else "A small burst"
        title = f"{shape} of {rounded_count(size)} faults at flat RSS in {self._name}: harmless."
        remedy = advice.BURSTS.get(self._timeline.facts.get(NUMA_BALANCING), advice.BURSTS[None])
        return self._minor("fault-bursts", title, evidence, remedy, bursts)


def total_fault_findings(profile: Profile) -> list[Finding]:
    """Returns page-fault findings from whole-run totals, as perf stat and GNU time print them.

    If the profile has several runs, each kind of finding is reported only for the worst run.
    """
    runs = [unit for unit in profile.units if WHOLE_SYSTEM not in unit.facts]
    found: list[Finding] = []
    for run in runs:
        subject = "The run" if len(profile.units) == 1 else "One run"
        found += [*_total_minor_faults(run, subject), *_total_major_faults(run, subject)]
    found.sort(key=lambda finding: finding.stake)
    return list({finding.id: finding for finding in found}.values())


def _total_minor_faults(run: Unit, subject: str) -> Iterator[Finding]:
    total = run.total
    faults, kind = total.get(MINOR_FAULTS), "minor faults"
    if faults is None:
        faults, kind = total.get(PAGE_FAULTS, 0), "page faults"
    time, clock = (total["cpu"], "CPU") if "cpu" in total else (total.get("wall", 0), "wall")
    most = min(total.get("system", inf), time)  # the kernel handles them
    stake = min(faults * MINOR_SECONDS, most)
    if faults < _LEAST_MINOR_FAULTS or not time or stake < _LEAST_MINOR_SHARE * time:
        return
    count = rounded_count(faults)
    if stake < most:
        cost = f"At about 3 µs each, they cost roughly {estimated(stake)} of its"
    elif stake < time:
        cost = f"They cost at most its system time, which is {seconds(stake)} of its"
    else:
        cost = "At a few microseconds each, they may account for much of its"
    evidence = f"{cost} {seconds(time)} of {clock} time."
    peak = total.get("peak_memory")
    if peak and faults * _PAGE >= _REUSED * peak:
        id, claim = "fault-churn", "far more than its peak memory needs"
        sizes = (
            f"The faults touched at least {_size(faults * _PAGE)} of pages in all, but the peak "
            f"memory was only {_size(peak)}."
        )
        evidence = f"{sizes} {evidence}"
        why = (
            "The program frees and reallocates memory, maps files repeatedly, or runs many "
            "processes. Fault totals cannot tell which; `ctview record` shows the cause and the "
            "source line."
        )
    else:
        id, claim = "fault-count", "which may be a large part of its time"
        if kind == "page faults" and MAJOR_FAULTS not in total:
            evidence += (
                " That assumes all are minor faults: perf did not count major faults separately."
            )
        why = (
            "A count of faults does not show whether the program touches new memory, or frees "
            "and reallocates memory. `ctview record` shows the cause and the source line."
        )
    title = f"{subject} took {count} {kind}, {claim}."
    yield Finding(id, title, evidence, why, stake, action=_RECORD, saving=Saving(stake))


def _total_major_faults(run: Unit, subject: str) -> Iterator[Finding]:
    faults, wall = run.total.get(MAJOR_FAULTS, 0), run.total.get("wall")
    time = wall or run.total.get("cpu")
    if faults < LEAST_MAJOR_FAULTS or not time or faults * MAJOR_SECONDS < LEAST_SHARE * time:
        return
    stake = min(faults * MAJOR_SECONDS, wall or inf)
    evidence = (
        "If each fault takes 0.1 ms, as on a solid-state disk, they take "
        f"{estimated(faults * MAJOR_SECONDS)}."
    )
    if wall:
        evidence += f" The run took {seconds(wall)}"
        evidence += f", and {seconds(run.total['cpu'])} of CPU time." if "cpu" in run.total else "."
    title = f"{subject} took {rounded_count(faults)} major faults, which wait for a file or swap."
    why = (
        "If a second run has few major faults, the files were simply not cached yet. Otherwise "
        "run the program under `ctview record`. It shows which source line faults, and whether "
        "the pages come from swap or from which file."
    )
    yield Finding("fault-disk", title, evidence, why, stake, action=_RECORD)
