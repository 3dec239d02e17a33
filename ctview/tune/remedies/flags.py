"""The remedy `flags`: tries less optimization on the few files that take longest to optimize.

The compiler's time report shows how much of a compile the optimizer takes, and in which passes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from ctview.analysis.glossary.families import family_of
from ctview.analysis.remarks.function_keys import short_name
from ctview.analysis.remarks.inlining import Inlining
from ctview.model.display import counted, quantity, share
from ctview.model.errors import ParseError
from ctview.model.profile import Profile
from ctview.parsers import compile_log, time_trace
from ctview.parsers.input import Input
from ctview.parsers.remarks import clang_yaml, gcc_text
from ctview.source.demangle import demangle
from ctview.source.run_tool import ToolError
from ctview.toolchain.compile import CLANG
from ctview.tune.checks.symbols import run_nm
from ctview.tune.compile_flags import has_lto, optimization
from ctview.tune.plan import Plan, Step
from ctview.tune.project import CMAKE, Source
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.trials import Stage, Trials

CHECKED = "Each file compiles without error with its new option. Not checked: the program's speed."
PRICE = "The code of these files may run slower, and they use no unity file or precompiled header."
_MOST_FILES = 5
_FOR_FINDING = 0.3  # the fraction of the budget for timing sources whose cost is estimated
_COSTLY_SHARE, _COSTLY_TIMES = 0.03, 3  # of the build, or times the median compile
_LEADS, _HOT_PASS, _LEAST_GAIN = 0.5, 0.1, 0.2  # fractions of the file's compile time
_NEARLY = 0.75  # a milder option wins if it saves this fraction of the best saving
_REPORT_COST = 1.7  # the cost of a compile with reports, in untuned compiles
_LOWER = {"-O3": ("-O2", "-O1"), "-O2": ("-O1",)}  # not -Ofast, which also changes arithmetic
_TURNS_OFF = {
    "tree slp vectorization": "-fno-tree-slp-vectorize",
    "tree vectorization": "-fno-tree-loop-vectorize",
    "tree PRE": "-fno-tree-pre",
    "tree FRE": "-fno-tree-fre",
    "tree DSE": "-fno-tree-dse",
    "tree PTA": "-fno-tree-pta",
    "tree VRP": "-fno-tree-vrp",
    "dominator optimization": "-fno-tree-dominator-opts",
    "backwards jump threading": "-fno-thread-jumps",
    "PRE": "-fno-gcse",
    "CPROP": "-fno-gcse",
    "load CSE after reload": "-fno-gcse-after-reload",
    "scheduling": "-fno-schedule-insns",
    "scheduling 2": "-fno-schedule-insns2",
    "SLPVectorizerPass": "-fno-slp-vectorize",
    "LoopVectorizePass": "-fno-vectorize",
    "LoopUnrollPass": "-fno-unroll-loops",
    "LoopFullUnrollPass": "-fno-unroll-loops",
}
_BACK_END = ("phase opt and generate", "Back end")
_FOR_DEBUGGING = "variable-tracking"
_BY_SIZE = "GCC does not time functions, so they are ranked by the size of their machine code."
_NAMED_FUNCTIONS, _NAMED_CALLEES = 2, 3


def try_flags(trials: Trials, remedy: Remedy) -> None:
    """Looks for slow compiles that spend most of their time optimizing, and speeds them up.

    It times options that reduce optimization. Each file gets the mildest option that saves nearly
    as much time as the best one. The findings are stored in `remedy`.
    """
    optimized = [source for source in trials.sources if _is_optimized(source)]
    if not optimized:
        remedy.details = [
            "No file is optimized at compile time (-O0 or -flto), so there is nothing to reduce."
        ]
        return
    remedy.checked, remedy.price = CHECKED, PRICE
    remedy.details = ["Not tried, because the budget ran out."]
    _time_the_unknown(trials, Stage(remedy.id, "finding the costly files"), optimized)
    usual = median(map(trials.cost, trials.sources))
    least = min(_COSTLY_SHARE * trials.build_cpu, _COSTLY_TIMES * usual)
    by_path = {source.compile.path: source for source in sorted(optimized, key=trials.cost)}
    ranked = sorted(by_path.values(), key=trials.cost, reverse=True)[:_MOST_FILES]
    costly = [source for source in ranked if trials.cost(source) >= least]
    if not costly:
        remedy.details = ["No optimized file is slow to compile."]
    findings: list[str] = []

    def try_file(source: Source) -> None:
        if not trials.can_afford(_REPORT_COST * trials.cost(source)):
            return
        report = optimizer_report(trials, source)
        if report and report.share >= _LEADS:
            twins = _sharing_flags(trials, source)
            option, result = _best_option(trials, source, _options(source, twins, report))
            if option:
                options = dict.fromkeys(twins, (option,))
                remedy.plan = Plan(options={**remedy.plan.options, **options})
            leads = f"{source.name}: the optimizer takes {share(report.share, 1)} of the time."
            findings.append(" ".join([leads, result, *report.functions]))
        if remedy.plan.options:
            remedy.details = findings[:]
        elif findings:
            remedy.details = ["No option was found that helps.", *findings]
        elif report:
            remedy.details = [
                "Optimization does not dominate the compile time of the slow files that were tried."
            ]
        else:
            remedy.details = [f"The compiler gave no time report for {source.name}."]

    stage = Stage(remedy.id, "profiling the optimizer, and timing options")
    for source in costly:  # one by one, so that the budget goes to the most expensive first
        trials.run_once(stage, partial(try_file, source))


def _sharing_flags(trials: Trials, source: Source) -> list[Source]:
    """Returns every compile that would get a compiler option added for `source`.

    CMake sets options by file, so the result has that file's compile in every target. With other
    build tools, the result is `[source]`.
    """
    if trials.project.tool != CMAKE:
        return [source]
    return [other for other in trials.sources if other.name == source.name]


def _is_optimized(source: Source) -> bool:
    given = source.compile
    is_known = bool(given.family) and not given.is_cl
    return is_known and optimization(given) != "-O0" and not has_lto(given)


def _time_the_unknown(trials: Trials, stage: Stage, sources: Sequence[Source]) -> None:
    """Times the compiles that have no measured time yet, using only part of the budget.

    The largest sources go first. Without a timing, a compile's cost is estimated from the size of
    its text, which says little about the time spent optimizing.
    """
    unknown = [s for s in sources if s.recorded_cpu is None and Step((s,)) not in trials.runs]
    unknown.sort(key=lambda source: -(source.text.own_size if source.text else 0))
    with trials.reserving((1 - _FOR_FINDING) * max(0, trials.left)):
        trials.run_stage(stage, trials.time_if_affordable, unknown)


def _options(source: Source, twins: Sequence[Source], report: OptimizerReport) -> list[str]:
    """Returns the options that could reduce a file's optimization time, the mildest first.

    `twins` are all the compiles of this file that would get the option. A lower `-O` level is
    offered only if they all have the same level now. Otherwise it could raise the level of one.
    """
    level = optimization(source.compile)
    is_alike = all(optimization(twin.compile) == level for twin in twins)
    hot = [name for name in _TURNS_OFF if report.passes.get(name, 0) >= _HOT_PASS]
    hot.sort(key=lambda name: -report.passes[name])
    lower_levels = _LOWER.get(level, ()) if is_alike else ()
    return [*(_TURNS_OFF[name] for name in hot[:1]), *lower_levels]


def _best_option(trials: Trials, source: Source, options: list[str]) -> tuple[str, str]:
    """Times a source's compile with each option that reduces optimization, and chooses one.

    Returns that option, or "" if none saves enough, and a sentence that reports the times.
    """
    plain = Step((source,))
    steps = {option: Step((source,), options=(option,)) for option in options}

    def can_afford(runs: int) -> bool:
        return trials.can_afford(runs * trials.cost(source))

    def gain(option: str) -> float:
        return 1 - mean(run.cpu for run in trials.runs[steps[option]]) / trials.cost(source)

    if not options:
        return "", "There is no lower -O level to try, and no slow pass to turn off."
    if not (can_afford(2) and trials.measure(plain)):
        return "", "No option was timed, because the budget ran out."
    tried = [word for word in options[::-1] if can_afford(1) and trials.measure(steps[word])][::-1]
    enough = max([_LEAST_GAIN, *(_NEARLY * gain(word) for word in tried)])
    best = next((word for word in tried if gain(word) >= enough), "")
    if best and can_afford(2):  # time it again, since it may have won by chance
        trials.measure(plain)
        trials.measure(steps[best])
    times = (f"{o} {quantity((1 - gain(o)) * trials.cost(source), 'seconds')}" for o in tried)
    sentence = ", with ".join(
        [f"It compiles in {quantity(trials.cost(source), 'seconds')}", *times]
    )
    if best and gain(best) >= _LEAST_GAIN:
        return best, f"{sentence}; it gets {best}."
    return "", f"{sentence}."


class OptimizerReport(NamedTuple):
    """Where the time of one compile goes, according to the compiler's own reports."""

    share: float  # the fraction spent on optimization and code generation
    passes: dict[str, float]  # the fraction spent in each pass
    functions: list[str]  # sentences about the most expensive functions


