"""The reasons for which a thread waits, such as a lock or the disk.

Each row name in the profile's table `waits` starts with one of these reasons.
"""

from enum import StrEnum


class Cause(StrEnum):
    """What a thread waited for."""

    LOCK = "lock"
    HELD_LOCK = "long-held lock"
    KERNEL_LOCK = "kernel lock"
    CONDITION = "condition"
    LOCK_OR_CONDITION = "lock or condition"
    JOIN = "thread or child"
    DISK = "disk"
    PIPE = "pipe or socket"
    TERMINAL = "terminal"
    REQUESTS = "request or event"
    SLEEP = "sleep"
    STOPPED = "stopped"
    NO_CORE = "no free core"
    UNKNOWN = "unknown cause"


# A thread that waits for one of these has no work to do, or has handed its work to another.
IDLE_CAUSES = frozenset(
    {
        Cause.HELD_LOCK,
        Cause.CONDITION,
        Cause.LOCK_OR_CONDITION,
        Cause.JOIN,
        Cause.TERMINAL,
        Cause.REQUESTS,
        Cause.STOPPED,
    }
)
_BY_NAME = {cause.value: cause for cause in Cause}
MEANINGS = {
    Cause.LOCK: "Waiting for a mutex, a read-write lock or a file lock that another thread holds.",
    Cause.HELD_LOCK: (
        "Waiting for over a second for a mutex that has shown no sign of contention so far. "
        "The thread may be idle there on purpose, or deadlocked."
    ),
    Cause.KERNEL_LOCK: "Waiting for a lock in the kernel, such as that of the memory map.",
    Cause.CONDITION: (
        "Waiting for another thread's signal, at a condition variable, semaphore or barrier. "
        "An idle thread pool waits like this."
    ),
    Cause.LOCK_OR_CONDITION: (
        "Waiting for another thread. The call stack does not show whether the wait is for a lock "
        "or for a condition variable."
    ),
    Cause.JOIN: "Waiting for a thread or a child process to end.",
    Cause.DISK: "Waiting for storage: in a major fault, or reading, writing or syncing a file.",
    Cause.PIPE: "Waiting to read from or write to a pipe or socket, or waiting for an event.",
    Cause.TERMINAL: "Waiting to read from or write to a terminal.",
    Cause.REQUESTS: (
        "Waiting for a connection or an event, as a server does. ctview counts this as idle time, "
        "although a database may wait for its own locks in the same way."
    ),
    Cause.SLEEP: "Sleeping until a set time, or until a signal arrives.",
    Cause.STOPPED: "Stopped by a signal or a debugger.",
    Cause.NO_CORE: "Ready to run, while other work or a CPU quota kept it off the cores.",
    Cause.UNKNOWN: (
        "Blocked for an unknown reason. Either ctview did not recognise the reason, or the wait "
        "was too short to inspect."
    ),
}


def wait_name(cause: Cause, line: str | None, function: str | None) -> str:
    """Returns the name of a row of `waits`, such as `lock at queue.c:22`."""
    if line:
        return f"{cause} at {line}"
    return f"{cause} in {function}" if function else str(cause)


def cause_of(name: str) -> Cause:
    """Returns the cause that the name of a row of `waits` starts with."""
    start = name.partition(" at ")[0].partition(" in ")[0]
    return _BY_NAME.get(start, Cause.UNKNOWN)
