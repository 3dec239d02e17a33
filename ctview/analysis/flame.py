"""Merges stacks into the boxes of a flame graph, and classifies each box for its colour."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from ctview.analysis.detect_library_code import LIBRARY, Ownership
from ctview.analysis.tables.sort_and_search import matching
from ctview.model.activity import WAITS
from ctview.model.arrays import Nodes
from ctview.model.costs import floats, ints
from ctview.model.deferred import Details, details_of, forests_of
from ctview.model.preorder import restricted
from ctview.model.profile import Profile
from ctview.model.stack_sums import Forest, view_codes
from ctview.model.stacks import Stacks, joined_stacks
from ctview.model.unplaced import BEFORE_THE_WATCH, CUT_STACK, FROM_PARENT, UNPLACED

Path: TypeAlias = tuple[int, ...]  # entries, outermost first

_NARROWEST = 1 / 400  # of the whole width
DEEPEST = 150  # zooming in shows the rest
_SEEN_THROUGH = ("files", "lines", "hidden")
_WITHOUT_CODE = (*UNPLACED, CUT_STACK, BEFORE_THE_WATCH, FROM_PARENT)
_IN_KERNEL = re.compile(r"In \[(?:kernel|guest\.kernel)|In (?:vmlinux|\S*\.ko\b)")
_IN_LIBRARY = re.compile(r"In (?:\[vdso\]|\S*\.(?:so|dylib|dll)\b)")
_READ_FORESTS: WeakKeyDictionary[Details, Forest] = WeakKeyDictionary()  # kept for the next zoom


class BoxKind(NamedTuple):
    """A category of flame graph box, such as library code, with its colour and legend label.

    Categories that can occur in the same graph must look different.
    """

    id: str
    label: str  # for the legend
    colour: str  # green, cyan, magenta, yellow or grey
    mark: str  # stands before the name, so that colour is not the only signal


OWN_CODE = BoxKind("own", "own code", "green", "")
CODE = BoxKind("code", "code", "green", "")  # where the input does not say whose it is
LIBRARY_CODE = BoxKind("library", "library", "cyan", "+")
KERNEL = BoxKind("kernel", "kernel or unplaced", "magenta", "!")
WAIT = BoxKind("wait", "waits", "yellow", "=")
HEADER = BoxKind("header", "headers", "cyan", "#")
TEMPLATE = BoxKind("template", "templates", "magenta", "^")
CONSTEXPR = BoxKind("constexpr", "constexpr", "yellow", "=")
FUNCTION = BoxKind("function", "functions, passes", "green", "")
PHASE = BoxKind("phase", "phases", "grey", ":")
OTHER = BoxKind("other", "other", "grey", ":")
WHOLE = BoxKind("whole", "", "grey", "")  # the box `all`, which the legend leaves out
_LEGEND_ORDER = (
    *(OWN_CODE, CODE, LIBRARY_CODE, KERNEL, WAIT, OTHER),
    *(PHASE, HEADER, TEMPLATE, CONSTEXPR, FUNCTION),
)
_KINDS_BY_BUILD_VIEW = {
    "headers": HEADER,
    "templates": TEMPLATE,
    "instantiations": TEMPLATE,
    "constexpr": CONSTEXPR,
    "functions": FUNCTION,
    "passes": FUNCTION,
}


class Box(NamedTuple):
    """One box of a flame graph. Its start and cost are in the metric's unit."""

    path: Path
    parent: int  # its place in the list; -1 for the first box
    start: float
    cost: float


