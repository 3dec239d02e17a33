"""Tells which processes a pause could harm."""

from __future__ import annotations

import mmap
import os
import re
from contextlib import suppress

from ctview.live import procfs
from ctview.live.build.commands import SHELLS
from ctview.live.pause.family import Member

_SANITIZER = re.compile(r"lib(hwasan|[al]san|clang_rt\.(hwasan|[al]san))[-.]")
_NEEDS_SANITIZER = re.compile(b"\0" + _SANITIZER.pattern.encode())
_LEAK_CHECKER = b"LeakSanitizer has encountered a fatal error"


def is_launcher(member: Member) -> bool:
    """Says whether it is a shell or the like.

    A program that is traced as it calls exec loses its setuid bit, and these call it most.
    """
    with suppress(OSError):  # a script's process has the script's name
        return os.path.basename(os.readlink(f"/proc/{member.stat.pid}/exe")) in SHELLS
    return member.stat.command in SHELLS


def checks_for_leaks(member: Member) -> bool:
    """Says whether it has LeakSanitizer, which fails unless it can trace all threads at exit."""
    pid = member.stat.pid
    if b"detect_leaks=0" in (procfs.read(f"/proc/{pid}/environ") or b""):
        return False
    if any(_SANITIZER.match(os.path.basename(each.name)) for each in member.process.space.mappings):
        return True
    with (
        suppress(OSError, ValueError),
        open(f"/proc/{pid}/exe", "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as program,
    ):
        # Clang links it statically; GCC's library may be needed, but not loaded yet.
        return program.find(_LEAK_CHECKER) >= 0 or bool(_NEEDS_SANITIZER.search(program))
    return False
