"""Builds a profile from the rows that a parser or sampler adds, and does the sums."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from types import MappingProxyType

from ctview.model.activity import Activity
from ctview.model.costs import Costs, Floats, Links, Values, unknowns
from ctview.model.entry_index import EntryIndex
from ctview.model.profile import Entries, Profile, Unit
from ctview.model.program import Program
from ctview.model.remark import Remark, folded
from ctview.model.stack_builder import StackTree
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
    """Builds a `Profile` from compiles or processes ("units"), table rows and call edges.

    If costs are given twice for one row, they are summed.
    """

    def __init__(self, *formats: str) -> None:
        self._index = EntryIndex()
        self._profile = Profile(formats=list(formats), entries=self._index.entries)
        self._declared = dict(_KNOWN_UNITS)
        self._warnings: dict[str, None] = {}
        self.stacks = StackTree()

    def add_format(self, name: str) -> None:
        """Adds `name` to the profile's list of input formats, unless it is already listed."""
        if name not in self._profile.formats:
            self._profile.formats.append(name)

    def declare(self, metric: str, unit: str) -> None:
        """Sets a metric's unit, such as `seconds`.

        An undeclared custom metric has the unit `count`.
        """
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
        """Adds a compilation or process (a "unit"), and returns its id.

        `total` maps each metric to the unit's whole cost. `row` is the id of the unit's row in the
        table `files`. That row is given the cost `total`.
        """
        units = self._profile.units
        units.append(Unit(name, dict(total), row, list(candidates), dict(facts or {})))
        return len(units) - 1

    def unit(self, unit: int) -> Unit:
        """Returns the compilation or process with this id, so that the caller can update it."""
        return self._profile.units[unit]

    def entry(
        self,
        view: str,
        name: str,
        *,
        file: str | None = None,
        line: int | None = None,
        copy: int = 0,
    ) -> int:
        """Returns the id of a row of the table `view`, and adds the row if it is new.

        Different values of `copy` give separate rows to things with the same name, file and line.
        """
        return self._index.intern(view, name, file, line or 0, copy)

    @property
    def entries(self) -> Entries:
        """The rows so far, without their costs."""
        return self._profile.entries

    def add(
        self,
        entry: int,
        unit: int,
        *,
        own: Values = NO_VALUES,
        total: Values = NO_VALUES,
        count: float | None = None,
    ) -> None:
        """Adds costs to the table row with the id `entry`.

        `unit` is the id of the compilation or process that had the costs. `own` maps each metric to
        the self cost, and `total` to the inclusive cost. Omit any value that is unknown.
        """
        self._profile.shares.append(entry, unit, own, total, count)

    def add_leaves(
        self, view: str, unit: int, names: Sequence[str], columns: Mapping[str, Iterable[float]]
    ) -> list[int]:
        """Adds a row to the table `view` for each of `names`, and returns the rows' ids.

        `columns[metric][i]` is the cost of `names[i]`, and counts as both self cost and total cost.
        `unit` is the id of the compilation or process that had the costs.
        """
        entries = [self._index.intern(view, name) for name in names]
        values = {metric: array("d", column) for metric, column in columns.items()}
        self.add_own_costs(entries, [unit] * len(entries), values)
        return entries

    def add_own_costs(
        self, entries: list[int], units: list[int], columns: dict[str, Floats]
    ) -> None:
        """Adds a cost to each row `entries[i]`, in the compilation or process `units[i]`.

        The cost is `columns[metric][i]`, and counts as both self cost and total cost.
        """
        shares = self._profile.shares
        shares.left.fromlist(entries)
        shares.right.fromlist(units)
        shares.costs.extend(Costs(columns, columns, unknowns(len(entries))))

    def add_stack(self, entries: Iterable[int], unit: int, values: Values) -> None:
        """Adds the cost of a call stack. `entries` has its frames' row ids, outermost first.

        The self and total costs of those rows are computed from all stacks when the profile is
        built.
        """
        self.stacks.charge(self.stacks.node(unit, entries), values)

    def link(
        self,
        parent: int,
        child: int,
        *,
        own: Values = NO_VALUES,
        total: Values = NO_VALUES,
        count: float | None = None,
    ) -> None:
        """Records that the table row `parent` calls or contains the table row `child`.

        `own` (self cost), `total` and `count` cover only the part of `child` that is under
        `parent`.
        """
        self._profile.edges.append(parent, child, own, total, count)

    def note(self, entry: int, text: str) -> None:
        """Sets a sentence to show with the row, in place of any earlier one."""
        self._profile.entries.notes[entry] = text

    def add_timeline(self, timeline: Timeline) -> None:
        """Adds one process's counters over time."""
        self._profile.timelines.append(timeline)

    def add_program(self, program: Program) -> None:
        """Adds an executable or library that was sampled.

        The costs of its machine instructions can be added to `program` later.
        """
        self._profile.programs.append(program)

    def add_remarks(self, remarks: Iterable[Remark]) -> None:
        """Adds optimizer remarks.

        Duplicates are stored once with a count, which bounds the memory.
        """
        self._profile.remarks = folded(chain(self._profile.remarks, remarks))

    def set_activity(self, activity: Activity) -> None:
        """Sets the profile's costs by time and thread.

        The `key` columns of the chunks in `activity.stacks` must hold node ids of this builder's
        call tree, `self.stacks`. The `key` columns in `activity.rows` must hold ids of this
        builder's table rows.
        """
        entries = array("i", range(len(self._profile.entries))) if activity.rows else array("i")
        self._profile.activity = replace(activity, entries=entries)

    def warn(self, text: str) -> None:
        """Adds a warning about what was skipped, cut short or guessed. Repeats are dropped."""
        self._warnings[text] = None

    def snapshot(self) -> Profile:
        """Returns the profile so far. Building may go on, and ids stay the same."""
        return self.freeze()()

    def freeze(self) -> Callable[[], Profile]:
        """Copies the rows added so far, and returns a function that sums the copy into a profile.

        Copying is quick and summing is slow. If a lock guards the builder, it can be released
        before the returned function is called.
        """
        profile = self._profile
        copy = replace(
            profile,
            formats=profile.formats[:],
            units=[replace(u, total=dict(u.total), facts=dict(u.facts)) for u in profile.units],
            entries=profile.entries.copied(),
            shares=Links(),
            edges=Links(),
            timelines=profile.timelines[:],
            programs=[program.copied() for program in profile.programs],
        )
        copy.shares.extend(profile.shares)
        copy.edges.extend(profile.edges)
        copy.views = {view: members[:] for view, members in self._index.views.items()}
        return partial(
            _finish, copy, self.stacks.copy(), dict(self._declared), list(self._warnings)
        )

    def build(self) -> Profile:
        """Returns the finished profile. The builder must not be used afterwards."""
        self._profile.views = self._index.views
        return _finish(self._profile, self.stacks, self._declared, list(self._warnings))


def _finish(
    profile: Profile, tree: StackTree, declared: dict[str, str], warnings: list[str]
) -> Profile:
    shares, edges = profile.shares, profile.edges
    for number, unit in enumerate(profile.units):
        if unit.row is not None:
            shares.append(unit.row, number, unit.total, unit.total, None)
    if len(tree):
        profile.stacks, places = tree.stacks()
        if profile.activity:
            from ctview.model.slice_sums import add_derived_metrics  # numpy

            profile.activity = replace(profile.activity, nodes=places)
            add_derived_metrics(profile, profile.activity)
        shares.extend(profile.forest.shares())
    profile.entries.costs = shares.costs.summed(shares.left, len(profile.entries))
    used = [metric for unit in profile.units for metric in unit.total]
    used += [*shares.costs.own, *shares.costs.total, *edges.costs.own, *edges.costs.total]
    in_order = [*(metric for metric in declared if metric in used), *used]
    profile.metrics = {metric: declared.get(metric, "count") for metric in in_order}
    profile.warnings = warnings[:MAX_WARNINGS]
    if len(warnings) > MAX_WARNINGS:
        profile.warnings.append(f"and {len(warnings) - MAX_WARNINGS} more warnings")
    return profile
