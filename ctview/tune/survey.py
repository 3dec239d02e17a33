"""Prepares `ctview tune`: preprocesses the sources, and gets rough compile and link times."""

from __future__ import annotations

import re
from collections.abc import Container

from ctview.experiment.preprocess import NotPreprocessed, has_includes, preprocess
from ctview.model.include_graph import Directive
from ctview.tune.checks.preprocessed_diff import with_fixed_date_macros
from ctview.tune.checks.unit_text import read_unit_text
from ctview.tune.containers import grouped_by
from ctview.tune.links import run_link
from ctview.tune.project import CMAKE, Link, Source
from ctview.tune.trials import Stage, Trials, sample_by_cost

_FIRST_TIMED = 3


def survey(trials: Trials) -> None:
    """Preprocesses every source, and times a few compiles and the links."""

    def read(source: Source) -> None:
        try:
            unit = preprocess(trials.runner, with_fixed_date_macros(source.compile))
        except NotPreprocessed as problem:
            source.problem = str(problem)
        else:
            source.directives = [known.setdefault(line, line) for line in unit.directives]
            source.text = read_unit_text(unit.text, source.compile.folder, source.compile.path)

    def time_link(link: Link) -> None:
        cpu = link.recorded_cpu
        if cpu is None and trials.can_afford(0.5 * trials.budget):
            outcome = run_link(trials.runner, link.command)
            outcome.discard()
            cpu = outcome.cpu if outcome.ok else None
        if cpu is not None:
            trials.link_cpu[link.command.output or ""] = cpu

    known: dict[Directive, Directive] = {}  # equal directives are stored once, to save memory
    readable = (source for source in trials.sources if has_includes(source.compile))
    trials.run_stage(Stage("", "preprocessing the sources"), read, readable)
    timing = Stage("", "timing the untuned build")
    first = sample_by_cost(trials.sources, _FIRST_TIMED, trials.cost)
    trials.run_stage(timing, trials.time_if_affordable, first)
    trials.run_stage(timing, time_link, trials.project.links)


def sources_by_flags(trials: Trials, left_out: Container[Source] = ()) -> list[list[Source]]:
    """Groups the C and C++ sources by target and flags.

    The group with the longest compile time comes first. The sources in `left_out` are skipped. So
    are targets that are already unity builds. With CMake, only the largest group of each target and
    language is kept.
    """
    has_own_unity = {s.target for s in trials.project.sources if _is_generated_unity(s)}
    sources = (s for s in trials.sources if s.target not in has_own_unity and s not in left_out)
    by_flags = grouped_by((s for s in sources if s.language and s.text), lambda s: s.flag_set)
    sets = sorted(by_flags.values(), key=len, reverse=True)
    if trials.project.tool == CMAKE:  # it gives a source with flags of its own neither remedy
        largest = {(members[0].target, members[0].language): members for members in reversed(sets)}
        sets = list(largest.values())
    return sorted(sets, key=lambda members: -sum(map(trials.cost, members)))


def _is_generated_unity(source: Source) -> bool:
    return bool(re.search(r"/Unity/unity_[^/]*$|-unity\d*\.\w+$", source.compile.path))
