"""Forwards signals to the profiled command, except those sent to its whole process group."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from ctview.live import procfs

_TERMINATING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_RELAYED = (*_TERMINATING, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_DELIVERY_TIME = 0.03  # seconds for a signal to reach a whole group, or for a duplicate to follow


class Relay:
    """Forwards signals to a command that shares ctview's process group.

    A signal that was sent to the whole group has already reached the command, and must not be
    forwarded. To recognize such signals, ctview keeps an idle process in the group, with the
    signals blocked. A signal that is pending in the idle process went to the whole group.

    Create the relay before starting any thread.
    """

    def __init__(self) -> None:
        self._numbers = {
            number for number in _RELAYED if signal.getsignal(number) != signal.SIG_IGN
        }
        self.inherited_mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._numbers)
        self._bystander = _Bystander()
        self._early: set[int] = set()

    def note_start(self) -> None:
        """Remembers which signals are pending in ctview when the command starts.

        They may have been sent before the command existed, so they are always forwarded to it.
        """
        self._early.update(signal.sigpending())

    def run(
        self, is_over: Callable[[], bool], send: Callable[[int], None], note: Callable[[], None]
    ) -> None:
        """Forwards ctview's signals to the command with `send`, until `is_over` returns true.

        Calls `note` for each terminating signal such as SIGINT, whether or not the signal is
        forwarded. `is_over` must wait briefly before it returns, or the loop would spin. The
        signals stay masked afterwards, so that a second Ctrl-C cannot stop ctview from saving the
        profile.
        """
        while not is_over():
            # Use no timeout: with one, Python returns a bogus signal if the wait spans a Ctrl-Z.
            if not (first := signal.sigtimedwait(self._numbers, 0)):
                continue
            if first.si_signo in _TERMINATING:
                note()
            time.sleep(_DELIVERY_TIME)
            witness, self._bystander = self._bystander, _Bystander()
            received = {first.si_signo}
            while another := signal.sigtimedwait(self._numbers, 0):
                received.add(another.si_signo)
            for number in received:
                if number in self._early or not witness.has_received(number):
                    send(number)
            self._early.clear()
            witness.close()

    def close(self) -> None:
        self._bystander.close()
        while signal.sigtimedwait(self._numbers, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, self.inherited_mask)


class _Bystander:
    """An idle `cat` process whose pending signals show what was sent to the whole process group.

    `cat` inherits ctview's blocked signals, and exits when its input is closed.
    """

    def __init__(self) -> None:
        source, self._input_writer = os.pipe()
        actions = [(os.POSIX_SPAWN_DUP2, source, 0)]
        self._pid = 0
        for program in ("/bin/cat", "cat"):
            with suppress(OSError):
                self._pid = self._pid or os.posix_spawnp(program, ["cat"], {}, file_actions=actions)
        os.close(source)

    def has_received(self, number: int) -> bool:
        if not self._pid:
            return number in (signal.SIGINT, signal.SIGQUIT)  # most likely from the keyboard
        return number in procfs.signal_set(self._pid, "ShdPnd")

    def close(self) -> None:
        os.close(self._input_writer)
        if self._pid:
            with suppress(ChildProcessError):
                os.waitpid(self._pid, 0)
