"""Shows the profile of some files: on the screen where there is one, or else in print."""

import os
from collections.abc import Sequence

import click

from ctview.cli.loading import refuse_to_replace, with_progress
from ctview.cli.narrowing import narrowed
from ctview.cli.options import Options
from ctview.cli.screen import browse
from ctview.cli.terminal import is_interactive
from ctview.load.files import load
from ctview.load.inputs import STDIN
from ctview.load.progress import Progress
from ctview.load.wrong_file_hints import WAYS_ONWARD
from ctview.model.profile import Profile
from ctview.model.saving import save


def browse_or_print(paths: Sequence[str], options: Options) -> None:
    """Opens the files on the screen, unless there is none or the options ask for a format."""
    paths = _or_stdin(paths)
    if options.prints or not is_interactive():
        load_and_print(paths, options)
        return
    # The screen keeps the whole profile, so that it can be saved and its focus changed.
    names = Options(views=options.views, metric=options.metric)
    rows = Options(pattern=options.pattern)
    browse(
        lambda progress, stdin: narrowed(_load(paths, options, progress, stdin), names),
        options,
        choose_rows=lambda profile: narrowed(profile, rows),
    )


def load_and_print(paths: Sequence[str], options: Options) -> None:
    """Prints the files' profile, and saves it too if the options name an output."""
    from ctview.cli.printing import print_profile  # the screen needs none of the writers

    paths = _or_stdin(paths)
    print_profile(with_progress(lambda progress: _load(paths, options, progress)), options)


def _or_stdin(paths: Sequence[str]) -> Sequence[str]:
    if not paths and os.isatty(0):
        problem = "name a file or folder, pipe a report in, or give - to paste one"
        raise click.UsageError("\n  ".join([problem, *WAYS_ONWARD]))
    return paths or [STDIN]


def _load(paths: Sequence[str], options: Options, progress: Progress, stdin: int = 0) -> Profile:
    output = options.output
    if output and output.suffix != ".ctv":
        refuse_to_replace(paths, output)
    profile = load(paths, options.for_loading(stdin), progress)
    if output:
        progress.update(f"Saving {output}", None)
        save(profile, output)
    return profile
