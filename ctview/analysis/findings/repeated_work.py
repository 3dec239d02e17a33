"""Finds work that many translation units repeat: parsing headers and instantiating templates."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from math import ceil
from typing import NamedTuple

import numpy as np

from ctview.analysis.build.include_savings import readers
from ctview.analysis.findings.commands import tune
from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.analysis.findings.wording import estimated, listed, named, seconds
from ctview.analysis.tables.sort_and_search import ranked
from ctview.model.arrays import Nodes
from ctview.model.deferred import around, outline_of
from ctview.model.display import counted, share
from ctview.model.facts import KIND, OUTPUT, TRACE
from ctview.model.profile import Profile
from ctview.source.system_paths import is_system_path
from ctview.toolchain.languages import INCLUDED_PARTS, UNITS, suffix_of

_FEWEST_UNITS = 3
_LEFT_AFTER_PRECOMPILING = 1 / 6  # measured with GCC, on a file of four standard headers
_FEWEST_FOR_UNITY = 4
_COMMON, _NEARLY_ALL = 0.25, 0.6  # share of units that must read a library or project header
_MOST_HEADERS = 8
_TRIED_HEADERS = 16
_MOST_CLASSES = 5
_LONGEST_CLASS = 300  # characters, as its declaration is printed whole
_CANDIDATES = 2000
_LEAST_SAVING = 2.0  # seconds
_MOST_PARTIAL = 0.1  # of the time, in incompletely timed units, which are left out
_PRECOMPILED = re.compile(
    r"(?:^|[/_.-])(?:pch|stdafx|precomp(?:iled)?)(?![a-z])[^/]*$|\.gch$", re.IGNORECASE
)
# Included code, such as the parts of a unity build, would be defined in every unit.
_NO_HEADER = (*UNITS, *INCLUDED_PARTS)
_UNITY_GROUP = 8  # sources in one unity file
_TARGET = re.compile(r".*(?:CMakeFiles/[^/]+\.dir|\.p)/")
_SPELLABLE = re.compile(r"[A-Za-z]\w*(?:::\w+)*<[\w:<>, *&-]+>", re.ASCII)
_PLAIN_MEMBER = re.compile(r"(?:::~?\w+)+|::operator ?(?:\W{1,3}| (?:bool|new|delete))")
_INLINE_NAMESPACE = re.compile(r"(?<=\bstd::)__(?:cxx11|\d|ndk1)::")
# Reserved library names, and types without a name.
_PRIVATE = re.compile(r"\b_[_A-Z]|[<, :]<|\b(?:lambda|anonymous|unnamed)\b")
# The library instantiates these itself, or some member cannot be instantiated with these.
_NO_USE = re.compile(r"std::(?:basic_|chrono::|.*\bstd::unique_ptr<)")

_UNITY_RISK = (
    "In a unity build, file-local names from different sources can clash, and an edit rebuilds "
    "the whole unity file."
)
_PCH_RISK = "A change to any of these headers would rebuild every translation unit."
UNITY = (
    f"{_UNITY_RISK} `ctview tune` finds sources that are safe to combine, and measures the gain."
)
PRECOMPILE = f"{_PCH_RISK} `ctview tune` tries sets of headers, and measures the gain."
MSVC_UNITY = Advice(
    "Set CMAKE_UNITY_BUILD=ON, or EnableUnitySupport in the Visual Studio project", _UNITY_RISK
)
MSVC_PRECOMPILE = Advice(
    "Precompile these headers with /Yc and /Yu, or with CMake's target_precompile_headers",
    _PCH_RISK,
)
EXTERN_TEMPLATE = (
    "Put this declaration in a header, after the types that it names, and repeat it without "
    "`extern` in one source. All members of the class must compile with these template arguments."
)


class _Repeated(NamedTuple):
    """Headers or instantiations that many translation units repeat, and the possible saving."""

    entries: list[int]
    spent: float  # on these rows now, each second counted once
    saved: float
    units: int  # that do this work
    once: float = 0  # what it takes to build a precompiled header
    classes: Sequence[str] = ()  # to declare as `extern template`


class _Spans:
    """Lists each parse of certain headers, or each instantiation of certain templates, in a build.

    One parse or instantiation is called a span. A span is a subtree of `profile.stacks`, so it
    includes nested work. `entries` selects the headers or templates, by index in `profile.entries`.
    A translation unit is skipped unless it was timed from start to end. This class is cheaper to
    build than the general call tree, `Profile.forest`.
    """

    def __init__(self, profile: Profile, metric: str, entries: Sequence[int]) -> None:
        stacks = profile.stacks
        wanted = np.zeros(len(profile.entries), np.bool_)
        wanted[np.asarray(entries, np.intp)] = True
        starts = np.flatnonzero(wanted[np.asarray(stacks.entry)])
        self._start = starts[_fully_timed_units(profile, metric)[np.asarray(stacks.unit)[starts]]]
        self._stop = self._start + np.asarray(stacks.size)[self._start]
        self.entry = np.asarray(stacks.entry)[self._start]
        self.unit = np.asarray(stacks.unit)[self._start]
        self._own = np.asarray(stacks.own[metric])

    def of(self, entries: Iterable[int]) -> Nodes:
        """Returns a boolean mask that selects the spans of the given headers or templates.

        A span is one parse of a header or one instantiation of a template. The mask has one item
        per span in this object. `entries` has the headers or templates, as indexes in
        `profile.entries`.
        """
        return np.isin(self.entry, np.fromiter(entries, np.intp), kind="table")

    def outermost(self, mask: Nodes | None = None) -> Nodes:
        """Returns the indexes of the spans that are not nested in another span.

        A span is one parse of a header or one instantiation of a template. If the boolean array
        `mask` is given, only the spans that it selects are considered.
        """
        spans = np.arange(len(self.entry)) if mask is None else np.flatnonzero(mask)
        reach = np.maximum.accumulate(np.concatenate(([0], self._stop[spans])))[:-1]
        outer: Nodes = spans[self._start[spans] >= reach]
        return outer

    def entries_in(self, spans: Nodes) -> set[int]:
        """Returns the headers or templates that are processed within the given `spans`.

        A span is one parse of a header or one instantiation of a template, with its nested work.
        The results are indexes in `profile.entries`.
        """
        sizes = np.searchsorted(self._start, self._stop[spans]) - spans
        inside = np.repeat(spans - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        return set(np.flatnonzero(np.bincount(self.entry[inside])).tolist())

    def times(self, spans: Nodes) -> Nodes:
        """Returns the seconds that each of `spans` takes, including nested work.

        A span is one parse of a header or one instantiation of a template. `spans` must be sorted,
        and none may be nested in another.
        """
        if not len(spans):
            return np.zeros(0)
        edges = np.column_stack((self._start[spans], self._stop[spans])).ravel()
        times: Nodes = np.add.reduceat(self._own[: edges[-1]], edges[:-1])[::2]
        return times

    def units(self, spans: Nodes) -> set[int]:
        return set(self.unit[spans].tolist())


def _metric(profile: Profile) -> str | None:
    return next((metric for metric in ("cpu", "wall") if metric in profile.stacks.metrics), None)


def _fully_timed_units(profile: Profile, metric: str) -> Nodes:
    return np.array([metric not in unit.partial for unit in profile.units], np.bool_)


def _costliest(profile: Profile, view: str, metric: str) -> list[int]:
    """Returns the costliest headers or instantiations, as indexes in `profile.entries`.

    A header or instantiation is left out if the profile shows that it occurs only once or twice.
    """
    rows, costs = np.asarray(profile.views[view]), profile.entries.costs
    rows = rows[~(np.asarray(costs.count)[rows] < _FEWEST_UNITS)]
    totals = np.nan_to_num(np.asarray(costs.total[metric])[rows])
    return [int(rows[row]) for row in ranked(totals.data, most=_CANDIDATES)]


def _shareable_headers(
    profile: Profile, metric: str, spans: _Spans, reading: _HeaderReading
) -> Iterator[int]:
    """Yields the headers that are candidates for a precompiled header, the costliest first.

    A candidate is included directly by the project's code, and is read by many translation units.
    """
    names, graph = profile.entries.name, profile.includes
    libraries = {header for header in profile.views["headers"] if is_system_path(names[header])}
    # A header that the user's code does not include may be private, and may not compile alone.
    tops = np.concatenate((spans.outermost(), spans.outermost(spans.of(libraries))))
    included = set(spans.entry[tops].tolist())
    # What -include names is most often a precompiled header's own file.
    forced: set[str] = set()
    if graph and not graph.is_partial:  # where a line is missing, so is its spelling
        lines = zip(graph.header, graph.spelling, strict=True)
        forced = {graph.files[file] for file, spelling in lines if not spelling}
    for header in _costliest(profile, "headers", metric):
        name, least = names[header], _COMMON if header in libraries else _NEARLY_ALL
        is_header = suffix_of(name) not in _NO_HEADER and not _PRECOMPILED.search(name)
        if (
            header in included
            and reading.share_reading(header) >= least
            and is_header
            and name not in forced
        ):
            yield header


def _header_saving(profile: Profile, metric: str, reading: _HeaderReading) -> _Repeated | None:
    """Picks a few headers to precompile, and estimates the saving. Returns None if none helps."""
    spans = _Spans(profile, metric, profile.views["headers"])
    candidates = _shareable_headers(profile, metric, spans, reading)
    users: dict[int, set[int]] = {}  # by chosen header
    covered: set[int] = set()
    best = _Repeated([], 0.0, 0.0, 0)
    for header in islice(
        (candidate for candidate in candidates if candidate not in covered), _TRIED_HEADERS
    ):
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
    """Picks the class templates to declare `extern template`, and estimates the saving.

    Each member would then be instantiated once, rather than in every translation unit that uses it.
    Returns None if no class qualifies, or if the saving clearly cannot reach `least` seconds.
    """
    names, costliest = profile.entries.name, _costliest(profile, "instantiations", metric)
    short = (entry for entry in costliest if len(names[entry]) <= _LONGEST_CLASS)
    owners = {entry: owner for entry in short if (owner := class_of_member(names[entry]))}
    most = Counter[str]()
    for entry, owner in owners.items():
        most[owner] += profile.entries.costs.total[metric][entry]  # type: ignore[assignment]
    if sum(total for _, total in most.most_common(_MOST_CLASSES)) < least:
        return None  # this avoids reading the stacks of a large build
    spans = _Spans(around(profile, owners), metric, list(owners))
    tops, count = spans.outermost(), len(profile.units)
    spent = np.bincount(spans.entry[tops], spans.times(tops))
    units = np.bincount(
        np.unique(spans.entry[tops].astype(np.int64) * count + spans.unit[tops]) // count
    )
    repeated = [entry for entry in owners if entry < len(units) and units[entry] >= _FEWEST_UNITS]
    saved = defaultdict[str, float](float)
    for entry in repeated:
        saved[owners[entry]] += float(spent[entry] * (1 - 1 / units[entry]))
    classes = sorted(saved, key=lambda name: -saved[name])[:_MOST_CLASSES]
    if not (members := [entry for entry in repeated if owners[entry] in classes]):
        return None
    users, gain = len(spans.units(tops[spans.of(members)[tops]])), sum(saved[c] for c in classes)
    return _Repeated(members, float(spent[members].sum()), gain, users, classes=classes)


def _remedy(profile: Profile, remedy: str) -> Advice:
    """Returns advice on how to try a unity build or a precompiled header.

    `remedy` is "unity" or "precompiled-header". The advice is a `ctview tune` command. That command
    cannot run MSVC, so for MSVC the advice names the build settings to change.
    """
    if "msvc" in profile.formats:
        return MSVC_UNITY if remedy == "unity" else MSVC_PRECOMPILE
    return Advice(tune(profile, remedy), UNITY if remedy == "unity" else PRECOMPILE)


def repeated_findings(profile: Profile) -> Iterator[Finding]:
    """Yields advice to use a unity build, a precompiled header or `extern template`, if useful."""
    if (metric := _metric(profile)) is None:
        return
    if "nvcc-time-trace" in profile.formats:  # it has no precompiled headers, nor does tune run it
        return
    is_whole, names = _fully_timed_units(profile, metric), profile.entries.name
    times = np.array([unit.total.get(metric, 0.0) for unit in profile.units])
    whole = float(times.sum())
    if whole < _LEAST_SAVING or times[~is_whole].sum() > _MOST_PARTIAL * whole:
        return

    def evidence(units: int, spent: float, what: str) -> str:
        count = counted(units, "translation unit")
        return f"{count} spend {seconds(spent)} of the build's {seconds(whole)} on {what}."

    def worth(saved: float) -> str:
        return f"{estimated(saved)} ({share(saved, whole)})"

    outline = outline_of(profile)
    if profile.views.get("headers") and metric in outline.shares.costs.own:
        reading, least = _HeaderReading(outline, metric, is_whole), max(_LEAST_SAVING, whole * 0.05)
        units, spent, saved = reading.unity_saving()
        if units >= _FEWEST_FOR_UNITY and saved >= least:
            unity = _remedy(profile, "unity")
            yield Finding(
                "unity-build",
                f"A unity build would save about {worth(saved)} of compile time.",
                evidence(units, spent, "headers")
                + f" A unity file of up to {_UNITY_GROUP} sources would read each header once.",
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
            f"Files repeat instantiations: extern template may save {worth(shared.saved)}.",
            evidence(
                shared.units, shared.spent, f"members of {listed([*map(named, shared.classes)])}"
            )
            + f" The repeated copies take {seconds(shared.saved)}.",
            EXTERN_TEMPLATE,
            shared.saved,
            "instantiations",
            tuple(shared.entries),
            " ".join(f"extern template class {name};" for name in shared.classes),
            Saving(shared.saved),
        )


class _HeaderReading:
    """Records how long each translation unit spends in each header.

    It also counts the translation units that include each header. `is_whole` is a mask of the
    translation units that were timed from start to end. The times of the others are ignored.
    """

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

    def share_reading(self, header: int) -> float:
        """Returns the fraction of the translation units that read a header."""
        return float(self._readers[header] / self._compiles)

    def unity_saving(self) -> tuple[int, float, float]:
        """Estimates how much header-parsing time a unity build would save.

        Returns (count, seconds now, seconds saved). The count is how many translation units can be
        combined. "Seconds now" is the time that those units currently spend in headers. The
        estimate assumes that each combined source file still parses each of its headers once.
        """
        size = self._group_sizes()[self._unit]
        read_by_others = np.clip(
            (self._readers[self._entry] - 1) / max(1, self._compiles - 1), 1e-6, 1
        )
        left = (1 - (1 - read_by_others) ** size) / (size * read_by_others)
        shared = size > 1
        units = np.count_nonzero(np.bincount(self._unit[shared]))
        return int(units), float(self._time[shared].sum()), float(self._time @ (1 - left))

    def _counts(self, entry: Nodes, unit: Nodes) -> tuple[Nodes, int]:
        """Counts the translation units that include each header.

        Returns (the count for each header, the total number of translation units). The counts come
        from the include graph if that graph is complete. Otherwise they come from the timings,
        which miss headers that parse quickly. The timings are parallel arrays: the header
        `entry[i]` was timed in the translation unit `unit[i]`.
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
        """Returns, for each translation unit, how many sources its unity file would combine.

        Only sources of the same build target (library or executable) are combined.
        """
        profile, names = self._profile, self._profile.entries.name
        sources = [
            header for header in profile.views["headers"] if suffix_of(names[header]) in UNITS
        ]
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
        usual = unknown / max(1, alone + ceil((unknown - alone) / _UNITY_GROUP))
        for number, target in targets.items():
            sizes[number] = min(_UNITY_GROUP, members[target]) if target else usual
        return sizes


def class_of_member(instantiation: str) -> str | None:
    """Returns the class of an instantiated member, such as `Box<int>` for `Box<int>::open`.

    Returns None if an `extern template class` declaration cannot be written or would not help:

    - A private or unnamed type cannot be named in the declaration.
    - A function template's declaration would need its parameters.
    - A member template is not covered by its class's declaration.
    - A class itself is instantiated anyway, because every translation unit needs its layout.
    """
    name, depth = _INLINE_NAMESPACE.sub("", instantiation), 0
    for bracket in re.finditer("[<>]", name):
        depth += 1 if bracket[0] == "<" else -1
        if not depth:
            owner, member = name[: bracket.end()], name[bracket.end() :]
            is_public = _SPELLABLE.fullmatch(owner) and not _PRIVATE.search(owner)
            is_useful = _PLAIN_MEMBER.fullmatch(member) and not _NO_USE.match(owner)
            return owner if is_public and is_useful else None
    return None
