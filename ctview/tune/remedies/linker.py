"""The remedy `linker`: times the build's links with mold, lld and gold, where installed."""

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
from ctview.tune.checks.symbols import exported_symbols
from ctview.tune.compile_flags import has_lto
from ctview.tune.figures import Pair
from ctview.tune.links import run_link
from ctview.tune.plan import Plan
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.trials import Stage, Trials

_LINKERS = ("mold", "lld", "gold")
# otherwise mold works in a child process whose CPU time is not measured
_WHILE_TIMED = {"mold": ("-Wl,--no-fork",)}
_LEAST_SHARE, _LONG_LINK = 0.02, 1.0  # of the build, and seconds: either makes links matter
_ENOUGH_TIME, _MOST_TURNS = 0.3, 5  # a short link is repeated
_NO_BUDGET = "not tried, because the budget ran out"


class _Unfit(Exception):
    """Raised when a linker fails, changes the exported symbols, or is too costly to time."""


class _Linked(NamedTuple):
    cpu: float
    exports: frozenset[str]


def try_linkers(
    trials: Trials, remedy: Remedy, objection: Callable[[str], str] = lambda option: ""
) -> None:
    """Times each installed linker on the slowest link, and chooses the fastest one that works.

    The chosen linker must succeed on every link, and export the same symbols as the build's linker.
    `objection` takes an option such as `-fuse-ld=lld`. It describes how that linker would change a
    program, or returns "" if no program would change.
    """
    commands = {link.command.output: link.command for link in trials.project.links}.values()
    links = [link for link in commands if COMPILER.fullmatch(os.path.basename(link.words[0]))]
    installed = [name for name in _LINKERS if shutil.which(f"ld.{name}")]
    if reason := _why_not(trials, links, installed):
        remedy.details = [reason]
        return
    links.sort(key=lambda link: -_cost(trials, link))
    notes: dict[str, str] = {}
    if any(source.compile.family == GCC and has_lto(source.compile) for source in trials.sources):
        notes["lld"] = "it cannot run GCC's link-time optimizer"  # fat objects would hide that

    def timed(name: str, some: Sequence[Command]) -> list[Pair]:
        stage = Stage(remedy.id, f"linking with {name}")
        try:
            if not trials.can_afford(2 * sum(_cost(trials, link) for link in some)):
                raise _Unfit(_NO_BUDGET)
            spare = trials.left / (2 * len(installed) * len(links))
            results = trials.run_stage(stage, lambda link: _pair(trials, link, name, spare), some)
            return [pair for _, pair in results]
        except _Unfit as problem:
            notes[name] = str(problem)
            return []

    race = {}
    for name in installed:
        if name not in notes and (pairs := timed(name, links[:1])):
            race[name] = pairs[0]
    for name in sorted(race, key=lambda name: race[name].after / race[name].before):
        before, after = (quantity(seconds, "seconds") for seconds in race[name])
        notes[name] = f"{after} instead of {before} for {os.path.basename(links[0].output or '')}"
        if remedy.linked or race[name].after >= race[name].before:
            continue
        if why := objection(f"-fuse-ld={name}"):
            notes[name] = why
        elif len(pairs := [race[name], *timed(name, links[1:])]) == len(links):
            remedy.plan, remedy.linked = Plan(link_options=(f"-fuse-ld={name}",)), pairs
            remedy.checked = (
                f"With {name}, {counted(len(links), 'link')} ran and exported the same symbols. "
                f"Not checked: that the programs run. Everyone who builds will need {name}."
            )
    if set(notes.values()) == {_NO_BUDGET}:
        remedy.details = ["Not tried, because the budget ran out."]
        return
    head = "No other linker was verified to be faster."
    if remedy.linked:
        head = f"Link with {remedy.plan.link_options[0]}."
    remedy.details = [head, *(f"{name}: {notes[name]}." for name in installed)]


def _why_not(trials: Trials, links: Sequence[Command], installed: Sequence[str]) -> str:
    if not links:
        return "Found no link command."
    if any(word.startswith(("-fuse-ld=", "--ld-path")) for link in links for word in link.words):
        return "The build chooses its linker already, so no other was tried."
    if any(link.output not in trials.link_cpu for link in links):
        return "Not every link could be run; build once first."
    costs = [_cost(trials, link) for link in links]
    if sum(costs) < _LEAST_SHARE * trials.build_cpu and max(costs) < _LONG_LINK:
        return (
            f"Links take only {share(sum(costs), trials.build_cpu)} of the build's CPU time, so "
            "no other linker was tried."
        )
    return "" if installed else "None of lld, mold and gold is installed."


def _cost(trials: Trials, link: Command) -> float:
    return trials.link_cpu[link.output or ""]


def _pair(trials: Trials, link: Command, name: str, spare: float) -> Pair:
    """Returns a link's mean CPU seconds with the build's linker, and with the linker `name`.

    The two run alternately. A short link is repeated, using at most `spare` seconds. Raises _Unfit
    if the linker `name` fails or exports different symbols.
    """
    cost = max(_cost(trials, link), 0.001)
    turns = max(1, min(_MOST_TURNS, round(_ENOUGH_TIME / cost), int(spare / (2 * cost))))
    options = f"-fuse-ld={name}", *_WHILE_TIMED.get(name, ())
    runs = [(_linked(trials, link), _linked(trials, link, *options)) for _ in range(turns)]
    plain, changed = runs[0]
    output = os.path.basename(link.output or "")
    if lost := plain.exports - changed.exports:
        raise _Unfit(f"{output} would no longer export `{demangle(min(lost))}`")
    if added := changed.exports - plain.exports:
        raise _Unfit(f"{output} would newly export `{demangle(min(added))}`")
    return Pair(*(mean(run.cpu for run in side) for side in zip(*runs, strict=True)))


def _linked(trials: Trials, link: Command, *more: str) -> _Linked:
    outcome, output = run_link(trials.runner, link, *more), os.path.basename(link.output or "")
    exports = exported_symbols(outcome.output) if outcome.ok else None
    outcome.discard()
    if not outcome.ok:
        raise _Unfit(f"{output} does not link{'' if more else ' even untuned'}: {outcome.problem}")
    if exports is None:
        raise _Unfit(f"nm cannot list what {output} exports")
    return _Linked(outcome.cpu, exports)
