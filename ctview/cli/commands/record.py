"""`ctview record`: runs a build or a program, profiles it, and saves the profile."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ctview.cli.options import Options, finding_sources, printing, saving
from ctview.cli.printing import print_profile
from ctview.cli.screen import run_app
from ctview.cli.shell_completion import command_line
from ctview.cli.terminal import ProgressLine, confirm, is_interactive, say, screen_and_keyboard
from ctview.model.errors import CtviewError
from ctview.model.saving import DEFAULT_FILE
from ctview.tui.signals import ENDING_OR_QUIT, FATAL_SIGNALS, set_handler

if TYPE_CHECKING:
    from ctview.record.command_session import Recording
    from ctview.record.outputs import Saver

_SUMMARY_ROWS = 5


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument(
    "command",
    nargs=-1,
    required=True,
    metavar="-- COMMAND...",
    shell_complete=command_line,
)
@saving
@click.option(
    "--compile-commands",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Also write a compilation database (compile_commands.json) to FILE.",
)
@click.option(
    "--as-program",
    is_flag=True,
    help="Profile COMMAND's run time. Do not treat it as a build, even if it runs compilers.",
)
@click.option("--no-lines", is_flag=True, help="Do not sample a program's source lines.")
@click.option(
    "--pause/--no-pause",
    "may_pause",
    default=None,
    help="Allow or forbid sampling by briefly stopping the program. By default, ask on a terminal.",
)
@click.option(
    "--no-traces",
    is_flag=True,
    help="Record only each Clang compile's total cost, without the details of -ftime-trace.",
)
@click.option(
    "--trace-during/--trace-after",
    default=None,
    help="--trace-during always adds Clang's -ftime-trace to the build itself. --trace-after "
    "never does, and gets the traces by compiling again after the build.",
)
@click.option(
    "--no-includes", is_flag=True, help="Do not run the preprocessor to get the include graph."
)
@printing
@finding_sources
def record(
    command: tuple[str, ...],
    as_program: bool,
    may_pause: bool | None,
    no_traces: bool,
    trace_during: bool | None,
    no_includes: bool,
    **given: Any,
) -> None:
    """Run a build or a program, and profile it.

    Saves to ./ctview.ctv unless -o says otherwise, and exits with the command's status. An earlier
    profile is kept as ctview.ctv.old.

    \b
    Examples:
      ctview record -- make -j8
      ctview record --compile-commands compile_commands.json -- make -j8
      ctview record -o run.ctv -- ./a.out
    """
    from ctview.live import procfs
    from ctview.live.build.launch import CannotStart, become
    from ctview.record import start
    from ctview.record.outputs import check_outputs
    from ctview.tui.job_control import in_background

    given["output"] = given["output"] or Path(DEFAULT_FILE)
    options = Options(**given)
    check_outputs(options.output, options.compile_commands)
    on_screen = is_interactive() and not options.prints and not in_background()
    if may_pause is None and on_screen and not options.no_lines:
        may_pause = _asks_to_pause(command)
    begin = partial(
        start.record,
        command,
        sample_lines=not options.no_lines,
        pause=bool(may_pause),
        as_program=as_program,
        trace_clang=not no_traces,
        trace_during=trace_during,
        read_includes=not no_includes,
        log_jobs=bool(options.compile_commands),
    )
    try:
        if os.path.isdir("/proc/1") and not procfs.is_own_namespace():
            say(
                "warning: the command runs unrecorded (no profile is made), because "
                f"{procfs.FOREIGN_NAMESPACE}"
            )
            become(command)
        sys.exit(
            _record_on_screen(begin, options) if on_screen else _record_and_print(begin, options)
        )
    except CannotStart as error:
        say(str(error))
        sys.exit(error.status)


def _asks_to_pause(command: Sequence[str]) -> bool:
    """Asks the user whether ctview may sample the command by pausing it, and returns the answer.

    The user is asked only if pausing is the only way to sample source lines. Otherwise this returns
    False.
    """
    from ctview.live.pause.consent import PAUSE_RISKS, why_pauses_are_needed

    if not (cause := why_pauses_are_needed(command)):
        return False
    return confirm(
        f"perf events are not permitted: {cause}.",
        f"ctview can sample by pausing the program instead. {PAUSE_RISKS}",
        question="Pause it?",
    )


def _record_and_print(start: Callable[..., Recording], options: Options) -> int:
    savers: list[Saver] = []

    def start_with_saver(**settings: Any) -> Recording:
        recording = start(**settings)
        savers.append(_saver_of(recording, options))
        return recording

    with record_without_screen(start_with_saver, stdout=2 if options.prints else 1) as recording:
        is_saved = _wait_until_saved(recording, savers[0])
        profile = savers[0].profile or recording.snapshot()
    try:
        if options.prints:
            print_profile(profile, options)
        else:
            with redirect_stdout(sys.stderr):
                top = _SUMMARY_ROWS if options.top is None else options.top
                print_profile(profile, replace(options, top=top))
        if is_saved and not options.prints:
            _print_saved_path(recording, options)
    except (CtviewError, OSError) as error:
        say(str(error))
        return recording.returncode or 2
    return _status(recording, is_saved)


def _status(recording: Recording, is_saved: bool) -> int:
    from ctview.live.build.launch import end_as_interrupted

    if recording.signal_number == signal.SIGINT:
        end_as_interrupted()
    return recording.returncode or (0 if is_saved else 2)


@contextmanager
def record_without_screen(start: Callable[..., Recording], stdout: int) -> Iterator[Recording]:
    """Runs and records a command without the full-screen app, and yields the finished recording.

    `start` launches the command. The command's output goes to the descriptor `stdout`. Until the
    command exits, ctview relays signals to it. After that, ctview blocks those signals until the
    `with` block ends.
    """
    from ctview.live.build.signals import Relay

    relay, line = Relay(), ProgressLine()
    try:
        recording = start(
            capture=False,
            stdout=stdout,
            signal_mask=relay.inherited_mask,
            while_held=relay.note_start,
        )

        def is_over() -> bool:
            line.show(recording.activity and f"{recording.activity} (Ctrl-C skips this)")
            return recording.wait_for_exit(0.1)

        relay.run(is_over, recording.signal_command, recording.hurry)
        line.show("")
        yield recording
    finally:
        relay.close()


def _record_on_screen(start: Callable[..., Recording], options: Options) -> int:
    from ctview.tui.hand_over import pass_typed_ahead

    # Until the app has its own handlers, a signal must not leave the build running unseen.
    set_handler(lambda number, _: sys.exit(128 + number), FATAL_SIGNALS)
    recording = start(capture=True)
    shutdown = _Shutdown(recording, options)
    try:
        with screen_and_keyboard():
            pass_typed_ahead(recording.child)
            run_app(options, feed=recording, finish=shutdown.finish)
    except SystemExit as leaving:
        is_signal = isinstance(leaving.code, int) and leaving.code - 128 in FATAL_SIGNALS
        shutdown.finish(int(leaving.code or 0) - 128 if is_signal else None)
        if not is_signal:
            raise
    finally:
        shutdown.finish(None)
    return recording.returncode or (0 if shutdown.is_saved else 2)


class _Shutdown:
    """Completes a recording after the full-screen app has closed.

    `finish` waits for the recorded command to exit, and then saves the profile. Any thread may call
    `finish`, but only the first call does this work.
    """

    def __init__(self, recording: Recording, options: Options) -> None:
        self._recording, self._options = recording, options
        self._saver = _saver_of(recording, options)
        self._lock, self._is_done = threading.Lock(), False
        self.is_saved = self._is_printing = False

    def finish(self, signal_number: int | None) -> None:
        from ctview.tui.hand_over import CTRL_C, pass_keys

        recording, child = self._recording, self._recording.child
        if threading.current_thread() is threading.main_thread():
            set_handler(self._on_signal, FATAL_SIGNALS)
        with self._lock:
            if self._is_done:
                return
            self._is_done = True
            if signal_number == signal.SIGINT:
                recording.interrupt()
            elif signal_number:
                self._forward(signal_number)
            if not recording.wait_for_exit(0.2):
                notice = "ctview: waiting for the command to exit; Ctrl-C stops it"
                child.show_output("" if child.has_ended else notice)
                # the command may ask for input
                while not signal_number and pass_keys(child, CTRL_C):
                    recording.interrupt()
            recording.wait_for_status()
            self._is_printing = True
            child.finish_output()
            self._is_printing = False
            self.is_saved = _wait_until_saved(recording, self._saver)
            if self.is_saved:
                _print_saved_path(recording, self._options)

    def _on_signal(self, number: int, _: object) -> None:
        if number == signal.SIGINT and self._is_printing:
            self._recording.child.discard_output()
        elif number == signal.SIGINT:
            self._recording.interrupt()
        elif number != signal.SIGHUP or not self._is_done:  # shell and kernel each send a SIGHUP
            self._forward(number)

    def _forward(self, number: int) -> None:
        """Ends the recorded command, after ctview itself received the fatal signal `number`.

        SIGINT, SIGTERM, SIGHUP and SIGQUIT are forwarded unchanged. Any other signal is replaced by
        SIGTERM, because the command might survive it. For example, dd survives SIGUSR1.
        """
        self._recording.signal_all(number if number in ENDING_OR_QUIT else signal.SIGTERM)


def _saver_of(recording: Recording, options: Options) -> Saver:
    from ctview.record.outputs import Saver

    return Saver(recording, options.output or Path(DEFAULT_FILE), options.compile_commands)


def _wait_until_saved(recording: Recording, saver: Saver) -> bool:
    """Waits for the recording's files to be saved, and shows progress. Returns False on failure."""
    line = ProgressLine()
    while not saver.wait(0.1):
        line.show(
            recording.activity or ("reading debug information" if saver.is_symbolizing else "")
        )
    line.show("")
    if saver.problem:
        say(saver.problem)
    return not saver.problem


def _print_saved_path(recording: Recording, options: Options) -> None:
    say(f"{recording.status}; open the profile with: ctview {options.output}")
