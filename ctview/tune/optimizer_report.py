"""Asks the compiler how long its optimizer works on a source, and what it inlines there."""

from __future__ import annotations

import os
import subprocess
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ctview.analysis.glossary.families import family_of
from ctview.analysis.remarks.function_keys import short_name
from ctview.analysis.remarks.inlining import Inlining
from ctview.model.display import counted, quantity
from ctview.model.errors import ParseError
from ctview.model.profile import Profile
from ctview.parsers import compile_log, time_trace
from ctview.parsers.input import Input
from ctview.parsers.remarks import clang_yaml, gcc_text
from ctview.source.demangle import demangle
from ctview.toolchain.compile import CLANG
from ctview.tune.plan import Step
from ctview.tune.project import Source
from ctview.tune.trials import Trials

_BACK_END = ("phase opt and generate", "Back end")
_FOR_DEBUGGING = "variable-tracking"
_BY_SIZE = "GCC times no function, so the size of their machine code ranks them."
_NAMED_FUNCTIONS, _NAMED_CALLEES = 2, 3


class OptimizerReport(NamedTuple):
    """Shares of one compile, and sentences on its costliest functions."""

    share: float  # of optimizing and generating code
    passes: dict[str, float]
    functions: list[str]


def optimizer_report(trials: Trials, source: Source) -> OptimizerReport | None:
    """Compiles the source once with its compiler's reports on. Returns None if that fails."""
    is_clang, remarks = source.compile.family == CLANG, Path(trials.scratch_file("remarks", ""))
    if is_clang:
        more = ["-ftime-trace", "-ftime-trace-granularity=100"]
        more += [f"-foptimization-record-file={remarks}", "-foptimization-record-passes=inline"]
    else:
        more = ["-ftime-report", f"-fopt-info-inline-optimized={remarks}"]
    outcome = trials.run(Step((source,)), "-w", *more)
    try:
        if not outcome.ok:
            return None
        said = (clang_yaml if is_clang else gcc_text).parse(Input.of(remarks.read_bytes())).remarks
        if is_clang:
            trace = Path(outcome.output).with_suffix(".json")
            profile, metric = time_trace.parse(Input.of(trace.read_bytes())), "wall"
            costs, inlining = _times(profile, "functions", metric), Inlining(said, str)
            functions = _explained(costs, inlining, str, lambda time: quantity(time, "seconds"))
        else:
            profile = compile_log.parse(Input.of(outcome.diagnostics.encode()))
            metric = "user" if "user" in profile.metrics else "wall"
            costs, inlining = _code_sizes(outcome.output), Inlining(said, short_name)
            functions = _explained(
                costs, inlining, short_name, lambda size: quantity(size, "bytes")
            )
            functions[:0] = [_BY_SIZE] if functions else []
    except (ParseError, FileNotFoundError):
        return None
    finally:
        outcome.discard()
        remarks.unlink(missing_ok=True)
    if not (whole := profile.total.get(metric)):
        return None
    phases, passes = _times(profile, "phases", metric), _times(profile, "passes", metric)
    tracking = sum(time for name, time in passes.items() if family_of(name) == _FOR_DEBUGGING)
    share = (sum(phases.get(each, 0) for each in _BACK_END) - tracking) / whole
    return OptimizerReport(share, {name: t / whole for name, t in passes.items()}, functions)


def _times(profile: Profile, view: str, metric: str) -> dict[str, float]:
    names, costs = profile.entries.name, profile.entries.costs
    return {names[each]: costs.own_at(each).get(metric, 0) for each in profile.views.get(view, ())}


def _code_sizes(path: str) -> dict[str, float]:
    """Returns the bytes of each function. Its clones, overloads and instances count as one."""
    sizes: dict[str, float] = {}
    with suppress(OSError):
        listed = subprocess.run(["nm", "-P", "-t", "d", "--", path], capture_output=True).stdout
        for row in map(str.split, os.fsdecode(listed).splitlines()):
            if len(row) == 4 and row[1] in "TtW":
                name = short_name(demangle(row[0].partition(".")[0]))
                sizes[name] = sizes.get(name, 0) + int(row[3])
    return sizes


def _explained(
    costs: dict[str, float],
    inlining: Inlining,
    key: Callable[[str], str],
    in_words: Callable[[float], str],
) -> list[str]:
    """Returns a sentence for each costliest function. Callees that bring most come first."""
    sentences = []
    for function in sorted(costs, key=lambda each: -costs[each])[:_NAMED_FUNCTIONS]:
        if costs[function] < 0.1 * max(costs.values()):
            break
        calls, brought = Counter[str](), Counter[str]()
        for call in inlining.into.get(function, ()):
            inner = sum(1 for _ in inlining.tree(key(call.callee or ""), bottom_up=True))
            calls[name := short_name(call.callee or "")] += call.count
            brought[name] += call.count * (1 + inner)
        most = ", ".join(f"{n} ({calls[n]})" for n, _ in brought.most_common(_NAMED_CALLEES))
        inlined = f"{counted(calls.total(), 'call')} inlined, above all {most}"
        what = inlined if calls else "nothing inlined"
        sentences.append(f"{short_name(function)} ({in_words(costs[function])}) has {what}.")
    return sentences
