"""Times ways to write less debug information, on a sample of the sources."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ctview.model.display import counted
from ctview.toolchain.compile import GCC, Compile
from ctview.tune.figures import saving_in_words, saving_of
from ctview.tune.levels import has_full_debug_info, has_lto, optimization
from ctview.tune.plan import Plan, Step
from ctview.tune.project import Source
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.trials import Stage, Trials, spread

_FIRST_SAMPLE = 3  # sources that try every option
_SECOND_SAMPLE = 12  # and that try the best


class _Option(NamedTuple):
    word: str
    price: str
    applies: Callable[[Compile], bool]


def _tracks_variables(compile_: Compile) -> bool:
    is_tracking = compile_.family == GCC and optimization(compile_) != "-O0"
    return is_tracking and not compile_.has("-fno-var-tracking") and not has_lto(compile_)


_OPTIONS = (  # a short budget goes to the first
    _Option(
        "-g1",
        "Backtraces keep their lines, but the debugger sees no types and no local variables.",
        lambda _: True,
    ),
    _Option(
        "-fno-var-tracking-assignments",
        "The debugger shows more variables as optimized out.",
        lambda each: _tracks_variables(each) and not each.has("-fno-var-tracking-assignments"),
    ),
    _Option(
        "-gsplit-dwarf",
        "The debugger needs the .dwo files beside the objects. Links may gain, but were not timed.",
        lambda each: not (each.has("-gsplit-dwarf") or has_lto(each)),
    ),
    _Option(
        "-fno-var-tracking",
        "The debugger shows most variables of optimized code wrongly or not at all.",
        _tracks_variables,
    ),
)


def try_debug_info(trials: Trials, remedy: Remedy) -> None:
    """Shows each option's saving and price, and plans the one that saves most."""
    plans = {each: plan for each in _OPTIONS if (plan := _plan(trials, each)).options}
    if not plans:
        remedy.details = ["No target has full debug information in all its files."]
        return
    failed: dict[_Option, str] = {}

    def time(options: Sequence[_Option], source: Source) -> None:
        options = [each for each in options if source in plans[each].options and each not in failed]
        if options and trials.measure(Step((source,))):
            for option in options:
                outcome = trials.run(Step((source,), options=(option.word,)))
                outcome.discard()
                if not outcome.ok:
                    failed[option] = f"{source.name} does not compile with it: {outcome.problem}"

    def timed(option: _Option) -> int:
        return sum(Step((s,), options=(option.word,)) in trials.runs for s in plans[option].options)

    def decide() -> list[_Option]:
        """Fills in the remedy, and returns the best option, if there is one."""
        savings = {o: saving_of(trials, plans[o]) for o in plans if o not in failed and timed(o)}
        ranked = sorted(savings, key=lambda each: -savings[each].share)
        remedy.details = [
            *(f"{o.word} saves {saving_in_words(savings[o])}. {o.price}" for o in ranked),
            *(f"{option.word}: {why}" for option, why in failed.items()),
        ] or ["The budget left no room for it."]
        if savings and (rest := [o.word for o in plans if o not in savings and o not in failed]):
            remedy.details.append(f"Not timed, for lack of budget: {', '.join(rest)}.")
        remedy.plan = plans[ranked[0]] if ranked else Plan()
        for best in ranked[:1]:
            remedy.price = f"{best.word}: {best.price}"
            remedy.checked = (
                f"{timed(best)} of {counted(len(remedy.plan.options), 'file')} compiled with "
                f"{best.word}. Not checked: any other file, and how well a debugger works."
            )
        return ranked[:1]

    def cost(options: Sequence[_Option], sources: Sequence[Source]) -> float:
        return (1 + len(options)) * sum(map(trials.cost, sources))

    def run(wanted: Sequence[_Option], most: int) -> list[_Option]:
        """Times as many options as the budget allows on the whole sample, or one on a part."""
        sources = list(dict.fromkeys(s for each in wanted for s in plans[each].options))
        sizes = [(n, most) for n in range(len(wanted), 1, -1)] + [
            (1, n) for n in range(most, 0, -1)
        ]
        for options, sample in ((wanted[:n], spread(sources, m, trials.cost)) for n, m in sizes):
            if cost(options, sample) < trials.left:
                trials.each(stage, partial(time, options), sample)
                break
        return decide()

    stage = Stage(remedy.id, "timing options on a sample")
    run(run([*plans], _FIRST_SAMPLE), _SECOND_SAMPLE)


def _plan(trials: Trials, option: _Option) -> Plan:
    """Gives the option to whole targets, as CMake takes a file with its own flags out of unity."""

    def suits(given: Compile) -> bool:
        is_known = bool(given.family) and not given.is_cl
        return is_known and has_full_debug_info(given) and option.applies(given)

    unsuited = {each.target for each in trials.project.sources if not suits(each.compile)}
    return Plan(options={s: (option.word,) for s in trials.sources if s.target not in unsuited})
