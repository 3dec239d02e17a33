"""`ctview growth`: reports how each cost grows with the size of the input."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from ctview.cli.compare_inputs import ComparedInputs
from ctview.cli.loading import with_progress
from ctview.cli.options import INPUT, Options, amount, printing, reading
from ctview.cli.printing import print_report
from ctview.cli.screen import browse

if TYPE_CHECKING:
    from ctview.tui.tabs.comparison import Comparison


def _sizes(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [amount(size) for size in text.split(",")]


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...", type=INPUT)
@click.option(
    "--sizes",
    metavar="N,N,N",
    callback=_sizes,
    help="The input size of each profile. By default, the number in its file name.",
)
@printing
@reading
def growth(paths: tuple[str, ...], sizes: list[float] | None, **given: Any) -> None:
    """Show how each cost grows with the size of the input.

    Give three or more profiles, each measured at a different input size.

    \b
    Examples:
      ctview growth n100.txt n200.txt n400.txt
      ctview growth a.txt b.txt c.txt --sizes 5,6,7
    """
    from ctview.analysis.growth.sizes import check_sizes, guess_sizes
    from ctview.analysis.growth.trends import Growth

    if len(paths) < 3:
        raise click.UsageError("name three or more profiles, each for a different input size")
    notes = []
    if sizes is None:
        sizes, note = guess_sizes(paths)
        notes.append(note)
    check_sizes(sizes, len(paths))
    by_size = [path for _, path in sorted(zip(sizes, paths, strict=True))]
    inputs, ascending = ComparedInputs(by_size, Options(**given)), sorted(sizes)
    if inputs.wants_screen:

        def comparison() -> Comparison:
            from ctview.tui.tabs.growth import growth_comparison

            return growth_comparison(
                Growth(inputs.compared, ascending, notes), inputs.options.pattern
            )

        browse(inputs.load, inputs.options, comparison)
        return
    from ctview.output.contents.growth import growth_report

    with_progress(inputs.load)
    fitted = Growth(inputs.compared, ascending, notes)
    print_report(growth_report(fitted, inputs.selection(fitted.metric)), inputs.options)
