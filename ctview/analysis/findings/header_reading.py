"""Works out how many units read each header, and what a unity build would save of that."""

from __future__ import annotations

import re
from collections import Counter
from math import ceil

import numpy as np

from ctview.analysis.build.include_savings import readers
from ctview.model.arrays import Nodes
from ctview.model.facts import KIND, OUTPUT, TRACE
from ctview.model.profile import Profile
from ctview.toolchain.languages import UNITS, suffix_of

GROUP = 8  # sources that share a compile
_TARGET = re.compile(r".*(?:CMakeFiles/[^/]+\.dir|\.p)/")


class HeaderReading:
    """The shares of headers in the units whose time is whole, which `is_whole` marks."""

    def __init__(self, profile: Profile, metric: str, is_whole: Nodes) -> None:
        self._profile, shares = profile, profile.shares
        is_header = np.zeros(len(profile.entries), np.bool_)
        is_header[np.asarray(profile.views["headers"], np.intp)] = True
        mine = np.flatnonzero(is_header[np.asarray(shares.left)])
        entry, unit = np.asarray(shares.left)[mine], np.asarray(shares.right)[mine]
        self._readers, self._compiles = self._counts(entry, unit)
        kept = is_whole[unit]
        self._entry, self._unit = entry[kept], unit[kept]
        self._time = np.nan_to_num(np.asarray(shares.costs.own[metric])[mine[kept]])

    def part(self, header: int) -> float:
        """Returns the share of the compiles that read the header."""
        return float(self._readers[header] / self._compiles)

    def unity_saving(self) -> tuple[int, float, float]:
        """Returns how many units could share compiles, their time in headers, and what is saved.

        A header is still read once in each group where some member reads it.
        """
        size = self._group_sizes()[self._unit]
        others = np.clip((self._readers[self._entry] - 1) / max(1, self._compiles - 1), 1e-6, 1)
        left = (1 - (1 - others) ** size) / (size * others)
        shared = size > 1
        units = np.count_nonzero(np.bincount(self._unit[shared]))
        return int(units), float(self._time[shared].sum()), float(self._time @ (1 - left))

    def _counts(self, entry: Nodes, unit: Nodes) -> tuple[Nodes, int]:
        """Returns each entry's readers, and the number of compiles.

        Samples and traces miss short readings, so a whole include graph is asked first.
        """
        entries, graph = self._profile.entries, self._profile.includes
        count = np.bincount(entry, minlength=len(entries)).astype(float)
        units = int(np.count_nonzero(np.bincount(unit)))
        if graph and graph.units and not graph.lacks_files:
            by_file, units = graph.readers.count or readers(graph, {}).count, len(graph.units)
            for header in self._profile.views["headers"]:
                file = graph.ids.get(entries.file[header] or entries.name[header])
                if file is not None:
                    count[header] = by_file[file]
        return count, max(1, units)

    def _group_sizes(self) -> Nodes:
        """Returns for each unit the size of its group, which stays within a target."""
        profile, names = self._profile, self._profile.entries.name
        sources = [each for each in profile.views["headers"] if suffix_of(names[each]) in UNITS]
        joined = set(self._unit[np.isin(self._entry, sources)].tolist())  # a unity file already
        targets = {}
        for number in set(np.flatnonzero(np.bincount(self._unit)).tolist()) - joined:
            facts = profile.units[number].facts
            named = _TARGET.match(facts.get(OUTPUT) or facts.get(TRACE, ""))
            targets[number] = named[0] if named else ""
        # Where targets are not known, each link is taken to have one source of its own.
        members, sizes = Counter(targets.values()), np.ones(len(profile.units))
        links = sum(unit.facts.get(KIND) == "link" for unit in profile.units)
        unknown, alone = members[""], min(members[""], max(0, links - 1))
        usual = unknown / max(1, alone + ceil((unknown - alone) / GROUP))
        for number, target in targets.items():
            sizes[number] = min(GROUP, members[target]) if target else usual
        return sizes
