"""`ctview why`: prints who includes a header, and what editing it rebuilds."""

import os
from contextlib import suppress
from typing import Any

import click

from ctview.cli.loading import load_profile, with_progress
from ctview.cli.options import INPUT, Options, json_or_markdown, reading, top_option
from ctview.cli.printing import print_report
from ctview.load.files import NothingLoaded, load
from ctview.load.progress import Progress
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.saving import DEFAULT_FILE


@click.command()
@click.argument("header")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=INPUT)
@json_or_markdown
@top_option(
    "How many include chains and translation units to list; 0 for all. Text and Markdown print 20 "
    "by default."
)
@reading
def why(header: str, paths: tuple[str, ...], **given: Any) -> None:
    """Print who includes a header, and what editing it rebuilds.

    HEADER is the header's file name, or as much of the end of its path as makes it unique. PATH is
    a recorded build, by default ./ctview.ctv, or a build folder that has dependency (.d) files or
    Clang's -ftime-trace files.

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
    profile = _with_includes(paths or (DEFAULT_FILE,), options)
    result = analysis.why(profile, analysis.header_named(profile, header))
    print_report(why_report(profile, result, options.row_limit), options)


def _with_includes(paths: tuple[str, ...], options: Options) -> Profile:
    """Loads a profile for `ctview why`, with an include graph if one can be found.

    If the paths are build folders whose reports have no include graph, the graph is read from the
    compiler's dependency (.d) files.
    """
    if not all(map(os.path.isdir, paths)):
        return load_profile(paths, options)
    from ctview.load.includes.built_folder import read_built_folders

    def work(progress: Progress) -> Profile:
        reports = None
        with suppress(NothingLoaded):
            reports = load(paths, options.for_loading(), progress)
        if reports and reports.includes:
            return reports
        if profile := read_built_folders(paths, progress) or reports:
            return profile
        raise CtviewError(
            f"{', '.join(paths)}: no dependency files and no -ftime-trace files; build it first "
            "(with plain make, add -MD or -MMD), or run `ctview record -- COMMAND`"
        )

    return with_progress(work)
