"""Symbolizes sampled code addresses into rows of the `functions` and `lines` views."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from threading import Event, Thread
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ctview.live.perf.code_files import CodeFile, GeneratedCode
from ctview.live.perf.perf_map import MOST_LINES, PerfMap
from ctview.live.perf.unwind import GAP, Place, Stack
from ctview.model.builder import ProfileBuilder
from ctview.model.display import as_text
from ctview.model.profile import NOTE
from ctview.model.program import Program
from ctview.model.stacks import INLINED
from ctview.source.lookup.results import SourceFrame
from ctview.source.system_paths import IN_SYSTEM_FILE, is_system_path

_MINOR_VERSION = re.compile(r"(\.so\.\d+)[.\d]+$")
_GET_SYMBOLS = (
    "install the debug symbols of its package (PACKAGE-dbgsym on Debian and Ubuntu; "
    "`dnf debuginfo-install PACKAGE` on Fedora), or install debuginfod-find and set DEBUGINFOD_URLS"
)
_UNNAMED_SHARE_TO_WARN = 0.1  # of the CPU time
_UNNAMED_GENERATED = "(unknown in generated code)"
_GAP = "(callers may be missing)"
_GAP_NOTE = (
    "The sampled function may not have had a stack frame of its own, so its direct caller may be "
    "missing here. The functions above this row did call it, directly or indirectly."
)
_NO_FRAME = SourceFrame(None, None, None)


class _NamedFrame(NamedTuple):
    function: int  # with INLINED added, if it was
    frame: SourceFrame
    is_own: bool


class Namer:
    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._places: dict[Place, list[_NamedFrame]] = {}
        self._generated = WeakKeyDictionary[GeneratedCode, dict[int, list[_NamedFrame]]]()
        self._unnamed_generated_cpu = 0.0
        self._programs: dict[CodeFile, Program] = {}
        self._cpu, self._stripped_cpu = 0.0, defaultdict[str, float](float)

    def look_up(self, stacks: Iterable[Stack]) -> Event:
        """Starts reading the debug information for the stacks in the background.

        Returns an event that is set when the reading is done. `entries` is fast from then on.
        """
        new, done = defaultdict[CodeFile, list[int]](list), Event()
        maps: set[PerfMap] = set()
        for file, offset in {place for stack in stacks for place in stack} - self._places.keys():
            if isinstance(file, GeneratedCode):
                maps.update(file.maps())
            elif file:
                new[file].append(offset)

        def work() -> None:
            # A thread for each file, so that they wait for debuginfod side by side.
            readers = [
                Thread(target=_preload_frames, args=item, daemon=True) for item in new.items()
            ]
            for reader in readers:
                reader.start()
            for perf_map in maps:
                with suppress(Exception):  # then its code has no names
                    perf_map.update()
            for reader in readers:
                reader.join()
            done.set()

        if new or maps:
            Thread(target=work, name="ctview names", daemon=True).start()
        else:
            done.set()
        return done

    def entries(self, stack: Stack) -> list[int]:
        """Returns the function and line rows of a sampled stack, outermost first.

        Frames in system code get no line row, so their cost goes to the user's line that called
        them.
        """
        frames = [frame for place in reversed(stack) for frame in self._frames(place)]
        entries = []
        for named in frames:
            entries.append(named.function)
            if named.is_own:
                entries += self._line(named.frame)
        if not any(named.is_own for named in frames):
            entries += self._line(frames[-1].frame)
        return entries

    def charge_instructions(self, stack: Stack, metric: str, value: float) -> None:
        """Adds a cost to the sampled instruction and, in library code, to the user's call site."""
        if metric == "cpu" and stack:
            self._warn_of_missing_symbols(stack[0], value)
        own = (place for place in stack if place[0] and self._is_own(place))
        for file, offset in {*stack[:1], *islice(own, 1)}:
            contents = file.contents if file else None
            if file and contents and contents.dwarf and (address := contents.address_of(offset)):
                if file not in self._programs:
                    self._programs[file] = Program(as_text(file.name), contents.identity)
                    self._builder.add_program(self._programs[file])
                self._programs[file].charge(metric, address, value)

    def _is_own(self, place: Place) -> bool:
        return any(named.is_own for named in self._frames(place))

    def _warn_of_missing_symbols(self, place: Place, seconds: float) -> None:
        """Adds up CPU time in stripped system libraries and in unnamed JIT-compiled code.

        Once that time is significant, a note tells the user how to get function names.
        """
        self._cpu += seconds
        file = place[0]
        if not file or self._frames(place)[-1].frame.function:
            return
        significant = _UNNAMED_SHARE_TO_WARN * max(self._cpu, 0.3)
        if isinstance(file, GeneratedCode):
            self._unnamed_generated_cpu += seconds
            if self._unnamed_generated_cpu > significant:
                self._builder.warn(NOTE + _how_to_name(file))
            return
        path = as_text(file.name)
        self._stripped_cpu[path] += seconds
        if self._stripped_cpu[path] > significant and is_system_path(path):
            self._builder.warn(f"{NOTE}{path} is stripped. To name its functions, {_GET_SYMBOLS}")

    def _line(self, frame: SourceFrame) -> list[int]:
        if not (frame.file and frame.line):
            return []
        name = f"{os.path.basename(frame.file)}:{frame.line}"
        return [self._builder.entry("lines", name, file=frame.file, line=frame.line)]

    def _frames(self, place: Place) -> list[_NamedFrame]:
        if named := self._places.get(place):
            return named
        file, offset = place
        if isinstance(file, GeneratedCode):  # its names are kept only while a stack refers to it
            cached = self._generated.setdefault(file, {})
            if offset not in cached:
                cached[offset] = [self._name_generated(file, offset)]
            return cached[offset]
        named = self._places[place] = [self._gap()] if place == GAP else list(self._name(*place))
        return named

    def _gap(self) -> _NamedFrame:
        entry = self._builder.entry("functions", _GAP)
        self._builder.note(entry, _GAP_NOTE)
        return _NamedFrame(entry, _NO_FRAME, is_own=False)

    def _name_generated(self, code: GeneratedCode, address: int) -> _NamedFrame:
        """Returns the function row for an address in JIT-compiled code. Perf maps have no lines."""
        builder, function = self._builder, code.function_named(address)
        if function is None:
            entry = builder.entry("functions", _UNNAMED_GENERATED)
            builder.note(entry, f"{_how_to_name(code)}.")
            return _NamedFrame(entry, _NO_FRAME, is_own=False)
        entry = builder.entry("functions", function.name, file=function.file, line=function.line)
        if function.is_library:
            builder.note(entry, f"{IN_SYSTEM_FILE}generated code")
        return _NamedFrame(entry, SourceFrame(function.name, None, None), is_own=False)

    def _name(self, file: CodeFile | None, offset: int) -> Iterator[_NamedFrame]:
        builder, path = self._builder, as_text(file.name) if file else ""
        is_system = is_system_path(path)
        is_own = path[:1] == "/" and not is_system
        frames = file.frames_at(offset) if file else []
        if file and file.servers.unfinished:
            command = file.servers.unfinished
            builder.warn(f"debuginfod was too slow for {path}: run `{command}`, and record again")
        elif file and is_own and file.problem:
            builder.warn(f"{path} {file.problem}")
        for depth, frame in enumerate(reversed(frames or [_NO_FRAME])):
            name = frame.function or _placeholder_name(file, offset)
            entry = builder.entry("functions", name, file=frame.file)
            if is_system and frame.function:  # often there is no source path to show this
                builder.note(entry, IN_SYSTEM_FILE + path)
            elif is_system:
                builder.note(entry, f"{IN_SYSTEM_FILE}{path}. For its name, {_GET_SYMBOLS}.")
            is_users = is_own and frame.file is not None and not is_system_path(frame.file)
            yield _NamedFrame(entry + INLINED if depth else entry, frame, is_users)


