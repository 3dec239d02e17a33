"""The commands `diff` and `growth`. Each imports its analysis only when it runs."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from math import isfinite
from os.path import getsize, isfile
from typing import TYPE_CHECKING, Any, cast

import click

from ctview.analysis.views import REMARKS
from ctview.cli.options import Options, finding_sources, printing, reading
from ctview.cli.printing import write_lines
from ctview.cli.screen import run_app
from ctview.cli.startup import collector_paused
from ctview.cli.terminal import is_interactive, say, screen_and_keyboard
from ctview.cli.viewing import with_progress
from ctview.load.files import load
from ctview.load.progress import Progress
from ctview.load.sources import STDIN
from ctview.load.task import LoadTask
from ctview.model.display import quantity
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile

if TYPE_CHECKING:
    from ctview.analysis.compare.lineup import Lineup
    from ctview.cli.comparing_remarks import RemarkDiff
    from ctview.output.comparison import Choice
    from ctview.output.worded import Article
    from ctview.tui.study import Study

_ROWS_FOR_PEOPLE = 20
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
    inputs = _Inputs(paths, Options(**settings), with_remarks=True)
    options = inputs.options
    if fail_above is None and inputs.wants_screen:

        def study() -> Study:
            from ctview.tui.diff_tabs import diff_study

            costs = diff_study(inputs.lineup, options.pattern) if inputs.has_costs else None
            return inputs.remarks.study(costs) if inputs.remarks else cast("Study", costs)

        inputs.browse(study)
        return
    from ctview.analysis.compare.cautions import cautions
    from ctview.output import comparison

    with_progress(inputs.load)
    if inputs.remarks and not inputs.has_costs:
        if fail_above is not None:
            raise CtviewError("--fail-above needs a total cost, and remarks have none")
        inputs.print(inputs.remarks.warnings)
        return
    lineup = inputs.lineup
    choice, found = inputs.choice(lineup.metric), cautions(lineup)
    with collector_paused():  # matching makes many keys, and keeps them all
        inputs.print(
            lineup.warnings,
            lambda: comparison.document(lineup, choice, found),
            lambda: comparison.records(lineup, choice),
            lambda: comparison.article(lineup, choice, found),
        )
    if fail_above is not None and _is_over_budget(lineup, choice.metric, fail_above):
        sys.exit(1)


def _is_over_budget(lineup: Lineup, metric: str, percent: float) -> bool:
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
    inputs, ascending = _Inputs(by_size, Options(**settings)), sorted(sizes)
    if inputs.wants_screen:

        def study() -> Study:
            from ctview.tui.growth_tabs import growth_study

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


class _Inputs:
    lineup: Lineup  # once loaded

    def __init__(
        self, paths: Sequence[str], options: Options, *, with_remarks: bool = False
    ) -> None:
        if paths.count(STDIN) > 1:
            raise click.UsageError("only one profile can come from standard input")
        self.paths, self.options = paths, options
        self._with_remarks, self.has_costs = with_remarks, True
        self.remarks: RemarkDiff | None = None
        self.wants_screen = not options.prints and is_interactive()

    def load(self, progress: Progress, stdin: int = 0) -> Profile:
        from ctview.analysis.compare.lineup import COUNT, Lineup

        options = self.options
        profiles = self._read(progress, stdin)
        if self._with_remarks and all(each.remarks or each.is_empty for each in profiles):
            from ctview.cli.comparing_remarks import RemarkDiff

            self.remarks = RemarkDiff(self.paths, profiles, options)
            self.has_costs = all(each.metrics for each in profiles) and options.views != (REMARKS,)
            options = self.options = replace(
                options, views=tuple(view for view in options.views if view != REMARKS)
            )
            if not (self.has_costs or options.views or options.metric):
                return profiles[0]
        if options.own:
            from ctview.analysis.own_code import own_code

            profiles = [own_code(profile) for profile in profiles]
        self.lineup = lineup = Lineup(self.paths, profiles)
        for kind, wanted, shared in (
            ("view", options.views, lineup.views),
            ("metric", filter(None, [options.metric]), [*lineup.metrics, COUNT]),
        ):
            if lacking := next((name for name in wanted if name not in shared), None):
                have = ", ".join(shared) or "none"
                raise CtviewError(f"not every input has the {kind} {lacking}; all have: {have}")
        return profiles[0]

    def _read(self, progress: Progress, stdin: int) -> list[Profile]:
        """A compiler that has nothing to remark on writes an empty report."""
        settings = self.options.for_loading(stdin)
        empty = [p for p in self.paths if self._with_remarks and isfile(p) and not getsize(p)]
        read = {p: load([p], settings, progress) for p in self.paths if p not in empty}
        if any(each.remarks and not each.metrics for each in read.values()):
            read |= {p: Profile(warnings=[f"{p} is empty, so it has no remarks"]) for p in empty}
        return [read.get(path) or load([path], settings, progress) for path in self.paths]

    @property
    def top(self) -> int:
        top = 0 if self.options.json or self.options.csv else _ROWS_FOR_PEOPLE
        return top if self.options.top is None else self.options.top

    def browse(self, study: Callable[[], Study]) -> None:
        with screen_and_keyboard() as stdin:
            task = LoadTask(lambda progress: self.load(progress, stdin))
            try:
                run_app(self.options, task=task, study=study)
            finally:
                task.stop()

    def choice(self, metric: str) -> Choice:
        from ctview.output.comparison import Choice

        options, lineup = self.options, self.lineup
        views = list(dict.fromkeys(options.views)) or lineup.telling_views
        return Choice(options.metric or metric, views, options.pattern, self.top)

    def print(
        self,
        warnings: Sequence[str],
        document: Callable[[], dict[str, Any]] = dict,
        records: Callable[[], Iterable[list[str | float | None]]] | None = None,
        article: Callable[[], Article] | None = None,
    ) -> None:
        from ctview.output.worded import csv_lines

        for warning in warnings:
            say(f"warning: {warning}")
        remarks, top = self.remarks, self.top
        if self.options.json:
            write_lines([json.dumps(remarks.document(document(), top) if remarks else document())])
        elif self.options.csv:
            write_lines(
                csv_lines(records() if records else remarks.records(top) if remarks else ())
            )
        else:
            lines = None
            if article:
                lines = article().as_markdown() if self.options.markdown else article().as_text()
            write_lines(remarks.lines(lines, top) if remarks else lines or ())
