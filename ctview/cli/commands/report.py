"""`ctview report`: prints the tables of some files."""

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
)
from ctview.cli.showing import load_and_print


@click.command()
@click.argument("paths", nargs=-1, type=INPUT)
@printing
@focusing
@reading
@finding_sources
@saving
def report(paths: tuple[str, ...], **options: Any) -> None:
    """Print the tables as text, JSON, CSV or Markdown.

    \b
    Examples:
      ctview report build/ --view headers --top 10
      ctview report build.log --json -o before.ctv
    """
    load_and_print(paths, Options(**options))
