"""Describes where page faults happen, and how major faults read from disk."""

from __future__ import annotations

from dataclasses import dataclass
from heapq import nlargest

from ctview.analysis.findings import faults_advice as advice
from ctview.analysis.findings.faults_patterns import FaultInterval
from ctview.analysis.findings.finding import Advice
from ctview.analysis.findings.wording import listed, rounded_count
from ctview.model.costs import known
from ctview.model.display import clock, counted, quantity, share
from ctview.model.facts import FILE_ACCESS
from ctview.model.faults import (
    MAJOR_FAULTS,
    MINOR_FAULTS,
    AccessOrder,
    FileAccess,
    decode_access,
    is_read_by_faults,
)
from ctview.model.profile import Profile

_LISTED_BURSTS = 4
_READ_AHEAD_PAGES = 2  # for each fault; more than this is read-ahead


@dataclass(frozen=True)
class FaultLocation:
    """The source line and memory mapping with the most page faults, as text and as table rows."""

    text: str = ""  # a sentence, with a space before it
    view: str | None = None
    entries: tuple[int, ...] = ()
    in_file: bool | None = None  # whether the faults are in a mapped file; None if uncertain
    mapping: int | None = None  # the entry of the mapping with the most faults
    place: str = ""  # ` at FILE:LINE`, or empty if uncertain


def fault_location(profile: Profile, metric: str, faults: float) -> FaultLocation:
    """Returns the source line and memory mapping with the most minor or major faults.

    `metric` selects minor or major faults. `faults` is the number of faults to locate, such as
    those of one process in one period. However, the profile only has each line's and mapping's
    total for the whole run and all processes. The result's `place` (the line) is set only if the
    totals prove that the line has at least half of `faults`. The same rule applies to `in_file`
    (whether the mapping is a file).
    """
    total = profile.total.get(metric, 0)
    line, mapping = _top(profile, "lines", metric), _top(profile, "mappings", metric)
    if not total or not (line or mapping):
        return FaultLocation()
    names = profile.entries.name
    parts = []
    if line:
        parts.append(f"{share(line[1], total)} are at {names[line[0]]}")
    if mapping:
        parts.append(f"{share(mapping[1], total)} are in {names[mapping[0]]}")
    text = f" Of all {metric.replace('_', ' ')} observed, {' and '.join(parts)}."
    # Even if all other faults were in this mapping, at least half of the finding's faults are there
    # too.
    is_settled = mapping is not None and mapping[1] - (total - faults) >= 0.5 * faults
    view, top = ("lines", line) if line else ("mappings", mapping)
    in_file = _is_file(profile, mapping[0]) if mapping and is_settled else None
    place = f" at {names[line[0]]}" if line and line[1] - (total - faults) >= 0.5 * faults else ""
    return FaultLocation(
        text, view, (top[0],) if top else (), in_file, mapping[0] if mapping else None, place
    )


def _top(profile: Profile, view: str, metric: str) -> tuple[int, float] | None:
    """Returns (index in `profile.entries`, self cost) for the costliest row of the table `view`.

    Placeholder rows, whose names are in parentheses, are skipped. Returns None if no other row has
    a cost.
    """
    costs, names = profile.entries.costs.own.get(metric), profile.entries.name
    if costs is None:
        return None
    rows = [row for row in profile.views.get(view, ()) if costs[row] > 0 and names[row][:1] != "("]
    top = max(rows, key=costs.__getitem__, default=None)
    return None if top is None else (top, costs[top])


def _is_file(profile: Profile, entry: int) -> bool | None:
    name = profile.entries.name[entry]
    if name.startswith("/"):
        return True
    return False if name.strip("[]").startswith(("anon", "heap", "stack")) else None


@dataclass(frozen=True)
class DiskReads:
    """What a process read from storage while it took major faults."""

    text: str = ""  # sentences, with a space before them
    per_fault: float | None = None  # bytes; None if read() calls may have read them
    has_read_ahead: bool | None = None


def major_rate(burst: FaultInterval) -> str:
    """Formats the number of major faults per second in a burst."""
    return rounded_count(burst.major / burst.length)


