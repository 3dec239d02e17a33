"""From what the user typed to a process that can be watched."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from functools import cache

from ctview.live import procfs
from ctview.live.procfs import Stat
from ctview.model.display import printable
from ctview.model.errors import CtviewError

_NAME_BYTES = 15  # the kernel keeps no more of a command's name
_LISTED = 10


@dataclass(frozen=True)
class ProcessInfo:
    pid: int
    command: str
    user: str
    rss: int
    minor_faults: int
    major_faults: int
    cpu: float  # seconds
    arguments: str = ""  # the whole command line


def find_process(pid_or_name: str) -> int:
    """The id of a process that can be watched. A thread's id leads to its process."""
    _need_linux()
    is_number = pid_or_name.isascii() and pid_or_name.isdecimal() and len(pid_or_name) < 20
    process = _by_id(int(pid_or_name)) if is_number else _by_name(pid_or_name)
    label = f"process {process.pid} ({printable(process.command)})"
    if process.pid == os.getpid():
        raise CtviewError(f"{label} is ctview itself")
    if process.is_kernel_thread:
        raise CtviewError(f"{label} is a kernel thread, which has no memory of its own to watch")
    if process.has_ended:
        raise CtviewError(f"{label} is a zombie: it has exited, and its parent has not reaped it")
    if not _may_inspect(process.pid):
        raise CtviewError(
            f"no permission to watch {label} of user {_user(process.pid)}; "
            "run ctview as that user or as root"
        )
    return process.pid


def list_processes() -> list[ProcessInfo]:
    """Every running program but ctview itself."""
    _need_linux()
    return [
        ProcessInfo(
            each.pid,
            each.command,
            _user(each.pid),
            each.rss,
            *each.own,
            " ".join(_arguments(each.pid)),
        )
        for each in _others()
        if _is_running_program(each)
    ]


def _need_linux() -> None:
    if sys.platform != "linux" or not os.path.exists("/proc/self/stat"):
        raise CtviewError("watching a process needs Linux and its /proc")


def _others() -> list[Stat]:
    return [
        each for each in map(procfs.stat, procfs.all_pids()) if each and each.pid != os.getpid()
    ]


def _is_running_program(process: Stat) -> bool:
    return not (process.is_kernel_thread or process.has_ended)


def _by_id(number: int) -> Stat:
    leader = procfs.number_after(procfs.read(f"/proc/{number}/status") or b"", b"\nTgid:")
    if leader and (process := procfs.stat(leader)):
        return process
    try:
        if 0 < number < 1 << 31:
            os.getpgid(number)  # it answers even where /proc hides other users' processes
            raise CtviewError(f"no permission to watch process {number}: /proc hides it")
    except OSError:
        pass
    raise CtviewError(f"no process has the PID {number}")


def _by_name(name: str) -> Stat:
    # A launcher such as sudo, uvx or a wrapper script may carry ctview's name as well.
    launchers = {each.pid for each in procfs.ancestors(os.getpid()) if each.command == "ctview"}
    named = [each for each in _others() if each.pid not in launchers and _has_name(each, name)]
    matches = [each for each in named if _is_running_program(each)] or named[:1]
    if not matches:
        raise CtviewError(f"no process is named '{printable(name)}'")
    if len(matches) > 1:
        listed = ", ".join(f"{each.pid} ({_user(each.pid)})" for each in matches[:_LISTED])
        more = f" and {len(matches) - _LISTED} more" if len(matches) > _LISTED else ""
        raise CtviewError(
            f"{len(matches)} processes are named '{printable(name)}': {listed}{more}; give one PID"
        )
    return matches[0]


def _has_name(process: Stat, name: str) -> bool:
    if process.command == name:
        return True
    base = os.path.basename(name)
    if process.command != os.fsencode(base)[:_NAME_BYTES].decode(errors="replace"):
        return False
    # The rest of a long name or a path is in the first argument, or for a script in the second.
    return any(name in (word, os.path.basename(word)) for word in _arguments(process.pid)[:2])


def _arguments(pid: int) -> list[str]:
    line = procfs.read(f"/proc/{pid}/cmdline") or b""
    return line.rstrip(b"\0").decode(errors="replace").split("\0")


def _may_inspect(pid: int) -> bool:
    """One's own processes, and those whose memory map the kernel lets one read."""
    return _uid(pid) == os.geteuid() or os.geteuid() == 0 or bool(procfs.read(f"/proc/{pid}/maps"))


def _uid(pid: int) -> int | None:
    return procfs.number_after(procfs.read(f"/proc/{pid}/status") or b"", b"\nUid:")


def _user(pid: int) -> str:
    uid = _uid(pid)
    return "?" if uid is None else _user_name(uid)


@cache
def _user_name(uid: int) -> str:
    import pwd

    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
