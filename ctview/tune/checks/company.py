"""Preprocesses a step, and finds its sources whose text is not what it is alone."""

from __future__ import annotations

from ctview.experiment.preprocess import run_preprocessor
from ctview.toolchain.compile import Compile
from ctview.tune.checks.unit_text import difference, joined, split
from ctview.tune.generated_text import header_text
from ctview.tune.plan import Step
from ctview.tune.project import Source
from ctview.tune.trials import Trials


def steady(compile_: Compile) -> Compile:
    """Returns the compile with a text that the clock does not change."""
    clock = ['-D__TIME__="00:00:00"', '-D__DATE__="Jan  1 2000"', '-D__TIMESTAMP__="never"']
    return compile_.plus(*clock)


def changed_sources(trials: Trials, step: Step) -> dict[Source, str]:
    """Returns each source whose text changes, with a file that shows it. Raises NotPreprocessed."""
    compile_ = steady(trials.compile_of(step))
    if step.pch:
        header = trials.scratch_file("pch.h", header_text(step.pch.headers, compile_.family))
        compile_ = compile_.plus("-include", header)
    text, _ = run_preprocessor(trials.runner, compile_, "-dD")
    parts = split(text, compile_.folder, [each.compile.path for each in step.sources])
    changed = {}
    for number, source in enumerate(step.sources, 1):
        if source.text and (file := difference(source.text, joined(parts[:number]), parts[number])):
            changed[source] = trials.project.name_of(file)
    return changed
