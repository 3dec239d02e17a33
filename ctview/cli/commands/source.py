"""The command `source`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ctview.cli.loading import with_progress
from ctview.cli.narrowing import narrowed
from ctview.cli.options import Options, finding_sources, reading
from ctview.cli.printing import write_lines
from ctview.cli.terminal import warn
from ctview.load.files import load
from ctview.model.profile import Profile
from ctview.source.lookup.finder import SourceFinder


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.argument(
    "reports", nargs=-1, metavar="[REPORT]...", type=click.Path(allow_dash=True, readable=False)
)
@click.option("--json", is_flag=True, help="Print JSON.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@click.option("--metric", metavar="NAME", help="Show costs in this metric.")
@reading
@finding_sources
def source(file: Path, reports: tuple[str, ...], **given: Any) -> None:
    """Print a source file with its costs and remarks.

    With --binary, a program or object file built with -g, it marks the statements that have no
    machine code and reports the loops that were optimized away.

    \b
    Examples:
      ctview source loop.c perf.txt remarks.txt
      ctview source bench.f90 --binary bench.o
    """
    from ctview.analysis.annotate.file import annotate
    from ctview.output.annotated import as_json, as_markdown, as_text

    options, profile = Options(**given), Profile()
    if reports:
        profile = with_progress(lambda progress: load(reports, options.for_loading(), progress))
    profile = narrowed(profile, options)
    finder = SourceFinder(options.for_sources(), [str(file), *profile.inputs])
    annotation = annotate(file, profile, finder)
    for warning in annotation.warnings:
        warn(warning)
    render = as_json if options.json else as_markdown if options.markdown else as_text
    write_lines(render(annotation, options.metric or profile.metric))
