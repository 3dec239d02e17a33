"""Runs the full-screen app, and ends it cleanly on a signal or a lost terminal."""

from __future__ import annotations

import os
import select
import signal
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

if TYPE_CHECKING:
    from types import FrameType

    from ctview.tui.tabs.comparison import Study

PATIENCE = 0.25  # seconds that a load may take before its progress is shown
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Every signal that ends a process and can be put off; a fault such as SIGSEGV cannot.
_OTHERS = "QUIT ABRT USR1 USR2 ALRM VTALRM PROF XCPU" + " IO PWR STKFLT" * (sys.platform == "linux")
FATAL_SIGNALS = (
    *ENDING_SIGNALS,
    *(getattr(signal, f"SIG{name}") for name in _OTHERS.split()),
    *range(getattr(signal, "SIGRTMIN", signal.NSIG), signal.NSIG),
)
_GRACE = 2  # seconds that the app gets to close after a signal


def browse(
    load: Callable[[Progress, int], Profile],
    options: Options,
    study: Callable[[], Study] | None = None,
    choose_rows: Callable[[Profile], Profile] | None = None,
) -> None:
    """Runs the app on the profile that `load` returns. It gets the descriptor of standard input.

    The app applies the options' focus, so that the user can widen it, and then `choose_rows`.
    """
    stdin = os.dup(0)
    task = LoadTask(lambda progress: load(progress, stdin))
    try:
        # The command that fills a pipe may need the keyboard, as cat, sudo and ssh do.
        wait_in_the_open(task, lambda: _is_being_written(stdin))
        with screen_and_keyboard():
            run_app(options, task=task, study=study, choose_rows=choose_rows)
    finally:
        task.stop()


def wait_in_the_open(task: LoadTask, goes_on: Callable[[], bool] = lambda: True) -> None:
    """Waits for a load without the screen. On a terminal, one line shows how far it has come."""
    line, quiet_until = ProgressLine(), monotonic() + 4 * PATIENCE
    try:
        while goes_on() and not task.wait(PATIENCE / 2):
            if sys.stderr.isatty() and monotonic() > quiet_until:
                done = share(task.progress.fraction, 1) if task.progress.fraction else ""
                line.show(f"{done} {task.progress.label}")
    finally:
        line.show("")


def _is_being_written(descriptor: int) -> bool:
    """Says whether this is a pipe that still has a writer."""
    hang_up = select.poll()
    hang_up.register(descriptor, select.POLLHUP)
    return stat.S_ISFIFO(os.fstat(descriptor).st_mode) and not hang_up.poll(0)


def run_app(
    options: Options,
    *,
    task: LoadTask | None = None,
    feed: Feed | None = None,
    attach: Callable[[int], Feed] | None = None,
    study: Callable[[], Study] | None = None,
    choose_rows: Callable[[Profile], Profile] | None = None,
    finish: Callable[[int | None], object] = lambda signal_number: None,
) -> None:
    """Runs the app on a load, a feed or a comparison until it closes.

    `finish` is then called with the signal that ended it, if any, even if the app cannot close.
    """
    for stale in ("COLUMNS", "LINES"):  # Textual would trust these over the terminal
        os.environ.pop(stale, None)
    with collector_paused():
        from ctview.tui.app import CtviewApp
        from ctview.tui.job_control import in_background
        from ctview.tui.workspace import Start

        if task and task.wait(PATIENCE):
            task.future.result()  # bad input is told without a flash of the screen
        start = Start(
            task, feed, options.for_sources(), options.metric, next(iter(options.views), None)
        )
        start.attach = attach or start.attach
        start.choose_rows = choose_rows or start.choose_rows
        start.study, start.focus = study, options.focus
        start.only_own, start.is_folded = options.own, options.fold_inlined
        app = CtviewApp(start)
    received: list[int] = []

    def leave_without_the_app() -> None:
        try:
            finish(received[0])
        finally:
            os._exit(128 + received[0])

    watchdog = Timer(_GRACE, leave_without_the_app)

    def on_signal(number: int, frame: FrameType | None) -> None:
        if not received:
            received.append(number)
            if in_background():  # the shell has the terminal, and touching it would stop the job
                leave_without_the_app()
            watchdog.start()
            app.exit_soon()

    for number in FATAL_SIGNALS:
        if number in ENDING_SIGNALS or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, on_signal)
    try:
        app.run()
    finally:
        watchdog.cancel()
        finish(next(iter(received), None))
    if app.failure and not received:  # a terminal that hung up makes for errors
        raise app.failure
    if received or app.return_code:
        sys.exit(128 + received[0] if received else os.EX_SOFTWARE)
