"""Describes major faults: when they came, how much they read, and which advice fits."""

from __future__ import annotations

from dataclasses import dataclass
from heapq import nlargest

from ctview.analysis.findings import faults_advice as advice
from ctview.analysis.findings.faults_locations import FaultLocation
from ctview.analysis.findings.faults_steps import Step
from ctview.analysis.findings.finding import Advice
from ctview.analysis.findings.wording import listed
from ctview.model.costs import known
from ctview.model.display import clock, counted, quantity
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
class Reads:
    """What a process read from storage while it took major faults."""

    text: str = ""  # sentences, with a space before them
    per_fault: float | None = None  # bytes; None unless the faults must have read them
    has_read_ahead: bool | None = None


def major_rate(burst: Step) -> str:
    """Returns a burst's major faults a second."""
    return quantity(round(burst.major / burst.length), "count")


def describe_bursts(bursts: list[Step]) -> str:
    """Returns words that follow "took": the faults, with the time and rate of each burst."""
    faults = _count(sum(burst.major for burst in bursts))
    if len(bursts) == 1:
        (burst,) = bursts
        period = f"{clock(burst.start)} and {clock(burst.end)}"
        return f"{faults} major faults ({major_rate(burst)}/s) between {period}."
    largest = nlargest(_LISTED_BURSTS, bursts, key=lambda burst: burst.major)
    parts = []
    for burst in sorted(largest, key=lambda burst: burst.end):
        period = f"from {clock(burst.start)} to {clock(burst.end)}"
        parts.append(f"{_count(burst.major)} {period} ({major_rate(burst)}/s)")
    if others := len(bursts) - len(largest):
        rest = sum(burst.major for burst in bursts) - sum(burst.major for burst in largest)
        parts.append(f"{_count(rest)} in {counted(others, 'other burst')}")
    return f"{faults} major faults in {len(bursts):,} bursts: {listed(parts)}."


def reads_of(steps: list[Step], page: int) -> Reads:
    """Divides the bytes read by the faults.

    The kernel counts all of a process's reads from storage together. So the result is only an
    upper bound, unless the counters of read calls show that those read little.
    """
    measured = [step for step in steps if known(step.read)]
    read, faults = sum(step.read for step in measured), sum(step.major for step in measured)
    # The last reading of a process that has exited lacks these counters.
    if read <= 0 or faults < 0.25 * sum(step.major for step in steps):
        return Reads()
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
        return Reads(text, per_fault, has_read_ahead)
    text += f". That includes any read() calls, so a major fault read at most {size_per_fault}."
    return Reads(text)


def disk_advice(profile: Profile, where: FaultLocation, reads: Reads) -> tuple[str, Advice]:
    """Returns a sentence on how the file is accessed, or an empty one, and the advice for that."""
    access = _access(profile, where)
    if access is None or where.mapping is None:
        return "", advice.DISK_BY_READ_AHEAD[reads.has_read_ahead]
    if access.order is AccessOrder.REPEATED:
        return " The same pages of that file are read again and again.", advice.DISK_REPEATED
    if access.order is AccessOrder.PAGE_BY_PAGE:
        return " That file is read in order, with a fault for each page.", advice.DISK_PAGE_BY_PAGE
    if access.order is AccessOrder.DENSE:
        return " The faults in that file are in no order, but close together.", advice.DISK_DENSE
    if access.order is AccessOrder.IN_ORDER:
        text = f" The faults in that file are in order, {quantity(access.stride, 'bytes')} apart."
    else:
        text = " The faults in that file are scattered, in no order."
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
    return text + " What is read ahead seems to be used.", advice.DISK_READ_WHOLE


def _access(profile: Profile, where: FaultLocation) -> FileAccess | None:
    if where.in_file and where.mapping is not None:
        name = profile.entries.name[where.mapping]
        for unit in profile.units:
            if access := decode_access(unit.facts.get(FILE_ACCESS, ""), name):
                return access
    return None


def _count(number: float) -> str:
    return quantity(round(number), "count")
