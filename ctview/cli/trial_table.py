"""Runs the trial builds of `ctview tune` with a progress table, and cancels them on a signal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ctview.cli.terminal import ProgressLine
from ctview.experiment.runner import Runner
from ctview.model.display import quantity
from ctview.model.errors import CtviewError
from ctview.tui.signals import ENDING_SIGNALS, handling
from ctview.tune.project import Project
from ctview.tune.trials import Trials

_Result = TypeVar("_Result")
_REFRESH = 0.25  # seconds


@contextmanager
def run_trials(
    project: Project, budget: float | None, jobs: int | None, work: Callable[[Trials], _Result]
) -> Iterator[tuple[_Result, int | None]]:
    """Runs `work`, which makes the trial builds of `ctview tune`, and shows a progress table.

    Yields a pair: the result of `work`, and the number of the signal that cancelled the trials.
    That number is None if they were not cancelled. The trial builds' temporary folder exists until
    the `with` block ends.
    """
    received: list[int] = []
    with ExitStack() as cleanup:
        cleanup.enter_context(handling(lambda number, _: received.append(number), ENDING_SIGNALS))
        try:
            runner = cleanup.enter_context(Runner(jobs))
        except OSError as error:
            raise CtviewError(
                f"cannot make a temporary folder: {error.strerror}; set TMPDIR"
            ) from error
        trials = Trials(project, runner, budget)
        with ThreadPoolExecutor(1) as thread, ExitStack() as showing:
            showing.callback(runner.cancel)
            running = thread.submit(work, trials)
            line, console = ProgressLine(), Console(stderr=True)
            is_drawn = sys.stderr.isatty() and not console.is_dumb_terminal
            live = Live(console=console, auto_refresh=False, transient=True) if is_drawn else None
            if live:
                showing.enter_context(live)
            while not wait([running], _REFRESH).done:
                if received:
                    runner.cancel()
                if live:
                    live.update(_table(trials), refresh=True)
                elif trials.stages:
                    last = trials.stages[-1]
                    line.show(f"{last.remedy} {last.doing}: {last.done} of {last.count}".strip())
        yield running.result(), next(iter(received), None)


def _table(trials: Trials) -> Group:
    spent, budget = (quantity(seconds, "seconds") for seconds in (trials.spent, trials.budget))
    caption = f"Trials have used {spent} of CPU time; the budget is {budget}. Ctrl-C stops."
    table = Table("remedy", "trial", "done", "saves", box=None)
    stages = list(trials.stages)
    for number, stage in enumerate(stages):
        is_last = all(later.remedy != stage.remedy for later in stages[number + 1 :])
        saves = trials.saving_so_far(stage.remedy) if is_last else ""
        table.add_row(*map(Text, (stage.remedy, stage.doing, f"{stage.done}/{stage.count}", saves)))
    return Group(table, Text(f" {caption}"))
