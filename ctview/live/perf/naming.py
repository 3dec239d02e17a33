"""Turns places in programs into rows of `functions` and `lines`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from threading import Event, Thread
from typing import NamedTuple

from ctview.live.perf.code_files import CodeFile
from ctview.live.perf.maps import ANONYMOUS
from ctview.live.perf.unwind import Place, Stack
from ctview.model.builder import ProfileBuilder
from ctview.source.lookup.results import SourceFrame
from ctview.source.system_paths import IN_SYSTEM_FILE, is_system_path


class _Named(NamedTuple):
    function: int
    frame: SourceFrame
    is_own: bool


def printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


class Namer:
    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._places: dict[Place, list[_Named]] = {}

    def look_up(self, stacks: Iterable[Stack]) -> Event:
        """Does the slow part of `entries` on a thread, and sets the event when that is done."""
        new, done = {place for stack in stacks for place in stack} - self._places.keys(), Event()

        def work() -> None:
            with suppress(Exception):  # `entries` meets it again
                for file, offset in new:
                    if file:
                        file.frames_at(offset)
            done.set()

        if new:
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

    def _line(self, frame: SourceFrame) -> list[int]:
        if not (frame.file and frame.line):
            return []
        name = f"{os.path.basename(frame.file)}:{frame.line}"
        return [self._builder.entry("lines", name, file=frame.file, line=frame.line)]

    def _frames(self, place: Place) -> list[_Named]:
        if place not in self._places:
            file, offset = place
            is_own = file is not None and file.name[:1] == "/" and not is_system_path(file.name)
            if file and is_own and file.problem:
                self._builder.warn(f"{printable(file.name)} {file.problem}")
            frames = file.frames_at(offset) if file else []
            self._places[place] = [
                _Named(
                    self._builder.entry(
                        "functions", each.function or _unknown(file), file=each.file
                    ),
                    each,
                    is_own and each.file is not None and not is_system_path(each.file),
                )
                for each in reversed(frames or [SourceFrame(None, None, None)])
            ]
            if file and is_system_path(file.name):  # often no source file says so
                for named in self._places[place]:
                    self._builder.note(named.function, IN_SYSTEM_FILE + printable(file.name))
        return self._places[place]


def _unknown(file: CodeFile | None) -> str:
    if file is None:
        return "(unknown code)"
    if file.name == ANONYMOUS:
        return "(unknown in generated code)"
    return f"(unknown in {printable(os.path.basename(file.name))})"
