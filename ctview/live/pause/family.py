"""Keeps a fresh list of the watched processes, and unwinds their stacks by what /proc maps."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ctview.live.perf.code_files import CodeFiles
from ctview.live.perf.maps import AddressSpace
from ctview.live.perf.process import Process
from ctview.live.perf.unwind import Stack, Unwinder, Walk
from ctview.live.procfs import Stat

_MAPS_STAY_FRESH = 10**9  # nanoseconds


def image_of(process: Stat) -> tuple[object, ...]:
    """Returns what changes when the process runs another program."""
    return process.started, process.stack, process.is_fork, process.command


class Member:
    """One process, for as long as it runs one program."""

    def __init__(self, stat: Stat, files: CodeFiles) -> None:
        self.stat = self.first_stat = stat
        self.process = Process(files, AddressSpace(), 0)

    def read_maps(self, tid: int, patience: int = _MAPS_STAY_FRESH) -> bool:
        """Reads its mappings unless that was done lately, and says whether it did."""
        self.process.correct(mappings := self.process.look(tid, patience))
        return bool(mappings)

    def stack(self, tid: int, walk: Callable[[Unwinder], Walk]) -> Stack:
        """Returns the stack that `walk` finds. One that is cut may have met a new library."""
        self.read_maps(tid)
        found = walk(self.process.unwinder(tid))
        if not found.is_whole and self.read_maps(tid, 0):
            found = walk(self.process.unwinder(tid))
        return found.stack()


class Family:
    """The processes that run now, parents first."""

    def __init__(self, files: CodeFiles) -> None:
        self.members: dict[int, Member] = {}
        self._files = files

    def update(self, processes: Iterable[Stat]) -> None:
        """Takes in the processes that run now."""
        members = {}
        for now in processes:
            member = self.members.get(now.pid)
            if not member or (member.stat is not now and image_of(member.stat) != image_of(now)):
                member = Member(now, self._files)
            member.stat, members[now.pid] = now, member
        self.members = members
