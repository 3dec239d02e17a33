"""Times long commands that use every core, on a machine whose speed drifts.

They take turns of two seconds, so each meets the same slow and fast moments. The others are
stopped meanwhile, and a command's time is the sum of its turns.
"""

import os
import signal
import subprocess
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

from ctview.live import procfs
from ctview.live.sleep import WakeableSleep

_TURN = 2.0  # after a stop ctview samples less for 0.25 s, so shorter turns would flatter it


def run_in_turns(**commands: Sequence[str]) -> dict[str, list[tuple[float, float]]]:
    """Returns when each of a command's turns began and ended, in seconds since the epoch."""
    turns: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    children: dict[str, subprocess.Popen[bytes]] = {}
    stopped: dict[str, list[int]] = {name: [] for name in commands}
    try:
        while stopped:
            for name in list(stopped):
                began = time.time()
                if name not in children:
                    children[name] = _start(commands[name])
                _signal(reversed(stopped[name]), signal.SIGCONT)
                if not _ends_within_a_turn(child := children[name]):
                    stopped[name] = _stop_tree(child.pid)
                elif child.returncode:
                    raise SystemExit(f"failed: {commands[name]}")
                else:
                    del stopped[name]
                turns[name].append((began, time.time()))
    finally:
        for child in children.values():
            if child.poll() is None:
                _signal(_stop_tree(child.pid), signal.SIGKILL)
    return turns


def time_between(turns: list[tuple[float, float]], start: float, end: float) -> float:
    """Returns for how long a command ran between two moments."""
    return sum(max(0.0, min(end, ended) - max(start, began)) for began, ended in turns)


def _start(command: Sequence[str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _ends_within_a_turn(child: subprocess.Popen[bytes]) -> bool:
    with closing(WakeableSleep()) as sleep:
        sleep.watch(child.pid)
        sleep.sleep(_TURN)
    return child.poll() is not None


def _stop_tree(pid: int) -> list[int]:
    """Stops the process and its descendants, and returns them, parents first."""
    stopped, new = [], [pid]
    while new:
        _signal(new, signal.SIGSTOP)
        stopped += new
        root = procfs.stat(pid)
        family = procfs.descendants(root) if root else []
        new = [member.pid for member in family if member.pid not in stopped]
    return stopped


def _signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
