"""Learns enough of a build to plan trials: each source's text, and roughly what all costs."""

from __future__ import annotations

import re
from collections.abc import Container

from ctview.experiment.preprocess import NotPreprocessed, has_includes, preprocess
from ctview.model.include_graph import Directive
from ctview.tune.checks.company import steady
from ctview.tune.checks.unit_text import alone
from ctview.tune.links import run_link
from ctview.tune.plan import Step
from ctview.tune.project import CMAKE, Link, Source
from ctview.tune.trials import Stage, Trials, spread

_FIRST_TIMED = 3


def survey(trials: Trials) -> None:
    """Preprocesses every source, and times a few compiles and the links."""

    def read(source: Source) -> None:
        try:
            unit = preprocess(trials.runner, steady(source.compile))
        except NotPreprocessed as problem:
            source.problem = str(problem)
        else:
            source.directives = [known.setdefault(each, each) for each in unit.directives]
            source.text = alone(unit.text, source.compile.folder, source.compile.path)

    def time_link(link: Link) -> None:
        cpu = link.recorded_cpu
        if cpu is None and trials.left > 0.5 * trials.budget:
            outcome = run_link(trials.runner, link.command)
            outcome.discard()
            cpu = outcome.cpu if outcome.ok else None
        if cpu is not None:
            trials.link_cpu[link.command.output or ""] = cpu

    known: dict[Directive, Directive] = {}
    readable = (each for each in trials.sources if has_includes(each.compile))
    trials.each(Stage("", "reading the sources"), read, readable)
    timing = Stage("", "timing the build as it is")
    first = spread(trials.sources, _FIRST_TIMED, trials.cost)
    trials.each(
        timing,
        lambda source: trials.left > trials.cost(source) and trials.measure(Step((source,))),
        first,
    )
    trials.each(timing, time_link, trials.project.links)


def like_sets(trials: Trials, left_out: Container[Source] = ()) -> list[list[Source]]:
    """Returns the C and C++ sources by target and flags, the costliest set first."""
    sets: dict[object, list[Source]] = {}
    has_own_unity = {each.target for each in trials.project.sources if _is_generated_unity(each)}
    for source in trials.sources:
        is_eligible = source.target not in has_own_unity and source not in left_out
        if source.language and source.text and is_eligible:
            sets.setdefault(source.flag_set, []).append(source)
    found = sorted(sets.values(), key=len, reverse=True)
    if trials.project.tool == CMAKE:  # it gives a source with flags of its own neither remedy
        found = list(
            {(each[0].target, each[0].language): each for each in reversed(found)}.values()
        )
    return sorted(found, key=lambda members: -sum(map(trials.cost, members)))


def _is_generated_unity(source: Source) -> bool:
    return bool(re.search(r"/Unity/unity_[^/]*$|-unity\d*\.\w+$", source.compile.path))
