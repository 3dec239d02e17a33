"""Gives a row number to each phase, pass, header, template or function seen in a GCC sample.

A row is added to the profile only once it has a cost.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import UNACCOUNTED

Stack = tuple[int, ...]  # of rows, outermost first

_MAX_PENDING_STACKS = 2048
_MAX_INSTANTIATIONS = 50_000
_MOST_OF_ONE_TEMPLATE = 500


class EntryKey(NamedTuple):
    view: str
    name: str
    file: str | None = None
    line: int | None = None


class Rows:
    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._numbers: dict[EntryKey, int] = {}
        self._rows: list[EntryKey] = []
        self._entries: dict[int, int] = {}
        self._pending: dict[tuple[int, Stack], list[float]] = {}
        self._instances: Counter[int] = Counter()
        self._instance_count = 0
        self.templates: dict[str, int] = {}  # one row for a name, wherever its overloads are
        self.instances_left_out = False

        self.parsing = self.add("phases", "phase parsing")
        self.deferred = self.add("phases", "phase lang. deferred")
        self.generating = self.add("phases", "phase opt and generate")
        self.not_sampled = self.add("phases", "(not sampled)")
        self.parser = self.add("passes", "parser")
        self.instantiation = self.add("passes", "template instantiation")
        self.evaluation = self.add("passes", "constant expression evaluation")
        self.collection = self.add("passes", "garbage collection")
        self.unaccounted = self.add("passes", UNACCOUNTED)

    def __getitem__(self, number: int) -> EntryKey:
        return self._rows[number]

    def add(self, view: str, name: str, file: str | None = None, line: int | None = None) -> int:
        row = EntryKey(view, name, file, line)
        number = self._numbers.setdefault(row, len(self._rows))
        if number == len(self._rows):
            self._rows.append(row)
        return number

    def instance(self, template: int, name: str, *, lasting: bool) -> int | None:
        """Returns the profile's row number for the template instantiation `name`.

        `template` is the row number of the template. Returns None if the profile has reached its
        limit on instantiation rows. Set `lasting` if the instantiation appeared in several samples.
        Such instantiations are the most expensive, so the limit is higher for them.
        """
        _, _, file, line = self._rows[template]
        number = self._numbers.get(EntryKey("instantiations", name, file, line))
        if number is not None:
            return number
        room = 2 if lasting else 1
        crowded = not lasting and self._instances[template] >= _MOST_OF_ONE_TEMPLATE
        if crowded or self._instance_count >= room * _MAX_INSTANTIATIONS:
            self.instances_left_out = True
            return None
        self._instances[template] += 1
        self._instance_count += 1
        return self.add("instantiations", name, file, line)

    def charge(self, unit: int, stack: Stack, cpu: float, samples: int) -> None:
        costs = self._pending.setdefault((unit, stack), [0.0, 0.0])
        costs[0] += cpu
        costs[1] += samples
        if samples and len(self._pending) > _MAX_PENDING_STACKS:
            self.write()

    def write(self) -> None:
        builder, entries = self._builder, self._entries
        waiting, self._pending = self._pending, {}
        for (unit, stack), (cpu, samples) in waiting.items():
            root = builder.unit(unit).row
            path = [] if root is None else [root]
            for number in stack:
                if number not in entries:
                    view, name, file, line = self._rows[number]
                    entries[number] = builder.entry(view, name, file=file, line=line)
                path.append(entries[number])
            builder.add_stack(path, unit, {"cpu": cpu, "samples": samples})
