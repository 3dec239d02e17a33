"""What the benchmarks share."""

import os
import pty
import select
import signal
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent
CTVIEW = [sys.executable, "-m", "ctview"]


def medians(rounds: int, **rivals: Callable[[], float]) -> dict[str, float]:
    """Takes turns, so that a busy moment hits all rivals alike."""
    results = [{name: rival() for name, rival in rivals.items()} for _ in range(rounds)]
    return {name: median(result[name] for result in results) for name in rivals}


def run(
    command: Sequence[object], env: Mapping[str, str] | None = None, *, is_quiet: bool = False
) -> tuple[float, float]:
    """Wall seconds, and peak memory in MB."""
    start, errors = time.perf_counter(), subprocess.DEVNULL if is_quiet else None
    arguments = list(map(str, command))
    child = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=errors, env=env)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    if status:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def verdict(what: str, value: float, unit: str, *, most: float = 0, least: float = 0) -> None:
    met = value <= most if most else value >= least
    target = f"at most {most:g}" if most else f"at least {least:g}"
    print(f"{what}: {value:.2f}{unit} (target {target}{unit}: {'met' if met else 'MISSED'})")


class Screen:
    """A program on a pseudo-terminal of 80 by 24."""

    def __init__(self, pid: int, descriptor: int) -> None:
        self.pid, self._descriptor = pid, descriptor

    def send(self, keys: bytes) -> None:
        os.write(self._descriptor, keys)

    def read_for(self, seconds: float, until: bytes | tuple[bytes, ...] = ()) -> bytes:
        """Reads for so long or, if given, until one of some texts has come."""
        signs = [until] if isinstance(until, bytes) else until
        seen, deadline = b"", time.monotonic() + seconds
        while not any(map(seen.__contains__, signs)) and (left := deadline - time.monotonic()) > 0:
            if select.select([self._descriptor], [], [], left)[0]:
                seen += os.read(self._descriptor, 1 << 16)
        if signs and not any(map(seen.__contains__, signs)):
            raise SystemExit(f"never saw {until!r}")
        return seen


@contextmanager
def on_terminal(command: Sequence[object]) -> Iterator[Screen]:
    pid, descriptor = pty.fork()
    if pid == 0:
        termios.tcsetwinsize(0, (24, 80))
        environment = {**os.environ, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        os.execve(str(command[0]), list(map(str, command)), environment)
    try:
        yield Screen(pid, descriptor)
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(descriptor)
