"""Starts and controls the command that ctview profiles.

The command's parent is a helper process of ctview, called the keeper (see keeper.py).
"""

from __future__ import annotations

import marshal
import os
import signal
import socket
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ctview.live import procfs
from ctview.live.build import keeper
from ctview.live.build.captured_output import RecentLines
from ctview.live.build.launch import CannotStart, inherited_signals
from ctview.live.build.pacing import Pace
from ctview.live.build.pseudo_terminal import PseudoTerminal
from ctview.live.procfs import Counts, Stat
from ctview.live.sleep import WakeableSleep
from ctview.model.errors import CtviewError

# The seconds between checks for whether the command waits for input, and their share of a core.
_INPUT_CHECK_PERIOD, _INPUT_CHECK_SHARE = 0.1, 0.005


class Ending(NamedTuple):
    """A command's exit status and resource use.

    The resource use includes the orphaned descendants that exited before the command did.
    """

    returncode: int  # 128 + N after signal N
    signal_number: int  # 0 if it exited by itself
    used: Counts
    peak_memory: int  # 0 if it is not known


class Child:
    """A command that ctview has started. The command stays stopped until `release` is called.

    With `capture`, the command runs on a pseudo-terminal, and its output is buffered until
    `show_output` is called. Without `capture`, the command inherits ctview's file descriptors. The
    descriptor `stdout` becomes the command's standard output.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        *,
        capture: bool,
        stdout: int = 1,
        signal_mask: Iterable[int] | None = None,
    ) -> None:
        self.name = os.path.basename(command[0])
        self._lock, self._is_awaited = threading.Lock(), False
        # The child's ru_maxrss starts at this value.
        self._inherited_memory = procfs.peak_memory(os.getpid())
        signals = inherited_signals(signal_mask)
        try:
            self.terminal = PseudoTerminal() if capture else None
            self._channel, keeper_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
            reader, writer = os.pipe()
            self._keeper = os.fork()
        except OSError as error:
            raise CtviewError(f"cannot start {self.name}: {error.strerror}") from error
        if self._keeper == 0:
            keeper.keep(keeper_end, command, environment, signals, stdout, self.terminal, writer)
        keeper_end.close()
        os.close(writer)
        self.output = RecentLines(reader)
        self.pid: int = self._receive() or 0
        if self.pid <= 0 or not (first := procfs.stat(self.pid)):
            self._stop_keeper()
            if self.pid < 0:
                raise CannotStart(command[0], -self.pid)
            raise CtviewError(f"cannot start {self.name}: failed to create its process")
        self._started = first.started

    def stat(self) -> Stat | None:
        """Reads the command's /proc/PID/stat. Returns None once the process has been reaped."""
        process = procfs.stat(self.pid)
        return process if process and process.started == self._started else None

    def family(self) -> list[Stat]:
        """Returns the command's process and all its descendants, including orphaned ones."""
        top = procfs.stat(self._keeper)
        return procfs.descendants(top) if top else []

    @property
    def has_ended(self) -> bool:
        process = self.stat()
        return process is None or process.has_ended

    @property
    def waits_for_input(self) -> bool:
        """Whether the command is waiting for keyboard input on its terminal.

        This is cheap to check.
        """
        return self.terminal is not None and (self._is_awaited or self.terminal.has_reader())

    def release(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def abandon(self) -> None:
        """Kills and reaps a command that was never allowed to run.

        A new command is stopped at its first instruction until `release` is called.
        """
        os.kill(self.pid, signal.SIGKILL)
        self.reap()

    def wait(self) -> None:
        """Blocks until the command has ended, and keeps `waits_for_input` up to date."""
        sleep, checks, waited = WakeableSleep(), Pace(), 0.0
        sleep.watch(self.pid)
        while not self.has_ended and not sleep.sleep(_INPUT_CHECK_PERIOD):
            waited += _INPUT_CHECK_PERIOD
            if self.terminal and waited >= checks.due:
                checks.begin()
                self._is_awaited = self.terminal.is_awaited(self._keeper)
                checks.end(waited, _INPUT_CHECK_PERIOD, _INPUT_CHECK_SHARE)
        self._is_awaited = False
        sleep.close()

    def reap(self) -> Ending | None:
        """Reaps the exited command, and returns its status and resource use.

        The command's parent is a helper process of ctview. Returns None if that helper has been
        killed.
        """
        reply = self._request(keeper.REAP)
        if self.terminal:
            self.terminal.close()
        else:
            self._stop_keeper()
        if reply is None:
            return None
        status, minor, major, cpu, peak = reply
        code = os.waitstatus_to_exitcode(status)
        is_own_peak = peak > self._inherited_memory + (2 << 20)  # the keeper adds a little
        number, used = max(0, -code), Counts(minor, major, cpu)
        return Ending(128 + number if number else code, number, used, peak if is_own_peak else 0)

    def show_output(self, notice: str = "") -> None:
        """Starts passing the command's output to the user's terminal, beginning with buffered
        output.

        `notice` is printed on a line of its own, before any unfinished line such as a prompt.
        """
        self._request(keeper.SHOW, f"{notice}\r\n".encode(errors="replace") if notice else b"")

    def hide_output(self) -> None:
        self._request(keeper.HIDE)

    def finish_output(self) -> None:
        """Prints all buffered output.

        Processes that the command left running can still print later.
        """
        self._request(keeper.FINISH)

    def discard_output(self) -> None:
        """Drops the command's buffered output, so that `finish_output` stops waiting to print it.

        This is safe to call in a signal handler.
        """
        with suppress(OSError):
            self._channel.send(marshal.dumps((keeper.DISCARD, b"")))

    def _request(self, request: str, notice: bytes = b"") -> Any:
        with self._lock, suppress(OSError):
            self._channel.send(marshal.dumps((request, notice)))
            return self._receive()
        return None

    def _receive(self) -> Any:
        message = self._channel.recv(keeper.LONGEST_MESSAGE)
        return marshal.loads(message) if message else None

    def _stop_keeper(self) -> None:
        self._channel.close()
        if self.terminal:
            self.terminal.close()
        with suppress(ChildProcessError):  # SIGCHLD is ignored
            os.waitpid(self._keeper, 0)
