"""Tries less optimization on the few costly files where the optimizer leads."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import mean, median

from ctview.model.display import quantity, share
from ctview.tune.levels import has_lto, optimization
from ctview.tune.optimizer_report import OptimizerReport, optimizer_report
from ctview.tune.plan import Plan, Step
from ctview.tune.project import CMAKE, Source
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.trials import Stage, Trials

CHECKED = "Each of these files compiled with its option. Not checked: how fast the program runs."
PRICE = "The code of these files may run slower, and they share no compile or precompiled header."
_MOST_FILES = 5
_FOR_FINDING = 0.3  # of the budget, to time sources whose cost is only a guess
_COSTLY_SHARE, _COSTLY_TIMES = 0.03, 3  # of the build, or times the middle source
_LEADS, _HOT_PASS, _LEAST_GAIN = 0.5, 0.1, 0.2  # shares of the file's compile
_NEARLY = 0.75  # of the best gain, with which a milder option wins
_REPORT_COST = 1.7  # plain compiles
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


def try_flags(trials: Trials, remedy: Remedy) -> None:
    """Plans, for each such file, the mildest option that saves nearly as much as any."""
    optimized = [each for each in trials.sources if _is_optimized(each)]
    if not optimized:
        remedy.details = ["No file is optimized while it is compiled."]
        return
    remedy.checked, remedy.price = CHECKED, PRICE
    remedy.details = ["The budget left no room for it."]
    _time_the_unknown(trials, Stage(remedy.id, "finding the costly files"), optimized)
    usual = median(map(trials.cost, trials.sources))
    least = min(_COSTLY_SHARE * trials.whole, _COSTLY_TIMES * usual)
    by_path = {each.compile.path: each for each in sorted(optimized, key=trials.cost)}
    ranked = sorted(by_path.values(), key=trials.cost, reverse=True)[:_MOST_FILES]
    costly = [each for each in ranked if trials.cost(each) >= least]
    if not costly:
        remedy.details = ["No optimized file is costly."]
    told: list[str] = []

    def try_file(source: Source) -> None:
        if trials.left < _REPORT_COST * trials.cost(source):
            return
        report = optimizer_report(trials, source)
        if report and report.share >= _LEADS:
            twins = _sharing_flags(trials, source)
            option, result = _best_option(trials, source, _options(source, twins, report))
            if option:
                options = dict.fromkeys(twins, (option,))
                remedy.plan = Plan(options={**remedy.plan.options, **options})
            leads = f"{source.name}: the optimizer takes {share(report.share, 1)}."
            told.append(" ".join([leads, result, *report.functions]))
        if remedy.plan.options:
            remedy.details = told[:]
        elif told:
            remedy.details = ["No option was found that helps.", *told]
        elif report:
            remedy.details = ["The optimizer leads in no costly file that was tried."]
        else:
            remedy.details = [f"The compiler gave no time report for {source.name}."]

    stage = Stage(remedy.id, "reading reports, and timing options")
    for source in costly:  # one by one, so that the costliest has first call on the budget
        trials.each(stage, try_file, [source])


def _sharing_flags(trials: Trials, source: Source) -> list[Source]:
    """Returns the compiles that get a file's option: in CMake, those of every target."""
    if trials.project.tool != CMAKE:
        return [source]
    return [each for each in trials.sources if each.name == source.name]


def _is_optimized(source: Source) -> bool:
    given = source.compile
    is_known = bool(given.family) and not given.is_cl
    return is_known and optimization(given) != "-O0" and not has_lto(given)


def _time_the_unknown(trials: Trials, stage: Stage, sources: Sequence[Source]) -> None:
    """Times the likeliest of the sources whose cost is guessed, as text says little of it."""
    unknown = [s for s in sources if s.recorded_cpu is None and Step((s,)) not in trials.runs]
    unknown.sort(key=lambda each: -(each.text.own_size if each.text else 0))
    with trials.keeping((1 - _FOR_FINDING) * max(0, trials.left)):
        trials.each(
            stage, lambda s: trials.left > trials.cost(s) and trials.measure(Step((s,))), unknown
        )


def _options(source: Source, twins: Sequence[Source], report: OptimizerReport) -> list[str]:
    """Returns the options to try, the mildest first. None raises the level of a twin."""
    level = optimization(source.compile)
    is_alike = all(optimization(each.compile) == level for each in twins)
    hot = [name for name in _TURNS_OFF if report.passes.get(name, 0) >= _HOT_PASS]
    hot.sort(key=lambda name: -report.passes[name])
    return [*(_TURNS_OFF[name] for name in hot[:1]), *_LOWER.get(level, ()) * is_alike]


def _best_option(trials: Trials, source: Source, options: list[str]) -> tuple[str, str]:
    """Returns the option, which is empty if none helps, and a sentence on the trials."""
    plain, steps = Step((source,)), {each: Step((source,), options=(each,)) for each in options}

    def can_afford(runs: int) -> bool:
        return trials.left > runs * trials.cost(source)

    def gain(option: str) -> float:
        return 1 - mean(run.cpu for run in trials.runs[steps[option]]) / trials.cost(source)

    if not options:
        return "", "No lower level or hot pass is known for it."
    if not (can_afford(2) and trials.measure(plain)):
        return "", "The budget left no room to time an option."
    tried = [each for each in options[::-1] if can_afford(1) and trials.measure(steps[each])][::-1]
    enough = max([_LEAST_GAIN, *(_NEARLY * gain(each) for each in tried)])
    best = next((each for each in tried if gain(each) >= enough), "")
    if best and can_afford(2):  # the winner of a race may owe it to luck
        trials.measure(plain)
        trials.measure(steps[best])
    times = (f"{o} {quantity((1 - gain(o)) * trials.cost(source), 'seconds')}" for o in tried)
    sentence = f"As it is {', with '.join([quantity(trials.cost(source), 'seconds'), *times])}"
    if best and gain(best) >= _LEAST_GAIN:
        return best, f"{sentence}; it gets {best}."
    return "", f"{sentence}."
