"""`ctview diff`: compares profiles, and can fail a build that has grown too slow."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import click

from ctview.cli.compare_inputs import ComparedInputs
from ctview.cli.loading import with_progress
from ctview.cli.options import INPUT, Options, amount, finding_sources, printing, reading
from ctview.cli.printing import print_report
from ctview.cli.screen import browse
from ctview.cli.terminal import say
from ctview.model.collector import collector_paused
from ctview.model.display import quantity
from ctview.model.errors import CtviewError

if TYPE_CHECKING:
    from ctview.analysis.compare.side_by_side import ComparedProfiles
    from ctview.analysis.compare.verdict import Verdict
    from ctview.tui.tabs.comparison import Comparison


def _percent(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    return None if text is None else amount(text.strip().removesuffix("%"))


@click.command()
@click.argument("paths", nargs=-1, metavar="OLD NEW...", type=INPUT)
@click.option(
    "--fail-above",
    metavar="PERCENT",
    callback=_percent,
    help="Exit with 1 if the total cost grew by more than this percentage, or with 2 if the "
    "measurements cannot show whether it did. The comparison is still printed.",
)
@click.option("--old", multiple=True, type=INPUT, help="A run before the change. May be repeated.")
@click.option("--new", multiple=True, type=INPUT, help="A run after the change. May be repeated.")
@click.option("--html", is_flag=True, help="Print a self-contained web page.")
@printing
@reading
@finding_sources
def diff(
    paths: tuple[str, ...],
    old: tuple[str, ...],
    new: tuple[str, ...],
    fail_above: float | None,
    **given: Any,
) -> None:
    """Compare profiles, such as from before and after a change.

    Each file or folder is one profile. If only one file is given, it must contain several runs.

    \b
    Examples:
      ctview diff before.ctv after.ctv
      ctview diff post-with-before-and-after.txt
      ctview diff old-build/ build/ --markdown --fail-above 10%
      ctview diff --old before.ctv --old old.ctv --new after.ctv --new new.ctv
    """
    if (old or new) and (paths or not (old and new)):
        raise click.UsageError(
            "use both --old and --new, and precede every path with either --old or --new"
        )
    paths = paths or (*old, *new)
    if not paths:
        raise click.UsageError("name two or more profiles: the old one, then the new")
    limit = None if fail_above is None else fail_above / 100
    inputs = ComparedInputs(
        paths, Options(**given), with_remarks=True, old_runs=len(old), limit=limit
    )
    options = inputs.options
    if fail_above is None and inputs.wants_screen:

        def comparison() -> Comparison:
            from ctview.tui.tabs.diff import diff_comparison

            costs = None
            if inputs.has_costs:
                sources = options.for_sources()
                costs = diff_comparison(inputs.compared, sources, options.pattern, inputs.verdicts)
            return inputs.remarks.comparison(costs) if inputs.remarks else cast("Comparison", costs)

        browse(inputs.load, options, comparison)
        return
    from ctview.analysis.compare.pitfalls import comparison_pitfalls
    from ctview.output.contents.diff import diff_report

    with_progress(inputs.load)
    if inputs.remarks and not inputs.has_costs:
        if fail_above is not None:
            raise CtviewError("--fail-above needs a total cost, and optimization remarks have none")
        print_report(inputs.remarks.report(None), options)
        return
    compared = inputs.compared
    selection, pitfalls = inputs.selection(compared.metric), comparison_pitfalls(compared)
    with collector_paused():  # matching rows creates many objects, and frees none
        verdicts = inputs.verdicts
        if (
            verdicts
            and options.markdown
            and not (options.views or options.pattern or options.top is not None)
        ):
            # no tables, to fit in a pull request comment
            selection = replace(selection, views=[])
        costs = diff_report(compared, selection, pitfalls, verdicts)
        report = inputs.remarks.report(costs) if inputs.remarks else costs
        if options.html:
            from ctview.output.html.title import titled_comparison

            report = titled_comparison(report, compared.labels, selection.metric)
        print_report(report, options)
    if fail_above is not None and verdicts:
        sys.exit(_status_of_verdicts(verdicts, compared.inputs[1:], fail_above))
    if fail_above is not None:
        sys.exit(_status_of_totals(compared, selection.metric, fail_above))


def _status_of_verdicts(verdicts: Sequence[Verdict], names: Sequence[str], percent: float) -> int:
    """Returns the exit status for `diff --fail-above`, and prints the reason unless it is 0.

    Each verdict says whether one new profile is faster or slower than the baseline. The status is 1
    if any profile is slower by more than `percent`. Otherwise it is 2 if any verdict is
    inconclusive, and 0 if none is.
    """
    statuses = {0}
    for name, verdict in zip(names, verdicts, strict=True):
        if verdict.doubts or not verdict.change:
            statuses.add(2)
            doubts = " ".join(verdict.doubts)
            say(f"{name}: cannot tell if it is slower by more than {percent:g}%. {doubts}")
        elif verdict.change.low > percent / 100 + 1e-9:
            statuses.add(1)
            say(f"{name}: slower by {verdict.change.value:.1%}, which is above {percent:g}%")
    return 1 if 1 in statuses else max(statuses)


def _status_of_totals(compared: ComparedProfiles, metric: str, percent: float) -> int:
    """Returns the exit status for `diff --fail-above`, judged only by the profiles' totals.

    This is the fallback when ctview has no faster-or-slower `Verdict`. Each profile's total is
    compared with the first profile's. The status is 0 if no total grew by more than `percent`.
    Otherwise it is 1, or 2 if every such increase is small enough to be measurement noise.
    """
    from ctview.analysis.compare.changes import total_change

    total = total_change(compared, metric)
    if total is None:
        raise CtviewError(f"--fail-above needs a total of {metric}, and not every input has one")
    old, statuses = float(total.values[0, 0]), {0}
    for side, name in enumerate(compared.inputs):
        change = float(total.change_to(side)[0])
        if change > old * (percent / 100 + 1e-9):
            growth = f"{100 * change / old:.1f}%" if old else quantity(change, total.unit)
            grew = f"{name}: total {metric} grew by {growth}"
            if change > total.noise_to(side)[0]:
                statuses.add(1)
                say(f"{grew}, which is above {percent:g}%")
            else:
                statuses.add(2)
                say(
                    f"{grew}, but that is within {total.reason}, so ctview cannot tell if it is "
                    f"above {percent:g}%. Measure a longer run"
                )
    return 1 if 1 in statuses else max(statuses)