class Flame:
    """Lays out the boxes of a flame graph, zoomed in on one box.

    `zoom` lists the table row ids on the stack from the root to that box. The zoomed box is
    `boxes[0]`. The other boxes follow level by level, left to right.
    """

    def __init__(
        self, profile: Profile, metric: str, zoom: Path, narrowest: float = _NARROWEST
    ) -> None:
        self._profile, self._metric, self._narrowest = profile, metric, narrowest
        forest = self._forest = _forest_of_boxes(profile)
        self._skipped = skipped_nodes(forest)
        self._tops = np.flatnonzero(forest.up == 0)
        self.whole = float(forest.totals(metric, self._tops).sum())
        nodes, owners = self._visible(self._tops, np.zeros(len(self._tops), np.int64))
        for entry in zoom:
            self._tops = nodes[forest.entry[nodes] == entry]
            nodes, owners = self._visible(*self._children(self._tops, np.zeros_like(self._tops)))
        self.boxes = [Box(zoom, -1, 0.0, float(forest.totals(metric, self._tops).sum()))]
        for _ in range(DEEPEST):
            if len(nodes):
                nodes, owners = self._visible(*self._children(*self._add_level(nodes, owners)))

    @cached_property
    def kinds(self) -> list[BoxKind]:
        """Returns each box's category, which decides its colour.

        A build's categories are headers, templates and so on. A program's are the user's own code,
        libraries, the kernel and waits.
        """
        profile = self._profile
        entries = {box.path[-1] for box in self.boxes if box.path}
        if profile.views.keys() & {"phases", "passes", "headers", "templates"}:
            views = profile.entries.view
            by_entry = {entry: _KINDS_BY_BUILD_VIEW.get(views[entry], PHASE) for entry in entries}
        else:
            ownership = Ownership(profile)
            knows_origins = profile.activity or profile.entries.notes or any(profile.entries.file)
            usual = OWN_CODE if knows_origins else CODE
            by_entry = {
                entry: _kind_in_program(profile, entry, ownership) or usual for entry in entries
            }
        return [by_entry[box.path[-1]] if box.path else WHOLE for box in self.boxes]

    @cached_property
    def legend(self) -> list[BoxKind]:
        """Returns the categories of box that occur in this graph, in the legend's fixed order."""
        present = set(self.kinds)
        return [kind for kind in _LEGEND_ORDER if kind in present]

    def cost_of_matches(self, text: str) -> float:
        """Returns the cost of the stack frames whose names match the search `text`.

        It covers the zoomed-in part of the graph, including frames too narrow to be drawn.
        """
        forest, names = self._forest, self._profile.entries.name
        wanted, present = np.zeros(len(names), np.bool_), np.flatnonzero(np.bincount(forest.entry))
        wanted[list(matching(present.tolist(), names, text))] = True
        nodes = forest.below(np.sort(self._tops))
        nodes = nodes[wanted[forest.entry[nodes]] & ~self._skipped[nodes]]
        nodes = forest.tops(nodes)
        return float(forest.totals(self._metric, nodes).sum())

    def _add_level(self, nodes: Nodes, owners: Nodes) -> tuple[Nodes, Nodes]:
        """Merges stack nodes into the next level of boxes, omitting boxes too narrow to draw.

        `owners` has the index of each node's parent box. Returns the nodes that got a box, and the
        index of each one's box.
        """
        keys, groups = np.unique(owners << 32 | self._forest.entry[nodes], return_inverse=True)
        costs = np.bincount(groups, self._forest.totals(self._metric, nodes))
        wide = np.flatnonzero(costs > self.boxes[0].cost * self._narrowest)
        box_of, free = np.full(len(keys), -1), dict[int, float]()
        for group in wide[np.lexsort((-costs[wide].round(9), keys[wide] >> 32))].tolist():
            owner, entry = divmod(int(keys[group]), 1 << 32)
            parent, cost = self.boxes[owner], float(costs[group])
            start = free.get(owner, parent.start)
            free[owner], box_of[group] = start + cost, len(self.boxes)
            self.boxes.append(Box((*parent.path, entry), owner, start, cost))
        kept = box_of[groups] >= 0
        return nodes[kept], box_of[groups][kept]

    def _children(self, nodes: Nodes, owners: Nodes) -> tuple[Nodes, Nodes]:
        order, firsts = self._forest.child_index
        counts = firsts[nodes + 1] - firsts[nodes]
        places = np.repeat(firsts[nodes] - (np.cumsum(counts) - counts), counts)
        return order[places + np.arange(len(places))], np.repeat(owners, counts)

    def _visible(self, nodes: Nodes, owners: Nodes) -> tuple[Nodes, Nodes]:
        """Replaces stack nodes that are never drawn, such as source lines, with their children.

        `owners[i]` is the index of the parent box of `nodes[i]`. Returns the new (nodes, owners).
        """
        found: list[Sequence[Nodes]] = [(nodes[:0], owners[:0])]
        while len(nodes):
            skipped = self._skipped[nodes]
            found.append((nodes[~skipped], owners[~skipped]))
            nodes, owners = self._children(nodes[skipped], owners[skipped])
        return np.concatenate([n for n, _ in found]), np.concatenate([o for _, o in found])


def _kind_in_program(profile: Profile, entry: int, ownership: Ownership) -> BoxKind | None:
    """Returns the flame graph category, such as library or kernel, of a program's stack frame.

    Returns None for the user's own functions.
    """
    entries = profile.entries
    name, note = entries.name[entry], entries.notes.get(entry, "")
    if entries.view[entry] == WAITS:
        return WAIT
    if entries.view[entry] != "functions":
        return OTHER
    is_unknown = name.startswith(("(unknown", "[unknown"))
    if name in _WITHOUT_CODE or is_unknown or name.endswith("_[k]") or _IN_KERNEL.match(note):
        return KERNEL
    if name.startswith(LIBRARY) or _IN_LIBRARY.match(note) or ownership.is_foreign(entry):
        return LIBRARY_CODE
    return None


def _forest_of_boxes(profile: Profile) -> Forest:
    """Returns the profile's stacks, from which the flame graph is drawn.

    A large profile keeps its stacks on disk. In that case, this skips the nodes that are never
    drawn, such as source lines.
    """
    if not (details := details_of(profile)):
        return profile.forest
    if details not in _READ_FORESTS:
        stacks = joined_stacks(map(_with_boxes, forests_of(profile)), profile.stacks.metrics)
        _READ_FORESTS[details] = Forest(stacks, view_codes(profile.entries.view))
    return _READ_FORESTS[details]


def _with_boxes(forest: Forest) -> Stacks:
    """Returns a smaller copy of the call stacks, with only what a flame graph needs.

    The copy keeps the root nodes and the nodes that can be drawn. It omits each node's translation
    unit and count.
    """
    piece = restricted(forest.stacks, ~skipped_nodes(forest) | (forest.up == 0))
    return replace(piece, unit=ints(), count=floats())


def skipped_nodes(forest: Forest) -> Nodes:
    """Returns a mask of the stack nodes that a flame graph never draws, such as files and lines."""
    codes = forest.codes
    skipped = np.isin(forest.view, [codes[view] for view in _SEEN_THROUGH if view in codes])
    skipped[forest.instantiations_in_templates()] = True  # the two would say the same
    return skipped
