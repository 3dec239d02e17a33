"""Runs the full-screen app, and ends it cleanly on a signal or a lost terminal."""

from __future__ import annotations

import os
import select
import stat
import sys
from collections.abc import Callable
from threading import Timer
from time import monotonic
from typing import TYPE_CHECKING

from ctview.cli.options import Options
from ctview.cli.terminal import ProgressLine, screen_and_keyboard
from ctview.load.progress import Progress
from ctview.load.task import LoadTask
from ctview.model.collector import collector_paused
from ctview.model.display import share
from ctview.model.profile import Profile
from ctview.record.feed import Feed
from ctview.tui.signals import ENDING_SIGNALS, FATAL_SIGNALS, set_handler

if TYPE_CHECKING:
    from ctview.tui.tabs.comparison import Comparison

_PATIENCE = 0.25  # seconds that a load may take before its progress is shown
_GRACE = 2  # seconds that the app gets to close after a signal


def browse(
    load: Callable[[Progress, int], Profile],
    options: Options,
    comparison: Callable[[], Comparison] | None = None,
    choose_rows: Callable[[Profile], Profile] | None = None,
) -> None:
    """Runs the full-screen app on the profile that `load` returns.

    `load` is passed a descriptor for standard input. The app itself applies --during, --thread and
    --process, so that the user can undo them. The app then calls `choose_rows` to apply --filter.
    For `diff` and `growth`, the app shows the tabs from `comparison()` instead of the profile's own
    tabs.
    """
    stdin = os.dup(0)
    task = LoadTask(lambda progress: load(progress, stdin))
    try:
        # The command that fills a pipe may need the keyboard, as cat, sudo and ssh do.
        wait_for_load(task, lambda: _is_being_written(stdin))
        with screen_and_keyboard():
            run_app(options, task=task, comparison=comparison, choose_rows=choose_rows)
    finally:
        task.stop()


def wait_for_load(task: LoadTask, keep_waiting: Callable[[], bool] = lambda: True) -> None:
    """Waits until a profile has loaded, or `keep_waiting` returns False.

    Meanwhile it shows a progress line, if standard error is a terminal.
    """
    line, quiet_until = ProgressLine(), monotonic() + 4 * _PATIENCE
    try:
        while keep_waiting() and not task.wait(_PATIENCE / 2):
            if sys.stderr.isatty() and monotonic() > quiet_until:
                done = share(task.progress.fraction, 1) if task.progress.fraction else ""
                line.show(f"{done} {task.progress.label}")
    finally:
        line.show("")


def _is_being_written(descriptor: int) -> bool:
    """Returns whether the descriptor is a pipe that some process still has open for writing."""
    hang_up = select.poll()
    hang_up.register(descriptor, select.POLLHUP)
    return stat.S_ISFIFO(os.fstat(descriptor).st_mode) and not hang_up.poll(0)


def run_app(
    options: Options,
    *,
    task: LoadTask | None = None,
    feed: Feed | None = None,
    attach: Callable[[int], Feed] | None = None,
    comparison: Callable[[], Comparison] | None = None,
    choose_rows: Callable[[Profile], Profile] | None = None,
    finish: Callable[[int | None], object] = lambda signal_number: None,
) -> None:
    """Runs the full-screen app on a loading profile, a live process or a comparison.

    Afterwards, `finish` is called with the number of the signal that ended the app, or None. It is
    called even if the app fails to close after a signal.
    """
    for stale in ("COLUMNS", "LINES"):  # Textual would trust these over the terminal
        os.environ.pop(stale, None)
    with collector_paused():
        from ctview.tui.app import CtviewApp
        from ctview.tui.job_control import in_background
        from ctview.tui.workspace import Start

        if task and task.wait(_PATIENCE):
            task.future.result()  # raises for bad input before the screen is drawn
        view = next(iter(options.views), None)
        start = Start(task, feed, options.for_sources(), options.metric, view)
        start.attach = attach or start.attach
        start.choose_rows = choose_rows or start.choose_rows
        start.comparison, start.focus = comparison, options.focus
        start.only_own, start.is_folded = options.own, options.fold_inlined
        app = CtviewApp(start)
    received: list[int] = []

    def leave_without_the_app() -> None:
        try:
            finish(received[0])
        finally:
            os._exit(128 + received[0])

    watchdog = Timer(_GRACE, leave_without_the_app)

    def on_signal(number: int, _: object) -> None:
        if not received:
            received.append(number)
            if in_background():  # the shell has the terminal, and touching it would stop the job
                leave_without_the_app()
            watchdog.start()
            app.exit_soon()

    set_handler(on_signal, FATAL_SIGNALS, even_if_ignored=ENDING_SIGNALS)
    try:
        app.run()
    finally:
        watchdog.cancel()
        finish(next(iter(received), None))
    if app.failure and not received:  # errors are expected after a hangup
        raise app.failure
    if received or app.return_code:
        sys.exit(128 + received[0] if received else os.EX_SOFTWARE)
