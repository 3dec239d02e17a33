"""Finds work that many units repeat: reading headers, and instantiating templates."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ctview.analysis.findings import compile_advice as advice
from ctview.analysis.findings.commands import tune
from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.analysis.findings.header_reading import GROUP, HeaderReading
from ctview.analysis.findings.template_names import class_of_member
from ctview.analysis.findings.wording import estimated, listed, named, seconds
from ctview.analysis.tables.sort_and_search import ranked
from ctview.model.arrays import Nodes
from ctview.model.deferred import around, outline_of
from ctview.model.display import counted, share
from ctview.model.profile import Profile
from ctview.source.system_paths import is_system_path
from ctview.toolchain.languages import INCLUDED_PARTS, UNITS, suffix_of

_FEWEST_UNITS = 3
_LEFT_AFTER_PRECOMPILING = 1 / 6  # measured with GCC, on a file of four standard headers
_FEWEST_FOR_UNITY = 4
_COMMON, _NEARLY_ALL = 0.25, 0.6  # the share of the units that read a library's header, or an own
_MOST_HEADERS = 8
_TRIED_HEADERS = 16
_MOST_CLASSES = 5
_LONGEST_CLASS = 300  # characters, as its declaration is printed whole
_CANDIDATES = 2000
_LEAST_SAVING = 2.0  # seconds
_MOST_PARTIAL = 0.1  # of the time, in units that are left out for that
_PRECOMPILED = re.compile(
    r"(?:^|[/_.-])(?:pch|stdafx|precomp(?:iled)?)(?![a-z])[^/]*$|\.gch$", re.IGNORECASE
)
# Included code, such as the parts of a unity build, would be defined in every unit.
_NO_HEADER = (*UNITS, *INCLUDED_PARTS)


class _Repeated(NamedTuple):
    """Some repeated work, and the seconds that doing it once would save."""

    entries: list[int]
    spent: float  # on these rows now, each second counted once
    saved: float
    units: int  # that do this work
    once: float = 0  # what it takes to build a precompiled header
    classes: Sequence[str] = ()  # to declare as `extern template`


class _Spans:
    """The places where some entries occur in the stacks of the units whose time is whole.

    It is cheaper to build than the forest.
    """

    def __init__(self, profile: Profile, metric: str, entries: Sequence[int]) -> None:
        stacks = profile.stacks
        wanted = np.zeros(len(profile.entries), np.bool_)
        wanted[np.asarray(entries, np.intp)] = True
        starts = np.flatnonzero(wanted[np.asarray(stacks.entry)])
        self._start = starts[_is_whole(profile, metric)[np.asarray(stacks.unit)[starts]]]
        self._stop = self._start + np.asarray(stacks.size)[self._start]
        self.entry = np.asarray(stacks.entry)[self._start]
        self.unit = np.asarray(stacks.unit)[self._start]
        self._own = np.asarray(stacks.own[metric])

    def of(self, entries: Iterable[int]) -> Nodes:
        """Returns a mask of the spans of these entries."""
        return np.isin(self.entry, np.fromiter(entries, np.intp), kind="table")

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
    return next((metric for metric in ("cpu", "wall") if metric in profile.stacks.metrics), None)


def _is_whole(profile: Profile, metric: str) -> Nodes:
    return np.array([metric not in unit.partial for unit in profile.units], np.bool_)


def _costliest(profile: Profile, view: str, metric: str) -> list[int]:
    """Returns a view's costliest entries, without those known to occur only once or twice."""
    rows, costs = np.asarray(profile.views[view]), profile.entries.costs
    rows = rows[~(np.asarray(costs.count)[rows] < _FEWEST_UNITS)]
    totals = np.nan_to_num(np.asarray(costs.total[metric])[rows])
    return [int(rows[row]) for row in ranked(totals.data, most=_CANDIDATES)]


def _shareable_headers(
    profile: Profile, metric: str, spans: _Spans, reading: HeaderReading
) -> Iterator[int]:
    """Yields the public headers that many units read, the costliest first."""
    names, graph = profile.entries.name, profile.includes
    libraries = {each for each in profile.views["headers"] if is_system_path(names[each])}
    # A header that the user's code does not include may be private, and refuse to stand alone.
    tops = np.concatenate((spans.outermost(), spans.outermost(spans.of(libraries))))
    included = set(spans.entry[tops].tolist())
    # What -include names is most often a precompiled header's own file.
    forced: set[str] = set()
    if graph and not graph.is_partial:  # where a line is missing, so is its spelling
        lines = zip(graph.header, graph.spelling, strict=True)
        forced = {graph.files[file] for file, spelling in lines if not spelling}
    for each in _costliest(profile, "headers", metric):
        name, least = names[each], _COMMON if each in libraries else _NEARLY_ALL
        is_header = suffix_of(name) not in _NO_HEADER and not _PRECOMPILED.search(name)
        if each in included and reading.part(each) >= least and is_header and name not in forced:
            yield each


def _header_saving(profile: Profile, metric: str, reading: HeaderReading) -> _Repeated | None:
    """Picks the few headers that cover the most parsing, and estimates what precompiling saves."""
    spans = _Spans(profile, metric, profile.views["headers"])
    candidates = _shareable_headers(profile, metric, spans, reading)
    users: dict[int, set[int]] = {}  # by chosen header
    covered: set[int] = set()
    best = _Repeated([], 0.0, 0.0, 0)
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
        if saved > best.saved * 1.02:
            users = {h: mine for h, mine in users.items() if h not in held or not mine <= units}
            users[header] = units
            covered |= held
            best = _Repeated(list(users), spent, saved, len(everyone), once)
        if len(users) == _MOST_HEADERS:
            break
    return best if users else None


