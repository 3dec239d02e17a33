"""Sums costs over stacks and finds ancestors, with numpy. Recursion is counted once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ctview.model.activity import BLOCKED, RUNNABLE, STALLED, WAITS
from ctview.model.arrays import Nodes, to_floats, to_ints
from ctview.model.costs import Costs, Floats, Links
from ctview.model.numbering import stable_order
from ctview.model.preorder import is_outermost, less_children, parents
from ctview.model.stacks import Stacks

_COST_OF_A_STEP = 500  # numpy's overhead, in nodes
_MOST_CLIMBS = 8  # for each node of the forest


def view_codes(entry_views: Sequence[str]) -> tuple[dict[str, int], Nodes]:
    """Numbers a profile's tables, given the name of the table that each row belongs to.

    Returns the number for each table name, and an array with each row's table number.
    """
    codes = {view: code for code, view in enumerate(dict.fromkeys(entry_views))}
    return codes, np.fromiter(map(codes.__getitem__, entry_views), np.int16, len(entry_views))


class Forest:
    """Answers questions about many nodes of `Stacks` at once: totals, ancestors, descendants."""

    def __init__(self, stacks: Stacks, views: tuple[dict[str, int], Nodes]) -> None:
        self.stacks = stacks
        self.entry, self.up = np.asarray(stacks.entry), np.asarray(stacks.up)
        self.size, self.unit = np.asarray(stacks.size), np.asarray(stacks.unit)
        self.codes, self.view = views[0], views[1][self.entry]

    @cached_property
    def _running(self) -> dict[str, Nodes]:
        sums = {}
        for metric, column in self.stacks.own.items():
            sums[metric] = np.zeros(len(column) + 1)
            np.cumsum(np.asarray(column), out=sums[metric][1:])
        return sums

    @cached_property
    def child_index(self) -> tuple[Nodes, Nodes]:
        """Returns (nodes, firsts). The children of `n` are `nodes[firsts[n] : firsts[n + 1]]`."""
        inner = np.flatnonzero(self.up).astype(np.int32)
        outer = inner - self.up[inner]
        counts = np.bincount(outer + 1, minlength=len(self.up) + 1)
        return inner[np.argsort(outer, kind="stable")], np.cumsum(counts, dtype=np.int32)

    def totals(self, metric: str, nodes: Nodes) -> Nodes:
        running = self._running[metric]
        totals: Nodes = running[nodes + self.size[nodes]] - running[nodes]
        return totals

    def enclosing(self, nodes: Nodes) -> Nodes:
        """Finds each node's nearest ancestor that is also in `nodes`, which must be sorted.

        Returns the ancestors as indexes into `nodes`. A node with no such ancestor gets -1.
        """
        return parents(np.searchsorted(nodes, nodes + self.size[nodes]))

    def nearest(self, nodes: Nodes, view: str) -> Nodes:
        """Returns each node's nearest ancestor that belongs to the table `view`, or -1."""
        return self.nearest_where(nodes, lambda at: self.view[at] == self.codes[view])

    def nearest_where(self, nodes: Nodes, fits: Callable[[Nodes], Nodes]) -> Nodes:
        """Returns each node's nearest ancestor for which `fits` is true, or -1."""
        found = np.full(len(nodes), -1)
        climbers, at, climbed = np.arange(len(nodes)), nodes, 0
        while len(at):
            climbed += len(at) + _COST_OF_A_STEP
            if climbed > _MOST_CLIMBS * len(self.up):  # deep stacks would take quadratic time
                found[climbers] = self._nearest_of_all(fits)[at]
                break
            climbers, at = self.step_up(climbers, at)
            arrived = fits(at)
            found[climbers[arrived]] = at[arrived]
            climbers, at = climbers[~arrived], at[~arrived]
        return found

    def step_up(self, climbers: Nodes, at: Nodes) -> tuple[Nodes, Nodes]:
        """Moves each node in `at` one level up the call tree, and drops the nodes that are roots.

        `climbers` has a label of the caller's choice for each node in `at`. Returns two parallel
        arrays: the labels of the nodes that were not dropped, and those nodes' parents.
        """
        steps = self.up[at]
        return climbers[steps > 0], (at - steps)[steps > 0]

    def _nearest_of_all(self, fits: Callable[[Nodes], Nodes]) -> Nodes:
        """Returns every node's nearest ancestor for which `fits` is true, or -1.

        It uses pointer jumping, so deep stacks do not take quadratic time.
        """
        found = np.where(self.up > 0, np.arange(len(self.up)) - self.up, -1)
        looking = np.arange(len(found))
        while len(looking):
            seen = found[looking]
            looking = looking[(seen >= 0) & ~fits(seen)]
            found[looking] = found[found[looking]]
        return found

    def instantiations_in_templates(self) -> Nodes:
        """Returns the call-tree nodes of the table `instantiations` whose parent is in
        `templates`.
        """
        if not {"templates", "instantiations"} <= self.codes.keys():
            return np.zeros(0, np.intp)
        nodes = np.flatnonzero(self.view == self.codes["instantiations"])
        found: Nodes = nodes[self.view[nodes - self.up[nodes]] == self.codes["templates"]]
        return found

    def tops(self, nodes: Nodes) -> Nodes:
        """Returns those of the sorted `nodes` that have no ancestor among `nodes`."""
        found: Nodes = nodes[is_outermost(nodes, nodes + self.size[nodes])]
        return found

    def below(self, nodes: Nodes) -> Nodes:
        """Returns the nodes and all their descendants, ascending."""
        tops = self.tops(nodes)
        sizes = self.size[tops]
        found: Nodes = np.repeat(tops - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        return found

    def own(self, nodes: Nodes) -> dict[str, Nodes]:
        """Maps each metric to the self costs of `nodes`, which must be sorted.

        Here a node's self cost excludes only those descendants that are also in `nodes`. The cost
        of any other descendant stays with the node.
        """
        enclosing, costs = self.enclosing(nodes), {}
        for metric in self.stacks.own:
            costs[metric] = less_children(self.totals(metric, nodes), enclosing)
        return costs

    def summed(self, nodes: Nodes, keys: Nodes, own: dict[str, Nodes]) -> tuple[Nodes, Costs]:
        """Groups the sorted `nodes` by their `keys`.

        Returns the distinct keys and each group's costs.
        """
        order = stable_order(keys - keys.min(initial=0))
        is_new = np.ones(len(order), np.bool_)
        is_new[1:] = np.diff(keys[order]) != 0
        distinct, nodes, groups = keys[order[is_new]], nodes[order], np.cumsum(is_new) - 1
        # A recursive call is already in the total of an ancestor in its group.
        starts = groups * (len(self.entry) + 1) + nodes
        is_outer = is_outermost(starts, starts + self.size[nodes])

        def add_up(values: Nodes) -> Floats:
            # Differences of running sums have rounding errors, which would show as tiny costs.
            return to_floats(np.round(np.bincount(groups, values, len(distinct)), 9) + 0.0)

        counts = np.asarray(self.stacks.count)
        return distinct, Costs(
            {metric: add_up(values[order]) for metric, values in own.items()},
            {
                metric: add_up(np.where(is_outer, self.totals(metric, nodes), 0))
                for metric in self.stacks.own
            },
            add_up(counts[nodes]) if len(counts) else to_floats(np.full(len(distinct), np.nan)),
        )

    def shares(self, labels: Nodes | None = None) -> Links:
        """Sums the stacks into the cost of each table row in each compilation or process.

        Rows of the table `files` are left out. By default, each call-tree node is charged to its
        own row. If `labels` is given, node `n` is charged to the row `labels[n]` instead, which
        must be in the same table. A label of -1 skips the node.
        """
        shares, labels = Links(), self.entry if labels is None else labels
        unit_count = int(self.unit.max(initial=0)) + 1
        for view, code in self.codes.items():
            nodes = np.flatnonzero((self.view == code) & (labels >= 0))
            if view != "files" and len(nodes):
                keys = labels[nodes].astype(np.int64) * unit_count + self.unit[nodes]
                pairs, costs = self.summed(nodes, keys, self.own(nodes))
                if view == WAITS:
                    costs = _of_waits(costs)
                entries, units = np.divmod(pairs, unit_count)
                shares.extend(Links(to_ints(entries), to_ints(units), costs))
        return shares


def _of_waits(costs: Costs) -> Costs:
    """Returns `costs` with only the metrics of waiting: stalled, blocked and runnable time."""
    columns = {name: costs.own[name] for name in (STALLED, BLOCKED, RUNNABLE) if name in costs.own}
    return Costs(columns, dict(columns), costs.count)
