"""Finds work that many units repeat: headers to precompile and instantiations to share."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ctview.analysis.findings import compile_advice as advice
from ctview.analysis.findings.finding import Finding
from ctview.analysis.findings.wording import estimated, listed, named, seconds
from ctview.model.arrays import Nodes
from ctview.model.display import counted, share
from ctview.model.facts import COMPILER
from ctview.model.profile import Profile
from ctview.toolchain.languages import INCLUDED_PARTS, UNITS, suffix_of

_FEWEST_UNITS = 3
_LEFT_AFTER_PRECOMPILING = 1 / 6  # measured with GCC, on a file of four standard headers
_MOST_HEADERS = 5
_TRIED_HEADERS = 12
_MOST_INSTANTIATIONS = 8
_CANDIDATES = 200
_LEAST_SAVING = 2.0  # seconds
# These have no name that another unit could spell.
_LOCAL = re.compile(r"\(lambda|<lambda|\{lambda|anonymous|unnamed")
# Included code, such as the parts of a unity build, would be defined in every unit.
_NO_HEADER = (*UNITS, *INCLUDED_PARTS)


class Saving(NamedTuple):
    """Some repeated work, and the seconds that doing it once would save."""

    entries: list[int]
    spent: float  # on these rows now, each second counted once
    saved: float
    units: int  # that do this work
    once: float = 0  # what it takes to build a precompiled header


class _Spans:
    """The places where some entries occur in the stacks. It is cheaper to build than the forest."""

    def __init__(self, profile: Profile, metric: str, entries: Sequence[int]) -> None:
        stacks = profile.stacks
        wanted = np.zeros(len(profile.entries), np.bool_)
        wanted[np.asarray(entries, np.intp)] = True
        self._start = np.flatnonzero(wanted[np.asarray(stacks.entry)])
        self._stop = self._start + np.asarray(stacks.size)[self._start]
        self.entry = np.asarray(stacks.entry)[self._start]
        self.unit = np.asarray(stacks.unit)[self._start]
        self._own = np.asarray(stacks.own[metric])

    def of(self, entries: Iterable[int]) -> Nodes:
        """Returns a mask of the spans of these entries."""
        return np.isin(self.entry, list(entries), kind="table")

    def outermost(self, mask: Nodes | None = None) -> Nodes:
        """Returns the spans of the mask that lie in no other of them."""
        spans = np.arange(len(self.entry)) if mask is None else np.flatnonzero(mask)
        reach = np.maximum.accumulate(np.concatenate(([0], self._stop[spans])))[:-1]
        found: Nodes = spans[self._start[spans] >= reach]
        return found

    def entries_in(self, spans: Nodes) -> set[int]:
        """Returns the entries of these spans and of all spans inside them."""
        sizes = np.searchsorted(self._start, self._stop[spans]) - spans
        inside = np.repeat(spans - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        return set(np.flatnonzero(np.bincount(self.entry[inside])).tolist())

    def times(self, spans: Nodes) -> Nodes:
        """Returns the inclusive time of each span. They must ascend, and not nest."""
        if not len(spans):
            return np.zeros(0)
        edges = np.column_stack((self._start[spans], self._stop[spans])).ravel()
        times: Nodes = np.add.reduceat(self._own[: edges[-1]], edges[:-1])[::2]
        return times

    def units(self, spans: Nodes) -> set[int]:
        return set(self.unit[spans].tolist())


def _metric(profile: Profile) -> str | None:
    return next((metric for metric in ("cpu", "wall") if metric in profile.stacks.own), None)


def _costliest(profile: Profile, view: str, metric: str) -> list[int]:
    """Returns a view's costliest entries, without those known to occur only once or twice."""
    rows, costs = np.asarray(profile.views[view]), profile.entries.costs
    rows = rows[~(np.asarray(costs.count)[rows] < _FEWEST_UNITS)]
    totals = np.nan_to_num(np.asarray(costs.total[metric])[rows])
    found: list[int] = rows[np.argsort(-totals, kind="stable")[:_CANDIDATES]].tolist()
    return found


