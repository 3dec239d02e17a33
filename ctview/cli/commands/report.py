"""Opens reports: on the screen where there is one, or else as printed tables."""

import os
from collections.abc import Sequence

from ctview.cli.loading import with_progress
from ctview.cli.narrowing import narrowed
from ctview.cli.options import Options
from ctview.cli.screen import run_app
from ctview.cli.terminal import is_interactive, screen_and_keyboard
from ctview.load.files import load
from ctview.load.progress import Progress
from ctview.load.task import LoadTask
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.saving import save


def view(paths: Sequence[str], options: Options) -> None:
    if options.prints or not is_interactive():
        report(paths, options)
        return
    with screen_and_keyboard() as stdin:
        task = LoadTask(lambda progress: narrowed(_load(paths, options, progress, stdin), options))
        try:
            run_app(options, task=task)
        finally:
            task.stop()


def _load(paths: Sequence[str], options: Options, progress: Progress, stdin: int = 0) -> Profile:
    output = options.output
    is_report = output and output.is_file() and output.suffix != ".ctv"
    if output and is_report and any(os.path.exists(p) and output.samefile(p) for p in paths):
        raise CtviewError(f"-o {output} would replace that input; choose another name")
    profile = load(paths, options.for_loading(stdin), progress)
    if output:
        progress.update(f"Saving {output}", None)
        save(profile, output)
    return profile


def report(paths: Sequence[str], options: Options) -> None:
    from ctview.cli.printing import print_profile  # the screen needs none of the writers

    print_profile(with_progress(lambda progress: _load(paths, options, progress)), options)
