"""Asks the user's debuginfod servers for the debug information of a stripped file."""

from __future__ import annotations

import os
import subprocess
import time
from pathlib import Path

_PATIENCE = 2.0  # seconds, for all that one file needs


class Debuginfod:
    """Fetches debug files with `debuginfod-find`, which keeps them in a cache of its own."""

    def __init__(self) -> None:
        self.unfinished: str | None = None  # the command that was too slow
        self._left = _PATIENCE

    def find(self, build_id: str) -> Path | None:
        """Returns the path of the debug file for a build id, downloading the file if necessary.

        Returns None if DEBUGINFOD_URLS is not set, or if no server delivers the file in time.
        """
        if not os.environ.get("DEBUGINFOD_URLS", "").strip():
            return None
        command, began = ["debuginfod-find", "debuginfo", build_id], time.monotonic()
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=self._left
            )
        except subprocess.TimeoutExpired:
            self.unfinished = " ".join(command)
            return None
        except OSError:  # it is not installed
            return None
        self._left -= time.monotonic() - began
        return None if done.returncode else Path(os.fsdecode(done.stdout.rstrip(b"\n")))
