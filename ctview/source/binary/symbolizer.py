"""Turns addresses and names in an ELF file into functions and source lines."""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from ctview.model.errors import CtviewError
from ctview.source.demangle import demangle
from ctview.source.function_names import fortran_name, undecorated
from ctview.source.lookup.results import SourceFrame

if TYPE_CHECKING:
    from ctview.source.binary.dwarf import DebugInfo
    from ctview.source.binary.elf import ElfContents, Fetch

__all__ = ["Binary", "SourceFrame"]


class Binary:
    """Looks up functions and source lines in an executable or shared library. Thread-safe.

    The file is read on first use. A damaged file can raise almost any exception, so all exceptions
    are caught, and whatever cannot be read is treated as unknown.
    """

    def __init__(
        self,
        path: Path | str,
        root: Path | None = None,
        *,
        lines: bool = True,
        fetch: Fetch = lambda build_id: None,
    ) -> None:
        """Stores the path of the binary, without reading the file yet.

        Debug files are also searched for under `root`, such as /proc/PID/root. Without `lines`,
        only function names are looked up.
        """
        self.path, self._root, self._lines, self._fetch = Path(path), root, lines, fetch
        self._lock = threading.Lock()
        self._failure = "is not an ELF file, or is damaged"
        self._frames = lru_cache(maxsize=100_000)(self._find_frames)

    def frames_at_offset(self, file_offset: int) -> list[SourceFrame]:
        """Returns the function, source file and line of the instruction at an offset in the binary.

        Inlined code gives several frames: the innermost inlined call, then its callers.
        """
        with self._lock:
            return list(self._frames(file_offset))

    def definitions(self, name: str) -> list[tuple[str, int]]:
        """Returns the source file and line of each function in the binary with the given name."""
        places = []
        with self._lock:
            if self._image and self._debug:
                for address in self._image.symbols.addresses_of(name):
                    with suppress(Exception):
                        places.append(self._debug.definition_at(address))
        return [place for place in dict.fromkeys(places) if place]

    @property
    def contents(self) -> ElfContents | None:
        """The binary's segments, symbols and build id, or None if the file cannot be read."""
        with self._lock:
            return self._image

    @property
    def problem(self) -> str | None:
        """Why the binary has no source lines, or None if it has them.

        The text is meant to follow the binary's name, as in `is not an ELF file, or is damaged`.
        """
        with self._lock:
            if self._image is None:
                return self._failure
            return None if self._debug else self._image.why_no_dwarf

    @cached_property
    def _image(self) -> ElfContents | None:
        from ctview.source.binary.elf import read_elf

        try:
            return read_elf(self.path, self._root, lines=self._lines, fetch=self._fetch)
        except CtviewError as error:
            self._failure = f"cannot be read: {str(error).rpartition(': ')[2]}"
        except Exception:
            pass
        return None

    @cached_property
    def _debug(self) -> DebugInfo | None:
        from ctview.source.binary.dwarf import DebugInfo

        return DebugInfo(self._image.dwarf) if self._image and self._image.dwarf else None

    def _find_frames(self, file_offset: int) -> list[SourceFrame]:
        image = self._image
        address = image.address_of(file_offset) if image else None
        if image is None or address is None:
            return []
        frames: list[SourceFrame] = []
        if self._debug:
            with suppress(Exception):
                frames = self._debug.frames_at(address)
        symbol = image.symbols.name_at(address)
        if not symbol:
            return frames
        outer = frames.pop() if frames else SourceFrame(None, None, None)
        # GCC gives a static C++ function no linkage name, but its symbol has the parameters.
        is_fuller = outer.function and "(" not in outer.function and demangle(symbol) != symbol
        if is_fuller or not outer.function:
            name = undecorated(symbol)
            outer = SourceFrame("::".join(fortran_name(name) or [name]), outer.file, outer.line)
        return [*frames, outer]