def header_saving(profile: Profile) -> Saving | None:
    """Picks the few headers that cover the most parsing, and estimates what precompiling saves."""
    metric = _metric(profile)
    if metric is None or "headers" not in profile.views:
        return None
    spans = _Spans(profile, metric, profile.views["headers"])
    # A header that no source includes itself may be private, and refuse to stand alone.
    included = set(spans.entry[spans.outermost()].tolist())
    names, costliest = profile.entries.name, _costliest(profile, "headers", metric)
    candidates = [e for e in costliest if e in included and suffix_of(names[e]) not in _NO_HEADER]
    users: dict[int, set[int]] = {}  # by chosen header
    covered: set[int] = set()
    best = Saving([], 0.0, 0.0, 0)
    for header in islice((each for each in candidates if each not in covered), _TRIED_HEADERS):
        tops = spans.outermost(spans.entry == header)
        if len(units := spans.units(tops)) < _FEWEST_UNITS:
            continue
        # What it includes is precompiled too, also for a unit that includes that first.
        held, everyone = spans.entries_in(tops), units.union(*users.values())
        tops = spans.outermost(spans.of(covered | held))
        tops = tops[np.isin(spans.unit[tops], list(everyone), kind="table")]
        by_unit = np.bincount(spans.unit[tops], spans.times(tops))
        spent = float(by_unit.sum())
        # The header is built once, which takes about as long as the unit that uses most of it.
        once = float(by_unit.max())
        saved = spent * (1 - _LEFT_AFTER_PRECOMPILING) - once
        if saved > best.saved * 1.05:
            users = {h: mine for h, mine in users.items() if h not in held or not mine <= units}
            users[header] = units
            covered |= held
            best = Saving(list(users), spent, saved, len(everyone), once)
        if len(users) == _MOST_HEADERS:
            break
    return best if users else None


def instantiation_saving(profile: Profile) -> Saving | None:
    """Picks the instantiations that cost most to repeat.

    All but one copy of each count as saved.
    """
    metric = _metric(profile)
    if metric is None or "instantiations" not in profile.views:
        return None
    names = profile.entries.name
    costliest = _costliest(profile, "instantiations", metric)
    spans = _Spans(profile, metric, [e for e in costliest if not _LOCAL.search(names[e])])
    tops = spans.outermost()
    times, entries = spans.times(tops), spans.entry[tops]
    repeats = []
    for entry in set(entries.tolist()):
        mine = entries == entry
        if (units := len(spans.units(tops[mine]))) >= _FEWEST_UNITS:
            spent = float(times[mine].sum())
            repeats.append((spent - spent / units, spent, entry))
    if not repeats:
        return None
    saved, spent_on, chosen = zip(
        *sorted(repeats, reverse=True)[:_MOST_INSTANTIATIONS], strict=True
    )
    users = len(spans.units(tops[spans.of(chosen)[tops]]))
    return Saving(list(chosen), sum(spent_on), sum(saved), users)


def repeated_findings(profile: Profile) -> Iterator[Finding]:
    """Yields findings for a precompiled header and for `extern template`, where they would pay."""
    whole = profile.total.get(_metric(profile) or "", 0.0)
    if whole < _LEAST_SAVING:
        return
    names = profile.entries.name
    makers = Counter(unit.facts.get(COMPILER) for unit in profile.units)
    is_clang = makers["clang"] > makers["gcc"]

    def evidence(saving: Saving, shown: int) -> str:
        rows = [named(names[entry]) for entry in saving.entries[:shown]]
        if more := len(saving.entries) - len(rows):
            rows.append(f"{more} more")
        return (
            f"{counted(saving.units, 'unit')} spend {seconds(saving.spent)} of the build's "
            f"{seconds(whole)} on {listed(rows)}."
        )

    def worth(saving: Saving) -> str:
        return f"{estimated(saving.saved)} ({share(saving.saved, whole)})"

    if (headers := header_saving(profile)) and headers.saved >= max(_LEAST_SAVING, whole * 0.05):
        yield Finding(
            "precompiled-header",
            f"A precompiled header would save about {worth(headers)}.",
            evidence(headers, _MOST_HEADERS)
            + " That counts what these include. The estimate allows for loading the precompiled "
            "header in each unit, and for building it once. Each further copy takes about "
            f"{estimated(headers.once)}.",
            advice.precompile([names[entry] for entry in headers.entries], is_clang=is_clang),
            headers.saved,
            "headers",
            tuple(headers.entries),
        )
    shared = instantiation_saving(profile)
    if shared and shared.saved >= max(_LEAST_SAVING, whole * 0.02):
        yield Finding(
            "extern-template",
            f"Units repeat instantiations: extern template may save {worth(shared)}.",
            evidence(shared, 3) + f" All but one copy of each come to {seconds(shared.saved)}.",
            advice.EXTERN_TEMPLATE,
            shared.saved,
            "instantiations",
            tuple(shared.entries),
        )
