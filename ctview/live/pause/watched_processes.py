"""Tracks the watched processes, and unwinds their stacks using the mappings in /proc/PID/maps."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ctview.live.perf.code_files import CodeFiles
from ctview.live.perf.maps import AddressSpace
from ctview.live.perf.process import Process
from ctview.live.perf.unwind import Stack, Unwinder, Walk
from ctview.live.procfs import Stat

_MAPS_REREAD_PERIOD = 10**9  # nanoseconds


def image_of(process: Stat) -> tuple[object, ...]:
    """Returns a value that identifies a process's current program, and changes at exec."""
    return process.started, process.stack, process.is_fork, process.command


class WatchedProcess:
    """A watched process and its memory map. The object is replaced when the process calls exec."""

    def __init__(self, stat: Stat, files: CodeFiles) -> None:
        self.stat = self.first_stat = stat
        self.process = Process(files, AddressSpace(), 0)

    def read_maps(self, tid: int, max_age: int = _MAPS_REREAD_PERIOD) -> bool:
        """Rereads /proc/PID/maps unless that was done in the last `max_age` nanoseconds.

        Returns whether any mappings were read.
        """
        self.process.update_mappings(mappings := self.process.reread_maps(tid, max_age))
        return bool(mappings)

    def stack(self, tid: int, walk: Callable[[Unwinder], Walk]) -> Stack:
        """Unwinds a thread's stack with the function `walk`, and returns the stack.

        If the stack is incomplete, this rereads the memory mappings and tries once more, because
        the process may have loaded a new library.
        """
        self.read_maps(tid)
        result = walk(self.process.unwinder(tid))
        if not result.is_whole and self.read_maps(tid, 0):
            result = walk(self.process.unwinder(tid))
        return result.stack()


class WatchedProcesses:
    """The watched processes that are currently running, by pid, parents first."""

    def __init__(self, files: CodeFiles) -> None:
        self.members: dict[int, WatchedProcess] = {}
        self._files = files

    def update(self, processes: Iterable[Stat]) -> None:
        """Sets the list of watched processes to `processes`.

        A process that was already listed keeps its cached memory map, unless it has called exec.
        """
        members = {}
        for stat in processes:
            member = self.members.get(stat.pid)
            if not member or (member.stat is not stat and image_of(member.stat) != image_of(stat)):
                member = WatchedProcess(stat, self._files)
            member.stat, members[stat.pid] = stat, member
        self.members = members
