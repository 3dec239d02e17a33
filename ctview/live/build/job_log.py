"""Receives the process starts and exits that the LD_PRELOAD library in job_log.c reports."""

from __future__ import annotations

import os
import shlex
import socket
import struct
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from ctview.live import procfs
from ctview.live.build.commands import Invocation
from ctview.live.build.log_library import VARIABLE, installed_library, library_folders
from ctview.live.procfs import Counts, Stat
from ctview.model.errors import CtviewError
from ctview.toolchain.preload import PRELOAD, preload_list

_END = b"\0end of message\0"
_CREDENTIALS = struct.Struct("iII")
_MOST_OPEN = 128  # connections at a time


class Started(NamedTuple):
    """A report that a process has started a program. `time` is in seconds since boot."""

    time: float
    stat: Stat
    parent: Stat | None
    invocation: Invocation


class Exited(NamedTuple):
    """A report that a process is exiting, with its exit code and final resource use."""

    time: float
    pid: int
    code: int
    peak: int
    own: Counts
    reaped: Counts
    stat: Stat | None  # `stat` and `parent` are set only for a fork, which reports no start
    parent: Stat | None


@dataclass
class _Message:
    connection: socket.socket
    pid: int
    data: bytearray = field(default_factory=bytearray)


class JobLog:
    """A Unix socket on which the LD_PRELOAD library reports each process's start and exit.

    The kernel queues the messages, so the build's programs do not have to wait for ctview.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.variables: dict[str, str] = {}  # to add to the build's environment
        self.problem = (
            "ctview has no directory for its LD_PRELOAD library. Every directory that it could use "
            "has a space or a colon in its path, which LD_PRELOAD does not allow"
        )
        self.has_lost = False  # some message did not arrive
        self._arriving: list[_Message] = []
        self._backlog = int(procfs.read("/proc/sys/net/core/somaxconn") or 128)
        self._listener: socket.socket | None = None
        for folder in library_folders():
            try:
                preloaded = preload_list(installed_library(folder), environment)
                variables = {PRELOAD: preloaded, VARIABLE: self._listen()}
                self._test_library(variables, environment)
            except (CtviewError, OSError) as error:
                self.problem = str(error)
                self.close()
            else:
                self.variables, self.problem = variables, ""
                break

    def receive(self) -> list[Started | Exited]:
        """Returns the start and exit reports that have arrived.

        A parent's start precedes its child's.
        """
        events: list[Started | Exited] = []
        accepted = 0
        while self._listener and accepted <= 2 * self._backlog:
            count = self._accept(self._listener)
            accepted += count
            self._arriving = [
                message for message in self._arriving if not self._read(message, events)
            ]
            if not count:
                break
        self.has_lost |= accepted > self._backlog  # the queue may have been full
        return events

    def close(self) -> None:
        """Closes the socket. Processes that start later are no longer reported."""
        for message in self._arriving:
            message.connection.close()
        if self._listener:
            self._listener.close()
        self._listener, self._arriving = None, []

    def _listen(self) -> str:
        """Opens the socket on which the LD_PRELOAD library reports process starts and exits.

        Returns the value for the environment variable CTVIEW_JOB_LOG, which tells the library where
        to connect.
        """
        name = f"ctview-{os.urandom(12).hex()}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{name}")
        self._listener.listen(self._backlog)
        self._listener.setblocking(False)
        status = procfs.read("/proc/self/status") or b""
        filters = procfs.number_after(status, b"\nSeccomp_filters:")
        filters = filters or procfs.number_after(status, b"\nSeccomp:") or 0
        return f"{os.geteuid()}:{filters}:{name}"

    def _test_library(self, variables: Mapping[str, str], environment: Mapping[str, str]) -> None:
        """Checks that the LD_PRELOAD library loads, by running a trivial shell command with it.

        Raises CtviewError if no report arrives, for example because the library is on a file system
        that is mounted noexec.
        """
        subprocess.run(
            ["/bin/sh", "-c", ":"],
            env={**environment, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if not self.receive():
            library = variables[PRELOAD].rpartition(":")[2]
            raise CtviewError(f"LD_PRELOAD did not load ctview's library {library}")

    def _accept(self, listener: socket.socket) -> int:
        count = 0
        with suppress(BlockingIOError):
            while len(self._arriving) < _MOST_OPEN and count < _MOST_OPEN:
                connection, _ = listener.accept()
                count += 1
                peer = connection.getsockopt(
                    socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
                )
                pid, user, _ = _CREDENTIALS.unpack(peer)
                if user == os.geteuid():
                    self._arriving.append(_Message(connection, pid))
                else:
                    connection.close()
        return count

    def _read(self, message: _Message, events: list[Started | Exited]) -> bool:
        """Reads the available bytes of one process's start or exit report, without blocking.

        Once the report is complete, this parses it and appends it to `events`. Returns whether the
        connection is now closed.
        """
        try:
            while chunk := message.connection.recv(1 << 16, socket.MSG_DONTWAIT):
                message.data += chunk
        except BlockingIOError:
            if not message.data.endswith(_END):
                return False
        message.connection.close()
        try:
            if event := _parse(bytes(message.data), message.pid):
                events.append(event)
        except (ValueError, IndexError):
            self.has_lost |= message.data.startswith(b"start\0")
        return True


def _parse(data: bytes, pid: int) -> Started | Exited | None:
    """Parses a process's start or exit report, as sent by the LD_PRELOAD library.

    Raises ValueError if the report is truncated. Returns None if it is unusable, as when the sender
    is in another PID namespace.
    """
    if not data.endswith(_END):
        raise ValueError("a report from the LD_PRELOAD library is truncated")
    fields = data.removesuffix(_END[1:]).split(b"\0", 5)
    kind, seconds, microseconds, own_stat, parent_stat, rest = fields
    time = int(seconds) + int(microseconds) / 1e6
    stat, parent = procfs.parse_stat(own_stat), procfs.parse_stat(parent_stat)
    if stat and stat.pid != pid:
        return None
    if kind == b"exit":
        code, peak, *usage = map(int, rest.split(b"\0")[:-1])
        used, reaped = _counts(*usage[:4]), _counts(*usage[4:])
        return Exited(time, pid, code, 1024 * peak, used, reaped, stat, parent)
    folder, stdout, program, count, rest = rest.split(b"\0", 4)
    if not stat or count == b"0":
        return None
    *raw_words, rest = rest.split(b"\0", int(count))
    words: list[str] = []
    for word in raw_words:
        expanded = [os.fsdecode(word)]
        if word.startswith(b"@"):
            content, _, rest = rest.partition(b"\0")
            with suppress(ValueError):
                expanded = shlex.split(os.fsdecode(content)) or expanded
        words += expanded
    invocation = Invocation(
        stat.command, os.fsdecode(program), words, os.fsdecode(folder), rest, os.fsdecode(stdout)
    )
    return Started(time, stat, parent, invocation)


def _counts(minor: int, major: int, seconds: int, microseconds: int) -> Counts:
    return Counts(minor, major, seconds + microseconds / 1e6)
