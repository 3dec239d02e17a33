"""How a parser makes a profile. The builder does the sums."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType

from ctview.model.costs import Costs, Links, Values, unknowns
from ctview.model.index import EntryIndex
from ctview.model.profile import Profile, Unit
from ctview.model.timeline import Timeline

NO_VALUES: Values = MappingProxyType({})
MAX_WARNINGS = 100

_KNOWN_UNITS = {
    "wall": "seconds",
    "user": "seconds",
    "system": "seconds",
    "cpu": "seconds",
    "memory": "bytes",
}


class ProfileBuilder:
    """Collects units, entries and edges. Costs given twice for one entry are added."""

    def __init__(self, *formats: str) -> None:
        self._index = EntryIndex()
        self._profile = Profile(formats=list(formats), entries=self._index.entries)
        self._declared = dict(_KNOWN_UNITS)
        self._warnings: dict[str, None] = {}

    def add_format(self, name: str) -> None:
        if name not in self._profile.formats:
            self._profile.formats.append(name)

    def declare(self, metric: str, unit: str) -> None:
        """Gives a metric its unit. One that is neither standard nor declared is a `count`."""
        self._declared[metric] = unit

    def add_unit(
        self,
        name: str | None,
        total: Values,
        *,
        row: int | None = None,
        candidates: Iterable[str] = (),
        facts: Mapping[str, str] | None = None,
    ) -> int:
        """Adds a compilation or process. `row` is its entry in `files`, which gets its total."""
        units = self._profile.units
        units.append(Unit(name, dict(total), row, list(candidates), dict(facts or {})))
        if row is not None:
            self.add(row, len(units) - 1, own=total, total=total)
        return len(units) - 1

    def entry(
        self,
        view: str,
        name: str,
        *,
        file: str | None = None,
        line: int | None = None,
        copy: int = 0,
    ) -> int:
        """The id of a row. `copy` keeps apart different things that share a name and position."""
        return self._index.intern(view, name, file, line or 0, copy)

    def add(
        self,
        entry: int,
        unit: int,
        *,
        own: Values = NO_VALUES,
        total: Values = NO_VALUES,
        count: float | None = None,
    ) -> None:
        """Charges self cost (`own`) and inclusive cost to an entry. Leave out what is unknown."""
        _append(self._profile.shares, entry, unit, own, total, count)

    def add_leaves(
        self, view: str, unit: int, names: Sequence[str], columns: Mapping[str, Iterable[float]]
    ) -> list[int]:
        """Adds many rows whose self cost is also their total, a column for each metric."""
        entries = [self._index.intern(view, name) for name in names]
        values = {metric: array("d", column) for metric, column in columns.items()}
        shares = self._profile.shares
        shares.left.extend(entries)
        shares.right.extend([unit] * len(entries))
        shares.costs.extend(Costs(values, values, unknowns(len(entries))))
        return entries

    def link(
        self,
        parent: int,
        child: int,
        *,
        own: Values = NO_VALUES,
        total: Values = NO_VALUES,
        count: float | None = None,
    ) -> None:
        """Says that `parent` calls or contains `child`, and what the child cost there."""
        _append(self._profile.edges, parent, child, own, total, count)

    def note(self, entry: int, text: str) -> None:
        """A sentence shown with the row, for what its numbers do not say."""
        self._profile.entries.notes[entry] = text

    def add_timeline(self, timeline: Timeline) -> None:
        self._profile.timelines.append(timeline)

    def warn(self, text: str) -> None:
        """Says what was skipped, cut short or guessed."""
        self._warnings[text] = None

    def build(self) -> Profile:
        profile = self._profile
        shares, edges = profile.shares, profile.edges
        profile.entries.costs = shares.costs.summed(shares.left, len(profile.entries))
        profile.views = self._index.views
        used = [metric for unit in profile.units for metric in unit.total]
        used += [*shares.costs.own, *shares.costs.total, *edges.costs.own, *edges.costs.total]
        in_order = [*(metric for metric in self._declared if metric in used), *used]
        profile.metrics = {metric: self._declared.get(metric, "count") for metric in in_order}
        profile.warnings = list(self._warnings)[:MAX_WARNINGS]
        if len(self._warnings) > MAX_WARNINGS:
            profile.warnings.append(f"and {len(self._warnings) - MAX_WARNINGS} more warnings")
        return profile


def _append(
    links: Links, left: int, right: int, own: Values, total: Values, count: float | None
) -> None:
    links.left.append(left)
    links.right.append(right)
    links.costs.append(own, total, count)
