"""Shares the terminal with the shell and the editor, as on Ctrl-Z and `fg`."""

import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

from ctview.tui.signals import handling

_TAKE_GOTO = ("code", "codium", "cursor")
_TAKE_SUFFIX = ("subl", "zed", "hx")
_KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT)


def in_background() -> bool:
    """Returns whether ctview is a background job: another process group has the terminal."""
    try:
        return os.tcgetpgrp(1) != os.getpgrp()
    except OSError:
        return False


def stop_job() -> None:
    """Suspends ctview's process group, as Ctrl-Z does, and returns when it is continued.

    Textual's own suspend action is not used, because it resumes in a SIGCONT handler that never
    runs if another thread receives the signal.
    """
    numbers = (signal.SIGTSTP, signal.SIGCONT)
    with handling(signal.SIG_DFL, numbers, even_if_ignored=numbers):
        os.killpg(0, signal.SIGTSTP)  # the whole pipeline, as the terminal would


def wait_for_foreground() -> None:
    """Waits until ctview is the terminal's foreground job.

    This is needed after a suspension, because `bg` and `kill %1` continue ctview in the background.
    """
    while in_background():
        time.sleep(0.2)  # lets a signal that another thread received be handled
        if in_background():
            signal.raise_signal(signal.SIGSTOP)


def editor_command(path: Path, line: int) -> list[str]:
    words = shlex.split(os.environ.get("EDITOR") or os.environ.get("VISUAL") or "") or ["vi"]
    file = str(path.absolute())  # so that it cannot start with - or +
    name = Path(words[0]).name
    if name in _TAKE_GOTO:
        return [*words, "--goto", f"{file}:{line}"]
    return [*words, f"{file}:{line}"] if name in _TAKE_SUFFIX else [*words, f"+{line}", file]


def run_editor(path: Path, line: int) -> str:
    """Opens the file at a line in the user's editor. Returns an error message, or ""."""
    try:
        # Ctrl-C is for the editor. Use a handler, because the editor would inherit SIG_IGN.
        with handling(lambda *_: None, _KEYBOARD_SIGNALS, even_if_ignored=_KEYBOARD_SIGNALS):
            subprocess.run(editor_command(path, line), check=False)
    except (OSError, ValueError) as error:
        return f"The editor did not start ({error}). Set $EDITOR."
    return ""
