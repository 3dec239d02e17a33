"""Receives what the preloaded library of job_log.c says of each program's start and exit."""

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
    """A program has been loaded. `time` is in seconds since boot."""

    time: float
    stat: Stat
    parent: Stat | None
    invocation: Invocation


class Exited(NamedTuple):
    """A program is exiting, with these final figures."""

    time: float
    pid: int
    code: int
    peak: int
    own: Counts
    reaped: Counts
    stat: Stat | None  # this and the next only for a fork, which logs no start
    parent: Stat | None


@dataclass
class _Message:
    connection: socket.socket
    pid: int
    data: bytearray = field(default_factory=bytearray)


class JobLog:
    """Listens for the library. Messages wait in the kernel, so no program waits for ctview."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.variables: dict[str, str] = {}  # to add to the build's environment
        self.problem = "every folder for the library has a blank or a colon in its path"
        self.has_lost = False  # some message did not arrive
        self._arriving: list[_Message] = []
        self._backlog = int(procfs.read("/proc/sys/net/core/somaxconn") or 128)
        self._listener: socket.socket | None = None
        for folder in library_folders():
            try:
                preloaded = preload_list(installed_library(folder), environment)
                variables = {PRELOAD: preloaded, VARIABLE: self._listen()}
                self._try_out(variables, environment)
            except (CtviewError, OSError) as error:
                self.problem = str(error)
                self.close()
            else:
                self.variables, self.problem = variables, ""
                break

    def receive(self) -> list[Started | Exited]:
        """Returns the new messages. A process's start comes before its children's."""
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
        """Stops listening. Programs that start later log nothing."""
        for message in self._arriving:
            message.connection.close()
        if self._listener:
            self._listener.close()
        self._listener, self._arriving = None, []

    def _listen(self) -> str:
        """Opens the socket, and returns the setting that leads the library to it."""
        name = f"ctview-{os.urandom(12).hex()}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{name}")
        self._listener.listen(self._backlog)
        self._listener.setblocking(False)
        status = procfs.read("/proc/self/status") or b""
        filters = procfs.number_after(status, b"\nSeccomp_filters:")
        filters = filters or procfs.number_after(status, b"\nSeccomp:") or 0
        return f"{os.geteuid()}:{filters}:{name}"

    def _try_out(self, variables: Mapping[str, str], environment: Mapping[str, str]) -> None:
        """Raises CtviewError unless the library loads and is heard. A noexec folder fails here."""
        subprocess.run(
            ["/bin/sh", "-c", ":"],
            env={**environment, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if not self.receive():
            raise CtviewError(f"the loader did not run {variables[PRELOAD].rpartition(':')[2]}")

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
        """Reads what has come of a message, and says whether it is over."""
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
    """Returns the message's event, or None for a process that sees another /proc than ctview."""
    if not data.endswith(_END):
        raise ValueError("the message is cut short")
    kind, seconds, microseconds, own, above, rest = data.removesuffix(_END[1:]).split(b"\0", 5)
    time = int(seconds) + int(microseconds) / 1e6
    stat, parent = procfs.parse_stat(own), procfs.parse_stat(above)
    if stat and stat.pid != pid:
        return None
    if kind == b"exit":
        code, peak, *usage = map(int, rest.split(b"\0")[:-1])
        used, reaped = _counts(*usage[:4]), _counts(*usage[4:])
        return Exited(time, pid, code, 1024 * peak, used, reaped, stat, parent)
    folder, stdout, program, count, rest = rest.split(b"\0", 4)
    if not stat or count == b"0":
        return None
    *given, rest = rest.split(b"\0", int(count))
    words: list[str] = []
    for word in given:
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
