"""The remedy `precompiled-header`: times candidate lists of headers, and chooses the best."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import mean, median
from typing import NamedTuple

from ctview.experiment.preprocess import NotPreprocessed
from ctview.toolchain.command import Argument
from ctview.tune.checks.preprocessed_diff import changed_sources
from ctview.tune.checks.same_code import CodeVerifier
from ctview.tune.plan import Group, PrecompiledHeader, Step
from ctview.tune.project import Source
from ctview.tune.remedies.header_lists import FEWEST_USERS, HeaderLists, macros_of, varying_macros
from ctview.tune.trials import Trials, sample_by_cost

CHECKED = (
    "The compiler does use the precompiled header, and each source compiles to the same "
    "unoptimized code with and without it."
)
PRICE = "The first edit of a precompiled project header rebuilds every source that uses it."
_TRIED_UNITS = 3
_CHEAPER = 0.75  # only this cheapest fraction is timed, as a long compile's noise hides the gain
# the fraction of a median compile that a header must save to speed up edits
_QUICKER_EDIT = 0.25
_PRICE_OF_QUICKER_EDITS = 0.06  # the fraction of its users' time that such a header may add


class Choice(NamedTuple):
    """A precompiled header, the sources that can use it, and its measured gain and cost."""

    pch: PrecompiledHeader
    users: list[Source]
    gain: float  # CPU seconds for each compile that uses it
    cost: float  # of building it

    def net(self, compiles: int) -> float:
        """Returns the CPU seconds that the precompiled header saves, minus the time to build it.

        `compiles` is the number of compiler runs that use the header.
        """
        return compiles * self.gain - self.cost

    def is_worth(self, trials: Trials, compiles: int) -> bool:
        """Returns whether the precompiled header is worth building for this many compiles.

        A header that speeds up a clean build is worth it. So is a header that slows a clean build
        only a little, provided that it speeds up incremental rebuilds.
        """
        costs = [trials.cost(source) for source in self.users]
        speeds_up_edits = self.gain >= _QUICKER_EDIT * median(costs)
        allowed = _PRICE_OF_QUICKER_EDITS * sum(costs) if speeds_up_edits else 0
        return compiles > 0 and self.net(compiles) > -allowed


class Precompiling:
    """Chooses and checks precompiled headers.

    `left_out` maps each source that gets no precompiled header to the reason.
    """

    def __init__(self, trials: Trials, verifier: CodeVerifier) -> None:
        self._trials, self._verifier = trials, verifier
        self.left_out: dict[Source, str] = {}
        self.notes: list[str] = []
        self.lacked_budget = False

    def choose(self, lists: HeaderLists, cluster: Sequence[Source]) -> Choice | None:
        """Times one or two candidate precompiled headers on a few sources, and returns the better.

        Returns None if no candidate saves more time than it takes to build.
        """
        trials, tried, sample = self._trials, list[Choice](), list[Source]()
        for headers in lists.lists(cluster) if len(cluster) >= FEWEST_USERS else ():
            overlaps = lists.overlaps(headers, cluster)
            if len(overlaps) < FEWEST_USERS:
                continue
            users = [*overlaps]
            model = max(users, key=overlaps.__getitem__)  # its include path finds the most
            varying = varying_macros(cluster) & macros_of(model).keys()
            pch = header_without_macros(headers, model, varying)
            own, own_files = lists.own_part(headers)
            pch = replace(pch, own=own, own_files=own_files)
            if not all(name.startswith("<") for name in headers):
                users = self._verifier.with_initializers_of(pch, users)
            if len(users) < FEWEST_USERS:
                continue
            if not sample or not set(sample) <= set(users):
                cheaper = sorted(users, key=trials.cost)[: round(_CHEAPER * len(users))]
                sample = sample_by_cost(cheaper, _TRIED_UNITS, trials.cost)
            if tried and sum(self._changes_text(source, pch) for source in sample) > 1:
                continue
            if not trials.can_afford(3 * sum(map(trials.cost, sample))):
                self.lacked_budget = True
                break
            if timed := self._timed(pch, sample):
                tried.append(Choice(pch, users, *timed))
        if not tried:
            return None
        best = max(tried, key=lambda choice: choice.net(len(choice.users)))
        for source in cluster:
            if source not in best.users:
                self.left_out[source] = (
                    "it includes too few of the precompiled headers to benefit, or they would "
                    "add a static initializer to it"
                )
        return best if best.net(len(best.users)) > 0 else None

    def is_safe(self, group: Group, pch: PrecompiledHeader) -> bool:
        """Returns whether the sources preprocess to the same text with the precompiled header."""
        try:
            changed = changed_sources(self._trials, Step(group, pch))
        except NotPreprocessed as problem:
            self.left_out |= dict.fromkeys(group, f"with the precompiled header, {problem}")
            return False
        for source, file in changed.items():
            why = "probably because it defines a macro before an #include"
            self.left_out[source] = f"precompiling changes how {file} expands, {why}"
        return not changed

    def _changes_text(self, source: Source, pch: PrecompiledHeader) -> bool:
        with suppress(NotPreprocessed):
            return bool(changed_sources(self._trials, Step((source,), pch)))
        return True

    def _timed(self, pch: PrecompiledHeader, sample: list[Source]) -> tuple[float, float] | None:
        """Times the compiles of `sample` with and without a precompiled header.

        Returns (CPU seconds saved per compile, CPU seconds to build the header). Returns None if
        the header does not build or saves nothing.
        """
        trials = self._trials
        built = trials.header(Step((), pch))
        if not built.ok:
            self.notes.append(f"Precompiling for {pch.model.target} failed: {built.problem}")
            return None
        gains = []
        for source in sample:
            plain, step = Step((source,)), Step((source,), pch)
            if (plain in trials.runs or trials.measure(plain)) and trials.measure(step):
                gains.append(trials.runs[plain][-1].cpu - trials.runs[step][-1].cpu)
        # A costly unit's noise can exceed the gain, which is at most the header's own cost.
        gain = min(mean(gains), built.cpu) if gains else 0
        return (gain, built.cpu) if gain > 0 else None


def header_without_macros(
    headers: tuple[str, ...], model: Source, macros: Collection[str]
) -> PrecompiledHeader:
    """Returns a precompiled header that is built with the flags of the source `model`.

    The `-D` options for `macros` are removed from those flags. Pass the macros that only some
    sources define. A compiler rejects a precompiled header that was built with a macro missing from
    the current compile command.
    """
    if not macros:
        return PrecompiledHeader(headers, model)

    def is_unwanted(argument: Argument) -> bool:
        return argument.option == "-D" and (argument.value or "").partition("=")[0] in macros

    lean = replace(model, compile=model.compile.without(is_unwanted))
    return PrecompiledHeader(headers, lean, tuple(sorted(macros)))
