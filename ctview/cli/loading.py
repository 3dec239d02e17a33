"""Gets a profile from files or a process, and tells the user if that takes a while."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from ctview.cli.options import Options
from ctview.cli.screen import PATIENCE
from ctview.cli.terminal import say
from ctview.load.files import load
from ctview.load.progress import Progress
from ctview.load.task import LoadTask
from ctview.model.display import printable, share
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.record.feed import Feed


def load_profile(paths: Sequence[str], options: Options) -> Profile:
    """Reads files and folders into one profile, and shows the progress."""
    return with_progress(lambda progress: load(paths, options.for_loading(), progress))


def refuse_to_replace(paths: Sequence[str], output: Path) -> None:
    """Raises an error if writing `output` would overwrite one of the inputs."""
    if output.is_file() and any(os.path.exists(path) and output.samefile(path) for path in paths):
        raise CtviewError(f"-o {output} would replace that input; choose another name")


def with_progress(work: Callable[[Progress], Profile]) -> Profile:
    """Returns what `work` loads. On a terminal, one line of stderr shows how far it has come."""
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
    """Returns a feed's profile once its addresses have names. Says so if that takes a while."""
    profile = feed.snapshot(patience=2)
    if not feed.is_naming:
        return profile
    say("reading debug information, which takes some seconds for each large source file")
    return feed.snapshot()
