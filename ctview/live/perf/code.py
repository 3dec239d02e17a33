"""The programs and libraries that samples fall in, opened while they can still be found."""

from __future__ import annotations

import ctypes
import os
import stat
import time
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ctview.live.perf.eh_frame import EhFrame, Rule
from ctview.live.perf.maps import Mapping, read_maps
from ctview.source.symbols import Binary

VDSO = "[vdso]"
_LOW_BITS = 0xFFFFFFFF  # overlayfs may put a layer's number above an inode's


class CodeFile:
    def __init__(self, name: str, descriptor: int | None = None, root: Path | None = None) -> None:
        self.name, self._descriptor, self._root = name, descriptor, root
        self._rules: dict[int, Rule | None] = {}
        self._frames = None
        if descriptor is not None:
            self._close = weakref.finalize(self, os.close, descriptor)
            self._version = _version(os.fstat(descriptor))
            self._frames = EhFrame(descriptor)

    def rule_at(self, offset: int) -> Rule | None:
        if offset not in self._rules:
            self._rules[offset] = self._frames.rule_at(offset) if self._frames else None
        return self._rules[offset]

    @cached_property
    def binary(self) -> Binary | None:
        """Slow on first use. None if the code that ran is no longer to be had."""
        if self._descriptor is None:
            return None
        binary = Binary(f"/proc/self/fd/{self._descriptor}", self._root)
        binary.frames_at_offset(0)  # reads the file, so that it can be let go
        unchanged = _version(os.fstat(self._descriptor)) == self._version
        self._close()
        return binary if unchanged else None


class CodeFiles:
    def __init__(self) -> None:
        self._known: dict[object, CodeFile] = {}

    def of(self, mapping: Mapping, tid: int) -> CodeFile:
        name, process = mapping.name, f"/proc/{tid}"
        if name == VDSO and mapping.start >> 32:  # a 32-bit process has another
            return self._vdso
        span = f"{mapping.start:x}-{mapping.end:x}"
        places = (f"{process}/root{name}", name, f"{process}/exe", f"{process}/map_files/{span}")
        for place in places if name.startswith("/") else ():
            with suppress(OSError):
                status = os.stat(place)
                if not _is_mapped(status, mapping):
                    continue
                key = (name, _version(status))
                if key not in self._known:
                    descriptor = os.open(place, os.O_RDONLY | os.O_NONBLOCK)
                    if _version(os.fstat(descriptor)) != key[1]:
                        os.close(descriptor)
                        continue
                    self._known[key] = CodeFile(name, descriptor, Path(process, "root"))
                return self._known[key]
        return self._known.setdefault(name, CodeFile(name))

    @cached_property
    def _vdso(self) -> CodeFile:
        """The kernel gives ctview the same one as any other process."""
        with suppress(OSError, StopIteration):
            own = next(each for each in read_maps(os.getpid()) if each.name == VDSO)
            descriptor = os.memfd_create("vdso")
            os.write(descriptor, ctypes.string_at(own.start, own.end - own.start))
            return CodeFile(VDSO, descriptor)
        return CodeFile(VDSO)


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _is_mapped(status: os.stat_result, mapping: Mapping) -> bool:
    """A rebuilt file may get the old one's inode, but then it was written after the mapping."""
    rewritten = mapping.seen < status.st_mtime <= time.time()
    same_inode = status.st_ino & _LOW_BITS == mapping.inode & _LOW_BITS
    return stat.S_ISREG(status.st_mode) and same_inode and not rewritten
