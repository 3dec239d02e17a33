"""Classifies what a blocked thread waits for, from its system call and its stack."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ctview.live import procfs
from ctview.live.processors import HOST
from ctview.model.wait_causes import Cause

IN_A_FAULT, _OF_32_BITS, FUTEX = -1, -2, HOST.system_calls["futex"]
_CALLS_BY_CAUSE = {
    Cause.SLEEP: "pause nanosleep clock_nanosleep rt_sigtimedwait rt_sigsuspend",
    Cause.JOIN: "clone clone3 vfork wait4 waitid",
    Cause.REQUESTS: "accept accept4",
    Cause.PIPE: "connect sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg "
    "msgsnd msgrcv mq_timedsend mq_timedreceive",
    Cause.DISK: "msync fsync fdatasync sync syncfs sync_file_range io_getevents io_pgetevents",
    Cause.CONDITION: "semop semtimedop futex_waitv",
    Cause.LOCK: "fcntl flock",
}
_BY_CALL = {
    number: cause for cause, names in _CALLS_BY_CAUSE.items() for number in HOST.call_numbers(names)
}
_POLLS, _SELECTS = HOST.call_numbers("poll ppoll"), HOST.call_numbers("select pselect6")
_FOR_EVENTS = _POLLS | _SELECTS | HOST.call_numbers("epoll_wait epoll_pwait epoll_pwait2")
_ON_A_FILE = HOST.call_numbers(
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 sendfile splice"
)
_FUTEX_WAIT, _FUTEX_LOCKS, _FUTEX_COMMAND, _CONTENDED = 0, (6, 13), 0x7F, 2
_CONTENDED_IN_LIBGOMP = 0xFFFFFFFF

# By the kernel function that the thread sleeps in.
_BY_CHANNEL = (
    (re.compile(rb"rwsem|mutex|lock_mm|mmap_(read_|write_)?lock|vma_"), Cause.KERNEL_LOCK),
    (re.compile(rb"futex"), Cause.LOCK_OR_CONDITION),
    (re.compile(rb"nanosleep|sigsuspend|sigtimedwait|sys_pause"), Cause.SLEEP),
    (re.compile(rb"do_wait$|vfork|kernel_clone"), Cause.JOIN),
    (re.compile(rb"accept"), Cause.REQUESTS),
    (re.compile(rb"pipe|poll|select|unix_|sk_|sock|packets|eventfd"), Cause.PIPE),
    (re.compile(rb"flock|setlk|locks_"), Cause.LOCK),
    (re.compile(rb"folio|_page|blk|bio_|_bio|dio_|jbd2|xlog|buffer|rq_qos|nfs|rpc_"), Cause.DISK),
)
_CONDITION_FUNCTION = re.compile(
    r"cond_?(var|timed|clock)?_?wait|condition_?variable|condvar|barrier|\bpark\b|future|await",
    re.IGNORECASE,
)
_LOCK_FUNCTION = re.compile(
    r"mutex.*lock|mtx_\w*lock|rwlock|lll_lock|lock_?(contended|slow|acquire)|slow_?lock|spin_?lock"
    r"|(GOMP|kmpc)_(critical|atomic)|omp_set_(nest_)?lock|cxa_guard_acquire|pthread_once",
    re.IGNORECASE,
)
_PYTHONS_LOCK = re.compile(r"take_gil|PyEval_(Restore|Acquire)Thread")  # it uses a condition
_JOIN_FUNCTION = re.compile(r"pthread_\w*join|thrd_join|[tT]hread::join")
FUNCTIONS_READ = 8  # from the innermost; those further out say nothing of this wait
_MAX_FILES, _TABLE_BYTES = 256, 1 << 16


class BlockedCall(NamedTuple):
    """The system call that a thread is blocked in, and its stack and instruction pointers."""

    number: int
    arguments: list[int]
    sp: int
    ip: int

    @property
    def is_glibc_lock(self) -> bool:
        if self.number != FUTEX:
            return False
        return (self.arguments[1] & _FUTEX_COMMAND, self.arguments[2]) == (_FUTEX_WAIT, _CONTENDED)


def parse_call(tid: int, text: bytes) -> BlockedCall | None:
    """Parses the text of /proc/TID/syscall. Returns None if the thread is running."""
    words = text.split()
    if len(words) < 3:
        return None
    *arguments, sp, ip = (int(word, 16) for word in words[1:])
    number = int(words[0])
    if number != IN_A_FAULT and not (sp | ip) >> 32 and not _is_64_bit(tid):
        number = _OF_32_BITS  # its calls are numbered otherwise, so only the kernel function tells
    return BlockedCall(number, arguments, sp, ip)


def _is_64_bit(tid: int) -> bool:
    with suppress(OSError), open(f"/proc/{tid}/exe", "rb", buffering=0) as program:
        return program.read(5) == b"\x7fELF\x02"
    return False


class Causes:
    """Determines why threads are blocked. It caches which processes listen on a socket."""

    def __init__(self) -> None:
        self._servers: set[int] = set()
        self._next_checks: dict[int, tuple[float, float]] = {}  # by pid: when, and after how long

    def of_call(self, pid: int, tid: int, call: BlockedCall) -> Cause:
        """Returns why a thread is blocked, judging by its system call.

        For a futex wait, the function `by_functions` can refine the cause from the names on the
        stack.
        """
        number, arguments = call.number, call.arguments
        if number == FUTEX:
            if arguments[2] > _CONTENDED and os.path.exists(f"/proc/{pid}/task/{arguments[2]}"):
                return Cause.JOIN  # it waits for a thread's id to be cleared
            command, value = arguments[1] & _FUTEX_COMMAND, arguments[2] & 0xFFFFFFFF
            is_lock = call.is_glibc_lock or command in _FUTEX_LOCKS
            is_lock |= (command, value) == (_FUTEX_WAIT, _CONTENDED_IN_LIBGOMP)
            return Cause.LOCK if is_lock else Cause.CONDITION
        if number in _BY_CALL:
            return _BY_CALL[number]
        if number in _FOR_EVENTS:
            if (number in _SELECTS and not arguments[0]) or (number in _POLLS and not arguments[1]):
                return Cause.SLEEP
            return Cause.REQUESTS if self.is_server(pid) else Cause.PIPE
        by_file = _by_file(pid, arguments[0]) if number in _ON_A_FILE else None
        if by_file and by_file is not Cause.DISK:
            return by_file
        cause = self.of_channel(pid, tid)
        return by_file if by_file and cause is Cause.UNKNOWN else cause

    def of_channel(self, pid: int, tid: int) -> Cause:
        """Returns why a thread is blocked, judging only by the kernel function in /proc/TID/wchan.

        Unlike the system call, that file is readable when Yama restricts ptrace.
        """
        channel = procfs.read(f"/proc/{pid}/task/{tid}/wchan") or b""
        for pattern, cause in _BY_CHANNEL:
            if pattern.search(channel):
                is_for_events = b"poll" in channel or b"select" in channel
                return Cause.REQUESTS if is_for_events and self.is_server(pid) else cause
        return Cause.UNKNOWN

    def forget(self, pid: int) -> None:
        self._servers.discard(pid)
        self._next_checks.pop(pid, None)

    def is_server(self, pid: int) -> bool:
        """Returns whether a process listens on a socket, or was forked from a listening parent."""
        due, delay = self._next_checks.get(pid, (0.0, 0.1))
        if pid not in self._servers and (now := time.monotonic()) >= due:
            self._next_checks[pid] = now + delay, 2 * delay
            stat = procfs.stat(pid)
            if _listens(pid) or (stat and stat.is_fork and _listens(stat.parent)):
                self._servers.add(pid)
        return pid in self._servers


def by_functions(names: Sequence[str]) -> Cause | None:
    """Classifies a futex wait as a lock, condition or join by the function names on its stack.

    `names` starts with the innermost function. Returns None if no name is recognized.
    """
    if any(map(_PYTHONS_LOCK.fullmatch, names)):
        return Cause.LOCK
    for name in names:
        name = name[:300]
        if name.startswith("PyThread_acquire_lock"):  # Python builds its queues on it too
            return Cause.LOCK_OR_CONDITION
        if _CONDITION_FUNCTION.search(name):
            return Cause.CONDITION
        if _LOCK_FUNCTION.search(name):
            return Cause.LOCK
        if _JOIN_FUNCTION.search(name):
            return Cause.JOIN
    return None


def _by_file(pid: int, descriptor: int) -> Cause | None:
    path = f"/proc/{pid}/fd/{descriptor}"
    try:
        target = os.readlink(path)
    except OSError:
        return None
    if target.startswith(("/dev/pts/", "/dev/tty", "/dev/ptmx", "/dev/console")):
        return Cause.TERMINAL
    if "timerfd" in target or "signalfd" in target:
        return Cause.SLEEP
    return Cause.DISK if target.startswith("/") else Cause.PIPE


def _listens(pid: int) -> bool:
    """Returns whether one of a process's first 256 file descriptors is a listening socket."""
    sockets = set()
    for descriptor in range(_MAX_FILES):
        with suppress(OSError):
            target = os.readlink(f"/proc/{pid}/fd/{descriptor}".encode())
            if target.startswith(b"socket:["):
                sockets.add(target[8:-1])
    # A table's name, the column and value that mean listening, and the column of the inode
    tables = (("tcp", 3, b"0A", 9), ("tcp6", 3, b"0A", 9), ("unix", 3, b"00010000", 6))
    for name, state, listening, inode in tables if sockets else ():
        with suppress(OSError), open(f"/proc/{pid}/net/{name}", "rb") as table:
            for line in table.readlines(_TABLE_BYTES):  # listening TCP sockets come first
                fields = line.split()
                if len(fields) > inode and fields[state] == listening and fields[inode] in sockets:
                    return True
    return False
