"""The commands `diff` and `growth`. Each imports its analysis only when it runs."""

from __future__ import annotations

import sys
from math import isfinite
from typing import TYPE_CHECKING, Any, cast

import click

from ctview.cli.compare_inputs import Inputs
from ctview.cli.loading import with_progress
from ctview.cli.options import Options, finding_sources, printing, reading
from ctview.cli.startup import collector_paused
from ctview.cli.terminal import say
from ctview.model.display import quantity
from ctview.model.errors import CtviewError

if TYPE_CHECKING:
    from ctview.analysis.compare.side_by_side import ComparedProfiles
    from ctview.tui.tabs.comparison import Study

_PATH = click.Path(allow_dash=True, readable=False)


def _amount(text: str) -> float:
    try:
        if isfinite(value := float(text)) and 0 <= value < 1e18:
            return value
    except ValueError:
        pass
    raise click.BadParameter(f"{text!r} is not a number from 0 up")


def _percent(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    return None if text is None else _amount(text.strip().removesuffix("%"))


def _sizes(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [_amount(each) for each in text.split(",")]


@click.command()
@click.argument("paths", nargs=-1, metavar="OLD NEW...", type=_PATH)
@click.option(
    "--fail-above",
    metavar="PERCENT",
    callback=_percent,
    help="Print, and exit with 1 if the total grew by more than this.",
)
@printing
@reading
@finding_sources
def diff(paths: tuple[str, ...], fail_above: float | None, **settings: Any) -> None:
    """Compare profiles. Each file or folder is one profile.

    \b
    Examples:
      ctview diff before.ctv after.ctv
      ctview diff old-build/ build/ --markdown --fail-above 10%
    """
    if len(paths) < 2:
        raise click.UsageError("name two or more profiles: the old one, then the new")
    inputs = Inputs(paths, Options(**settings), with_remarks=True)
    options = inputs.options
    if fail_above is None and inputs.wants_screen:

        def study() -> Study:
            from ctview.tui.tabs.diff import diff_study

            costs = None
            if inputs.has_costs:
                costs = diff_study(inputs.lineup, options.for_sources(), options.pattern)
            return inputs.remarks.study(costs) if inputs.remarks else cast("Study", costs)

        inputs.browse(study)
        return
    from ctview.analysis.compare.pitfalls import comparison_pitfalls
    from ctview.output import comparison

    with_progress(inputs.load)
    if inputs.remarks and not inputs.has_costs:
        if fail_above is not None:
            raise CtviewError("--fail-above needs a total cost, and remarks have none")
        inputs.print(inputs.remarks.warnings)
        return
    lineup = inputs.lineup
    choice, found = inputs.choice(lineup.metric), comparison_pitfalls(lineup)
    with collector_paused():  # matching makes many keys, and keeps them all
        inputs.print(
            lineup.warnings,
            lambda: comparison.document(lineup, choice, found),
            lambda: comparison.records(lineup, choice),
            lambda: comparison.article(lineup, choice, found),
        )
    if fail_above is not None and _is_over_budget(lineup, choice.metric, fail_above):
        sys.exit(1)


def _is_over_budget(lineup: ComparedProfiles, metric: str, percent: float) -> bool:
    """Whether any later total is. Says why."""
    from ctview.analysis.compare.changes import total_change

    total = total_change(lineup, metric)
    if total is None:
        raise CtviewError(f"--fail-above needs a total of {metric}, and not every input has one")
    old, over = float(total.values[0, 0]), False
    for side, name in enumerate(lineup.inputs):
        change = float(total.change_to(side)[0])
        if change > old * (percent / 100 + 1e-9):
            by = f"{100 * change / old:.1f}%" if old else quantity(change, total.unit)
            grew = f"{name}: total {metric} grew by {by}"
            if change > total.noise_to(side)[0]:
                over = True
                say(f"{grew}, which is above {percent:g}%")
            else:
                say(f"{grew}, but that is within {total.reason}")
    return over


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...", type=_PATH)
@click.option(
    "--sizes",
    metavar="N,N,N",
    callback=_sizes,
    help="The size of each input. By default, the number in its name.",
)
@printing
@reading
def growth(paths: tuple[str, ...], sizes: list[float] | None, **settings: Any) -> None:
    """Say how each cost grows, from profiles at three or more sizes.

    \b
    Examples:
      ctview growth n100.txt n200.txt n400.txt
      ctview growth a.txt b.txt c.txt --sizes 5,6,7
    """
    from ctview.analysis.growth.sizes import check_sizes, guess_sizes
    from ctview.analysis.growth.trends import Growth

    if len(paths) < 3:
        raise click.UsageError("name three or more profiles, each of another size")
    notes = []
    if sizes is None:
        sizes, note = guess_sizes(paths)
        notes.append(note)
    check_sizes(sizes, len(paths))
    by_size = [path for _, path in sorted(zip(sizes, paths, strict=True))]
    inputs, ascending = Inputs(by_size, Options(**settings)), sorted(sizes)
    if inputs.wants_screen:

        def study() -> Study:
            from ctview.tui.tabs.growth import growth_study

            return growth_study(Growth(inputs.lineup, ascending, notes), inputs.options.pattern)

        inputs.browse(study)
        return
    from ctview.output import growth as output

    with_progress(inputs.load)
    fitted = Growth(inputs.lineup, ascending, notes)
    choice = inputs.choice(fitted.metric)
    inputs.print(
        fitted.warnings,
        lambda: output.document(fitted, choice),
        lambda: output.records(fitted, choice),
        lambda: output.article(fitted, choice),
    )
