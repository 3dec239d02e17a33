"""Estimates the time that page faults cost, and describes how a mapped file was accessed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

MINOR_FAULTS, MAJOR_FAULTS = "minor_faults", "major_faults"
MINOR_SECONDS = 3.4e-6  # measured, for an anonymous page on an x86-64 virtual machine
MAJOR_SECONDS = 1e-4  # one read from a solid-state disk; 40 to 250 µs were measured
LEAST_SHARE = 0.03  # faults that cost a smaller part of the run are not worth attention
LEAST_MAJOR_FAULTS = 50
_CALL_PAGES = 4  # a small read() of a cold file makes the kernel read about this many
_CALL_SHARE = 0.2  # of the bytes read; if read calls may explain more, faults are not blamed


def fault_seconds(totals: Mapping[str, float], metric: str) -> float:
    """Estimates the seconds spent on page faults, from their count in `totals[metric]`.

    `metric` is `MINOR_FAULTS` or `MAJOR_FAULTS`.
    """
    return totals.get(metric, 0) * (MAJOR_SECONDS if metric == MAJOR_FAULTS else MINOR_SECONDS)


def costlier_faults(totals: Mapping[str, float]) -> str:
    """Returns `MAJOR_FAULTS` or `MINOR_FAULTS`, whichever is estimated to have cost more time.

    Returns `MINOR_FAULTS` if the estimates are equal.
    """
    if fault_seconds(totals, MAJOR_FAULTS) > fault_seconds(totals, MINOR_FAULTS):
        return MAJOR_FAULTS
    return MINOR_FAULTS


def faults_matter(totals: Mapping[str, float], metric: str) -> bool:
    """Returns whether page faults took a noticeable share of the run's CPU time.

    `metric` selects minor or major faults. `totals` maps each metric to the run's total. If the
    estimated time of the costlier kind of fault exceeds the CPU time, the share is of that estimate
    instead.
    """
    if metric == MAJOR_FAULTS and totals.get(metric, 0) < LEAST_MAJOR_FAULTS:
        return False
    run = max(totals.get("cpu", 0), fault_seconds(totals, costlier_faults(totals)))
    return fault_seconds(totals, metric) > LEAST_SHARE * run


def is_read_by_faults(read: float, call_bytes: float, calls: float, page: int = 4096) -> bool:
    """Returns whether a process's reads from storage came mostly from page faults.

    `read` is the total number of bytes read from storage. The other possible cause is system calls
    such as `read()`: `calls` is their number, and `call_bytes` the bytes that they read. `page` is
    the page size in bytes.
    """
    return call_bytes + calls * _CALL_PAGES * page <= _CALL_SHARE * read


class AccessOrder(StrEnum):
    """The patterns, such as sequential or random, in which major faults can hit a mapped file.

    The values are stored in saved profiles.
    """

    PAGE_BY_PAGE = "page by page"  # each is next to the one before, so nothing reads ahead
    IN_ORDER = "in order"  # in one direction, with gaps
    SCATTERED = "scattered"  # in no order, and far apart
    DENSE = "dense"  # in no order, and so close together that nothing reads ahead
    REPEATED = "repeated"  # on pages that were read before


class FileAccess(NamedTuple):
    """The access pattern of one memory-mapped file, inferred from its major faults' addresses."""

    order: AccessOrder
    stride: int  # the median distance in bytes between a thread's consecutive faults
    extent: int  # the size in bytes of the parts of the file that have faults


def encode_accesses(accesses: Mapping[str, FileAccess]) -> str:
    """Encodes how each mapped file was accessed as JSON, to store in `Unit.facts[FILE_ACCESS]`.

    The keys of `accesses` are the names of the memory mappings.
    """
    return json.dumps(accesses)


def decode_access(fact: str, name: str) -> FileAccess | None:
    """Returns the access pattern of the memory-mapped file `name`, or None if none was recorded.

    `fact` is the JSON text that `encode_accesses` made.
    """
    try:
        order, stride, extent = json.loads(fact)[name]
        return FileAccess(AccessOrder(order), int(float(stride)), int(float(extent)))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None
