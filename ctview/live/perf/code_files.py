"""Opens the executables and shared libraries of sampled processes before they can be deleted."""

from __future__ import annotations

import ctypes
import os
import re
import stat
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ctview.live import procfs
from ctview.live.perf.eh_frame import Computed, EhFrame, Rule
from ctview.live.perf.maps import ANONYMOUS, Mapping, read_maps
from ctview.live.perf.perf_map import MapState, PerfMap
from ctview.live.perf.runtimes import GeneratedFunction, Runtime, parse_name
from ctview.live.processors import HOST, Processor
from ctview.source.binary.debuginfod import Debuginfod
from ctview.source.binary.elf import ElfContents
from ctview.source.binary.symbolizer import Binary, SourceFrame
from ctview.source.system_paths import is_system_path

VDSO = "[vdso]"
_RUNTIME = re.compile(r"ld-|lib(c|m|pthread|stdc\+\+|c\+\+|gcc_s|gomp|omp|gfortran)[-.]")
_LOW_BITS = 0xFFFFFFFF  # overlayfs may put a layer's number above an inode's


class CodeFile:
    """An executable or shared library, with its unwind rules, function names and line numbers."""

    def __init__(
        self,
        name: str,
        descriptor: int | None = None,
        root: Path | None = None,
        processor: Processor = HOST,
    ) -> None:
        self.name, self._descriptor, self._root = name, descriptor, root
        self._rules: dict[int, Rule | Computed | None] = {}
        self._frames = None
        self._reading, self.servers = threading.Lock(), Debuginfod()
        self._cached_binary: Binary | None = None
        if descriptor is not None:
            self._close = weakref.finalize(self, os.close, descriptor)
            self._file_version = _file_version(os.fstat(descriptor))
            self._frames = EhFrame(descriptor, processor)

    def rule_at(self, offset: int) -> Rule | Computed | None:
        if offset not in self._rules:
            self._rules[offset] = self._frames.rule_at(offset) if self._frames else None
        return self._rules[offset]

    def frames_at(self, offset: int) -> list[SourceFrame]:
        """Returns the source frames at a file offset, the innermost inlined call first.

        The first call is slow, because it reads the debug information.
        """
        return self._binary.frames_at_offset(offset) if self._binary else []

    def function_at(self, offset: int) -> int | None:
        """Returns the start address of the function that contains a file offset, or None.

        The address comes from `.eh_frame`, so this works for stripped files too.
        """
        function = self._frames.function_at(offset) if self._frames and self._binary else None
        return function.start if function else None

    def function_size(self, offset: int) -> int:
        """Returns the size of the function at a file offset, or 0 if it has no unwind rules."""
        function = self._frames.function_at(offset) if self._frames else None
        return len(function) if function else 0

    @property
    def contents(self) -> ElfContents | None:
        return self._binary.contents if self._binary else None

    @property
    def problem(self) -> str | None:
        """The reason why the file has no line information, or None if there is no problem.

        The text is meant to follow the file's name, as in "a.out was deleted or replaced...".
        """
        if self._binary is None:
            return "was deleted or replaced, or cannot be read: its functions are unknown"
        return self._binary.problem

    @property
    def _binary(self) -> Binary | None:
        with self._reading:
            if self._descriptor is not None:
                self._cached_binary, self._descriptor = self._read_once(self._descriptor), None
            return self._cached_binary

    def _read_once(self, descriptor: int) -> Binary | None:
        """Reads the file's symbols and debug information, and closes `descriptor`.

        Returns None if the file has been modified since it was opened.
        """
        # Line numbers of the C and C++ runtime libraries are never shown, and are slow to read.
        is_runtime = is_system_path(self.name) and _RUNTIME.match(os.path.basename(self.name))
        fetch = self.servers.find if self.name != VDSO else lambda build_id: None
        binary = Binary(
            f"/proc/self/fd/{descriptor}", self._root, lines=not is_runtime, fetch=fetch
        )
        binary.frames_at_offset(0)
        unchanged = _file_version(os.fstat(descriptor)) == self._file_version
        self._close()
        return binary if unchanged else None