def _preload_frames(file: CodeFile, offsets: list[int]) -> None:
    with suppress(Exception):  # `entries` will hit the same error
        for offset in offsets:
            file.frames_at(offset)


def _how_to_name(code: GeneratedCode) -> str:
    """Returns a message on why JIT-compiled code has no function names, and how to get them."""
    perf_map, advice = code.perf_map, code.runtime.advice
    if perf_map and perf_map.problem:
        return f"{perf_map.path} {perf_map.problem}, so it is not used. For names, {advice}"
    if perf_map and perf_map.file and perf_map.file.is_truncated:
        return f"{perf_map.path} is too long: only its last {MOST_LINES:,} lines at most are read"
    if perf_map and perf_map.file:
        return f"Some JIT-compiled code is not listed in {perf_map.path}. For names, {advice}"
    return f"JIT-compiled code was sampled, but no perf map file names it. For names, {advice}"


def _placeholder_name(file: CodeFile | None, offset: int) -> str:
    """Returns a name for code without a symbol, such as `libc.so.6+0x1234` or `(unknown code)`."""
    if file is None:
        return "(unknown code)"
    name = as_text(os.path.basename(file.name))
    if (start := file.function_at(offset)) is None:
        return f"(unknown in {name})"
    return _MINOR_VERSION.sub(r"\1", name) + f"+{start:#x}"
