"""Lists running processes, and finds the one that the user named."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from ctview.live import procfs
from ctview.live.procfs import Counts, Stat
from ctview.model.display import printable
from ctview.model.errors import CtviewError

_MAX_LISTED = 10
_RATE_SECONDS = 0.25


class ProcessInfo(NamedTuple):
    """A running process's name, user and arguments from psutil, and its counters from /proc."""

    stat: Stat
    name: str
    user: str
    arguments: list[str]


def find_process(pid_or_name: str) -> int:
    """Returns the pid for a process name, pid or thread id that the user gave.

    Raises `CtviewError` if there is no such process, or if it cannot be watched.
    """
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
    with suppress(psutil.Error):
        details = psutil.Process(process.pid)
        is_ours = os.geteuid() in (0, details.uids().real)
        if not (is_ours or procfs.read(f"/proc/{process.pid}/maps")):
            raise CtviewError(
                f"no permission to watch {label} of user {details.username()}; "
                "run ctview as that user or as root"
            )
    return process.pid


def process_named(name: str) -> int | None:
    """Returns the pid of the running program with exactly this name, or None.

    The match is strict, because `name` may really be a mistyped file name. A `name` with a slash
    matches nothing. ctview and its ancestors are excluded. Raises `CtviewError` if several programs
    match.
    """
    if sys.platform != "linux" or not procfs.is_own_namespace() or "/" in name or name == "ctview":
        return None
    ancestors = {ancestor.pid for ancestor in procfs.ancestors(os.getpid())}
    matches = [
        process
        for process in filter(_is_running_program, _other_processes())
        if process.name == name and process.stat.pid not in ancestors
    ]
    return _unique_match(matches, name).pid if matches else None


def list_processes() -> list[tuple[ProcessInfo, Counts]]:
    """Returns each running program except ctview, paired with its current activity.

    The `Counts` are rates: page faults per second, and CPU seconds per second.
    """
    _need_linux()
    running = list(filter(_is_running_program, _other_processes()))
    before = [(procfs.precise_stat(info.stat.pid), time.monotonic()) for info in running]
    time.sleep(_RATE_SECONDS)
    listed = []
    for process, (old, then) in zip(running, before, strict=True):
        if old and (new := procfs.precise_stat(old.pid)) and new.started == old.started:
            (minor, major, cpu), seconds = new.own.minus(old.own), time.monotonic() - then
            rates = Counts(round(minor / seconds), round(major / seconds), cpu / seconds)
            listed.append((process, rates))
    return listed


def _need_linux() -> None:
    if sys.platform != "linux" or not os.path.exists("/proc/self/stat"):
        raise CtviewError("watching a process needs Linux and its /proc")
    if not procfs.is_own_namespace():
        raise CtviewError(procfs.FOREIGN_NAMESPACE)


def _other_processes() -> list[ProcessInfo]:
    processes, fields = [], ["name", "username", "cmdline"]
    for process in psutil.process_iter(fields, ad_value=""):
        if process.pid != os.getpid() and (stat := procfs.stat(process.pid)):
            name, user, arguments = (process.info[field] for field in fields)
            processes.append(ProcessInfo(stat, name, user, arguments or []))
    return processes


def _is_running_program(process: ProcessInfo) -> bool:
    return not (process.stat.is_kernel_thread or process.stat.has_ended)


def _by_id(number: int) -> Stat:
    if process := procfs.process_of(number):
        return process
    with suppress(OSError, OverflowError):
        os.getpgid(number or -1)  # unlike psutil, it answers where /proc hides a process
        raise CtviewError(f"no permission to watch process {number}: /proc hides it")
    raise CtviewError(f"no process has the PID {number}")


def _by_name(name: str) -> Stat:
    # A launcher such as sudo, uvx or a wrapper script may carry ctview's name as well.
    launchers = {stat.pid for stat in procfs.ancestors(os.getpid()) if stat.command == "ctview"}
    others = [process for process in _other_processes() if process.stat.pid not in launchers]
    named = [process for process in others if _is_named(process, name)]
    matches = list(filter(_is_running_program, named)) or named[:1]
    if not matches:
        raise CtviewError(f"no process is named '{printable(name)}'")
    return _unique_match(matches, name)


def _unique_match(named: list[ProcessInfo], name: str) -> Stat:
    """Picks the one process that the user meant from `named`, the processes called `name`.

    A process whose parent has the same name, such as a server's worker, is ignored. Raises
    `CtviewError` if several remain.
    """
    pids = {process.stat.pid for process in named}
    matches = [process for process in named if process.stat.parent not in pids]
    if len(matches) > 1:
        listed = ", ".join(f"{match.stat.pid} ({match.user})" for match in matches[:_MAX_LISTED])
        more = f" and {len(matches) - _MAX_LISTED} more" if len(matches) > _MAX_LISTED else ""
        raise CtviewError(
            f"{len(matches)} processes are named '{printable(name)}': {listed}{more}; give one PID"
        )
    return matches[0].stat


def _is_named(process: ProcessInfo, name: str) -> bool:
    if name in (process.name, process.stat.command):
        return True
    # A path is in the first argument. A script's name, if the kernel cut it, is in the second.
    is_spelt = any(name in (word, os.path.basename(word)) for word in process.arguments[:2])
    kept = os.fsencode(os.path.basename(name))[:15].decode(errors="replace")
    return is_spelt and process.stat.command == kept
