"""Waits for a profile, and tells the user why that takes a while."""

import sys
from collections.abc import Callable

import click

from ctview.cli.screen import PATIENCE
from ctview.cli.terminal import say
from ctview.load.progress import Progress
from ctview.load.task import LoadTask
from ctview.model.display import printable, share
from ctview.model.profile import Profile
from ctview.record.feed import Feed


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