def optimizer_report(trials: Trials, source: Source) -> OptimizerReport | None:
    """Compiles a source with time and inlining reports turned on, and summarizes them.

    Returns None if the compile fails or its reports cannot be read.
    """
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
        parser = clang_yaml if is_clang else gcc_text
        inlined = parser.parse(Input.of(remarks.read_bytes())).remarks
        if is_clang:
            trace = Path(outcome.output).with_suffix(".json")
            profile, metric = time_trace.parse(Input.of(trace.read_bytes())), "wall"
            times = _own_times(profile, "functions", metric)
            functions = _function_sentences(times, "seconds", Inlining(inlined, str), str)
        else:
            profile = compile_log.parse(Input.of(outcome.diagnostics.encode()))
            metric = "user" if "user" in profile.metrics else "wall"
            sizes, inlining = _code_sizes(outcome.output), Inlining(inlined, short_name)
            functions = _function_sentences(sizes, "bytes", inlining, short_name)
            if functions:
                functions.insert(0, _BY_SIZE)
    except (ParseError, FileNotFoundError):
        return None
    finally:
        outcome.discard()
        remarks.unlink(missing_ok=True)
    if not (whole := profile.total.get(metric)):
        return None
    phases, passes = _own_times(profile, "phases", metric), _own_times(profile, "passes", metric)
    tracking = sum(time for name, time in passes.items() if family_of(name) == _FOR_DEBUGGING)
    share = (sum(phases.get(phase, 0) for phase in _BACK_END) - tracking) / whole
    return OptimizerReport(share, {name: time / whole for name, time in passes.items()}, functions)


