"""`ctview report`: prints a profile's tables without opening the full-screen app."""

from typing import Any

import click

from ctview.cli.loading import load_and_print
from ctview.cli.options import (
    INPUT,
    Options,
    finding_sources,
    focusing,
    printing,
    reading,
    saving,
)


@click.command()
@click.argument("paths", nargs=-1, type=INPUT)
@printing
@focusing
@reading
@finding_sources
@saving
def report(paths: tuple[str, ...], **options: Any) -> None:
    """Print a profile's tables as text, JSON, CSV or Markdown.

    \b
    Examples:
      ctview report build/ --view headers --top 10
      ctview report build.log --json -o before.ctv
    """
    load_and_print(paths, Options(**options))
