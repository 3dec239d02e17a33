"""Decides which sources may share a precompiled header, and which lists of headers to try.

This module uses the size of preprocessed text as a stand-in for compile time. That only selects the
candidates, which are then really timed.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ctview.experiment.preprocess import real_path
from ctview.source.system_paths import is_system_path
from ctview.toolchain.compile import CLANG
from ctview.toolchain.languages import HEADERS, suffix_of
from ctview.tune.checks.unit_text import is_toolchain, words_in
from ctview.tune.compile_flags import code_flags
from ctview.tune.containers import grouped_by, reachable
from ctview.tune.generated_text import can_be_included
from ctview.tune.project import Source, files_read_by

FEWEST_USERS = 3
# The fraction of the sources that must include a library header, or a project header.
_COMMON, _NEARLY_ALL = 0.25, 0.6
_LEAST_OVERLAP = 0.2  # of the precompiled text; a source that needs less would get slower
_NOT_FOR_SHARING = ("<assert.h>", "<cassert>")  # each inclusion depends on NDEBUG
# The costs of building and of loading a precompiled header, relative to parsing its text.
_GCC_COSTS, _CLANG_COSTS = (3.0, 0.15), (1.5, 0.03)
_OWN_WEIGHT = 2.5  # the cost of a byte outside system headers, which are mostly declarations
_WORTH_SPLITTING = 1.05
_TRIED_SPLITS = 6


class _Candidate(NamedTuple):
    file: str  # its real path
    is_own: bool


def macros_of(source: Source) -> dict[str, str]:
    """Returns the last `-D` or `-U` option for each macro in a source's compile command."""
    options = (option for option in source.compile.options if option.option in ("-D", "-U"))
    return {(o.value or "").partition("=")[0]: f"{o.option}{o.value}" for o in options}


def varying_macros(sources: Sequence[Source]) -> set[str]:
    """Returns the macros that are not defined identically in all the sources' compile commands."""
    settings = {frozenset(macros_of(source).items()) for source in sources}
    common = frozenset.intersection(*settings)
    return {name for setting in settings for name, _ in setting - common}


def pool_key(source: Source) -> tuple[object, ...]:
    """Returns a key shared by sources whose flags differ only in `-D`, `-I` and warnings."""
    flags = frozenset(flag for flag in code_flags(source) if not flag.startswith(("-D", "-I ")))
    return source.language, source.compile.program, flags


