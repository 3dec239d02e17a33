"""Opens a line in the user's editor."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

from ctview.tui.job_control import handling

_TAKE_GOTO = ("code", "codium", "cursor")
_TAKE_SUFFIX = ("subl", "zed", "hx")


def editor_command(path: Path, line: int) -> list[str]:
    words = shlex.split(os.environ.get("EDITOR") or os.environ.get("VISUAL") or "") or ["vi"]
    file = str(path.absolute())  # so that it cannot start with - or +
    name = Path(words[0]).name
    if name in _TAKE_GOTO:
        return [*words, "--goto", f"{file}:{line}"]
    return [*words, f"{file}:{line}"] if name in _TAKE_SUFFIX else [*words, f"+{line}", file]


def run_editor(path: Path, line: int) -> str:
    """Opens the file at a line in the editor. Returns what went wrong, or an empty string."""
    try:
        # The keyboard's signals are for the editor, which would inherit SIG_IGN.
        with handling(lambda *_: None, signal.SIGINT, signal.SIGQUIT):
            subprocess.run(editor_command(path, line), check=False)
    except (OSError, ValueError) as error:
        return f"The editor did not start ({error}). Set $EDITOR."
    return ""
