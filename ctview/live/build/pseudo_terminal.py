"""The pseudo-terminal that the profiled command uses while ctview draws on the real terminal."""

from __future__ import annotations

import errno
import fcntl
import os
import re
import select
import struct
import termios
import threading
from collections.abc import Iterator
from contextlib import suppress

from ctview.live import procfs
from ctview.live.perf.memory import read_memory
from ctview.live.processors import HOST, IS_HOST_KNOWN

_DEV_TTY = os.makedev(5, 0)
_LOCAL_MODES = 3  # in the result of tcgetattr
_LINE_EDITING = termios.ICANON | termios.ECHO
_POLLFD = struct.Struct("ihh")
_MOST_POLLED = 1024
_EPOLL_ENTRY = re.compile(rb"tfd: *(\d+) +events: *([0-9a-f]+)")
_WAITING_CALLS = {
    "read": "read",
    "poll": "poll ppoll",
    "select": "select pselect6",
    "epoll": "epoll_wait epoll_pwait epoll_pwait2",
}
_CALL_NAMES = {
    b"%d" % number: kind
    for kind, names in _WAITING_CALLS.items()
    for number in HOST.call_numbers(names)
    if IS_HOST_KNOWN
}


class PseudoTerminal:
    """A pseudo-terminal with the same settings and size as standard output. Thread-safe.

    Once it is closed, its methods do nothing.
    """

    def __init__(self) -> None:
        self.master, self.slave = os.openpty()
        self._lock, self._is_open = threading.RLock(), True
        self._device = os.fstat(self.slave).st_rdev
        self.probe = os.open(os.ttyname(self.slave), os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        os.set_blocking(self.master, False)
        with suppress(termios.error):
            termios.tcsetattr(self.slave, termios.TCSANOW, termios.tcgetattr(1))
        self._first_modes = self._modes()
        self.copy_size()

    def take_over(self) -> None:
        """Attaches the calling process to the pseudo-terminal, as its foreground process group.

        Call this in the command's process, before exec. Descriptors that the user has redirected
        stay as they are.
        """
        os.setpgid(0, 0)
        os.tcsetpgrp(self.slave, os.getpid())
        screen = os.fstat(1)
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with suppress(OSError):  # the listing's own descriptor
                status = os.fstat(descriptor)
                is_terminal = os.path.samestat(status, screen) or status.st_rdev == _DEV_TTY
                if is_terminal and os.get_inheritable(descriptor):
                    os.dup2(self.slave, descriptor)

    def copy_size(self) -> None:
        """Resizes the pseudo-terminal to match the user's terminal. The kernel sends SIGWINCH."""
        with self._lock, suppress(OSError):
            if self._is_open:
                size = fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8))
                fcntl.ioctl(self.master, termios.TIOCSWINSZ, size)

    def type(self, keys: bytes) -> bytes:
        """Writes keystrokes to the command's input, and returns the bytes that did not fit yet."""
        with self._lock:
            try:
                return keys[os.write(self.master, keys) :] if self._is_open else b""
            except BlockingIOError:
                return keys

    def signal_foreground(self, number: int) -> None:
        """Sends a signal to the pseudo-terminal's foreground process group."""
        if group := self._foreground():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)

    def has_reader(self) -> bool:
        """Returns whether a program seems to be waiting for input from the pseudo-terminal.

        There are two signs: a program is blocked in `read`, or the terminal's input mode has
        changed (for example, echo or line editing is off). This check is cheap, and works for
        setuid programs too.
        """
        with self._lock:
            if not self._is_open:
                return False
            try:
                # A blocked reader holds the terminal's read lock, so even an empty read fails.
                os.read(self.probe, 0)
            except OSError as error:
                if error.errno == errno.EAGAIN:
                    return True
            return self._modes() != self._first_modes

    def is_awaited(self, ancestor: int) -> bool:
        """Returns whether a descendant of the process `ancestor` is waiting for terminal input.

        Unlike `has_reader`, this also detects waiting in `select`, `poll` or `epoll`.
        """
        group, top = self._foreground(), procfs.stat(ancestor)
        for process in procfs.descendants(top) if top else ():
            if process.group != group or (process.state != "S" and process.threads == 1):
                continue
            for thread in procfs.thread_ids(process):
                for descriptor in _awaited_descriptors(process.pid, thread):
                    with suppress(OSError):
                        device = os.stat(f"/proc/{process.pid}/fd/{descriptor}").st_rdev
                        if device in (self._device, _DEV_TTY):
                            return True
        return False

    def close(self, *, keep_master: bool = False) -> None:
        with self._lock:
            if self._is_open:
                self._is_open = False
                os.close(self.slave)
                os.close(self.probe)
                if not keep_master:
                    os.close(self.master)

    def _modes(self) -> int:
        modes: int = termios.tcgetattr(self.master)[_LOCAL_MODES]
        return modes & _LINE_EDITING

    def _foreground(self) -> int:
        with self._lock, suppress(OSError):
            if self._is_open:
                return os.tcgetpgrp(self.master)
        return 0


def _awaited_descriptors(pid: int, thread: int) -> Iterator[int]:
    """Yields the file descriptors on which a blocked thread is waiting for input."""
    words = (procfs.read(f"/proc/{pid}/task/{thread}/syscall") or b"").split()
    call = _CALL_NAMES.get(words[0]) if words else None
    if call is None:
        return
    first, second = int(words[1], 16), int(words[2], 16)
    if call == "read":
        yield first
    elif call == "select":
        count = min(first, _MOST_POLLED)
        wanted = int.from_bytes(read_memory(thread, second, (count + 7) // 8), "little")
        yield from (descriptor for descriptor in range(count) if wanted >> descriptor & 1)
    elif call == "poll":
        size = min(second, _MOST_POLLED) * _POLLFD.size
        if len(entries := read_memory(thread, first, size)) == size:
            for descriptor, events, _ in _POLLFD.iter_unpack(entries):
                if events & select.POLLIN:
                    yield descriptor
    else:
        listing = procfs.read(f"/proc/{pid}/fdinfo/{first}") or b""
        for number, mask in _EPOLL_ENTRY.findall(listing):
            if int(mask, 16) & select.POLLIN:
                yield int(number)
