"""Finds the source lines of perf's frames, in the programs that were recorded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from ctview.model.errors import CtviewError
from ctview.model.program import Program
from ctview.parsers.perf.samples import Frame
from ctview.source.lookup import results
from ctview.source.system_paths import is_system_path

_PAGE = 4096


class LineFinder:
    """Looks up the source line of each stack frame in a perf recording.

    Frames in system libraries get no line, so their cost is charged to the line that calls into the
    library.
    """

    def __init__(self, build_ids: Callable[[], str], on_work: Callable[[], None]) -> None:
        """`build_ids` must return the output of `perf buildid-list` for the recording.

        `on_work` is called often during look-ups, and may raise an exception to cancel them.
        """
        self._list_build_ids, self._on_work = build_ids, on_work
        self._program = cache(self._open)
        self.warnings: list[str] = []
        self.programs: list[Program] = []  # those that gave lines

    def locate(self, frame: Frame, is_caller: bool) -> Sequence[results.SourceFrame]:
        program = self._program(frame.dso)
        if program is None or frame.offset is None:
            return ()
        self._on_work()
        # A return address may be the start of the next line.
        back = is_caller and frame.offset > 0
        return program.places(frame.symbol, frame.address - frame.offset, frame.offset - back)

    @cached_property
    def _build_ids(self) -> dict[str, str]:
        with suppress(CtviewError):
            pairs = (line.partition(" ") for line in self._list_build_ids().splitlines())
            return {path.strip(): build_id for build_id, _, path in pairs}
        return {}

    def _open(self, path: str) -> _Program | None:
        is_symbol_list = path.endswith(".map")  # of a JIT compiler
        if not path.startswith("/") or path.startswith("//") or is_symbol_list:
            return None
        if is_system_path(path):
            return None
        try:
            program = _Program(Path(path), self._build_ids.get(path))
            self.programs.append(Program(path, program.identity))
            return program
        except CtviewError as error:
            self.warnings.append(f"no source lines: {error}")
        except Exception:  # pyelftools raises errors of almost any type
            self.warnings.append(f"no source lines: {path} is not an ELF file, or is damaged")
        return None


class _Program:
    def __init__(self, path: Path, recorded_id: str | None) -> None:
        from ctview.source.binary.dwarf import DebugInfo
        from ctview.source.binary.elf import read_elf

        image = read_elf(path, None)
        if recorded_id and not _has_build_id(path, recorded_id):
            raise CtviewError(f"{path} was rebuilt after perf recorded it")
        if image.dwarf is None:
            raise CtviewError(f"{path} {image.why_no_dwarf}")
        self._starts, self._debug = cache(image.symbols.addresses_of), DebugInfo(image.dwarf)
        self.identity = image.identity
        self.places = cache(self._find_places)

    def _find_places(
        self, symbol: str, printed_start: int, offset: int
    ) -> list[results.SourceFrame]:
        # perf prints an address in memory or an offset in the file. Within a page, all agree.
        starts = {start for start in self._starts(symbol) if (start - printed_start) % _PAGE == 0}
        if len(starts) == 1:
            with suppress(Exception):
                *inlined, outer = self._debug.frames_at(starts.pop() + offset)
                # The symbol tells overloads apart, which the debug information may not.
                is_mangled = symbol.startswith("_Z")
                name = symbol.partition(".")[0] if is_mangled else outer.function
                return [*inlined, results.SourceFrame(name, outer.file, outer.line)]
        return []


def _has_build_id(path: Path, wanted: str) -> bool:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.segments import NoteSegment

    with path.open("rb") as stream:
        segments = [s for s in ELFFile(stream).iter_segments() if isinstance(s, NoteSegment)]
        notes = (note for segment in segments for note in segment.iter_notes())
        ids = [str(note["n_desc"]) for note in notes if note["n_type"] == "NT_GNU_BUILD_ID"]
    return any(found[:40].rstrip("0") == wanted.rstrip("0") for found in ids)  # perf may pad it
