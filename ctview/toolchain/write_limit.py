"""Has the kernel refuse a thread, and all that it starts, any write outside one folder."""

import ctypes
import os
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # Landlock's, on every architecture
_ASK_VERSION = _PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
_WRITE, _MAKE_OR_REMOVE, _MOVE, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14


def limit_writes_to(folder: str) -> bool:
    """Limits the calling thread for good. Returns False where there is no Landlock (Linux 5.19)."""
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None)

    def call(*values: int | bytes | None) -> int:
        return int(libc.syscall(*(ctypes.c_long(v) if isinstance(v, int) else v for v in values)))

    version = call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    if version < 2:  # the first refuses to move a file between folders, even in scratch
        return False
    rights = _WRITE | _MAKE_OR_REMOVE | _MOVE | (_TRUNCATE if version >= 3 else 0)
    ruleset = call(_CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    for path, allowed in ((folder, rights), (os.devnull, rights & (_WRITE | _TRUNCATE))):
        place = os.open(path, os.O_PATH)
        call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", allowed, place), 0)
        os.close(place)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    is_limited = call(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return is_limited
