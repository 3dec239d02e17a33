"""Turns a failure into a message and an exit status. Status 1 is kept for an exceeded budget."""

import os
import traceback

import click

from ctview.cli.streams import ReaderGone
from ctview.cli.terminal import say
from ctview.load.files import NothingLoaded
from ctview.load.wrong_file_hints import WAYS_ONWARD, is_dead_end
from ctview.model.display import printable
from ctview.model.errors import CtviewError


def status_of(error: BaseException) -> int:
    """Tells the user what went wrong, and returns the status to exit with."""
    if isinstance(error, click.Abort) and error.__cause__:
        error = error.__cause__  # click takes any EOFError for the user's
    if isinstance(error, ReaderGone):
        return 0
    if isinstance(error, click.Abort | KeyboardInterrupt):
        return 130
    if isinstance(error, click.ClickException):
        error.show()
    elif isinstance(error, CtviewError):
        problems = error.args if isinstance(error, NothingLoaded) else [str(error)]
        for problem in problems:
            say(problem)
        if any(map(is_dead_end, problems)):
            click.echo("\n".join(f"  {way}" for way in WAYS_ONWARD), err=True)
    elif isinstance(error, MemoryError) or _found_no_room(error):
        traceback.clear_frames(error.__traceback__)  # they hold what filled it
        say("out of memory; open fewer or smaller inputs, or raise the limit (ulimit -d, -v)")
    elif isinstance(error, OSError):
        say(
            f"{error.filename}: {error.strerror}"
            if error.filename
            else error.strerror or str(error)
        )
    elif str(error) == "can't start new thread":
        say("cannot start a thread; raise the limit on memory or processes (ulimit -d, -v, -u)")
    else:
        for line in "".join(traceback.format_exception(error)).splitlines():
            click.echo(printable(line), err=True)  # it may quote the input
        say("this is a bug in ctview")
        return os.EX_SOFTWARE
    return 2


def _found_no_room(error: BaseException) -> bool:
    return isinstance(error, ImportError) and "failed to map segment" in str(error)
