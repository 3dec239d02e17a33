"""`ctview why`: prints who includes a header, and what editing it rebuilds."""

import os
from typing import Any

import click

from ctview.cli.loading import load_profile
from ctview.cli.options import INPUT, Options, reading
from ctview.cli.printing import print_report
from ctview.model.saving import DEFAULT_FILE


@click.command()
@click.argument("header")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=INPUT)
@click.option("--json", is_flag=True, help="Print JSON.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@click.option(
    "--top",
    type=click.IntRange(0),
    metavar="N",
    help="Chains and units to list; 0 for all. Text and Markdown print 20 by default.",
)
@reading
def why(header: str, paths: tuple[str, ...], **given: Any) -> None:
    """Print who includes a header, and what editing it rebuilds.

    HEADER is any ending of its path that no other file has. PATH is a recorded build, by default
    ./ctview.ctv, or a build folder with Clang's traces.

    \b
    Examples:
      ctview why config.h
      ctview why sys/time.h before.ctv
      ctview why '<regex>' build/ --json
    """
    from ctview.analysis.build import why as analysis
    from ctview.output.contents.why import why_report

    options = Options(**given)
    if not paths and not os.path.exists(DEFAULT_FILE):
        raise click.UsageError(
            f"there is no ./{DEFAULT_FILE}; give a PATH, or run `ctview record -- COMMAND` first"
        )
    profile = load_profile(paths or [DEFAULT_FILE], options)
    found = analysis.why(profile, analysis.header_named(profile, header))
    print_report(why_report(profile, found, options.row_limit), options)
