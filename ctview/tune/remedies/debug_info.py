"""The remedy `debug-info`: times options that emit less debug information."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ctview.model.display import counted
from ctview.toolchain.compile import GCC, Compile
from ctview.tune.compile_flags import has_full_debug_info, has_lto, optimization
from ctview.tune.figures import saving_in_words, saving_of
from ctview.tune.plan import Plan, Step
from ctview.tune.project import Source
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.trials import Stage, Trials, sample_by_cost

_FIRST_SAMPLE = 3  # sources on which every option is timed
_SECOND_SAMPLE = 12  # sources on which the best option is timed


class _Option(NamedTuple):
    word: str
    price: str
    applies: Callable[[Compile], bool]


def _tracks_variables(compile_: Compile) -> bool:
    is_tracking = compile_.family == GCC and optimization(compile_) != "-O0"
    return is_tracking and not compile_.has("-fno-var-tracking") and not has_lto(compile_)


_OPTIONS = (  # with a small budget, only the first ones are timed
    _Option(
        "-g1",
        "Backtraces keep line numbers, but the debugger sees no types and no local variables.",
        lambda _: True,
    ),
    _Option(
        "-fno-var-tracking-assignments",
        "The debugger shows more variables as optimized out.",
        lambda given: _tracks_variables(given) and not given.has("-fno-var-tracking-assignments"),
    ),
    _Option(
        "-gsplit-dwarf",
        "The debugger needs the .dwo files beside the .o files. Links may be faster (not timed).",
        lambda given: not (given.has("-gsplit-dwarf") or has_lto(given)),
    ),
    _Option(
        "-fno-var-tracking",
        "The debugger shows most variables of optimized code wrongly or not at all.",
        _tracks_variables,
    ),
)


def try_debug_info(trials: Trials, remedy: Remedy) -> None:
    """Times each option that reduces debug information, and stores the best one in `remedy`."""
    plans = {option: plan for option in _OPTIONS if (plan := _plan(trials, option)).options}
    if not plans:
        remedy.details = [
            "No target has full debug information in all its files, so there is none to reduce."
        ]
        return
    failed: dict[_Option, str] = {}

    def time(options: Sequence[_Option], source: Source) -> None:
        applicable = (option for option in options if source in plans[option].options)
        options = [option for option in applicable if option not in failed]
        if options and trials.measure(Step((source,))):
            for option in options:
                outcome = trials.run(Step((source,), options=(option.word,)))
                outcome.discard()
                if not outcome.ok:
                    failed[option] = (
                        f"{source.name} does not compile with this option: {outcome.problem}"
                    )

    def timed(option: _Option) -> int:
        return sum(Step((s,), options=(option.word,)) in trials.runs for s in plans[option].options)

    def decide() -> list[_Option]:
        """Ranks the debug options by the timings so far, and stores the findings in `remedy`.

        Returns a list with only the best option, or an empty list if none was timed.
        """
        savings = {o: saving_of(trials, plans[o]) for o in plans if o not in failed and timed(o)}
        ranked = sorted(savings, key=lambda option: -savings[option].share)
        remedy.details = [
            *(f"{o.word} saves {saving_in_words(savings[o])}. {o.price}" for o in ranked),
            *(f"{option.word}: {why}" for option, why in failed.items()),
        ] or ["Not tried, because the budget ran out."]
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

    def run(wanted: Sequence[_Option], most: int) -> list[_Option]:
        """Times as many `wanted` debug options as the budget allows, on up to `most` sources.

        Fewer sources are used if the budget cannot cover even one option. Returns `[best option so
        far]`, or `[]` if no option was timed.
        """
        sources = list(dict.fromkeys(s for option in wanted for s in plans[option].options))
        sizes = [(count, most) for count in range(len(wanted), 1, -1)]
        sizes += [(1, size) for size in range(most, 0, -1)]
        for count, size in sizes:
            options, sample = wanted[:count], sample_by_cost(sources, size, trials.cost)
            if trials.can_afford((1 + len(options)) * sum(map(trials.cost, sample))):
                trials.run_stage(stage, partial(time, options), sample)
                break
        return decide()

    stage = Stage(remedy.id, "timing options on a sample")
    run(run([*plans], _FIRST_SAMPLE), _SECOND_SAMPLE)


def _plan(trials: Trials, option: _Option) -> Plan:
    """Returns a plan that adds a debug option to each target whose sources can all use it.

    Only whole targets get the option, because CMake keeps a file with its own flags out of unity
    builds.
    """

    def suits(given: Compile) -> bool:
        is_known = bool(given.family) and not given.is_cl
        return is_known and has_full_debug_info(given) and option.applies(given)

    unsuited = {source.target for source in trials.project.sources if not suits(source.compile)}
    return Plan(options={s: (option.word,) for s in trials.sources if s.target not in unsuited})
