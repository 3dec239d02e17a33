"""Times the build's links with each faster linker that is installed."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Sequence
from statistics import mean
from typing import NamedTuple

from ctview.live.build.commands import Command
from ctview.model.display import counted, quantity, share
from ctview.source.demangle import demangle
from ctview.toolchain.command import COMPILER
from ctview.toolchain.compile import GCC
from ctview.tune.figures import Pair
from ctview.tune.levels import has_lto
from ctview.tune.links import exports_of, run_link
from ctview.tune.plan import Plan
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.trials import Stage, Trials

_LINKERS = ("mold", "lld", "gold")
_WHILE_TIMED = {"mold": ("-Wl,--no-fork",)}  # or its work is done by a child that nobody waits for
_LEAST_SHARE, _LONG_LINK = 0.02, 1.0  # of the build, and seconds: either makes links matter
_ENOUGH_TIME, _MOST_TURNS = 0.3, 5  # a short link is repeated
_NO_ROOM = "the budget left no room for it"


class _Unfit(Exception):
    """A linker cannot be used, or cannot be proven."""


class _Linked(NamedTuple):
    cpu: float
    exports: frozenset[str]


def try_linkers(
    trials: Trials, remedy: Remedy, objection: Callable[[str], str] = lambda option: ""
) -> None:
    """Races the linkers on the costliest link, and plans the fastest that can do all links.

    `objection` says how a program would differ under a linker option, if it would.
    """
    commands = {each.command.output: each.command for each in trials.project.links}.values()
    links = [each for each in commands if COMPILER.fullmatch(os.path.basename(each.words[0]))]
    installed = [each for each in _LINKERS if shutil.which(f"ld.{each}")]
    if reason := _why_not(trials, links, installed):
        remedy.details = [reason]
        return
    links.sort(key=lambda each: -_cost(trials, each))
    notes: dict[str, str] = {}
    if any(each.compile.family == GCC and has_lto(each.compile) for each in trials.sources):
        notes["lld"] = "it cannot run GCC's link-time optimizer"  # fat objects would hide that

    def timed(name: str, some: Sequence[Command]) -> list[Pair]:
        stage = Stage(remedy.id, f"linking with {name}")
        try:
            if 2 * sum(_cost(trials, each) for each in some) > trials.left:
                raise _Unfit(_NO_ROOM)
            spare = trials.left / (2 * len(installed) * len(links))
            return [p for _, p in trials.each(stage, lambda k: _pair(trials, k, name, spare), some)]
        except _Unfit as problem:
            notes[name] = str(problem)
            return []

    race = {
        name: won[0] for name in installed if name not in notes and (won := timed(name, links[:1]))
    }
    for name in sorted(race, key=lambda each: race[each].after / race[each].before):
        before, after = (quantity(each, "seconds") for each in race[name])
        notes[name] = f"{after} in place of {before} for {os.path.basename(links[0].output or '')}"
        if remedy.linked or race[name].after >= race[name].before:
            continue
        if why := objection(f"-fuse-ld={name}"):
            notes[name] = why
        elif len(pairs := [race[name], *timed(name, links[1:])]) == len(links):
            remedy.plan, remedy.linked = Plan(link_options=(f"-fuse-ld={name}",)), pairs
            remedy.checked = (
                f"With {name}, {counted(len(links), 'link')} ran and exported the same symbols. "
                f"Not checked: that the outputs run. Whoever builds this way needs {name}."
            )
    is_poor = set(notes.values()) == {_NO_ROOM}
    head = "The budget left no room for it." if is_poor else "No other linker is proven faster."
    remedy.details = [
        f"Link with {remedy.plan.link_options[0]}." if remedy.linked else head,
        *(f"{name}: {notes[name]}." for name in installed if not is_poor),
    ]


def _why_not(trials: Trials, links: Sequence[Command], installed: Sequence[str]) -> str:
    if not links:
        return "No link is known."
    if any(word.startswith(("-fuse-ld=", "--ld-path")) for each in links for word in each.words):
        return "The build chooses its linker already."
    if any(each.output not in trials.link_cpu for each in links):
        return "Not every link could be run; build once first."
    costs = [_cost(trials, each) for each in links]
    if sum(costs) < _LEAST_SHARE * trials.whole and max(costs) < _LONG_LINK:
        return f"Links take only {share(sum(costs), trials.whole)} of the build."
    return "" if installed else "None of lld, mold and gold is installed."


def _cost(trials: Trials, link: Command) -> float:
    return trials.link_cpu[link.output or ""]


def _pair(trials: Trials, link: Command, name: str, spare: float) -> Pair:
    """Runs the link in turns with its own linker and the named one. Repeats may take `spare`."""
    cost = max(_cost(trials, link), 0.001)
    turns = max(1, min(_MOST_TURNS, round(_ENOUGH_TIME / cost), int(spare / (2 * cost))))
    options = f"-fuse-ld={name}", *_WHILE_TIMED.get(name, ())
    runs = [(_linked(trials, link), _linked(trials, link, *options)) for _ in range(turns)]
    plain, changed = runs[0]
    for symbols, change in (
        (plain.exports - changed.exports, "no longer"),
        (changed.exports - plain.exports, "newly"),
    ):
        if symbols:
            output = os.path.basename(link.output or "")
            raise _Unfit(f"{output} would {change} export `{demangle(min(symbols))}`")
    return Pair(*(mean(each.cpu for each in side) for side in zip(*runs, strict=True)))


def _linked(trials: Trials, link: Command, *more: str) -> _Linked:
    outcome, output = run_link(trials.runner, link, *more), os.path.basename(link.output or "")
    exports = exports_of(outcome.output) if outcome.ok else None
    outcome.discard()
    if not outcome.ok:
        raise _Unfit(f"{output} does not link{'' if more else ' unchanged'}: {outcome.problem}")
    if exports is None:
        raise _Unfit(f"nm cannot list what {output} exports")
    return _Linked(outcome.cpu, exports)
