"""Gets a profile from files or a process, and tells the user if that takes a while."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ctview.cli.options import Options
from ctview.cli.screen import wait_in_the_open
from ctview.cli.terminal import say
from ctview.load.files import load
from ctview.load.progress import Progress
from ctview.load.task import LoadTask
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
    try:
        wait_in_the_open(task)
    finally:
        task.stop()
    return task.future.result()


def last_snapshot(feed: Feed) -> Profile:
    """Returns a feed's profile once its addresses have names. Says so if that takes a while."""
    profile = feed.snapshot(patience=2)
    if not feed.is_naming:
        return profile
    say("reading debug information")
    return feed.snapshot()
