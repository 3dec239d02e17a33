"""Finds the processes that have joined a tree."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator, Mapping

from ctview.live import procfs
from ctview.live.procfs import Stat

KEEPER_NAME = "ctv-keeper"  # without "ctview", so that `pkill ctview` spares it


def keeper_of(root: Stat) -> Stat | None:
    """Returns the parent of a command that ctview started, which adopts the command's orphans."""
    parent = procfs.stat(root.parent)
    return parent if parent and parent.command == KEEPER_NAME else None


class Discovery:
    """Looks for new descendants of a process, orphans among them."""

    def __init__(self, root: Stat) -> None:
        self._root = root
        self._has_lists = procfs.lists_children()
        self._keeper = keeper_of(root)
        # An orphan goes to one of these.
        self._reapers = [self._keeper] if self._keeper else procfs.ancestors(root.pid)
        self._strangers: set[int] = set()

    def newcomers(self, members: Mapping[int, Stat], asleep: Container[int] = ()) -> Iterator[int]:
        """Yields the pids that belong with `members`, parents first. Those `asleep` made none."""
        family = dict(members)
        outsiders = self._outsiders()
        unknown = outsiders - self._strangers - family.keys()
        waiting = sorted(filter(None, map(procfs.stat, unknown)), key=lambda each: each.started)
        self._strangers = outsiders - family.keys()
        parents = [each for each in family.values() if each.pid not in asleep]
        while True:
            joined = [each for each in waiting if self._belongs(each, family)]
            if self._has_lists:
                listed = (
                    pid for each in parents if not each.has_ended for pid in procfs.children(each)
                )
                joined += filter(None, (procfs.stat(pid) for pid in listed if pid not in family))
            parents = [each for each in joined if each.pid != os.getpid()]
            if not parents:
                return
            for each in parents:
                if family.setdefault(each.pid, each) is each:
                    self._strangers.discard(each.pid)
                    yield each.pid
            waiting = [each for each in waiting if each.pid not in family]

    def _outsiders(self) -> set[int]:
        if not self._has_lists:
            return set(procfs.all_pids())
        # Orphans are handed to a reaper's first thread, so the others need no look.
        return {pid for each in self._reapers for pid in procfs.children(each._replace(threads=1))}

    def _belongs(self, process: Stat, family: Mapping[int, Stat]) -> bool:
        """Says whether it is a member's child, or was one before anybody saw it."""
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
        image = process.command, process.stack
        return (
            process.stack > 0
            and process.parent != self._root.parent
            and any(image == (each.command, each.stack) for each in (self._root, *family.values()))
            and all(process.stack != each.stack for each in self._reapers)
        )
