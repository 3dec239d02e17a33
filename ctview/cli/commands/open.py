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


@click.command()
@click.argument("paths", nargs=-1, type=INPUT)
@printing
@focusing
@reading
@finding_sources
@saving
@watching
def open(paths: tuple[str, ...], **options: Any) -> None:
    """Browse files, folders, a pipe or a PID. This is the default command.

    \b
    Examples:
      ctview build/
      ctview perf.txt remarks.txt --source src
      ctview 4242
    """
    word = paths[0] if len(paths) == 1 else ""
    if word.isascii() and word.isdecimal() and not os.path.lexists(word):
        from ctview.cli.commands.attach import watch

        watch(word, Options(**options))
    else:
        browse_or_print(paths, Options(**options))
