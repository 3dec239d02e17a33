"""Finds and reads /tmp/perf-PID.map, in which a JIT compiler names the code that it generates.

Each line is `START SIZE NAME`. When the JIT reuses an address, a later line replaces an earlier
one. So ctview stores the file's current size with each sample, to find the line that was valid at
that time.
"""

from __future__ import annotations

import os
import re
import stat
import threading
import time
import weakref
import zlib
from array import array
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from ctview.live import procfs

if TYPE_CHECKING:
    from numpy import int64
    from numpy.typing import NDArray

MOST_LINES = 500_000
_MAX_UNREAD_BYTES = 128 << 20  # of what is unread; anything before that is skipped
_CHUNK = 256 << 10
_LONGEST_LINE = 4096  # longer names are cut short
_CHECKED_BYTES = 4 << 20  # at the end of what was read, to tell a rewrite from an append
_LARGEST_FUNCTION = 1 << 28
_LINE = re.compile(
    rb"^(?:0x)?([0-9a-f]{1,16}) +(?:0x)?([0-9a-f]{1,16}) +(?=[^\s\0])", re.MULTILINE | re.IGNORECASE
)
_CHECK_PERIOD = 0.002  # seconds; shorter than a round of samples
_CLOCK_ERROR = 0.02  # seconds; file times and start times are both coarse
_EXIT_TIME = 5.0  # seconds after its last sample in which a process may still write its map


