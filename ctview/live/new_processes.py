"""Finds the new descendants of a watched process."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator, Mapping

from ctview.live import procfs
from ctview.live.procfs import Stat

KEEPER_NAME = "ctv-keeper"  # without "ctview", so that `pkill ctview` spares it


def keeper_of(root: Stat) -> Stat | None:
    """Returns ctview's helper process (the keeper) if it is the parent of `root`, or else None.

    The keeper starts the profiled command. It is a subreaper, so it adopts the command's orphans.
    """
    parent = procfs.stat(root.parent)
    return parent if parent and parent.command == KEEPER_NAME else None


class Discovery:
    """Finds new descendants of a process, including orphans that have been reparented."""

    def __init__(self, root: Stat) -> None:
        self._root = root
        self._has_children_files = procfs.lists_children()
        self._keeper = keeper_of(root)
        # An orphan goes to one of these.
        self._reapers = [self._keeper] if self._keeper else procfs.ancestors(root.pid)
        self._unrelated: set[int] = set()

    def newcomers(self, members: Mapping[int, Stat], asleep: Container[int] = ()) -> Iterator[int]:
        """Yields the pids of descendants that are not yet in `members`, parents first.

        `asleep` holds the pids of processes that have not run since the last call. Those processes
        cannot have forked, so this skips reading their lists of children.
        """
        family = dict(members)
        candidates = self._candidate_pids()
        unknown = candidates - self._unrelated - family.keys()
        waiting = sorted(filter(None, map(procfs.stat, unknown)), key=lambda stat: stat.started)
        self._unrelated = candidates - family.keys()
        parents = [member for member in family.values() if member.pid not in asleep]
        while True:
            joined = [process for process in waiting if self._belongs(process, family)]
            for parent in parents:
                if self._has_children_files and not parent.has_ended:
                    new_pids = [pid for pid in procfs.children(parent) if pid not in family]
                    joined += filter(None, map(procfs.stat, new_pids))
            parents = [process for process in joined if process.pid != os.getpid()]
            if not parents:
                return
            for process in parents:
                if family.setdefault(process.pid, process) is process:
                    self._unrelated.discard(process.pid)
                    yield process.pid
            waiting = [process for process in waiting if process.pid not in family]

    def _candidate_pids(self) -> set[int]:
        if not self._has_children_files:
            return set(procfs.all_pids())
        # Orphans are reparented to a reaper's main thread, so its other threads are not read.
        main_threads = [reaper._replace(threads=1) for reaper in self._reapers]
        return {pid for thread in main_threads for pid in procfs.children(thread)}

    def _belongs(self, process: Stat, family: Mapping[int, Stat]) -> bool:
        """Returns whether `process` was started by a process in `family`, which is keyed by pid.

        An orphan has lost its original parent, so the answer for an orphan is a guess.
        """
        if process.parent in family:
            return True
        if self._keeper:
            return process.parent == self._keeper.pid
        if process.started < self._root.started:
            return False
        if process.session in family:
            return True
        # A shell puts the root's neighbours in a pipeline into the root's group.
        if process.group in family and process.parent != self._root.parent:
            return True
        # A fork keeps its stack's address. That tells nothing if the root is itself only a fork.
        images = ((member.command, member.stack) for member in (self._root, *family.values()))
        return (
            process.stack > 0
            and process.parent != self._root.parent
            and (process.command, process.stack) in images
            and all(process.stack != reaper.stack for reaper in self._reapers)
        )
