"""Passes on the signals that were sent to ctview alone, and no others."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from ctview.live import procfs

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_RELAYED = (*_ENDING, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_SPREAD = 0.03  # seconds for a signal to reach a whole group, or for its twin to follow


class Relay:
    """Relays signals to a command in ctview's own process group. Make it before any thread.

    A signal does not say whether it went to a process or to its group, so an idle bystander in the
    group, which blocks them all, keeps those that it gets as evidence.
    """

    def __init__(self) -> None:
        self._numbers = {each for each in _RELAYED if signal.getsignal(each) != signal.SIG_IGN}
        self.inherited_mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._numbers)
        self._bystander = _Bystander()
        self._early: set[int] = set()

    def note_start(self) -> None:
        """Notes the signals so far, which may be older than the command."""
        self._early.update(signal.sigpending())

    def run(
        self, is_over: Callable[[], bool], send: Callable[[int], None], note: Callable[[], None]
    ) -> None:
        """Relays until `is_over`, and calls `note` for each signal to stop, relayed or not.

        `is_over` sets the pace, by waiting for a moment. The signals stay blocked afterwards, so
        that a second Ctrl-C cannot spoil the saving.
        """
        while not is_over():
            # With a time-out, Python makes up a signal when the wait spans a Ctrl-Z.
            if not (first := signal.sigtimedwait(self._numbers, 0)):
                continue
            if first.si_signo in _ENDING:
                note()
            time.sleep(_SPREAD)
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
    """A `cat` that inherits the blocked signals, and ends when its input does."""

    def __init__(self) -> None:
        source, self._leash = os.pipe()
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
        os.close(self._leash)
        if self._pid:
            with suppress(ChildProcessError):
                os.waitpid(self._pid, 0)
