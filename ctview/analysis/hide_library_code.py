"""Hides system and third-party code, and charges its cost to the nearest code of the user's own."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from itertools import compress, count
from pathlib import PurePosixPath

import numpy as np

from ctview.analysis.detect_library_code import CODE_VIEWS, LIBRARY, Ownership
from ctview.analysis.relabel_stacks import HIDDEN, relabelled
from ctview.model.arrays import Nodes, to_ints
from ctview.model.deferred import Some, forests_of
from ctview.model.profile import Entries, Profile, names_at
from ctview.model.stack_sums import Forest

_Label = tuple[str, str | None, int]  # name, file and line


def own_code(profile: Profile) -> Profile:
    """Returns a copy of the profile in which library code's cost is charged to the user's code.

    The library's rows are removed from the tables, and the others keep their ids. If the profile
    has no call stacks, no caller is known, so the library's rows are only hidden.
    """
    is_foreign = _foreign_entries(profile)
    views = {
        view: to_ints(np.asarray(members)[~is_foreign[members]])
        for view, members in profile.views.items()
    }
    if len(profile.stacks):
        rule = _ChargeToOwnCode(profile, is_foreign)
        profile = relabelled(profile, rule)
        for row in rule.payers_by_row:
            if profile.entries.costs.total_at(row):
                views[profile.entries.view[row]].append(row)
    return replace(profile, views={view: members for view, members in views.items() if members})


def _foreign_entries(profile: Profile) -> Nodes:
    """Returns a mask of the profile's table rows that are system or third-party code.

    If a template instantiation has no known file, it is classified the same way as its template.
    That avoids reading the instantiation's name, which a large profile keeps on disk.
    """
    entries = profile.entries
    judged_as = np.arange(len(entries), dtype=np.int32)
    if {"templates", "instantiations"} <= profile.views.keys() and len(profile.stacks):
        for forest in forests_of(profile):
            nodes = forest.instantiations_in_templates()
            judged_as[forest.entry[nodes]] = forest.entry[nodes - forest.up[nodes]]
    placed = [*compress(count(), entries.file), *entries.notes]
    judged_as[placed] = placed
    ownership, is_foreign = Ownership(profile), np.zeros(len(entries), np.bool_)
    judged = np.flatnonzero(judged_as == np.arange(len(entries))).tolist()
    is_foreign[judged] = list(map(ownership.is_foreign, judged, names_at(entries.name, judged)))
    return is_foreign.take(judged_as)


class _ChargeToOwnCode:
    """A rule for `relabelled` that moves the cost of library code to the user's code.

    A library function's cost goes to its nearest caller in the user's code. Headers and templates
    are treated likewise.

    If there is no such caller, the cost goes to a new row `[library] NAME`. NAME is the nearest of
    the user's files or functions above the library code in the stack. This class calls that file or
    function the "payer".
    """

    def __init__(self, profile: Profile, is_foreign: Nodes) -> None:
        self.entries, self._is_foreign = profile.entries.copied(), is_foreign
        self._files = np.array([-1 if unit.row is None else unit.row for unit in profile.units])
        self._rows: dict[tuple[str, _Label], int] = {}
        self.payers_by_row: dict[int, set[int]] = {}
        self._label_of = cache(partial(_library_label, self.entries))  # names may be on disk

    def labels(self, forest: Forest) -> Nodes:
        is_foreign = self._is_foreign[forest.entry]
        labels = np.where(is_foreign, HIDDEN, forest.entry)
        codes = [forest.codes[view] for view in CODE_VIEWS if view in forest.codes]
        can_pay = np.isin(forest.view, codes) & ~is_foreign
        for view in sorted(set(CODE_VIEWS) & forest.codes.keys() - {"lines"}):
            tops = forest.tops(np.flatnonzero(forest.view == forest.codes[view]))
            tops = tops[is_foreign[tops]]
            above = forest.nearest_where(tops, can_pay.__getitem__)
            payers = np.where(above < 0, self._files[forest.unit[tops]], forest.entry[above])
            distinct, places = np.unique(payers, return_inverse=True)
            rows = [self._row(view, payer) for payer in distinct.tolist()]
            labels[tops] = np.array(rows, np.int32)[places]
        return labels

    def origins(self, entries: Collection[int]) -> Some:
        found = {payer for entry in entries for payer in self.payers_by_row.get(entry, [entry])}
        return None if -1 in found else found

    def _row(self, view: str, payer: int) -> int:
        label = self._label_of(payer)
        if (view, label) not in self._rows:
            self._rows[view, label] = self.entries.append(view, *label)
        row = self._rows[view, label]
        self.payers_by_row.setdefault(row, set()).add(payer)
        return row


def _library_label(entries: Entries, payer: int) -> _Label:
    if payer < 0:
        return LIBRARY, None, 0
    is_path = entries.view[payer] in ("files", "headers")
    name = PurePosixPath(entries.name[payer]).name if is_path else entries.name[payer]
    return f"{LIBRARY} {name}", entries.file[payer], entries.line[payer]