class HeaderLists:
    """Proposes lists of headers to precompile, for sources with compatible flags.

    The flags of the sources in `pool` differ only in `-D`, `-I` and warnings. `may_hold` returns
    whether a file may go into a precompiled header. `weights` says how many compiler runs each
    source counts as: 1, or less if it shares a unity file with others.
    """

    def __init__(
        self,
        pool: Sequence[Source],
        may_hold: Callable[[str], bool],
        weights: Mapping[Source, float],
    ) -> None:
        self._pool, self._may_hold, self._weights = pool, cache(may_hold), weights
        self._read = {source: files_read_by(source) for source in pool}
        self._sizes: dict[str, float] = {}
        self._includes: dict[str, set[str]] = {}
        self._candidates: dict[str, _Candidate] = {}  # by the name to include, in order of use
        self._paths: dict[str, str] = {}  # by real path: as the compiler first found it
        self._meanings: dict[str, set[str]] = {}  # the files that each spelling has named
        self._repeated: set[str] = set()  # files without a guard
        for source in pool:
            self._add_source(source)
        # Another source could find a different file under the same name.
        self._ambiguous = {f for files in self._meanings.values() if len(files) > 1 for f in files}
        self._closure = cache(lambda file: reachable([file], lambda f: self._includes.get(f, ())))

    def clusters(self) -> list[list[Source]]:
        """Divides the sources into sets that each get one precompiled header.

        A target is not split between sets.
        """
        headers = set[str]().union(*self._includes.values())
        in_toolchain = set[str]().union(*map(words_in, filter(is_toolchain, headers)))
        names = sorted(varying_macros(self._pool) & in_toolchain)
        alike = grouped_by(self._pool, lambda source: tuple(map(macros_of(source).get, names)))
        return [cluster for sources in alike.values() for cluster in self._split(sources)]

    def lists(self, sources: Sequence[Source]) -> list[tuple[str, ...]]:
        """Returns up to two candidate lists of headers to precompile for the sources.

        The first has the library headers that many of the sources include. The second adds the
        project headers that most of them include.
        """
        readers = Counter(file for source in sources for file in self._read[source])
        varying = varying_macros(sources)
        libraries: list[str] = []
        own: list[str] = []
        for name, (file, is_own) in self._candidates.items():
            least = max(2, (_NEARLY_ALL if is_own else _COMMON) * len(sources))
            if readers[file] < least or (file in self._repeated and not is_toolchain(file)):
                continue
            held = [path for path in self._closure(file) if readers[path]]
            if not self._ambiguous.isdisjoint(held):
                continue
            if all(self._may_hold(path) and varying.isdisjoint(words_in(path)) for path in held):
                (own if is_own else libraries).append(name)
        return list(dict.fromkeys(filter(None, [tuple(libraries), (*libraries, *own)])))

    def files_in(self, headers: Sequence[str]) -> set[str]:
        """Returns the canonical paths of the headers and of all files that they may include."""
        return set[str]().union(*(self._closure(self._candidates[name].file) for name in headers))

    def own_part(self, headers: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Picks out the project's own headers from a list that also has library headers.

        Returns (names, paths). `names` are the items of `headers` that belong to the project.
        `paths` has those headers' paths, and the path of every project file that they include.
        """
        own = tuple(name for name in headers if self._candidates[name].is_own)
        files = [f for f in self.files_in(own) if not (is_toolchain(f) or is_system_path(f))]
        return own, tuple(sorted(os.path.normpath(self._paths[file]) for file in files))

    def overlaps(self, headers: Sequence[str], sources: Sequence[Source]) -> dict[Source, float]:
        """Returns {source: fraction} for the sources that gain from precompiling `headers`.

        The fraction is the part of the headers' preprocessed text that the source already includes.
        For example, 1.0 means that it includes all of that text. A source is left out if its
        fraction is too small.
        """
        held = self.files_in(headers)
        whole = self._size(held) or 1
        shares = {source: self._size(held & self._read[source]) / whole for source in sources}
        return {source: share for source, share in shares.items() if share > _LEAST_OVERLAP}

    def _add_source(self, source: Source) -> None:
        if source.text:
            for file, size in source.text.sizes.items():
                self._sizes[file] = size if is_toolchain(file) else _OWN_WEIGHT * size
            self._repeated.update(f for f, texts in source.text.readings.items() if len(texts) > 1)
        for includer, line, spelling, header in source.directives:
            file, parent = real_path(header), real_path(includer)
            self._includes.setdefault(parent, set()).add(file)
            self._paths.setdefault(file, header)
            if spelling and not is_toolchain(file):
                self._meanings.setdefault(spelling[1:-1], set()).add(file)
            if not spelling or is_toolchain(parent) or spelling in _NOT_FOR_SHARING:
                continue
            is_whole = suffix_of(header) in (*HEADERS, "") and can_be_included(header)
            if is_toolchain(file) and spelling[0] == "<":
                self._candidates.setdefault(spelling, _Candidate(file, is_own=False))
            elif is_whole and line and parent == real_path(source.compile.path):
                # It keeps the path by which the compiler found it, which `__FILE__` gives.
                candidate = _Candidate(file, is_own=not is_system_path(file))
                self._candidates.setdefault(self._paths[file], candidate)

    def _size(self, files: set[str]) -> float:
        return sum(self._sizes.get(file, 0) for file in files)

    def _split(self, sources: list[Source]) -> list[list[Source]]:
        """Splits sources into sets that each get their own precompiled header.

        A set is split in two if two precompiled headers would save more time than one. Each half is
        then split by the same rule.
        """
        best, best_gain = None, _WORTH_SPLITTING * self._estimated_saving(sources)
        for targets in self._divisions(sources):
            first = [source for source in sources if source.target in targets]
            second = [source for source in sources if source.target not in targets]
            gain = self._estimated_saving(first) + self._estimated_saving(second)
            if gain > best_gain:
                best, best_gain = (first, second), gain
        return [*self._split(best[0]), *self._split(best[1])] if best else [sources]

    def _divisions(self, sources: Sequence[Source]) -> Iterator[frozenset[str]]:
        """Yields sets of targets that might be better off with a precompiled header of their own.

        The targets in each set include the same large header, or define the same macro.
        """
        by_header: dict[frozenset[str], float] = {}
        for file, _ in self._candidates.values():
            readers = [source for source in sources if file in self._read[source]]
            targets = frozenset(source.target for source in readers)
            weight = len(readers) * self._size(self._closure(file))
            by_header[targets] = max(by_header.get(targets, 0), weight)
        by_macro: dict[tuple[str, str], set[str]] = {}
        for source in {source.target: source for source in sources}.values():
            for setting in macros_of(source).items():
                by_macro.setdefault(setting, set()).add(source.target)
        count = len({source.target for source in sources})
        for divisions in (
            sorted(by_header, key=lambda targets: -by_header[targets]),
            sorted(dict.fromkeys(map(frozenset, by_macro.values())), key=len, reverse=True),
        ):
            proper = [targets for targets in divisions if 0 < len(targets) < count]
            yield from proper[:_TRIED_SPLITS]

    def _estimated_saving(self, sources: Sequence[Source]) -> float:
        """Estimates the bytes of parsing that the best precompiled header would save the sources.

        The costs of building and loading the header are subtracted.
        """
        building, loading = _CLANG_COSTS if sources[0].compile.family == CLANG else _GCC_COSTS
        best = 0.0
        for headers in self.lists(sources) if len(sources) >= FEWEST_USERS else ():
            overlaps = self.overlaps(headers, sources).items()
            spared = sum(self._weights[source] * (share - loading) for source, share in overlaps)
            best = max(best, (spared - building) * self._size(self.files_in(headers)))
        return best
