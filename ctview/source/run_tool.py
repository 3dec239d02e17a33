"""Runs an installed tool such as perf, gprof or objdump, and captures its output."""

from __future__ import annotations

import os
import select
import subprocess
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from ctview.model.errors import CtviewError

_POLL_PERIOD = 0.1  # seconds between two calls of `on_wait`
_MAX_STDERR_BYTES = 1 << 16


class ToolError(CtviewError):
    """Raised when an external tool is not installed or fails."""


def run_tool(name: str, arguments: Sequence[str | Path], *, install_hint: str) -> str:
    """Runs a tool and returns its whole standard output. See `stream_tool` for the arguments."""
    with closing(stream_tool(name, arguments, install_hint=install_hint)) as chunks:
        return b"".join(chunks).decode(errors="replace")


def stream_tool(
    name: str,
    arguments: Sequence[str | Path],
    *,
    install_hint: str,
    on_wait: Callable[[], None] = lambda: None,
    on_stderr: Callable[[str], None] = lambda text: None,
) -> Generator[bytes, None, None]:
    """Runs a tool and yields its standard output in chunks. Closing the generator kills the tool.

    Pass file arguments as `Path` objects. They are made absolute, so that the tool cannot mistake
    them for options. `install_hint` is added to the error message if the tool is not installed.
    `on_wait` is called several times a second, and may raise an exception to cancel the run.
    `on_stderr` receives the tool's stderr if the tool succeeded.
    """
    words = [str(word.absolute()) if isinstance(word, Path) else word for word in arguments]
    with tempfile.TemporaryFile() as errors:
        try:
            tool = subprocess.Popen(
                [name, *words],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                env={**os.environ, "LC_ALL": "C"},
            )
        except FileNotFoundError as error:
            raise ToolError(f"{name} is not installed; {install_hint}") from error
        except OSError as error:
            raise ToolError(f"{name} cannot be run: {error.strerror}") from error
        with tool:
            try:
                assert tool.stdout
                yield from _chunks(tool.stdout.fileno(), on_wait)
            except BaseException:
                tool.kill()
                raise
        errors.seek(0)
        stderr = errors.read(_MAX_STDERR_BYTES).decode(errors="replace").strip()
    if tool.returncode:
        raise ToolError(f"{name} failed: {_one_line(stderr, tool.returncode)}")
    if stderr:
        on_stderr(stderr)


def _chunks(descriptor: int, on_wait: Callable[[], None]) -> Iterator[bytes]:
    while True:
        on_wait()
        if select.select([descriptor], [], [], _POLL_PERIOD)[0]:
            if not (chunk := os.read(descriptor, 1 << 20)):
                return
            yield chunk


def _one_line(stderr: str, status: int) -> str:
    if status < 0:
        return f"it was ended by signal {-status}"
    return " ".join(stderr.split())[:300] or f"exit status {status}"
