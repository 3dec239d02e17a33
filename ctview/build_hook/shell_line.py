"""Runs a command in its own process session, so that it can be stopped with all its children."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from ctview.model.display import printable

_TAIL_LINES = 8
_SECONDS_TO_END = 2


def in_shell(line: str) -> list[str]:
    return ["/bin/sh", "-c", line]


def run_in_session(
    command: Sequence[str],
    environment: Mapping[str, str],
    output: Path,
    limit: float | None = None,
    on_start: Callable[[subprocess.Popen[bytes]], None] = lambda process: None,
) -> int | None:
    """Runs a command in a new process session, with stdout and stderr written to `output`.

    Returns the exit status, or None if the command was stopped after `limit` seconds.
    """
    with output.open("wb") as file:
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        on_start(process)
        return process.wait(limit)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.returncode is None:
            end_session(process)


def end_of(output: Path) -> str:
    """Returns the last few lines of an output file, joined into one line for an error message."""
    lines = output.read_text(errors="replace").splitlines() if output.exists() else []
    return printable(" | ".join(filter(None, map(str.strip, lines[-_TAIL_LINES:]))))[-600:]


def end_session(process: subprocess.Popen[bytes]) -> None:
    """Stops a process and all others in its session, so that none writes a build output later.

    SIGINT comes before SIGKILL, so that make and ninja can remove their half-written outputs.
    """
    try:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
        deadline = time.monotonic() + _SECONDS_TO_END
        while processes_in_session(process.pid) and time.monotonic() < deadline:
            time.sleep(0.02)
    finally:
        deadline = time.monotonic() + _SECONDS_TO_END
        while (running := processes_in_session(process.pid)) and time.monotonic() < deadline:
            for pid in running:  # ninja gives each job a process group of its own
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)
        process.poll()


def processes_in_session(leader: int) -> list[int]:
    running = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == leader and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                running.append(pid)
    return running