def _instantiation_saving(profile: Profile, metric: str, least: float) -> _Repeated | None:
    """Picks the classes whose members cost most to repeat.

    All but one copy of each member count as saved.
    """
    names, costliest = profile.entries.name, _costliest(profile, "instantiations", metric)
    short = (each for each in costliest if len(names[each]) <= _LONGEST_CLASS)
    owners = {each: owner for each in short if (owner := class_of_member(names[each]))}
    most = Counter[str]()
    for each, owner in owners.items():
        most[owner] += profile.entries.costs.total[metric][each]  # type: ignore[assignment]
    if sum(total for _, total in most.most_common(_MOST_CLASSES)) < least:
        return None  # which spares a large build the reading of its stacks
    spans = _Spans(around(profile, owners), metric, list(owners))
    tops, count = spans.outermost(), len(profile.units)
    spent = np.bincount(spans.entry[tops], spans.times(tops))
    units = np.bincount(
        np.unique(spans.entry[tops].astype(np.int64) * count + spans.unit[tops]) // count
    )
    repeated = [each for each in owners if each < len(units) and units[each] >= _FEWEST_UNITS]
    saved: dict[str, float] = {}
    for each in repeated:
        saved[owners[each]] = saved.get(owners[each], 0) + float(
            spent[each] * (1 - 1 / units[each])
        )
    classes = sorted(saved, key=lambda each: -saved[each])[:_MOST_CLASSES]
    if not (members := [each for each in repeated if owners[each] in classes]):
        return None
    users, gain = len(spans.units(tops[spans.of(members)[tops]])), sum(saved[c] for c in classes)
    return _Repeated(members, float(spent[members].sum()), gain, users, classes=classes)


def _remedy(profile: Profile, remedy: str) -> Advice:
    """Returns how to try a unity build or a precompiled header. `tune` cannot run MSVC."""
    if "msvc" in profile.formats:
        return advice.MSVC_UNITY if remedy == "unity" else advice.MSVC_PRECOMPILE
    return Advice(tune(profile, remedy), advice.UNITY if remedy == "unity" else advice.PRECOMPILE)


def repeated_findings(profile: Profile) -> Iterator[Finding]:
    """Yields findings for a unity build, a precompiled header and `extern template`."""
    if (metric := _metric(profile)) is None:
        return
    if "nvcc-time-trace" in profile.formats:  # it has no precompiled headers, nor does tune run it
        return
    is_whole, names = _is_whole(profile, metric), profile.entries.name
    times = np.array([unit.total.get(metric, 0.0) for unit in profile.units])
    whole = float(times.sum())
    if whole < _LEAST_SAVING or times[~is_whole].sum() > _MOST_PARTIAL * whole:
        return

    def evidence(units: int, spent: float, what: str) -> str:
        part = f"{seconds(spent)} of the build's {seconds(whole)}"
        return f"{counted(units, 'unit')} spend {part} on {what}."

    def worth(saved: float) -> str:
        return f"{estimated(saved)} ({share(saved, whole)})"

    outline = outline_of(profile)
    if profile.views.get("headers") and metric in outline.shares.costs.own:
        reading, least = HeaderReading(outline, metric, is_whole), max(_LEAST_SAVING, whole * 0.05)
        units, spent, saved = reading.unity_saving()
        if units >= _FEWEST_FOR_UNITY and saved >= least:
            unity = _remedy(profile, "unity")
            yield Finding(
                "unity-build",
                f"A unity build would save about {worth(saved)} of compile time.",
                evidence(units, spent, "headers") + f" Groups of up to {GROUP} sources would read "
                "each header once.",
                unity.why,
                saved,
                "headers",
                tuple(_costliest(profile, "headers", metric)[:_MOST_HEADERS]),
                unity.action,
                Saving(saved, is_upper_bound=False),
            )
        if (headers := _header_saving(outline, metric, reading)) and headers.saved >= least:
            files = [named(names[entry].rpartition("/")[2]) for entry in headers.entries]
            precompile = _remedy(profile, "precompiled-header")
            yield Finding(
                "precompiled-header",
                f"A precompiled header would save about {worth(headers.saved)} of compile time.",
                evidence(headers.units, headers.spent, listed(files))
                + f" Precompiling takes about {estimated(headers.once)} for each set of flags.",
                precompile.why,
                headers.saved,
                "headers",
                tuple(headers.entries),
                precompile.action,
                Saving(headers.saved, is_upper_bound=False),
            )
    least = max(_LEAST_SAVING, whole * 0.02)
    shared = "instantiations" in profile.views and _instantiation_saving(profile, metric, least)
    if shared and shared.saved >= least:
        yield Finding(
            "extern-template",
            f"Units repeat instantiations: extern template may save {worth(shared.saved)}.",
            evidence(
                shared.units, shared.spent, f"members of {listed([*map(named, shared.classes)])}"
            )
            + f" All but one copy of each come to {seconds(shared.saved)}.",
            advice.EXTERN_TEMPLATE,
            shared.saved,
            "instantiations",
            tuple(shared.entries),
            " ".join(f"extern template class {name};" for name in shared.classes),
            Saving(shared.saved),
        )
