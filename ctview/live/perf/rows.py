"""Adds sampled costs to the profile's call tree, and logs when each cost arose."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

from ctview.live.perf.naming import Namer
from ctview.live.perf.tally import CPU, WAITING, Key, Tally, Wait
from ctview.live.perf.unwind import CUT, Stack
from ctview.live.waits.causes import FUNCTIONS_READ, by_functions
from ctview.model.activity import RESIDENT, RESIDENT_GROWTH, WAITS
from ctview.model.builder import ProfileBuilder
from ctview.model.display import as_text
from ctview.model.slice_log import LogContext, SliceLogs
from ctview.model.stacks import INLINED
from ctview.model.unplaced import (
    BEFORE_THE_WATCH,
    CUT_STACK,
    EITHER,
    FROM_PARENT,
    KERNEL,
    NOT_SAMPLED,
    SYSTEM_CALLS,
)
from ctview.model.wait_causes import MEANINGS, Cause, wait_name
from ctview.source.system_paths import IN_SYSTEM_FILE

NOTES = {
    SYSTEM_CALLS: "Page faults inside system calls, for example in read() into a new buffer.",
    KERNEL: "CPU time in the kernel that ctview could not attribute to a calling function.",
    NOT_SAMPLED: (
        "Costs that no sample caught, such as those of a short-lived process, and memory that was "
        "first touched by a system call."
    ),
    CUT_STACK: (
        "Samples whose stack could not be fully unwound. Their cost is missing from the totals of "
        "the outer callers, such as main."
    ),
    EITHER: (
        "Costs in the kernel, plus costs that were not sampled. ctview cannot separate the two, "
        "because some threads or samples were missed."
    ),
    BEFORE_THE_WATCH: "Memory that was already resident when watching began, and still is.",
    FROM_PARENT: (
        "Resident memory that a forked process inherited from its parent, or that no sampled page "
        "fault accounts for."
    ),
}
_IN_LIBRARY = re.compile(re.escape(IN_SYSTEM_FILE) + r"\S*\.so\b")
_MAX_CACHED_NODES = 20_000
_Key = TypeVar("_Key", bound=Key)


def stacks_in(tally: Tally) -> Iterator[Stack]:
    """Yields every stack in a batch of sampled costs, so that it can be symbolized in advance."""
    for stacks in tally.stacks.values():
        yield from stacks
    for key in tally.keys:
        if not isinstance(key, str):
            yield key.stack if isinstance(key, Wait) else key


class SampleRows:
    """Symbolizes sampled stacks, and adds their costs to a profile builder."""

    def __init__(self, builder: ProfileBuilder, unit: int, context: LogContext) -> None:
        self.namer, self.notes = Namer(builder), dict(NOTES)
        self.stack_log, self.mapping_log = SliceLogs(context, has_stacks=True), SliceLogs(context)
        self._builder, self._unit = builder, unit
        self._nodes: dict[Key, int] = {}
        self._logged_keys: list[int] = []  # of the last tally
        builder.declare(WAITING, "seconds")
        builder.declare(RESIDENT, "bytes")
        builder.declare(RESIDENT_GROWTH, "bytes/s")

    def entry(self, view: str, name: str) -> int:
        entry = self._builder.entry(view, name)
        if name in self.notes:
            self._builder.note(entry, self.notes[name])
        return entry

    def charge(self, metric: str, costs: Mapping[_Key, float]) -> None:
        for key, cost in costs.items():
            self._builder.stacks.charge(self._node(key), {metric: cost})

    def log_times(self, tally: Tally) -> None:
        """Records the time of each cost in a batch, so that the user can filter by time range.

        Call this before passing the batch's costs to `charge`.
        """
        if len(self._nodes) > _MAX_CACHED_NODES:
            self._nodes.clear()
        mappings = {name for names in tally.mappings.values() for name in names}
        self._logged_keys = [
            self.entry("mappings", as_text(key))
            if isinstance(key, str) and key in mappings
            else self._node(key)
            for key in tally.keys
        ]
        for ours, theirs in (
            (self.stack_log, tally.stack_log),
            (self.mapping_log, tally.mapping_log),
        ):
            for metric, pieces in theirs.pieces().items():
                ours[metric].extend(pieces, self._logged_keys)

    def log_fault_time(self, tally: Tally, seconds_per_fault: Mapping[str, float]) -> None:
        """Records the estimated CPU time of a batch's page faults, at the time of each fault.

        This lets the user filter that CPU time by time range. `seconds_per_fault` gives the cost of
        one fault, keyed by metric (minor or major faults). `tally` must be the batch of samples
        that was last passed to `log_times`.
        """
        for metric in seconds_per_fault.keys() & tally.stack_log.keys():
            pieces = tally.stack_log[metric].pieces()
            self.stack_log[CPU].extend(pieces, self._logged_keys, seconds_per_fault[metric])

    def _node(self, key: Key) -> int:
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = self._builder.stacks.node(self._unit, self._entries(key))
        return node

    def _entries(self, key: Key) -> list[int]:
        """Returns the ids of the profile rows that share the cost of `key`, outermost caller first.

        `key` is a sampled stack, a wait (a stack and a cause), or the name of a row that has no
        stack, such as `(not sampled)`.
        """
        if isinstance(key, str):
            views = ("functions", "lines") if key == BEFORE_THE_WATCH else ("functions",)
            return [self.entry(view, key) for view in views]
        if isinstance(key, Wait):
            entries = self._entries(key.stack or NOT_SAMPLED)
            return [*entries, self._wait_entry(key, entries)]
        if key[-1] == CUT:
            inner = self.namer.entries(key[:-1]) if key[:-1] else []
            return [self.entry("functions", CUT_STACK), *inner]
        return self.namer.entries(key)

    def _wait_entry(self, wait: Wait, stack: list[int]) -> int:
        entries = self._builder.entries
        rows = [entry & ~INLINED for entry in reversed(stack)]
        functions = [row for row in rows if entries.view[row] == "functions"]
        cause = wait.cause
        if wait.if_lock:
            cause = by_functions([entries.name[row] for row in functions[:FUNCTIONS_READ]]) or cause
            cause = wait.if_lock if cause is Cause.LOCK else cause
        line = next((row for row in rows if entries.view[row] == "lines"), None)
        if line is not None:
            name = wait_name(cause, entries.name[line], None)
            entry = self._builder.entry(
                WAITS, name, file=entries.file[line], line=entries.line[line]
            )
        else:
            named = [row for row in functions if not entries.name[row].startswith("(")]
            own = [row for row in named if not _IN_LIBRARY.match(entries.notes.get(row, ""))]
            function = entries.name[(own or named)[0]] if named else None
            entry = self._builder.entry(WAITS, wait_name(cause, None, function))
        self._builder.note(entry, MEANINGS[cause])
        return entry
