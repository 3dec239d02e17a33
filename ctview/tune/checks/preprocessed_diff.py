"""Finds the sources that preprocess differently in a unity file or with a precompiled header."""

from __future__ import annotations

from ctview.experiment.preprocess import run_preprocessor
from ctview.toolchain.compile import Compile
from ctview.tune.checks.unit_text import changed_file, join_parts, split_by_source
from ctview.tune.generated_text import header_text
from ctview.tune.plan import Step
from ctview.tune.project import Source
from ctview.tune.trials import Trials


def with_fixed_date_macros(compile_: Compile) -> Compile:
    """Returns the compile command with constant `__DATE__`, `__TIME__` and `__TIMESTAMP__`."""
    clock = ['-D__TIME__="00:00:00"', '-D__DATE__="Jan  1 2000"', '-D__TIMESTAMP__="never"']
    return compile_.plus(*clock)


def changed_sources(trials: Trials, step: Step) -> dict[Source, str]:
    """Finds the sources that preprocess differently with a unity file or precompiled header.

    `step` is the compile that uses the unity file or precompiled header. Returns {source: name of a
    file whose preprocessed text differs}. Raises NotPreprocessed if the preprocessor fails.
    """
    compile_ = with_fixed_date_macros(trials.compile_of(step))
    if step.pch:
        header = trials.scratch_file("pch.h", header_text(step.pch.headers, compile_.family))
        compile_ = compile_.plus("-include", header)
    text, _ = run_preprocessor(trials.runner, compile_, "-dD")
    parts = split_by_source(text, compile_.folder, [source.compile.path for source in step.sources])
    changed = {}
    for number, source in enumerate(step.sources, 1):
        before, own = join_parts(parts[:number]), parts[number]
        if source.text and (file := changed_file(source.text, before, own)):
            changed[source] = trials.project.name_of(file)
    return changed
