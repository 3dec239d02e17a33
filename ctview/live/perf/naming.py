"""Turns places in programs into rows of `functions` and `lines`."""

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
_WORTH_NAMING = 0.1  # of the CPU time
_UNNAMED_GENERATED = "(unknown in generated code)"
_GAP = "(callers may be missing)"
_GAP_NOTE = (
    "The code below this row had no frame of its own when it was sampled, or may have had none, "
    "so its direct caller is not certain. The functions above this row are its callers."
)
_NO_FRAME = SourceFrame(None, None, None)


class _Named(NamedTuple):
    function: int  # with INLINED added, if it was
    frame: SourceFrame
    is_own: bool


def printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


class Namer:
    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._places: dict[Place, list[_Named]] = {}
        self._generated = WeakKeyDictionary[GeneratedCode, dict[int, list[_Named]]]()
        self._unnamed_generated_cpu = 0.0
        self._programs: dict[CodeFile, Program] = {}
        self._cpu, self._stripped_cpu = 0.0, defaultdict[str, float](float)

    def look_up(self, stacks: Iterable[Stack]) -> Event:
        """Does the slow part of `entries` on a thread, and sets the event when that is done."""
        new, done = defaultdict[CodeFile, list[int]](list), Event()
        maps: set[PerfMap] = set()
        for file, offset in {place for stack in stacks for place in stack} - self._places.keys():
            if isinstance(file, GeneratedCode):
                maps.update(file.maps())
            elif file:
                new[file].append(offset)

        def work() -> None:
            # A thread for each file, so that they wait for debuginfod side by side.
            readers = [Thread(target=_read, args=each, daemon=True) for each in new.items()]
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
        """Returns a stack's rows, outermost first.

        System code has no line, so that its cost is on the calling line.
        """
        frames = [frame for place in reversed(stack) for frame in self._frames(place)]
        entries = []
        for each in frames:
            entries.append(each.function)
            if each.is_own:
                entries += self._line(each.frame)
        if not any(each.is_own for each in frames):
            entries += self._line(frames[-1].frame)
        return entries

    def charge_instructions(self, stack: Stack, metric: str, value: float) -> None:
        """Charges the instruction that ran and, if that is library code, the user's call of it."""
        if metric == "cpu" and stack:
            self._weigh_stripped(stack[0], value)
        own = (place for place in stack if place[0] and any(f.is_own for f in self._frames(place)))
        for file, offset in {*stack[:1], *islice(own, 1)}:
            contents = file.contents if file else None
            if file and contents and contents.dwarf and (address := contents.address_of(offset)):
                if file not in self._programs:
                    self._programs[file] = Program(printable(file.name), contents.identity)
                    self._builder.add_program(self._programs[file])
                self._programs[file].charge(metric, address, value)

    def _weigh_stripped(self, place: Place, seconds: float) -> None:
        """Says how to get names for a system file or generated code, once they matter."""
        self._cpu += seconds
        if isinstance(place[0], GeneratedCode):
            if not self._frames(place)[-1].frame.function:
                self._unnamed_generated_cpu += seconds
                if self._unnamed_generated_cpu > _WORTH_NAMING * max(self._cpu, 0.3):
                    self._builder.warn(NOTE + _how_to_name(place[0]))
        elif place[0] and not self._frames(place)[-1].frame.function:
            path = printable(place[0].name)
            self._stripped_cpu[path] += seconds
            if self._stripped_cpu[path] > _WORTH_NAMING * max(self._cpu, 0.3) and is_system_path(
                path
            ):
                self._builder.warn(
                    f"{NOTE}{path} is stripped. To name its functions, {_GET_SYMBOLS}"
                )

    def _line(self, frame: SourceFrame) -> list[int]:
        if not (frame.file and frame.line):
            return []
        name = f"{os.path.basename(frame.file)}:{frame.line}"
        return [self._builder.entry("lines", name, file=frame.file, line=frame.line)]

    def _frames(self, place: Place) -> list[_Named]:
        if named := self._places.get(place):
            return named
        file, offset = place
        if isinstance(file, GeneratedCode):  # its names are kept only while a stack refers to it
            known = self._generated.setdefault(file, {})
            if offset not in known:
                known[offset] = [self._name_generated(file, offset)]
            return known[offset]
        named = self._places[place] = [self._gap()] if place == GAP else list(self._name(*place))
        return named

    def _gap(self) -> _Named:
        entry = self._builder.entry("functions", _GAP)
        self._builder.note(entry, _GAP_NOTE)
        return _Named(entry, _NO_FRAME, is_own=False)

    def _name_generated(self, code: GeneratedCode, address: int) -> _Named:
        """A map has no lines, so the frame has none."""
        builder, function = self._builder, code.function_named(address)
        if function is None:
            entry = builder.entry("functions", _UNNAMED_GENERATED)
            builder.note(entry, f"{_how_to_name(code)}.")
            return _Named(entry, _NO_FRAME, is_own=False)
        entry = builder.entry("functions", function.name, file=function.file, line=function.line)
        if function.is_library:
            builder.note(entry, f"{IN_SYSTEM_FILE}generated code")
        return _Named(entry, SourceFrame(function.name, None, None), is_own=False)

    def _name(self, file: CodeFile | None, offset: int) -> Iterator[_Named]:
        builder, path = self._builder, printable(file.name) if file else ""
        is_system = is_system_path(path)
        is_own = path[:1] == "/" and not is_system
        frames = file.frames_at(offset) if file else []
        if file and file.servers.unfinished:
            command = file.servers.unfinished
            builder.warn(f"debuginfod was too slow for {path}: run `{command}`, and record again")
        elif file and is_own and file.problem:
            builder.warn(f"{path} {file.problem}")
        for depth, each in enumerate(reversed(frames or [_NO_FRAME])):
            entry = builder.entry(
                "functions", each.function or _unnamed(file, offset), file=each.file
            )
            if is_system and each.function:  # often no source file says so
                builder.note(entry, IN_SYSTEM_FILE + path)
            elif is_system:
                builder.note(entry, f"{IN_SYSTEM_FILE}{path}. For its name, {_GET_SYMBOLS}.")
            is_users = is_own and each.file is not None and not is_system_path(each.file)
            yield _Named(entry + INLINED * bool(depth), each, is_users)


def _read(file: CodeFile, offsets: list[int]) -> None:
    with suppress(Exception):  # `entries` meets it again
        for offset in offsets:
            file.frames_at(offset)


def _how_to_name(code: GeneratedCode) -> str:
    """Says why generated code has no name, and what to do about it."""
    perf_map, advice = code.perf_map, code.runtime.advice
    if perf_map and perf_map.problem:
        return f"{perf_map.path} {perf_map.problem}, so it is not used. For names, {advice}"
    if perf_map and perf_map.file and perf_map.file.is_truncated:
        return f"{perf_map.path} is too long: only its last lines, up to {MOST_LINES:,}, give names"
    if perf_map and perf_map.file:
        return f"Some generated code was not in {perf_map.path}. For names, {advice}"
    return f"Some generated code was sampled without a map of its names. For names, {advice}"


def _unnamed(file: CodeFile | None, offset: int) -> str:
    """Returns a name for code without a symbol: where its function starts, if that is known."""
    if file is None:
        return "(unknown code)"
    name = printable(os.path.basename(file.name))
    if (start := file.function_at(offset)) is None:
        return f"(unknown in {name})"
    return _MINOR_VERSION.sub(r"\1", name) + f"+{start:#x}"
