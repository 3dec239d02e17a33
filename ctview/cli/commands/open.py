"""`ctview open`, the default command: shows files, a pipe or a process."""

import os
from typing import Any

import click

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
from ctview.cli.showing import browse_or_print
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
    """Browse files, folders, a pipe or a process. This is the default command.

    A word that names no file is taken as a PID, or as the exact name of a running process.

    \b
    Examples:
      ctview build/
      ctview perf.txt remarks.txt --source src
      ctview 4242
      ctview postgres
    """
    chosen = Options(**options)
    if len(paths) == 1 and (pid := _process_meant(paths[0], chosen)):
        from ctview.cli.commands.attach import watch

        watch(pid, chosen)
    else:
        browse_or_print(paths, chosen)


def _process_meant(word: str, options: Options) -> str | None:
    """Returns the PID that a word stands for, unless it is to be read as a file."""
    if word in ("", STDIN) or os.path.lexists(word):
        return None
    if word.isascii() and word.isdecimal():
        return word
    if options.format:
        return None
    from ctview.live.processes import process_named  # psutil

    pid = process_named(word)
    return None if pid is None else str(pid)
