"""Completes the figures of processes that were reaped before their last reading.

A parent's counters of reaped children are exact for faults, and cut to ticks for CPU time. What
they gain beyond the children's own readings is the children's last work, or that of unseen ones.
"""

from __future__ import annotations

from collections.abc import Sequence

from ctview.live import procfs
from ctview.live.build.blind_spots import BlindSpots
from ctview.live.build.commands import Kind
from ctview.live.build.process import Process
from ctview.live.procfs import NOTHING, Counts
from ctview.toolchain.compile import GCC

ROUNDING = 2 / procfs.TICKS  # a parent's sums of user and system time are each cut to ticks
FEWEST_FAULTS = 600  # of a compile; `sh -c mkdir` takes 250
_FAULTS_OF_A_CHORE = 100  # that a shell or a small tool takes after it has logged its start


def share_out(
    parent: Process, unfinished: Sequence[Process], now: float, blind_spots: BlindSpots
) -> bool:
    """Shares out the parent's gain, and says whether a job may have gone unseen.

    `unfinished` are its descendants that are gone without a final reading. What they were seen to
    use is already in `parent.in_children`.
    """
    surplus = parent.stat.reaped.minus(parent.in_children)
    parent.in_children = parent.in_children.at_least(parent.stat.reaped)
    if surplus.minor < 0:  # it ignores its children, or another process reaped them
        for process in unfinished:
            extrapolate(process, now)
        return False
    parents = {process.parent for process in unfinished}
    leaves = [process for process in unfinished if process not in parents]
    gain, most_cpu = surplus.at_least(NOTHING), max(surplus.cpu + ROUNDING, 0)
    if parent.is_in_a_job:
        heir = leaves[0] if len(leaves) == 1 else parent
        heir.inferred = heir.inferred.plus(gain)
        if (leaves or gain.minor) and not parent.is_final:  # a logged counter is not cut to ticks
            heir.doubt = heir.doubt.at_least(Counts(cpu=most_cpu - gain.cpu))
        return False
    has_missed = _may_hold_a_job(gain, parent, unfinished, leaves, blind_spots)
    if len(leaves) == 1 and not has_missed:
        (heir,) = leaves
        most_cpu = min(most_cpu, _most_cpu(heir, now))
        cpu = min(max(gain.cpu - ROUNDING, 0), most_cpu)  # earlier children's may be in it
        heir.inferred = heir.inferred.plus(gain._replace(cpu=cpu))
        heir.doubt = Counts(cpu=most_cpu - cpu)
    else:
        for process in leaves:
            process.doubt = gain._replace(cpu=min(most_cpu, _most_cpu(process, now)))
    return has_missed


def disown_unseen_children(process: Process) -> bool:
    """Says whether a process reaped a job before its own work began, and takes that off it.

    A shell can run one compile, and then become the driver of the next.
    """
    if process.inferred.minor < FEWEST_FAULTS:
        return False
    process.doubt, process.inferred = process.doubt.plus(process.inferred), NOTHING
    return True


def is_gcc_driver(process: Process) -> bool:
    """Says whether it is a compile that leaves its work to a compiler and an assembler."""
    command = process.command
    if not command or command.kind is not Kind.COMPILE or command.is_internal:
        return False
    return command.compiles[0].family == GCC


def extrapolate(process: Process, now: float) -> None:
    """Sets the doubt of a process that no parent has counted, from its pace so far."""
    unread = (now - process.seen) / max(process.seen - process.start, 0.001)
    process.doubt = Counts(int(process.own.minor * unread), 0, _most_cpu(process, now))


def _most_cpu(process: Process, now: float) -> float:
    """Returns the most CPU time since its reading. A running process's clock lags by a tick."""
    return (now - process.seen + 1 / procfs.TICKS) * process.stat.threads


def _may_hold_a_job(
    gain: Counts,
    parent: Process,
    unfinished: Sequence[Process],
    leaves: Sequence[Process],
    blind_spots: BlindSpots,
) -> bool:
    chores = sum(process.is_logged and not process.is_in_a_job for process in unfinished)
    if gain.minor < FEWEST_FAULTS + chores * _FAULTS_OF_A_CHORE:
        return False
    if not leaves:
        return blind_spots.has_gap(parent.seen)
    if not all(process.is_in_a_job or process.kind is Kind.TOOL for process in leaves):
        return True  # a shell, a fork or a driver may have become a compile, or started one
    since = min(process.seen for process in leaves)
    return blind_spots.could_follow_exit(since, sum(map(_children_to_come, unfinished)))


def _children_to_come(process: Process) -> int:
    """Returns how many of its compiler and its assembler a GCC driver was not seen to start."""
    return max(2 - process.children_seen, 0) if is_gcc_driver(process) else 0
