"""Demangles in a child process with time and memory limits.

It is used for symbols that may expand to huge names, or that only GCC's demangler can read.
"""

import atexit
import os
import subprocess
import sys
from contextlib import suppress
from threading import Lock

_MOST_DEATHS = 8  # each takes a moment, and one file may hold any number of such symbols
_SERVER = os.path.join(os.path.dirname(__file__), "demangle_server.py")


class _Child:
    def __init__(self) -> None:
        self._lock, self._deaths = Lock(), 0
        self._process: subprocess.Popen[str] | None = None
        atexit.register(self._end)

    def demangle(self, symbol: str, longest: int) -> str:
        """Demangles a symbol in the child process.

        Returns "" if the symbol is not valid, or if its name would exceed `longest` characters.
        """
        with self._lock:
            if self._deaths >= _MOST_DEATHS or not symbol.isprintable():
                return ""
            with suppress(OSError, ValueError):
                process = self._process = self._process or _start(longest)
                assert process.stdin and process.stdout
                print(symbol, file=process.stdin, flush=True)
                if (answer := process.stdout.readline()).endswith("\n"):
                    return str(answer[:-1])
            self._deaths += 1
            self._end()
            return ""

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def _start(longest: int) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-IS", "-Xutf8", _SERVER, str(longest), *map(os.fspath, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        encoding="utf-8",
        start_new_session=True,  # Ctrl-C is for the parent alone
    )


demangle_in_child = _Child().demangle