class GeneratedCode(CodeFile):
    """The JIT-compiled code of a process, with function names from its /tmp/perf-PID.map.

    The JIT compiler keeps changing that file, so each instance stands for the file's contents at
    one moment. The methods inherited from `CodeFile` take a memory address instead of a file
    offset.
    """

    def __init__(
        self, perf_map: PerfMap | None, runtime: Runtime, inherited: tuple[GeneratedCode, ...]
    ) -> None:
        super().__init__(ANONYMOUS)
        self.perf_map, self.runtime = perf_map, runtime
        self.state = perf_map.state() if perf_map else MapState()
        self.inherited = inherited  # the code of its ancestors when they forked, the parent first

    def maps(self) -> list[PerfMap]:
        """Returns the /tmp/perf-PID.map files that may name this process's JIT-compiled code.

        A forked process inherits code, so the list includes the files of its ancestors. Call
        `update` on each file before calling `function_named`.
        """
        return [code.perf_map for code in (self, *self.inherited) if code.perf_map]

    def function_named(self, address: int) -> GeneratedFunction | None:
        """Returns the JIT-compiled function at an address, or None if no perf map lists it."""
        name = None
        for code in (self, *self.inherited):
            if not name and code.state.file:
                name = code.state.file.name_at(address, code.state.size, may_be_later=False)
        if not name and self.perf_map and (latest := self.perf_map.file):
            name = latest.name_at(address, 0, may_be_later=True)
        return parse_name(name) if name else None


class CodeFiles:
    """Finds the executable or library behind a memory mapping, and opens each file only once."""

    def __init__(self) -> None:
        self._opened: dict[object, CodeFile] = {}
        self._perf_maps = weakref.WeakValueDictionary[tuple[int, int, int], PerfMap]()

    def perf_map(self, tid: int) -> PerfMap | None:
        """Returns the /tmp/perf-PID.map of a thread's process, or None if the thread has exited."""
        process = procfs.process_of(tid)
        if process is None:
            return None
        key = (process.pid, process.started, process.stack)
        perf_map = self._perf_maps.get(key)
        if perf_map is None:
            perf_map = self._perf_maps[key] = PerfMap(process)
        return perf_map

    def of(self, mapping: Mapping, tid: int) -> CodeFile:
        name, process = mapping.name, f"/proc/{tid}"
        if name == VDSO and mapping.start >> 32:  # a 32-bit process has another
            return self._vdso
        span = f"{mapping.start:x}-{mapping.end:x}"
        places = (f"{process}/root{name}", name, f"{process}/exe", f"{process}/map_files/{span}")
        for place in places if name.startswith("/") else ():
            with suppress(OSError):
                status = os.stat(place)
                if not _is_mapped_file(status, mapping):
                    continue
                key = (name, _file_version(status))
                if key not in self._opened:
                    descriptor = os.open(place, os.O_RDONLY | os.O_NONBLOCK)
                    if _file_version(os.fstat(descriptor)) != key[1]:
                        os.close(descriptor)
                        continue
                    self._opened[key] = CodeFile(name, descriptor, Path(process, "root"))
                return self._opened[key]
        return self._opened.setdefault(name, CodeFile(name))

    @cached_property
    def _vdso(self) -> CodeFile:
        """The vDSO, copied from ctview's own memory. Every 64-bit process has the same vDSO."""
        with suppress(OSError, StopIteration), tempfile.TemporaryFile(buffering=0) as copy:
            own = next(mapping for mapping in read_maps(os.getpid()) if mapping.name == VDSO)
            copy.write(ctypes.string_at(own.start, own.end - own.start))
            return CodeFile(VDSO, os.dup(copy.fileno()))
        return CodeFile(VDSO)


def _file_version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _is_mapped_file(status: os.stat_result, mapping: Mapping) -> bool:
    """Returns whether `status`, a result of `os.stat`, describes the file that `mapping` maps.

    A rebuilt file may reuse the old inode. So a file does not match if it was modified after ctview
    saw the mapping.
    """
    rewritten = mapping.seen < status.st_mtime <= time.time()
    same_inode = status.st_ino & _LOW_BITS == mapping.inode & _LOW_BITS
    return stat.S_ISREG(status.st_mode) and same_inode and not rewritten
