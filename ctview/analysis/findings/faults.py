"""Explains a process's page faults from its timeline."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from heapq import nlargest
from itertools import pairwise
from statistics import median

from ctview.analysis.findings import faults_advice as advice
from ctview.analysis.findings.faults_locations import FaultLocation, fault_location
from ctview.analysis.findings.faults_major import describe_bursts, disk_advice, major_rate, reads_of
from ctview.analysis.findings.faults_patterns import MIB, FaultPatterns
from ctview.analysis.findings.faults_steps import Step, minor_faults, span, steps_of
from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.model.costs import known
from ctview.model.display import clock, counted, quantity
from ctview.model.faults import LEAST_SHARE, MAJOR_SECONDS, MINOR_SECONDS
from ctview.model.profile import Profile
from ctview.model.timeline import NUMA_BALANCING, RSS, RSS_ANON, RSS_FILE, SWAP, Timeline

_EXAMINED = 12


def fault_findings(profile: Profile) -> list[Finding]:
    """Returns one finding of each kind, for the process where it costs most."""
    processes = [each for each in profile.timelines if each.pid and each.times]
    by_id: dict[str, list[tuple[Finding, Timeline]]] = {}
    for timeline in nlargest(_EXAMINED, processes, key=_cost):
        if _cost(timeline):
            for finding in _Rules(profile, timeline).findings():
                if _matters(profile, timeline, finding):
                    by_id.setdefault(finding.id, []).append((finding, timeline))
    found = []
    for kind, cases in by_id.items():
        if kind == "fault-growth" and sum(_is_job(timeline) for _, timeline in cases) >= 2:
            cases = [case for case in cases if not _is_job(case[1])]
        if cases:
            worst = max((finding for finding, _ in cases), key=lambda finding: finding.stake)
            also = " Other watched processes do the same." if len(cases) > 1 else ""
            found.append(replace(worst, evidence=worst.evidence + also))
    return found


def _matters(profile: Profile, timeline: Timeline, finding: Finding) -> bool:
    """Says whether a finding is worth a noticeable part of the run, or the input cannot tell."""
    if finding.id == "fault-bursts" and profile.elapsed is None:
        return True  # it claims no cost, and explains what the watcher sees in the chart
    run = profile.total.get("cpu") or sum(filter(known, (step.cpu for step in steps_of(timeline))))
    return finding.stake >= LEAST_SHARE * run


def _cost(timeline: Timeline) -> float:
    minor, major = timeline.minor_faults or 0, timeline.major_faults or 0
    return minor * MINOR_SECONDS + major * MAJOR_SECONDS


def _is_job(timeline: Timeline) -> bool:
    """Says whether a process is a child that has ended, like a compiler, whose growth is normal."""
    return timeline.parent is not None and timeline.ended


def _size(size: float) -> str:
    return quantity(size, "bytes")


def _count(number: float) -> str:
    return quantity(round(number), "count")


def _finding(
    id: str, title: str, evidence: str, remedy: Advice, cost: Saving, where: FaultLocation
) -> Finding:
    action = remedy.action.format(place=where.place)
    stake, saving = cost.seconds, None if id == "fault-bursts" else cost
    return Finding(
        id, title, evidence, remedy.why, stake, where.view, where.entries, action, saving
    )


class _Rules:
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
        self, id: str, title: str, evidence: str, remedy: Advice, steps: list[Step]
    ) -> Finding:
        faults = minor_faults(steps)
        where = fault_location(self._profile, "minor_faults", faults)
        stake, most = faults * MINOR_SECONDS, sum(step.cpu for step in steps)
        cost = f" At about 3 µs each, they cost roughly {quantity(stake, 'seconds')}."
        # A clock that moves in ticks can show nothing for a short time.
        most, kind = (most, "CPU time") if most > 0 else (span(steps), "time")
        most = min(most, self._profile.total.get("cpu") or most)
        if is_capped := stake > most:
            stake = most
            cost = f" They cost at most {quantity(most, 'seconds')}, all of its {kind} then."
        return _finding(
            id, title, evidence + cost + where.text, remedy, Saving(stake, is_capped), where
        )

    def _took(self, steps: list[Step], faults: float) -> str:
        period = f"{clock(steps[0].start)} and {clock(steps[-1].end)}"
        rate = _count(faults / span(steps))
        return f"{self._who} took {_count(faults)} minor faults ({rate}/s) between {period}"

    def _growth(self, steps: list[Step]) -> Finding:
        faults, gained = minor_faults(steps), sum(step.gained for step in steps)
        is_anonymous = RSS_ANON in self._timeline.series
        evidence = (
            f"{self._took(steps, faults)}, while {'anonymous memory' if is_anonymous else 'RSS'} "
            f"rose by {_size(gained)}: {_size(gained / faults)} for each fault."
        )
        if gained / faults > 4 * self._patterns.page:
            evidence += " Several pages at a time means huge pages"
            evidence += "." if is_anonymous else " or a mapped file; `ctview PID` shows which."
        title = f"{self._name} keeps touching new memory: {_size(gained / span(steps))} a second."
        return self._minor("fault-growth", title, evidence, advice.GROWTH, steps)

    def _reuse(self, steps: list[Step]) -> Finding:
        """Explains faults that leave no memory behind: a remapped file, a fork, or churn."""
        faults, level = minor_faults(steps), self._patterns.level
        rate = _count(faults / span(steps))
        anon, file, rss = (level(name, steps) or 0 for name in (RSS_ANON, RSS_FILE, RSS))
        in_file = fault_location(self._profile, "minor_faults", faults).in_file
        evidence = (
            f"{self._took(steps, faults)}, enough for {_size(faults * self._patterns.page)} or more"
        )
        if rise := self._patterns.rise_beneath(steps):
            evidence += f". It gave most of that back, but its memory still rose by {_size(rise)}."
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
            evidence += f" It was starting children during {span(forking):.2g} s of that."
            title = f"{self._name} takes {rate} faults a second: probably copy-on-write after fork."
            return self._minor("fault-cow", title, evidence, advice.COPY_ON_WRITE, steps)
        if RSS_ANON not in self._timeline.series:
            evidence += advice.RSS_ALONE
        elif in_file is None:
            evidence += advice.OR_FILE
        title = f"{self._name} gives memory back and takes it again: {rate} faults a second."
        if RSS_ANON not in self._timeline.series:
            title = f"{self._name} takes {rate} faults a second at flat RSS: probably memory churn."
        return self._minor("fault-churn", title, evidence, advice.CHURN, steps)

    def _reading(self, steps: list[Step]) -> Finding:
        gained = sum(step.file_gained for step in steps)
        evidence = (
            f"{self._took(steps, minor_faults(steps))}, while its pages of mapped files and shared "
            f"memory rose by {_size(gained)}, with few or no major faults."
        )
        title = f"{self._name} works through a mapped file that is already in memory."
        return self._minor("fault-file", title, evidence, advice.FILE_ONCE, steps)

    def _major(self, steps: list[Step]) -> Finding:
        faults, swap = sum(step.major for step in steps), self._patterns.level(SWAP, steps)
        bursts, reads = self._patterns.major_bursts(), reads_of(steps, self._patterns.page)
        where = fault_location(self._profile, "major_faults", faults)
        evidence = f"{self._who} took {describe_bursts(bursts)}{reads.text}"
        access, remedy = disk_advice(self._profile, where, reads)
        id, source = "fault-disk", "disk"
        if swap is None:
            evidence += advice.FILE_OR_SWAP
        elif not swap:
            evidence += " None of its memory is in swap, so the pages come from mapped files."
        elif where.in_file:
            evidence += f" It has {_size(swap)} in swap, but the faults land in a file."
        else:
            evidence += f" It has {_size(swap)} in swap."
            sizes = [self._timeline.series[SWAP][step.index] for step in steps]
            if where.in_file is False or len(set(filter(known, sizes))) > 1:
                id, remedy, source = "fault-swap", advice.SWAP, "swap"
            if where.in_file is None:
                evidence += advice.FILE_OR_SWAP
        fastest = major_rate(max(bursts, key=lambda burst: burst.major / burst.length))
        if len(bursts) == 1:
            title = f"{self._name} waits for {source}: {fastest} major faults a second."
        else:
            title = (
                f"{self._name} waits for {source} in {len(bursts):,} bursts: "
                f"up to {fastest} major faults a second."
            )
        stake = min(faults * MAJOR_SECONDS, span(steps))
        saving = Saving(stake, is_upper_bound=stake == span(steps))
        return _finding(id, title, evidence + where.text + access, remedy, saving, where)

    def _bursts(self, bursts: list[Step]) -> Finding:
        size = median(each.minor for each in bursts)
        gaps = [round(after.end - before.end, 1) for before, after in pairwise(bursts)]
        evidence = (
            f"{self._who} had {counted(len(bursts), 'burst')} of about {_count(size)} minor faults "
            f"({_size(size * self._patterns.page)} of pages)"
        )
        if not gaps:
            evidence += " at flat RSS. Watch for longer to see whether it repeats."
        elif min(gaps) == max(gaps):
            evidence += f", {clock(gaps[0])} apart, at flat RSS."
        else:
            evidence += f", {clock(min(gaps))} to {clock(max(gaps))} apart, at flat RSS."
        shape = "Small bursts" if gaps else "A small burst"
        title = f"{shape} of {_count(size)} faults at flat RSS in {self._name}: harmless."
        remedy = advice.BURSTS.get(self._timeline.facts.get(NUMA_BALANCING), advice.BURSTS[None])
        return self._minor("fault-bursts", title, evidence, remedy, bursts)
