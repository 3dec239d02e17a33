"""Checks whether the Yama security module (ptrace_scope) stops ctview from inspecting a process."""

from __future__ import annotations

import os

from ctview.live import procfs

_SYS_PTRACE = 1 << 19
_DESCENDANTS_ONLY, _NOBODY = 1, 3


def scope() -> int:
    """Returns kernel.yama.ptrace_scope, which is 0 where there is no Yama."""
    return int(procfs.read("/proc/sys/kernel/yama/ptrace_scope") or 0)


def obstacle(pid: int) -> str | None:
    """Returns a message if the Yama security module forbids tracing a process, or else None.

    The message gives the reason, and says how to allow tracing.
    """
    level = scope()
    if level >= _NOBODY:
        return (
            f"kernel.yama.ptrace_scope is {level}, which forbids ptrace and cannot be changed "
            "without a reboot"
        )
    if not level or _is_privileged():
        return None
    if level == _DESCENDANTS_ONLY and any(up.pid == os.getpid() for up in procfs.ancestors(pid)):
        return None
    return (
        f"kernel.yama.ptrace_scope is {level}; "
        "allow ptrace with `sudo sysctl kernel.yama.ptrace_scope=0`"
    )


def _is_privileged() -> bool:
    (capabilities,) = procfs.status_words(os.getpid(), "CapEff")
    return bool(int(capabilities, 16) & _SYS_PTRACE)
