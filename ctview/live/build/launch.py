"""Starts a command as a shell would, but holds it just before exec."""

from __future__ import annotations

import errno
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from ctview.live import procfs
from ctview.model.errors import CtviewError


class CannotStart(CtviewError):
    def __init__(self, program: str, code: int) -> None:
        is_missing = code == errno.ENOENT
        cause = "command not found" if is_missing and "/" not in program else os.strerror(code)
        super().__init__(f"cannot run {program}: {cause}")
        self.status = 127 if is_missing else 126


def inherited_environment() -> dict[str, str]:
    """Without the locale that Python sets for itself, which would change a compiler's messages."""
    environment = dict(os.environ)
    if environment.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):
        del environment["LC_CTYPE"]
        for entry in (procfs.read("/proc/self/environ") or b"").split(b"\0"):
            if entry.startswith(b"LC_CTYPE="):
                environment["LC_CTYPE"] = os.fsdecode(entry.partition(b"=")[2])
    return environment


class Child:
    """`descriptors` maps the child's numbers to ctview's. All others are inherited as they are."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        descriptors: Mapping[int, int],
        *,
        detached: bool,
        signal_mask: Iterable[int] | None = None,
    ) -> None:
        self._program = command[0]
        path = self._program
        if "/" not in path:
            found = shutil.which(path) or shutil.which(path, os.F_OK)
            if not found:
                raise CannotStart(path, errno.ENOENT)
            path = found
        # With SIGCHLD ignored the kernel would throw the exit status away.
        ignores_children = signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
        if ignores_children and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        gate, self._opener = os.pipe()
        self._news, teller = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self._opener)
                _prepare(descriptors, detached, ignores_children, signal_mask)
                _execute(path, list(command), environment, gate, teller)
            finally:
                os._exit(126)
        os.close(gate)
        os.close(teller)
        os.read(self._news, 1)

    def release(self) -> None:
        """Returns once the command runs."""
        with suppress(BrokenPipeError):  # a signal has ended it
            os.write(self._opener, b"!")
        failure = os.read(self._news, 16)
        self._close()
        if failure:
            raise CannotStart(self._program, int(failure))

    def abandon(self) -> None:
        """For a child that was never released, or could not start."""
        self._close()
        os.waitpid(self.pid, 0)

    def _close(self) -> None:
        if self._opener >= 0:
            os.close(self._opener)
            os.close(self._news)
            self._opener = -1


def _prepare(
    descriptors: Mapping[int, int],
    detached: bool,
    ignores_children: bool,
    signal_mask: Iterable[int] | None,
) -> None:
    if detached:
        os.setsid()
    for number, source in descriptors.items():
        os.dup2(source, number)
    # Python ignores the first two for itself, and its handlers must not run in the child.
    handled = (each for each in signal.valid_signals() if callable(signal.getsignal(each)))
    for number in (signal.SIGPIPE, signal.SIGXFSZ, *handled):
        signal.signal(number, signal.SIG_DFL)
    if ignores_children:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    if signal_mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)


def _execute(
    path: str, command: list[str], environment: Mapping[str, str], gate: int, teller: int
) -> NoReturn:
    try:
        # A rehearsal takes the page faults now that would otherwise be sampled as the program's.
        with suppress(OSError):
            os.execve("", command, environment)
        os.write(teller, b"!")
        if os.read(gate, 1):
            try:
                os.execve(path, command, environment)
            except OSError as error:
                if error.errno != errno.ENOEXEC or _is_binary(path):
                    raise
                os.execve("/bin/sh", ["sh", path, *command[1:]], environment)
    except OSError as error:
        os.write(teller, b"%d" % (error.errno or errno.EINVAL))
    os._exit(126)


def _is_binary(path: str) -> bool:
    with open(path, "rb") as file:
        return b"\0" in file.readline(256)