def describe_bursts(bursts: list[FaultInterval]) -> str:
    """Formats the number of major faults, and the time and rate of the largest bursts.

    The text completes a sentence that starts with "The process took".
    """
    faults = rounded_count(sum(burst.major for burst in bursts))
    if len(bursts) == 1:
        (burst,) = bursts
        period = f"{clock(burst.start)} and {clock(burst.end)}"
        return f"{faults} major faults ({major_rate(burst)}/s) between {period}."
    largest = nlargest(_LISTED_BURSTS, bursts, key=lambda burst: burst.major)
    parts = []
    for burst in sorted(largest, key=lambda burst: burst.end):
        period = f"from {clock(burst.start)} to {clock(burst.end)}"
        parts.append(f"{rounded_count(burst.major)} {period} ({major_rate(burst)}/s)")
    if others := len(bursts) - len(largest):
        rest = sum(burst.major for burst in bursts) - sum(burst.major for burst in largest)
        parts.append(f"{rounded_count(rest)} in {counted(others, 'other burst')}")
    return f"{faults} major faults in {len(bursts):,} bursts: {listed(parts)}."


def reads_of(steps: list[FaultInterval], page: int) -> DiskReads:
    """Returns how many bytes a process read from storage per major fault, with text for the user.

    `page` is the page size in bytes. The kernel counts the bytes of page faults and of read() calls
    together, so the text usually gives only an upper bound. It gives a definite figure if other
    counters show that the read() calls fetched few bytes.
    """
    measured = [step for step in steps if known(step.read)]
    read, faults = sum(step.read for step in measured), sum(step.major for step in measured)
    # The last reading of a process that has exited lacks these counters.
    if read <= 0 or faults < 0.25 * sum(step.major for step in steps):
        return DiskReads()
    per_fault = read / faults
    size, size_per_fault = quantity(read, "bytes"), quantity(per_fault, "bytes")
    if len(measured) < len(steps):
        size = f"at least {size}"
    text = f" Meanwhile it read {size} from storage"
    has_read_ahead = per_fault > _READ_AHEAD_PAGES * page
    call_bytes = sum(step.call_bytes for step in measured)
    calls = sum(step.calls for step in measured)
    if not has_read_ahead or is_read_by_faults(read, call_bytes, calls, page):
        verdict = "the kernel reads ahead" if has_read_ahead else "nothing is read ahead"
        text += f", {size_per_fault} for each major fault, so {verdict}."
        return DiskReads(text, per_fault, has_read_ahead)
    text += (
        f". That amount includes any read() calls, so a major fault read at most {size_per_fault}."
    )
    return DiskReads(text)


def disk_advice(profile: Profile, where: FaultLocation, reads: DiskReads) -> tuple[str, Advice]:
    """Describes the order in which a program reads a mapped file, and advises how to speed it up.

    The file is the one with the most major faults. Returns (description, advice). The description
    is one or two sentences, such as "That file is read in order, with a fault for each page." It is
    empty if the order is unknown.
    """
    access = _access(profile, where)
    if access is None or where.mapping is None:
        if reads.has_read_ahead is False:
            return "", advice.DISK_UNKNOWN_WITHOUT_READ_AHEAD
        return "", advice.DISK_UNKNOWN
    if access.order is AccessOrder.REPEATED:
        return " The same pages of that file are read again and again.", advice.DISK_REPEATED
    if access.order is AccessOrder.PAGE_BY_PAGE:
        return " That file is read in order, with a fault for each page.", advice.DISK_PAGE_BY_PAGE
    if access.order is AccessOrder.DENSE:
        return (
            " The faults in that file are in random order, but close together.",
            advice.DISK_DENSE,
        )
    if access.order is AccessOrder.IN_ORDER:
        text = f" The faults in that file are in order, {quantity(access.stride, 'bytes')} apart."
    else:
        text = " The faults in that file are scattered, in random order."
    if reads.per_fault is None:
        return text, advice.DISK_SCATTERED
    if not reads.has_read_ahead:
        return text, advice.DISK_SPARSE
    if access.order is AccessOrder.IN_ORDER:
        is_sparse = access.stride >= 1.5 * reads.per_fault
    else:
        # The first use of pages that were read ahead takes a minor fault.
        faults = profile.entries.costs.own_at(where.mapping)
        major, minor = faults.get(MAJOR_FAULTS, 0), faults.get(MINOR_FAULTS, 0)
        is_sparse = major * reads.per_fault < 0.8 * access.extent and minor < 2 * major
    if is_sparse:
        return text + " Most of what is read ahead seems to go unused.", advice.DISK_WASTED
    return text + (
        " The data that the kernel reads ahead seems to be used."
    ), advice.DISK_READ_WHOLE


def _access(profile: Profile, where: FaultLocation) -> FileAccess | None:
    if where.in_file and where.mapping is not None:
        name = profile.entries.name[where.mapping]
        for unit in profile.units:
            if access := decode_access(unit.facts.get(FILE_ACCESS, ""), name):
                return access
    return None
