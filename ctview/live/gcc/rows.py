"""Numbers the rows that samples name. One enters the profile only once it is charged."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import UNACCOUNTED

Stack = tuple[int, ...]  # of rows, outermost first

_MOST_WAITING = 2048
_MOST_INSTANTIATIONS = 50_000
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
        self._waiting: dict[tuple[int, Stack], list[float]] = {}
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
        """Returns the row of an instantiation, if there is room.

        Some room is saved for those that last for several samples, which are the ones that matter.
        """
        _, _, file, line = self._rows[template]
        number = self._numbers.get(EntryKey("instantiations", name, file, line))
        if number is not None:
            return number
        room = 2 if lasting else 1
        crowded = not lasting and self._instances[template] >= _MOST_OF_ONE_TEMPLATE
        if crowded or self._instance_count >= room * _MOST_INSTANTIATIONS:
            self.instances_left_out = True
            return None
        self._instances[template] += 1
        self._instance_count += 1
        return self.add("instantiations", name, file, line)

    def charge(self, unit: int, stack: Stack, cpu: float, samples: int) -> None:
        costs = self._waiting.setdefault((unit, stack), [0.0, 0.0])
        costs[0] += cpu
        costs[1] += samples
        if samples and len(self._waiting) > _MOST_WAITING:
            self.write()

    def write(self) -> None:
        builder, entries = self._builder, self._entries
        waiting, self._waiting = self._waiting, {}
        for (unit, stack), (cpu, samples) in waiting.items():
            root = builder.unit(unit).row
            path = [] if root is None else [root]
            for number in stack:
                if number not in entries:
                    view, name, file, line = self._rows[number]
                    entries[number] = builder.entry(view, name, file=file, line=line)
                path.append(entries[number])
            builder.add_stack(path, unit, {"cpu": cpu, "samples": samples})
