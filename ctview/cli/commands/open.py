"""`ctview open`, the default command: shows files, a pipe or a process."""

import os
from typing import Any

import click

from ctview.cli.loading import browse_or_print
from ctview.cli.options import (
    INPUT,
    Options,
    finding_sources,
    focusing,
    printing,
    reading,
    saving,
    watching,
)
from ctview.load.inputs import STDIN


@click.command()
@click.argument("paths", nargs=-1, type=INPUT)
@printing
@focusing
@reading
@finding_sources
@saving
@watching
def open(paths: tuple[str, ...], **options: Any) -> None:
    """Browse reports, or watch a process (the default command).

    PATHS are report files, saved profiles or build folders; - is standard input. An argument that
    is not a file is taken as a PID, or as the exact name of a running process.

    \b
    Examples:
      ctview build/
      ctview perf.txt remarks.txt --source src
      ctview 4242
      ctview postgres
    """
    chosen = Options(**options)
    if len(paths) == 1 and (pid := _pid_of(paths[0], chosen)):
        from ctview.cli.commands.attach import watch

        watch(pid, chosen)
    else:
        browse_or_print(paths, chosen)


def _pid_of(word: str, options: Options) -> str | None:
    """Returns the PID that an argument names, or None if the argument should be read as a file."""
    if word in ("", STDIN) or os.path.lexists(word):
        return None
    if word.isascii() and word.isdecimal():
        return word
    if options.format:
        return None
    from ctview.live.processes import process_named  # psutil

    pid = process_named(word)
    return None if pid is None else str(pid)
