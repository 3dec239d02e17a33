"""Reads process information from /proc, allowing for a process to exit at any moment."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from ctview.model.timeline import (
    CALL_BYTES_SUM,
    CALLS_SUM,
    READ_SUM,
    RSS,
    RSS_ANON,
    RSS_FILE,
    SWAP,
    VIRTUAL,
)

TICKS = os.sysconf("SC_CLK_TCK")
PAGE = os.sysconf("SC_PAGE_SIZE")
FOREIGN_NAMESPACE = (
    "/proc belongs to a different PID namespace than ctview. "
    "If you start ctview with unshare, add --mount-proc"
)

_KERNEL_THREAD = 0x00200000  # PF_KTHREAD
_EXITING = 0x4  # PF_EXITING
_FORK_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC
_SIGCHLD = 1 << 16
_READS = ((b"\nread_bytes:", READ_SUM), (b"rchar:", CALL_BYTES_SUM), (b"\nsyscr:", CALLS_SUM))
_SIZES = (
    (b"\nVmRSS:", RSS),
    (b"\nVmSize:", VIRTUAL),
    (b"\nRssAnon:", RSS_ANON),
    (b"\nRssFile:", RSS_FILE),
    (b"\nRssShmem:", RSS_FILE),
    (b"\nVmSwap:", SWAP),
)


class Counts(NamedTuple):
    """Numbers of minor and major page faults, and CPU seconds."""

    minor: int = 0
    major: int = 0
    cpu: float = 0.0

    def plus(self, other: Counts) -> Counts:
        return Counts(self.minor + other.minor, self.major + other.major, self.cpu + other.cpu)

    def minus(self, other: Counts) -> Counts:
        return Counts(self.minor - other.minor, self.major - other.major, self.cpu - other.cpu)

    def at_least(self, other: Counts) -> Counts:
        return Counts(
            max(self.minor, other.minor), max(self.major, other.major), max(self.cpu, other.cpu)
        )

    def at_most(self, other: Counts) -> Counts:
        return self.plus(other).minus(self.at_least(other))


NOTHING = Counts()


class Stat(NamedTuple):
    """The parsed fields of /proc/PID/stat, or of /proc/PID/task/TID/stat for a thread."""

    pid: int
    command: str
    state: str = "S"
    parent: int = 0
    group: int = 0
    session: int = 0
    own: Counts = NOTHING  # of all threads, ended ones too
    reaped: Counts = NOTHING  # of the children it has waited for, and theirs
    threads: int = 1
    started: int = 0  # in ticks since boot; together with the pid, it identifies a process
    rss: int = 0
    stack: int = 0  # an address that fork keeps and exec changes; 0 without permission
    ignores_children: bool = False
    is_kernel_thread: bool = False
    is_fork: bool = False  # it has not called exec, so its name is its parent's
    wait_status: int = 0  # once it has ended
    system: float = 0.0  # the seconds of its own CPU time that it spent in the kernel
    is_exiting: bool = False  # it closes its files, and so its pipes, before it becomes a zombie
    user: float = 0.0  # the seconds outside the kernel, with those of its reaped children

    @property
    def has_ended(self) -> bool:
        """Whether all of the process's threads have exited.

        The state Z (zombie) is not enough: /proc shows it as soon as the main thread has exited.
        """
        return self.state in "ZX" and self.threads <= 1


def read(path: str) -> bytes | None:
    """Returns a file's bytes, or None if the file no longer exists or permission is denied.

    Other errors are raised, so that they are not mistaken for the exit of a process.
    """
    try:
        file = os.open(path, os.O_RDONLY)
        try:
            return b"".join(iter(lambda: os.read(file, 8192), b""))
        finally:
            os.close(file)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None


def stat(pid: int, thread: int | None = None) -> Stat | None:
    """Reads /proc/PID/stat for a process or one of its threads. Returns None once it is reaped."""
    return parse_stat(read(_stat_path(pid, thread)))


def stat_fields(pid: int, thread: int | None = None) -> list[bytes]:
    """Returns the raw fields of /proc/PID/stat, starting at the third (the process state).

    Returns an empty list on any error.
    """
    try:
        return (read(_stat_path(pid, thread)) or b"").rpartition(b")")[2].split()
    except OSError:
        return []


def _stat_path(pid: int, thread: int | None) -> str:
    return f"/proc/{pid}/stat" if thread is None else f"/proc/{pid}/task/{thread}/stat"


def parse_stat(text: bytes | None) -> Stat | None:
    """Parses the contents of /proc/PID/stat. Returns None if the process no longer exists."""
    if not text:
        return None
    head, _, tail = text.rpartition(b")")  # the name may hold anything, the rest no parenthesis
    field = tail.split()
    if field[17] == b"0":  # no threads: it was released during the read, and the counts are blank
        return None
    return Stat(
        pid=int(head.partition(b" ")[0]),
        command=head.partition(b"(")[2].decode(errors="replace"),
        state=field[0].decode(),
        parent=int(field[1]),
        group=int(field[2]),
        session=int(field[3]),
        own=Counts(int(field[7]), int(field[9]), (int(field[11]) + int(field[12])) / TICKS),
        reaped=Counts(int(field[8]), int(field[10]), (int(field[13]) + int(field[14])) / TICKS),
        threads=int(field[17]),
        started=int(field[19]),
        rss=int(field[21]) * PAGE,
        stack=int(field[25]),
        ignores_children=bool(int(field[30]) & _SIGCHLD),
        is_kernel_thread=bool(int(field[6]) & _KERNEL_THREAD),
        is_fork=bool(int(field[6]) & _FORK_WITHOUT_EXEC),
        wait_status=int(field[49]) if len(field) > 49 else 0,
        system=int(field[12]) / TICKS,
        user=(int(field[11]) + int(field[13])) / TICKS,
        is_exiting=bool(int(field[6]) & _EXITING) and int(field[17]) == 1,
    )


def cpu_time(pid: int) -> float:
    """Returns a process's CPU seconds. Raises OSError once it has been reaped."""
    return time.clock_gettime(~pid << 3 | 2)  # the id that clock_getcpuclockid(3) gives


