"""Opens reports: on the screen where there is one, or else as printed tables."""

import sys
from collections.abc import Sequence

import click

from ctview.cli.options import Options
from ctview.cli.printing import narrowed, print_profile
from ctview.cli.startup import collector_paused
from ctview.cli.terminal import is_interactive, screen_and_keyboard
from ctview.load.files import load
from ctview.load.task import LoadTask
from ctview.model.display import printable, share

_PATIENCE = 0.25  # seconds that a load may take before its progress is shown


def view(paths: Sequence[str], options: Options) -> None:
    if options.prints or not is_interactive():
        report(paths, options)
        return
    with screen_and_keyboard() as stdin:
        loading = options.for_loading(stdin)
        task = LoadTask(lambda progress: narrowed(load(paths, loading, progress), options))
        try:
            with collector_paused():
                from ctview.tui.app import CtviewApp

                if task.wait(_PATIENCE):
                    task.future.result()  # bad input is told without a flash of the screen
                first_view = options.views[0] if options.views else None
                app = CtviewApp(task, options.for_sources(), options.metric, first_view)
            app.run()
        finally:
            task.stop()
    if app.failure:
        raise app.failure
    sys.exit(app.return_code)


def report(paths: Sequence[str], options: Options) -> None:
    task = LoadTask(lambda progress: load(paths, options.for_loading(), progress))
    shown = False
    try:
        while not task.wait(_PATIENCE * (1 if shown else 4)):
            if sys.stderr.isatty():
                shown = True
                done = share(task.progress.fraction or 0, 1) if task.progress.fraction else ""
                click.echo(
                    f"\r\x1b[K{done} {printable(task.progress.label)}"[:74], nl=False, err=True
                )
    finally:
        task.stop()
        if shown:
            click.echo("\r\x1b[K", nl=False, err=True)
    print_profile(task.future.result(), options)
