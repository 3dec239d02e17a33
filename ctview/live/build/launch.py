"""Starts a command as a shell would, but holds it at its first instruction."""

from __future__ import annotations

import errno
import fcntl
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
    """The command cannot be run. `status` is what a shell would exit with."""

    def __init__(self, program: str, code: int) -> None:
        is_missing = code == errno.ENOENT
        cause = "command not found" if is_missing and "/" not in program else os.strerror(code)
        super().__init__(f"cannot run {program}: {cause}")
        self.status = 127 if is_missing else 126


def inherited_environment() -> dict[str, str]:
    """Returns ctview's environment without the locale that Python sets for itself.

    That would change a compiler's messages.
    """
    environment = dict(os.environ)
    if environment.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):
        del environment["LC_CTYPE"]
        for entry in (procfs.read("/proc/self/environ") or b"").split(b"\0"):
            if entry.startswith(b"LC_CTYPE="):
                environment["LC_CTYPE"] = os.fsdecode(entry.partition(b"=")[2])
    return environment


def become(command: Sequence[str]) -> NoReturn:
    """Replaces ctview with the command."""
    _prepare({}, detached=False, ignores_children=False, signal_mask=None)
    try:
        os.execvpe(command[0], list(command), inherited_environment())
    except OSError as error:
        raise CannotStart(command[0], error.errno or errno.ENOEXEC) from error


class Child:
    """A command that is started, and stopped until `release`.

    `descriptors` maps the child's numbers to ctview's. All others are inherited as they are.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        descriptors: Mapping[int, int],
        *,
        detached: bool,
        signal_mask: Iterable[int] | None = None,
    ) -> None:
        path = command[0]
        if "/" not in path:
            found = shutil.which(path) or shutil.which(path, os.F_OK)
            if not found:
                raise CannotStart(path, errno.ENOENT)
            path = found
        # With SIGCHLD ignored the kernel would throw the exit status away.
        ignores_children = signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
        if ignores_children and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        (news, teller), (gate, latch) = os.pipe(), os.pipe()
        self.inherited_memory = procfs.peak_memory(os.getpid())  # its rusage will start from this
        self.pid = os.fork()
        if self.pid == 0:
            try:
                _prepare(descriptors, detached, ignores_children, signal_mask)
                os.close(latch)
                os.read(gate, 1)  # until its copy of `teller` is the only one
                _execute(path, list(command), environment, news, teller)
            finally:
                os._exit(126)
        for end in (teller, latch, gate):
            os.close(end)
        with open(news, "rb") as file:
            failure = file.read()
        if failure:
            os.waitpid(self.pid, 0)
            raise CannotStart(command[0], int(failure))
        os.kill(self.pid, signal.SIGSTOP)  # for a kernel that has not done so
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def release(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def abandon(self) -> None:
        """Kills a child that was never released."""
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)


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
    path: str, command: list[str], environment: Mapping[str, str], news: int, teller: int
) -> None:
    # exec closes `teller`, and the pipe announces its end with a signal of our choice. So the
    # new program stops before its first instruction, with no ptrace, and no sample is Python's.
    with suppress(OSError):
        fcntl.fcntl(news, fcntl.F_SETSIG, signal.SIGSTOP)
        fcntl.fcntl(news, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(news, fcntl.F_SETFL, os.O_ASYNC)
    try:
        try:
            os.execve(path, command, environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC or _is_binary(path):
                raise
            os.execve("/bin/sh", ["sh", path, *command[1:]], environment)
    except (OSError, ValueError) as error:
        fcntl.fcntl(news, fcntl.F_SETFL, 0)
        os.write(teller, b"%d" % getattr(error, "errno", errno.EINVAL))


def _is_binary(path: str) -> bool:
    with open(path, "rb") as file:
        return b"\0" in file.readline(256)
