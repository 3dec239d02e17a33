"""Starts a command as a shell would, but stopped at its first instruction."""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn

from ctview.live import procfs
from ctview.live.build.commands import MAKES, NINJAS, SHELLS
from ctview.model.errors import CtviewError

# If one of these programs ignores SIGPIPE, its children inherit that. Python, sshd and many others
# ignore the signal only for themselves, and restore it in their children.
_PASS_ON_SIGPIPE = SHELLS | MAKES | NINJAS | {"systemd", "init", "xargs", "flock", "perl"}


class CannotStart(CtviewError):
    """The command cannot be run. `status` is what a shell would exit with."""

    def __init__(self, program: str, code: int) -> None:
        is_missing = code == errno.ENOENT
        cause = "command not found" if is_missing and "/" not in program else os.strerror(code)
        super().__init__(f"cannot run {program}: {cause}")
        self.code, self.status = code, 127 if is_missing else 126


class SignalState(NamedTuple):
    """The sets of ignored and blocked signals with which a command must start."""

    ignored: frozenset[int]
    blocked: frozenset[int]

    def restore(self) -> None:
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_IGN if number in self.ignored else signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.blocked)


def inherited_signals(blocked: Iterable[int] | None = None) -> SignalState:
    """Returns the ignored and blocked signals that ctview inherited, to pass on to a command.

    `blocked` defaults to the current signal mask.
    """
    if blocked is None:
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    ignored = {
        number for number in signal.valid_signals() if signal.getsignal(number) == signal.SIG_IGN
    }
    # Python ignores these two at start-up, so only the parent process shows their original state.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        if not _parent_passes_on_ignored(number):
            ignored.discard(number)
    return SignalState(frozenset(ignored), frozenset(blocked))


def _parent_passes_on_ignored(number: int) -> bool:
    parent = procfs.stat(os.getppid())
    if parent is None or number not in procfs.signal_set(parent.pid, "SigIgn"):
        return False
    return not _PASS_ON_SIGPIPE.isdisjoint(_names_of(parent))


def _names_of(process: procfs.Stat) -> set[str]:
    names = {process.command}
    with suppress(OSError):  # a script's process has the script's name
        names.add(os.path.basename(os.readlink(f"/proc/{process.pid}/exe")))
    return names


def end_as_interrupted() -> None:
    """Kills ctview with SIGINT if ctview's parent is a shell. Otherwise it does nothing.

    After Ctrl-C, a shell aborts its script or loop only if the child died of SIGINT.
    """
    parent = procfs.stat(os.getppid())
    if parent and not SHELLS.isdisjoint(_names_of(parent)):
        sys.stdout.flush()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)


def inherited_environment() -> dict[str, str]:
    """Returns ctview's environment without the LC_CTYPE that Python sets at start-up.

    That setting would change a compiler's messages.
    """
    environment = dict(os.environ)
    if environment.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):
        del environment["LC_CTYPE"]
        for entry in (procfs.read("/proc/self/environ") or b"").split(b"\0"):
            if entry.startswith(b"LC_CTYPE="):
                environment["LC_CTYPE"] = os.fsdecode(entry.partition(b"=")[2])
    return environment


def become(command: Sequence[str]) -> NoReturn:
    """Replaces the ctview process with the command, or raises CannotStart."""
    inherited_signals().restore()
    try:
        os.execvpe(command[0], list(command), inherited_environment())
    except OSError as error:
        raise CannotStart(command[0], error.errno or errno.ENOEXEC) from error


def start_held(
    command: Sequence[str], environment: Mapping[str, str], prepare: Callable[[], object]
) -> int:
    """Starts a command that stays stopped until it gets SIGCONT, and returns its PID.

    `prepare` runs in the child process, before exec. Raises CannotStart if exec fails.
    """
    path = command[0]
    if "/" not in path:
        located = shutil.which(path) or shutil.which(path, os.F_OK)
        if not located:
            raise CannotStart(path, errno.ENOENT)
        path = located
    (error_reader, error_writer), (gate_reader, gate_writer) = os.pipe(), os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            prepare()
            os.close(gate_writer)
            os.read(gate_reader, 1)  # wait until the parent has closed its copy of `error_writer`
            _execute(path, list(command), environment, error_reader, error_writer)
        finally:
            os._exit(126)
    for end in (error_writer, gate_writer, gate_reader):
        os.close(end)
    with open(error_reader, "rb") as file:
        failure = file.read()
    if failure:
        os.waitpid(pid, 0)
        raise CannotStart(command[0], int(failure))
    os.kill(pid, signal.SIGSTOP)  # in case the kernel did not send the signal
    os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    return pid


def _execute(
    path: str,
    command: list[str],
    environment: Mapping[str, str],
    error_reader: int,
    error_writer: int,
) -> None:
    # exec closes `error_writer`, and O_ASYNC then makes the pipe send SIGSTOP. So the new program
    # stops before its first instruction without ptrace, and no sample is taken of Python.
    with suppress(OSError):
        fcntl.fcntl(error_reader, fcntl.F_SETSIG, signal.SIGSTOP)
        fcntl.fcntl(error_reader, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(error_reader, fcntl.F_SETFL, os.O_ASYNC)
    try:
        try:
            os.execve(path, command, environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC or _is_binary(path):
                raise
            os.execve("/bin/sh", ["sh", path, *command[1:]], environment)
    except (OSError, ValueError) as error:
        fcntl.fcntl(error_reader, fcntl.F_SETFL, 0)
        os.write(error_writer, b"%d" % getattr(error, "errno", errno.EINVAL))


def _is_binary(path: str) -> bool:
    with open(path, "rb") as file:
        return b"\0" in file.readline(256)