def thread_times(pid: int, thread: int) -> tuple[float, float]:
    """Returns a thread's `(seconds on a CPU, seconds in the run queue)`, or zeros if unknown."""
    ran, queued, *_ = (read(f"/proc/{pid}/task/{thread}/schedstat") or b"0 0").split()
    return int(ran) / 1e9, int(queued) / 1e9


def precise_stat(pid: int) -> Stat | None:
    """Reads /proc/PID/stat, but takes the CPU time from the process's more precise CPU clock."""
    try:
        cpu = cpu_time(pid)
    except OSError:
        cpu = 0.0
    process = stat(pid)
    return process and process._replace(own=process.own.at_least(Counts(cpu=cpu)))


def number_after(text: bytes, label: bytes) -> int | None:
    """Returns the number that follows a label in a file such as /proc/PID/status."""
    start = text.find(label)
    return None if start < 0 else int(text[start + len(label) :].split(None, 1)[0])


def status_words(pid: int, field: str) -> list[bytes]:
    """Returns the words in a field of /proc/PID/status, or [] if the process has exited."""
    status = read(f"/proc/{pid}/status") or b""
    return status.partition(f"\n{field}:".encode())[2].partition(b"\n")[0].split()


def process_of(thread: int) -> Stat | None:
    """Returns the process that a thread id belongs to, or None if the thread has exited."""
    pids = status_words(thread, "Tgid")
    return stat(int(pids[0])) if pids else None


def signal_set(pid: int, field: str) -> set[int]:
    """Returns the signals in a field of /proc/PID/status, such as `SigIgn`."""
    words = status_words(pid, field)
    mask = int(words[0], 16) if words else 0
    return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}


def memory_folder(process: Stat) -> str:
    """Returns the /proc directory whose `maps` and `status` show the process's memory.

    That is /proc/PID or, if the main thread has exited, the directory of another thread.
    """
    if process.state != "Z":
        return f"/proc/{process.pid}"
    # The main thread has exited, so its files in /proc no longer describe the memory.
    live_thread = max(thread_ids(process), key=lambda tid: tid != process.pid, default=0)
    return f"/proc/{process.pid}/task/{live_thread}"


def memory(process: Stat) -> dict[str, float]:
    """Returns a process's memory sizes in bytes and its I/O counters, from /proc.

    The keys are the names of the timeline's series, such as `RSS`, `SWAP` and `READ_SUM`.
    """
    status = read(f"{memory_folder(process)}/status") or b""
    values: dict[str, float] = {}
    for label, name in _SIZES:
        if (size := number_after(status, label)) is not None:
            values[name] = values.get(name, 0) + 1024 * size
    io = read(f"/proc/{process.pid}/io") or b""
    for label, name in _READS:
        if (count := number_after(io, label)) is not None:
            values[name] = count
    return values


def peak_memory(pid: int) -> int:
    """Returns a process's peak resident bytes since its last exec, or 0 if it has exited."""
    return 1024 * (number_after(read(f"/proc/{pid}/status") or b"", b"\nVmHWM:") or 0)


def thread_ids(process: Stat) -> list[int]:
    if process.threads == 1:
        return [process.pid]
    try:
        return [int(name) for name in os.listdir(f"/proc/{process.pid}/task")]
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return []


def children(process: Stat) -> list[int]:
    """Returns the pids of a process's children, whichever of its threads started them."""
    lists = (read(f"/proc/{process.pid}/task/{tid}/children") for tid in thread_ids(process))
    return [int(pid) for text in lists if text for pid in text.split()]


def descendants(root: Stat) -> list[Stat]:
    """Returns the process's descendants, parents first. Orphans are not among them."""
    everyone = None if lists_children() else list(filter(None, map(stat, all_pids())))
    family = [root]
    for parent in family:
        if everyone is None:
            family += filter(None, map(stat, children(parent)))
        else:
            family += [process for process in everyone if process.parent == parent.pid]
    return family[1:]


def is_own_namespace() -> bool:
    """Returns whether /proc is mounted, and belongs to ctview's own PID namespace."""
    try:
        return os.readlink("/proc/self") == str(os.getpid())
    except OSError:
        return False


def lists_children() -> bool:
    return os.path.exists("/proc/thread-self/children")


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]


def ancestors(pid: int) -> list[Stat]:
    """Returns the process's ancestors, the parent first."""
    chain: list[Stat] = []
    process = stat(pid)
    while process and (process := stat(process.parent)):
        chain.append(process)
    return chain


def ticks_since_boot() -> int:
    return int(time.clock_gettime(time.CLOCK_BOOTTIME) * TICKS)


def balances_numa() -> bool:
    nodes = (read("/sys/devices/system/node/online") or b"0").strip()
    return not nodes.isdigit() and int(read("/proc/sys/kernel/numa_balancing") or 0) != 0
