"""Opens reports: on the screen where there is one, or else as printed tables."""

import os
import sys
from collections.abc import Callable, Sequence

import click

from ctview.cli.narrowing import narrowed
from ctview.cli.options import Options
from ctview.cli.screen import PATIENCE, run_app
from ctview.cli.terminal import is_interactive, say, screen_and_keyboard
from ctview.load.files import load
from ctview.load.progress import Progress
from ctview.load.task import LoadTask
from ctview.model.display import printable, share
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.saving import save
from ctview.record.feed import Feed


def view(paths: Sequence[str], options: Options) -> None:
    if options.prints or not is_interactive():
        report(paths, options)
        return
    with screen_and_keyboard() as stdin:
        task = LoadTask(lambda progress: narrowed(_load(paths, options, progress, stdin), options))
        try:
            run_app(options, task=task)
        finally:
            task.stop()


def _load(paths: Sequence[str], options: Options, progress: Progress, stdin: int = 0) -> Profile:
    output = options.output
    is_report = output and output.is_file() and output.suffix != ".ctv"
    if output and is_report and any(os.path.exists(p) and output.samefile(p) for p in paths):
        raise CtviewError(f"-o {output} would replace that input; choose another name")
    profile = load(paths, options.for_loading(stdin), progress)
    if output:
        progress.update(f"Saving {output}", None)
        save(profile, output)
    return profile


def report(paths: Sequence[str], options: Options) -> None:
    from ctview.cli.printing import print_profile  # the screen needs none of the writers

    print_profile(with_progress(lambda progress: _load(paths, options, progress)), options)


def with_progress(work: Callable[[Progress], Profile]) -> Profile:
    """On a terminal, one line of stderr tells how a long load is going."""
    task = LoadTask(work)
    shown = False
    try:
        while not task.wait(PATIENCE * (1 if shown else 4)):
            if sys.stderr.isatty():
                shown = True
                done = share(task.progress.fraction or 0, 1) if task.progress.fraction else ""
                click.echo(
                    f"\r\x1b[K{done} {printable(task.progress.label)}"[:74], nl=False, err=True
                )
    finally:
        task.stop()
        if shown:
            click.echo("\r\x1b[K", nl=False, err=True)
    return task.future.result()


def last_snapshot(feed: Feed) -> Profile:
    """With every name. Says so, if finding those takes a while."""
    profile = feed.snapshot(patience=2)
    if not feed.is_naming:
        return profile
    say("reading debug information, which takes some seconds for each large source file")
    return feed.snapshot()
