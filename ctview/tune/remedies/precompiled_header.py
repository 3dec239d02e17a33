"""Chooses, by trial, the headers to precompile for sources that may share them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import mean, median
from typing import NamedTuple

from ctview.experiment.preprocess import NotPreprocessed
from ctview.toolchain.command import Argument
from ctview.tune.checks.company import changed_sources
from ctview.tune.checks.same_code import CodeVerifier
from ctview.tune.plan import Group, PrecompiledHeader, Step
from ctview.tune.project import Source
from ctview.tune.remedies.header_lists import FEWEST_USERS, HeaderLists, macros_of, varying_macros
from ctview.tune.trials import Trials, spread

CHECKED = (
    "The compiler really uses it, and gives each source the same unoptimized code with it as "
    "without."
)
PRICE = "The first edit of one of the project's headers in it rebuilds all its users."
_TRIED_UNITS = 3
_CHEAPER = (
    0.75  # of the users, from which the tried ones come: a long compile's noise hides the gain
)
_QUICKER_EDIT = 0.25  # the share of a median compile that a header must save to count for edits
_PRICE_OF_QUICKER_EDITS = 0.06  # of its users' time, that such a header may add to a clean build


class Choice(NamedTuple):
    """A precompiled header that was tried."""

    pch: PrecompiledHeader
    users: list[Source]
    gain: float  # CPU seconds for each compile that uses it
    cost: float  # of building it

    def net(self, compiles: int) -> float:
        """Returns what it saves when so many compiles use it."""
        return compiles * self.gain - self.cost

    def is_worth(self, trials: Trials, compiles: int) -> bool:
        """Says whether it speeds up a clean build, or else edits at a small cost to that."""
        costs = [trials.cost(source) for source in self.users]
        speeds_up_edits = self.gain >= _QUICKER_EDIT * median(costs)
        allowed = _PRICE_OF_QUICKER_EDITS * sum(costs) if speeds_up_edits else 0
        return compiles > 0 and self.net(compiles) > -allowed


class Precompiling:
    """Finds the headers. `left_out` says why a source does not use its cluster's."""

    def __init__(self, trials: Trials, verifier: CodeVerifier) -> None:
        self._trials, self._verifier = trials, verifier
        self.left_out: dict[Source, str] = {}
        self.notes: list[str] = []
        self.lacked_budget = False

    def choose(self, lists: HeaderLists, cluster: Sequence[Source]) -> Choice | None:
        """Tries one or two lists of headers on a few of the sources, and returns the better."""
        trials, tried, sample = self._trials, list[Choice](), list[Source]()
        for headers in lists.lists(cluster) if len(cluster) >= FEWEST_USERS else ():
            overlaps = lists.overlaps(headers, cluster)
            if len(overlaps) < FEWEST_USERS:
                continue
            users = [*overlaps]
            model = max(users, key=overlaps.__getitem__)  # its include path finds the most
            pch = header_without(headers, model, varying_macros(cluster) & macros_of(model).keys())
            own, own_files = lists.own_part(headers)
            pch = replace(pch, own=own, own_files=own_files)
            if not all(name.startswith("<") for name in headers):
                users = self._verifier.with_initializers_of(pch, users)
            if len(users) < FEWEST_USERS:
                continue
            if not sample or not set(sample) <= set(users):
                cheaper = sorted(users, key=trials.cost)[: round(_CHEAPER * len(users))]
                sample = spread(cheaper, _TRIED_UNITS, trials.cost)
            if tried and sum(self._changes_text(source, pch) for source in sample) > 1:
                continue
            if trials.left < 3 * sum(map(trials.cost, sample)):
                self.lacked_budget = True
                break
            if timed := self._timed(pch, sample):
                tried.append(Choice(pch, users, *timed))
        if not tried:
            return None
        best = max(tried, key=lambda choice: choice.net(len(choice.users)))
        for source in cluster:
            if source not in best.users:
                self.left_out[source] = "it reads too little of these headers to gain"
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

    def _changes_text(self, source: Source, pch: PrecompiledHeader) -> bool:
        with suppress(NotPreprocessed):
            return bool(changed_sources(self._trials, Step((source,), pch)))
        return True

    def _timed(self, pch: PrecompiledHeader, sample: list[Source]) -> tuple[float, float] | None:
        """Returns the gain of one compile, and the cost of the header."""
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
        gain = min(mean(gains), built.cpu) if gains else 0
        return (gain, built.cpu) if gain > 0 else None


def header_without(
    headers: tuple[str, ...], model: Source, macros: Collection[str]
) -> PrecompiledHeader:
    """Returns a header with the model's flags, less some macros.

    A compiler refuses a header that was built with a macro that the source's command lacks.
    """
    if not macros:
        return PrecompiledHeader(headers, model)

    def is_unwanted(argument: Argument) -> bool:
        return argument.option == "-D" and (argument.value or "").partition("=")[0] in macros

    lean = replace(model, compile=model.compile.without(is_unwanted))
    return PrecompiledHeader(headers, lean, tuple(sorted(macros)))
