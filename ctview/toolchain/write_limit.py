"""Uses Linux's Landlock to keep a thread and its child processes from writing outside a folder."""

import ctypes
import os
import struct
import sys

# Landlock's system call numbers, which are the same on every architecture
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
_WRITE, _MAKE_OR_REMOVE, _MOVE, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14


def limit_writes_to(folder: str) -> bool:
    """Permanently restricts the calling thread's file writes to `folder`.

    Processes that the thread starts inherit the restriction. Returns whether the restriction was
    applied. It needs Landlock version 2 (Linux 5.19).
    """
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None)

    def call(*values: int | bytes | None) -> int:
        arguments = (ctypes.c_long(value) if isinstance(value, int) else value for value in values)
        return int(libc.syscall(*arguments))

    version = call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    if version < 2:  # version 1 forbids moving a file between folders, even allowed ones
        return False
    rights = _WRITE | _MAKE_OR_REMOVE | _MOVE | (_TRUNCATE if version >= 3 else 0)
    ruleset = call(_CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    for path, allowed in ((folder, rights), (os.devnull, rights & (_WRITE | _TRUNCATE))):
        descriptor = os.open(path, os.O_PATH)
        call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", allowed, descriptor), 0)
        os.close(descriptor)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    is_limited = call(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return is_limited
