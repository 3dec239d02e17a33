"""ctview's side of a command that runs under a keeper."""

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

_LOOK_PERIOD, _LOOK_SHARE = 0.1, 0.005  # seconds between looks for a prompt; their part of a core


class Ending(NamedTuple):
    """How a command ended, and what it used together with the orphans that ended before it."""

    returncode: int  # 128 + N after signal N
    signal_number: int  # 0 if it exited by itself
    used: Counts
    peak_memory: int  # 0 if it is not known


class Child:
    """A command that is started, and stopped until `release`.

    With `capture` it gets a terminal of its own, whose output is held back until `show_output`.
    Otherwise it inherits every descriptor, except that `stdout` becomes its standard output.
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
        self._inherited_memory = procfs.peak_memory(os.getpid())  # its rusage starts from this
        signals = inherited_signals(signal_mask)
        try:
            self.terminal = PseudoTerminal() if capture else None
            self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            copy, inlet = os.pipe()
            self._keeper = os.fork()
        except OSError as error:
            raise CtviewError(f"cannot start {self.name}: {error.strerror}") from error
        if self._keeper == 0:
            keeper.keep(theirs, command, environment, signals, stdout, self.terminal, inlet)
        theirs.close()
        os.close(inlet)
        self.output = RecentLines(copy)
        self.pid: int = self._receive() or 0
        if self.pid <= 0 or not (first := procfs.stat(self.pid)):
            self._dismiss_keeper()
            if self.pid < 0:
                raise CannotStart(command[0], -self.pid)
            raise CtviewError(f"cannot start {self.name}: no process could be made for it")
        self._started = first.started

    def stat(self) -> Stat | None:
        """Reads the command's process. Returns None once it has been reaped."""
        process = procfs.stat(self.pid)
        return process if process and process.started == self._started else None

    def family(self) -> list[Stat]:
        """Returns the command and all that it has started, orphans too."""
        top = procfs.stat(self._keeper)
        return procfs.descendants(top) if top else []

    @property
    def has_ended(self) -> bool:
        process = self.stat()
        return process is None or process.has_ended

    @property
    def waits_for_input(self) -> bool:
        """Whether it waits for keys on its terminal. This is quick."""
        return self.terminal is not None and (self._is_awaited or self.terminal.has_reader())

    def release(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def abandon(self) -> None:
        """Kills a child that was never released."""
        os.kill(self.pid, signal.SIGKILL)
        self.reap()

    def wait(self) -> None:
        """Blocks until the command has ended, and keeps `waits_for_input` up to date."""
        sleep, looks, waited = WakeableSleep(), Pace(), 0.0
        sleep.watch(self.pid)
        while not self.has_ended and not sleep.sleep(_LOOK_PERIOD):
            waited += _LOOK_PERIOD
            if self.terminal and waited >= looks.due:
                looks.begin()
                self._is_awaited = self.terminal.is_awaited(self._keeper)
                looks.end(waited, _LOOK_PERIOD, _LOOK_SHARE)
        self._is_awaited = False
        sleep.close()

    def reap(self) -> Ending | None:
        """Lets go of the ended command. Returns None if the keeper has been killed."""
        reply = self._ask(keeper.REAP)
        if self.terminal:
            self.terminal.close()
        else:
            self._dismiss_keeper()
        if reply is None:
            return None
        status, minor, major, cpu, peak = reply
        code = os.waitstatus_to_exitcode(status)
        is_own_peak = peak > self._inherited_memory + (2 << 20)  # the keeper adds a little
        number, used = max(0, -code), Counts(minor, major, cpu)
        return Ending(128 + number if number else code, number, used, peak if is_own_peak else 0)

    def show_output(self, notice: str = "") -> None:
        """Lets its output through to the user's terminal, with a line ahead of the prompt."""
        self._ask(keeper.SHOW, f"{notice}\r\n".encode(errors="replace") if notice else b"")

    def hide_output(self) -> None:
        self._ask(keeper.HIDE)

    def finish_output(self) -> None:
        """Prints all that was held back. What the command left running can still print later."""
        self._ask(keeper.FINISH)

    def discard_output(self) -> None:
        """Cuts `finish_output` short. It is safe in a signal handler."""
        with suppress(OSError):
            self._channel.send(marshal.dumps((keeper.DISCARD, b"")))

    def _ask(self, request: str, notice: bytes = b"") -> Any:
        with self._lock, suppress(OSError):
            self._channel.send(marshal.dumps((request, notice)))
            return self._receive()
        return None

    def _receive(self) -> Any:
        message = self._channel.recv(keeper.LONGEST_MESSAGE)
        return marshal.loads(message) if message else None

    def _dismiss_keeper(self) -> None:
        self._channel.close()
        if self.terminal:
            self.terminal.close()
        with suppress(ChildProcessError):  # SIGCHLD is ignored
            os.waitpid(self._keeper, 0)
