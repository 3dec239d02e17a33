"""Converts sampled code addresses into the profile's rows for functions and source lines."""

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
    "The call stack may lack a caller here. The sampled function may not have had a stack frame of "
    "its own, which hides its direct caller. The callers that are shown did call it, directly or "
    "indirectly."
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
        """Starts reading, in the background, the debug information needed to symbolize the stacks.

        Returns a `threading.Event` that is set when that is done. The method `entries` is fast for
        these stacks from then on.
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
        """Returns the ids of the profile rows for a stack's functions and lines, outermost first.

        A frame in system code gets a row for its function, but not for its source line. The cost
        thus goes to the calling line in the user's code.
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
        """Adds a sample's cost to the machine instruction at which the sample was taken.

        If that instruction is in library code, the call instruction in the user's code gets the
        cost too.
        """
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
        """Warns the user if code without function names accounts for much of the sampled CPU time.

        Call this for each sampled `place`, with its CPU time in `seconds`. The warning applies to
        stripped system libraries and JIT-compiled code, and says how to get the names.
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
        """Returns the profile row of the JIT-compiled function at an address.

        The result has no source line, because /tmp/perf-PID.map does not map addresses to lines.
        """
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
            builder.warn(
                f"debuginfod was too slow to fetch the debug information for {path}: "
                f"run `{command}`, and record again"
            )
        elif file and is_own and file.problem:
            builder.warn(f"{path} {file.problem}")
        for depth, frame in enumerate(reversed(frames or [_NO_FRAME])):
            name = frame.function or _placeholder_name(file, offset)
            entry = builder.entry("functions", name, file=frame.file)
            if is_system and frame.function:  # often there is no source path to show this
                builder.note(entry, IN_SYSTEM_FILE + path)
            elif is_system:
                builder.note(
                    entry, f"{IN_SYSTEM_FILE}{path}. To get this function's name, {_GET_SYMBOLS}."
                )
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
        return (
            f"{perf_map.path} {perf_map.problem}, so it is not used. "
            f"To name JIT-compiled functions, {advice}"
        )
    if perf_map and perf_map.file and perf_map.file.is_truncated:
        return (
            f"{perf_map.path} is too long, so some JIT-compiled functions have no names. "
            f"ctview reads at most its last {MOST_LINES:,} lines"
        )
    if perf_map and perf_map.file:
        return (
            f"Some JIT-compiled code is not listed in {perf_map.path}. "
            f"To name its functions, {advice}"
        )
    return (
        "JIT-compiled code was sampled, but no perf map file names it. "
        f"To name its functions, {advice}"
    )


def _placeholder_name(file: CodeFile | None, offset: int) -> str:
    """Returns a name for code without a symbol, such as `libc.so.6+0x1234` or `(unknown code)`."""
    if file is None:
        return "(unknown code)"
    name = as_text(os.path.basename(file.name))
    if (start := file.function_at(offset)) is None:
        return f"(unknown in {name})"
    return _MINOR_VERSION.sub(r"\1", name) + f"+{start:#x}"
