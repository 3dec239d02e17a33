"""`ctview source`: prints a source file with its costs and remarks."""

from pathlib import Path
from typing import Any

import click

from ctview.cli.loading import load_profile
from ctview.cli.narrowing import narrowed
from ctview.cli.options import INPUT, Options, finding_sources, json_or_markdown, reading
from ctview.cli.printing import print_report
from ctview.model.profile import Profile
from ctview.source.lookup.finder import SourceFinder


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.argument("reports", nargs=-1, metavar="[REPORT]...", type=INPUT)
@json_or_markdown
@click.option("--metric", metavar="NAME", help="Show costs in this metric.")
@reading
@finding_sources
def source(file: Path, reports: tuple[str, ...], **given: Any) -> None:
    """Print a source file with line costs and optimization remarks.

    The costs and remarks come from the REPORT files. With --binary, a program or object file
    built with -g, it also marks the statements that have no machine code, and reports the loops
    that were optimized away.

    \b
    Examples:
      ctview source loop.c perf.txt remarks.txt
      ctview source bench.f90 --binary bench.o
    """
    from ctview.analysis.annotate.file import annotate
    from ctview.output.contents.source import source_report

    options = Options(**given)
    profile = narrowed(load_profile(reports, options) if reports else Profile(), options)
    finder = SourceFinder(options.for_sources(), [str(file), *profile.inputs])
    annotation = annotate(file, profile, finder)
    print_report(source_report(annotation, options.metric or profile.metric), options)
