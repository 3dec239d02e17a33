"""Chooses, by trial, the headers to precompile for each set of flags."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ctview.experiment.preprocess import NotPreprocessed, real_path
from ctview.source.system_paths import is_system_path
from ctview.toolchain.forced_includes import has_forced_include
from ctview.toolchain.languages import HEADERS, suffix_of
from ctview.tune.checks.company import changed_sources
from ctview.tune.checks.unit_text import is_toolchain
from ctview.tune.generated_text import can_be_included
from ctview.tune.plan import Group, PrecompiledHeader, Step
from ctview.tune.project import CMAKE, Source
from ctview.tune.trials import Trials, spread

CHECKED = (
    "The compiler really uses it, and gives each source the same unoptimized code with it as "
    "without."
)
PRICE = "Editing one of its headers rebuilds all its users. By default, ccache does not cache them."
_FEWEST_USERS = 3
_COMMON, _NEARLY_ALL = 0.25, 0.6  # the share of the units that read a library's header, or an own
_LEAST_OVERLAP = 0.2  # of its text; a unit that reads less would lose by loading it
_TRIED_UNITS = 2
_NOT_FOR_SHARING = ("<assert.h>", "<cassert>")  # each reading depends on NDEBUG


class Choice(NamedTuple):
    """A precompiled header that was tried."""

    pch: PrecompiledHeader
    users: list[Source]
    gain: float  # CPU seconds for each compile that uses it
    cost: float  # of building it

    def net(self, compiles: int) -> float:
        """Returns what it saves when so many compiles use it."""
        return compiles * self.gain - self.cost


class Precompiling:
    """Finds the headers. `left_out` says why a source of their set does not use them."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.left_out: dict[Source, str] = {}
        self.notes: list[str] = []

    def choose(self, members: Sequence[Source]) -> Choice | None:
        """Tries one or two lists of headers on a few of the sources, and returns the better."""
        trials, tried = self._trials, []
        # GCC uses no precompiled header behind another forced include, such as the project's own.
        if len(members) < _FEWEST_USERS or has_forced_include(members[0].compile):
            return None
        sample = spread(members, _TRIED_UNITS, trials.cost)
        for headers in _lists(members, with_own=trials.project.tool == CMAKE):
            if trials.left < 4 * sum(map(trials.cost, sample)):
                break
            pch, reasons = PrecompiledHeader(headers, members[0]), dict[Source, str]()
            users = self._likely_users(pch, members, reasons)
            sample = (
                sample if set(sample) <= set(users) else spread(users, _TRIED_UNITS, trials.cost)
            )
            if len(users) >= _FEWEST_USERS and (choice := self._timed(pch, users, sample)):
                tried.append((choice, reasons))
        if not tried:
            return None
        best, reasons = max(tried, key=lambda each: each[0].net(len(each[0].users)))
        self.left_out |= reasons
        return best if best.net(len(best.users)) > 0 else None

    def is_safe(self, group: Group, pch: PrecompiledHeader) -> bool:
        """Says whether the sources' text stays the same behind the header."""
        try:
            changed = changed_sources(self._trials, Step(group, pch))
        except NotPreprocessed as problem:
            self.left_out |= dict.fromkeys(group, f"with it, {problem}")
            return False
        for source, file in changed.items():
            self.left_out[source] = (
                f"the text of {file} would change, as by a macro that comes too late"
            )
        return not changed

    def _likely_users(
        self, pch: PrecompiledHeader, members: Sequence[Source], reasons: dict[Source, str]
    ) -> list[Source]:
        """Returns the sources that read enough of what it holds."""
        below: dict[str, set[str]] = {}
        held: set[str] = set()
        sizes: dict[str, int] = {}
        for source in members:
            sizes |= source.text.sizes if source.text else {}
            for each in source.directives:
                below.setdefault(real_path(each.includer), set()).add(
                    header := real_path(each.header)
                )
                held |= (
                    {header}
                    if {each.spelling, os.path.normpath(each.header)} & {*pch.headers}
                    else set()
                )
        waiting = list(held)
        for file in waiting:
            waiting += (new := below.get(file, set()) - held)
            held |= new
        whole = sum(sizes.get(file, 0) for file in held)
        for source in members:
            read = (
                sum(size for f, size in source.text.sizes.items() if f in held)
                if source.text
                else 0
            )
            if read <= _LEAST_OVERLAP * whole:
                reasons[source] = "it reads too little of these headers to gain"
        return [each for each in members if each not in reasons]

    def _timed(
        self, pch: PrecompiledHeader, users: list[Source], sample: list[Source]
    ) -> Choice | None:
        trials = self._trials
        built = trials.header(Step((), pch))
        if not built.ok:
            self.notes.append(f"A header for {pch.model.target} did not build: {built.problem}")
            return None
        gains = []
        for source in sample:
            plain, step = Step((source,)), Step((source,), pch)
            if (plain in trials.runs or trials.measure(plain)) and trials.measure(step):
                gains.append(trials.runs[plain][-1].cpu - trials.runs[step][-1].cpu)
        # A costly unit's noise can exceed the gain, which is at most the header's own cost.
        gain = min(sum(gains) / len(gains), built.cpu) if gains else 0
        return Choice(pch, users, gain, built.cpu) if gain > 0 else None


def _lists(members: Sequence[Source], *, with_own: bool) -> list[tuple[str, ...]]:
    """Returns the libraries' headers that many sources read, and the same with their own.

    Only CMake knows to rebuild a precompiled header when a file of the project changes.
    """
    readers = Counter(file for s in members for file in {real_path(d.header) for d in s.directives})
    libraries: dict[str, None] = {}
    own: dict[str, None] = {}
    for source in members:
        for includer, line, spelling, header in source.directives:
            real, share = real_path(header), readers[real_path(header)] / len(members)
            is_guarded = source.text and len(source.text.readings.get(real, ())) <= 1
            if not spelling or is_toolchain(real_path(includer)) or spelling in _NOT_FOR_SHARING:
                continue
            if share < _COMMON or readers[real] < 2 or not (is_guarded or is_toolchain(real)):
                continue
            path = os.path.normpath(header)
            is_whole = suffix_of(path) in (*HEADERS, "") and can_be_included(path)
            if is_toolchain(real) and spelling[0] == "<":
                libraries[spelling] = None
            elif (
                with_own
                and is_whole
                and real_path(includer) == real_path(source.compile.path)
                and line
            ):
                if is_system_path(path):
                    libraries[path] = None
                elif share >= _NEARLY_ALL:
                    own[path] = None
    lists = [tuple(libraries), (*libraries, *own)]
    return list(dict.fromkeys(filter(None, lists)))
