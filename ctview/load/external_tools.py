"""Reads perf.data and gmon.out, by running the user's own perf and gprof on them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from ctview.load.detect import Reading
from ctview.load.inputs import InputFile
from ctview.load.progress import Progress
from ctview.model.display import quantity
from ctview.model.errors import CtviewError, ParseError
from ctview.model.profile import Profile
from ctview.parsers.input import Input

_PERF, _GMON = b"PERFILE2", b"gmon\x01\0\0\0"
_GET_PERF = "install linux-perf (Debian), linux-tools-generic (Ubuntu) or perf (Fedora)"
_BLOCK = 1 << 18


def is_raw(source: InputFile) -> bool:
    """Returns whether the file is a perf.data or gmon.out file.

    Returns False if a folder search found the file. The user must have named it.
    """
    return source.named and _magic(source) in (_PERF, _GMON)


def converted(source: InputFile, binary: Path | None, progress: Progress) -> Reading:
    """Runs perf or gprof on the file, and parses the output.

    The result is never cached, as it depends on programs that may be rebuilt.
    """
    # A pipe was copied to a file with no name, which the tool can reach only through this process.
    path = Path(source.path.replace("/dev/fd/", f"/proc/{os.getpid()}/fd/", not source.stamp))
    try:
        if _magic(source) == _PERF:
            profile = _by_perf(source.name, path, progress)
        else:
            profile = _by_gprof(source.name, path, binary, progress)
    except ParseError as error:
        return Reading(problems=[str(error)])
    except CtviewError as error:
        return Reading(problems=[f"{source.name}: {error}"])
    profile.inputs.append(source.name)
    return Reading([profile])


def _magic(source: InputFile) -> bytes:
    with suppress(OSError), open(source.path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), 8, 0)
    return b""


def _by_perf(name: str, path: Path, progress: Progress) -> Profile:
    from ctview.load.perf_lines import LineFinder
    from ctview.parsers.perf.script import read_script
    from ctview.source.run_tool import run_tool, stream_tool

    size, warnings = 0, []

    def show() -> None:
        progress.update(f"Running perf script on {name} ({quantity(size, 'bytes')})", None)

    def counted(chunks: Iterable[bytes]) -> Iterator[bytes]:
        nonlocal size
        for chunk in chunks:
            size += len(chunk)
            yield chunk

    def build_ids() -> str:
        return run_tool("perf", ["buildid-list", "-i", path], install_hint=_GET_PERF)

    finder = LineFinder(build_ids, show)
    # Mangled names keep overloads apart. perf finds inlined calls far more slowly than `finder`.
    output = stream_tool(
        "perf",
        ["script", "--no-demangle", "--no-inline", "-i", path],
        install_hint=_GET_PERF,
        on_wait=show,
        on_stderr=lambda text: warnings.append(f"perf says: {' '.join(text.split())[:300]}"),
    )
    with closing(output):
        profile = read_script(name, _blocks(counted(output)), finder.locate)
    if profile.is_empty:
        raise ParseError(name, "it holds no samples; record a longer run, or raise perf's -F")
    profile.warnings += [f"{name}: {text}" for text in (*warnings, *finder.warnings)]
    profile.programs = finder.programs
    return profile


def _blocks(chunks: Iterable[bytes]) -> Iterator[tuple[int, str]]:
    """Yields the text in blocks of whole lines, each with the number of its first line."""
    held, number = bytearray(), 1
    for chunk in chunks:
        held += chunk
        if len(held) >= _BLOCK and (end := held.rfind(b"\n") + 1):
            yield number, held[:end].decode(errors="replace")
            number += held.count(b"\n")
            del held[:end]
    yield number, held.decode(errors="replace")


def _by_gprof(name: str, path: Path, binary: Path | None, progress: Progress) -> Profile:
    from ctview.parsers.gprof import parse
    from ctview.source.run_tool import stream_tool

    warnings = []
    if binary is None:
        binary = path.with_name("a.out")
        if not binary.is_file():
            raise ParseError(name, "raw gprof data; name the program that wrote it with --binary")
        warnings.append(
            f"{name}: assuming that {binary} wrote it; if another program did, pass that "
            "program with --binary"
        )
    with suppress(OSError):
        if binary.stat().st_mtime > path.stat().st_mtime:
            warnings.append(
                f"{name}: {binary} is newer than this profile; "
                "if the program was rebuilt, the function names are wrong"
            )
    output = stream_tool(
        "gprof",
        ["--brief", binary, path],
        install_hint="install binutils",
        on_wait=lambda: progress.update(f"Running gprof on {name}", None),
    )
    with closing(output):
        profile = parse(Input.of(b"".join(output), name))
    if not profile.views:
        raise ParseError(
            name, f"gprof finds no calls or time for {binary} in this file; build with -pg"
        )
    profile.warnings += warnings
    return profile
