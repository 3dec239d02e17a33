"""`ctview diff`: compares profiles, and can fail a build that has grown too slow."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, cast

import click

from ctview.cli.compare_inputs import ComparedInputs
from ctview.cli.loading import with_progress
from ctview.cli.options import INPUT, Options, amount, finding_sources, printing, reading
from ctview.cli.printing import print_report
from ctview.cli.screen import browse
from ctview.cli.startup import collector_paused
from ctview.cli.terminal import say
from ctview.model.display import quantity
from ctview.model.errors import CtviewError

if TYPE_CHECKING:
    from ctview.analysis.compare.side_by_side import ComparedProfiles
    from ctview.tui.tabs.comparison import Study


def _percent(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    return None if text is None else amount(text.strip().removesuffix("%"))


@click.command()
@click.argument("paths", nargs=-1, metavar="OLD NEW...", type=INPUT)
@click.option(
    "--fail-above",
    metavar="PERCENT",
    callback=_percent,
    help="Print, and exit with 1 if the total grew by more than this.",
)
@click.option("--html", is_flag=True, help="Print a web page that needs no network.")
@printing
@reading
@finding_sources
def diff(paths: tuple[str, ...], fail_above: float | None, **given: Any) -> None:
    """Compare profiles. Each file or folder is one profile.

    \b
    Examples:
      ctview diff before.ctv after.ctv
      ctview diff old-build/ build/ --markdown --fail-above 10%
    """
    if len(paths) < 2:
        raise click.UsageError("name two or more profiles: the old one, then the new")
    inputs = ComparedInputs(paths, Options(**given), with_remarks=True)
    options = inputs.options
    if fail_above is None and inputs.wants_screen:

        def study() -> Study:
            from ctview.tui.tabs.diff import diff_study

            costs = None
            if inputs.has_costs:
                costs = diff_study(inputs.compared, options.for_sources(), options.pattern)
            return inputs.remarks.study(costs) if inputs.remarks else cast("Study", costs)

        browse(inputs.load, options, study)
        return
    from ctview.analysis.compare.pitfalls import comparison_pitfalls
    from ctview.output.contents.diff import diff_report

    with_progress(inputs.load)
    if inputs.remarks and not inputs.has_costs:
        if fail_above is not None:
            raise CtviewError("--fail-above needs a total cost, and remarks have none")
        print_report(inputs.remarks.report(None), options)
        return
    compared = inputs.compared
    selection, found = inputs.selection(compared.metric), comparison_pitfalls(compared)
    with collector_paused():  # matching makes many keys, and keeps them all
        costs = diff_report(compared, selection, found)
        print_report(inputs.remarks.report(costs) if inputs.remarks else costs, options)
    if fail_above is not None and _is_over_budget(compared, selection.metric, fail_above):
        sys.exit(1)


def _is_over_budget(compared: ComparedProfiles, metric: str, percent: float) -> bool:
    """Returns whether a later total exceeds the first by over `percent`, and says by how much."""
    from ctview.analysis.compare.changes import total_change

    total = total_change(compared, metric)
    if total is None:
        raise CtviewError(f"--fail-above needs a total of {metric}, and not every input has one")
    old, over = float(total.values[0, 0]), False
    for side, name in enumerate(compared.inputs):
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