class MapFile:
    """An open /tmp/perf-PID.map file, indexed by address. Function names are read on demand."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._reading = descriptor, threading.Lock()
        weakref.finalize(self, os.close, descriptor)
        self.inode = os.fstat(descriptor).st_ino
        self._head = b""
        self.is_truncated = False  # it has more lines than the index holds
        self._starts, self._ends, self._positions = array("q"), array("q"), array("q")
        self._read_to, self._checksum, self._state = 0, 0, (0, 0.0)
        self._index: _Index | None = None

    @property
    def is_from_python(self) -> bool:
        if not self._head:
            with suppress(OSError):
                self._head = os.pread(self._descriptor, 64, 0)
        return b" py::" in self._head

    def update(self, written_by: float) -> None:
        """Indexes the lines that were added to /tmp/perf-PID.map since the last call.

        `written_by` is the latest time at which the sampled process can have written to the file.
        If the file was modified later, another process has reused the PID, and no new lines are
        read.
        """
        with self._reading, suppress(OSError):
            status = os.fstat(self._descriptor)
            if (status.st_size, status.st_mtime) == self._state:
                return
            self._index = None
            if self._checksum != self._sum_of_read_bytes():  # Java writes its whole map anew
                self._forget(len(self._starts))
                self._read_to = self._checksum = 0
            if status.st_mtime <= written_by:
                self._read_lines(status.st_size)
                self._checksum = self._sum_of_read_bytes()
            if self._starts:
                self._index = _Index.of(self._starts, self._ends, self._positions)
            self._state = status.st_size, status.st_mtime

    def name_at(self, address: int, size: int, *, may_be_later: bool) -> bytes | None:
        """Returns the function name that an address had when the perf map was `size` bytes long.

        If the address had no name yet, this normally returns None. With `may_be_later`, it returns
        the first name that the address got afterwards.
        """
        with self._reading, suppress(OSError):
            if self._index is None:
                return None
            positions = self._index.positions_at(address)
            earlier = positions[positions < size]
            if earlier.size:
                return self._name_on_line(int(earlier.max()), address)
            if positions.size and may_be_later:
                return self._name_on_line(int(positions.min()), address)
        return None

    def _name_on_line(self, position: int, address: int) -> bytes | None:
        """Returns the function name on the map line at byte `position`, if it covers `address`.

        The range is checked again because the file may have been rewritten since it was indexed.
        """
        line = os.pread(self._descriptor, _LONGEST_LINE, position).partition(b"\n")[0]
        match = _LINE.match(line)
        if match and 0 <= address - int(match[1], 16) < int(match[2], 16):
            return line[match.end() :].strip()
        return None

    def _sum_of_read_bytes(self) -> int:
        count = min(self._read_to, _CHECKED_BYTES)
        return zlib.crc32(os.pread(self._descriptor, count, self._read_to - count))

    def _read_lines(self, size: int) -> None:
        if size - self._read_to > _MAX_UNREAD_BYTES:
            self._forget(len(self._starts))  # the skipped lines may replace them
            self._read_to, self.is_truncated = size - _MAX_UNREAD_BYTES, True
        while self._read_to < size:
            chunk = os.pread(self._descriptor, _CHUNK, self._read_to)
            end = chunk.rfind(b"\n") + 1
            if not end and len(chunk) < _CHUNK:
                break  # the last line is not complete yet
            begin = 0
            if self._read_to and os.pread(self._descriptor, 1, self._read_to - 1) != b"\n":
                begin = chunk.find(b"\n") + 1  # after the rest of a skipped line
            for match in _LINE.finditer(chunk, begin, end):
                start, length = int(match[1], 16), int(match[2], 16)
                if 0 < length <= _LARGEST_FUNCTION and start < 1 << 62:
                    self._starts.append(start)
                    self._ends.append(start + length)
                    self._positions.append(self._read_to + match.start())
            self._read_to += end or len(chunk)
            if len(self._starts) > MOST_LINES:
                self._forget(len(self._starts) - MOST_LINES)
                self.is_truncated = True

    def _forget(self, count: int) -> None:
        """Drops the `count` oldest lines of the map file from the index."""
        del self._starts[:count], self._ends[:count], self._positions[:count]


class _Index(NamedTuple):
    """The address ranges and file positions of the lines of a perf map, sorted by address."""

    starts: NDArray[int64]
    ends: NDArray[int64]
    highest_ends: NDArray[int64]  # up to and including each line
    positions: NDArray[int64]  # in the file

    @classmethod
    def of(cls, starts: array[int], ends: array[int], positions: array[int]) -> _Index:
        import numpy

        order = numpy.array(starts).argsort(kind="stable")
        sorted_ends = numpy.array(ends)[order]
        return cls(
            numpy.array(starts)[order],
            sorted_ends,
            numpy.maximum.accumulate(sorted_ends),
            numpy.array(positions)[order],
        )

    def positions_at(self, address: int) -> NDArray[int64]:
        """Returns the byte positions in the map file of the lines that cover an address."""
        first = self.highest_ends.searchsorted(address, "right")
        last = self.starts.searchsorted(address, "right")
        return self.positions[first:last][self.ends[first:last] > address]


class MapState(NamedTuple):
    """The open file, size and modification time of a perf map at one moment."""

    file: MapFile | None = None
    size: int = 0
    modified: float = 0.0


class PerfMap:
    """Watches for a process's /tmp/perf-PID.map, which may appear at any time, even at exit."""

    def __init__(self, process: procfs.Stat) -> None:
        self._process, self._checking = process, threading.Lock()
        self._state, self._checked_at = MapState(), 0.0
        self._seen_alive_at = time.time()
        self._folder: int | None = None
        self.problem: str | None = None  # why a file is not used, as a phrase after its name
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - process.started / procfs.TICKS
        self.began_at = time.time() - age  # by the wall clock; an exec moves it
        # The process names the file by its id in its own namespace, which is listed last.
        pids = procfs.status_words(process.pid, "NStgid")
        self._name = f"perf-{int(pids[-1]) if pids else process.pid}.map"
        self._owners = set(map(int, procfs.status_words(process.pid, "Uid")))
        self.path = f"/tmp/{self._name}"
        self._open_folder()

    def _open_folder(self) -> None:
        """Opens the sampled process's /tmp directory, through /proc/PID/root.

        The open descriptor keeps the directory accessible after the process has exited.
        """
        root = f"/proc/{self._process.pid}/root"
        with suppress(OSError):
            flags = os.O_PATH | os.O_DIRECTORY
            if not os.path.samefile(root, "/"):  # a link there would lead into ctview's root
                flags |= os.O_NOFOLLOW
            self._folder = os.open(f"{root}/tmp", flags)
            weakref.finalize(self, os.close, self._folder)

    def state(self) -> MapState:
        """Returns the perf map's current size and modification time, to be stored with a sample.

        This reads no lines, and takes microseconds.
        """
        if (now := time.monotonic()) - self._checked_at >= _CHECK_PERIOD:
            self._checked_at, self._seen_alive_at = now, time.time()
            self._check(float("inf"))
        return self._state

    @property
    def file(self) -> MapFile | None:
        return self._state.file

    def update(self) -> None:
        """Reads the lines that were added to the map file. This can take a second."""
        now = procfs.stat(self._process.pid)
        if now and now.started == self._process.started:
            self._seen_alive_at = time.time()
            written_by = float("inf")
        else:  # anything later is from another process with the same id
            written_by = self._seen_alive_at + _EXIT_TIME
        self._check(written_by)
        if self.file:
            self.file.update(written_by)

    def _check(self, written_by: float) -> None:
        if self._folder is None:
            return
        with self._checking:
            try:
                status = os.stat(self._name, dir_fd=self._folder, follow_symlinks=False)
                self.problem = self._reason_to_ignore(status)
                if self.problem or status.st_mtime > written_by:
                    return
                file = self._state.file
                if file is None or file.inode != status.st_ino:
                    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                    file = MapFile(os.open(self._name, flags, dir_fd=self._folder))
                if file.inode == status.st_ino:  # else it was replaced just now
                    self._state = MapState(file, status.st_size, status.st_mtime)
            except FileNotFoundError:
                self.problem = None  # a file that was deleted stays open
            except OSError as error:
                self.problem = f"cannot be read ({error.strerror})"

    def _reason_to_ignore(self, status: os.stat_result) -> str | None:
        if not stat.S_ISREG(status.st_mode):
            return "is not a regular file"
        if status.st_uid not in self._owners:
            return "is not owned by the user who runs the process"
        if status.st_mtime < self.began_at - _CLOCK_ERROR:
            return "is older than the process"
        return None
