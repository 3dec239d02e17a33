"""Loads a profile from files, with a progress line, and then browses or prints it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from ctview.cli.narrowing import narrowed
from ctview.cli.options import Options
from ctview.cli.screen import browse, wait_for_load
from ctview.cli.terminal import is_interactive
from ctview.load.files import load
from ctview.load.inputs import STDIN
from ctview.load.progress import Progress
from ctview.load.task import LoadTask
from ctview.load.wrong_file_hints import WAYS_ONWARD
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.saving import save


def load_profile(paths: Sequence[str], options: Options) -> Profile:
    """Reads files and folders into one profile, and shows the progress."""
    return with_progress(lambda progress: load(paths, options.for_loading(), progress))


def refuse_to_replace(paths: Sequence[str], output: Path) -> None:
    """Raises an error if writing `output` would overwrite one of the inputs."""
    if output.is_file() and any(os.path.exists(path) and output.samefile(path) for path in paths):
        raise CtviewError(f"-o {output} would replace that input; choose another name")


def with_progress(work: Callable[[Progress], Profile]) -> Profile:
    """Runs `work` on a thread and returns its profile. A terminal shows a progress line."""
    task = LoadTask(work)
    try:
        wait_for_load(task)
    finally:
        task.stop()
    return task.future.result()


def browse_or_print(paths: Sequence[str], options: Options) -> None:
    """Opens the files in the full-screen app, or prints their report.

    The report is printed if there is no terminal, or if an option such as --json chooses a format.
    """
    paths = _or_stdin(paths)
    if options.prints or not is_interactive():
        load_and_print(paths, options)
        return
    # The app keeps the whole profile, so that the user can save it or change the time range.
    names = Options(views=options.views, metric=options.metric)
    rows = Options(pattern=options.pattern)
    browse(
        lambda progress, stdin: narrowed(_load(paths, options, progress, stdin), names),
        options,
        choose_rows=lambda profile: narrowed(profile, rows),
    )


def load_and_print(paths: Sequence[str], options: Options) -> None:
    """Prints the files' profile, and saves it too if the options name an output."""
    from ctview.cli.printing import print_profile  # lazy: the app does not need it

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