def _own_times(profile: Profile, view: str, metric: str) -> dict[str, float]:
    names, costs = profile.entries.name, profile.entries.costs
    return {names[row]: costs.own_at(row).get(metric, 0) for row in profile.views.get(view, ())}


def _code_sizes(path: str) -> dict[str, float]:
    """Returns the bytes of machine code of each function in an object file.

    A function's clones, overloads and template instantiations are added together.
    """
    sizes: dict[str, float] = {}
    with suppress(ToolError):
        for row in map(str.split, run_nm(path, "-P", "-t", "d")):
            if len(row) == 4 and row[1] in "TtW":
                name = short_name(demangle(row[0].partition(".")[0]))
                sizes[name] = sizes.get(name, 0) + int(row[3])
    return sizes


def _function_sentences(
    costs: dict[str, float], unit: str, inlining: Inlining, key: Callable[[str], str]
) -> list[str]:
    """Returns a sentence about each of the costliest functions, naming the callees inlined into it.

    `costs` maps each function to its cost, measured in `unit`. Callees are ranked by their number
    of inlined calls, counting the calls that were inlined into them in turn.
    """
    sentences = []
    for function in sorted(costs, key=lambda name: -costs[name])[:_NAMED_FUNCTIONS]:
        if costs[function] < 0.1 * max(costs.values()):
            break
        calls, brought = Counter[str](), Counter[str]()
        for call in inlining.into.get(function, ()):
            inner = sum(1 for _ in inlining.tree(key(call.callee or ""), bottom_up=True))
            calls[name := short_name(call.callee or "")] += call.count
            brought[name] += call.count * (1 + inner)
        most = ", ".join(f"{n} ({calls[n]})" for n, _ in brought.most_common(_NAMED_CALLEES))
        inlined = f"{counted(calls.total(), 'call')} inlined, mainly {most}"
        what = inlined if calls else "nothing inlined"
        sentences.append(f"{short_name(function)} ({quantity(costs[function], unit)}) has {what}.")
    return sentences
