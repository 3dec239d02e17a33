"""Decides which files a search of a folder skips. A file that the user names is always read."""

import os
import re
from contextlib import suppress

from ctview.toolchain.languages import HEADERS, INCLUDED_PARTS, UNITS, suffix_of

# Code may quote a report, and an archive may hold a copy of those beside it.
_OTHER_SUFFIXES = """cs java rs py pyc sh js ts cmake make mk ninja
    o obj lo a lib so dylib dll exe pdb dwo pch gch pcm gcm mod smod d gcno gcda
    tar tgz zip jar whl xz bz2 zst png jpg pdf""".split()  # noqa: SIM905
_SUFFIXES = {*UNITS, *HEADERS, *INCLUDED_PARTS, *(f".{suffix}" for suffix in _OTHER_SUFFIXES)}
# Build tools try the compiler out with the user's flags, and so get reports of their own.
_PROBE_LOGS = frozenset(
    {"CMakeOutput.log", "CMakeError.log", "CMakeConfigureLog.yaml", "config.log", "meson-log.txt"}
)
_CMAKE_PROBES = re.compile(
    r"\d+\.\d+\.\d\S*|CMakeTmp|CMakeScratch|_CMakeLTOTest-\w+|FortranCInterface"
)
_PROGRAM_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # Linux, then macOS
_LIBTOOL_OBJECTS = ".libs"
_TRACE_START = b'{"traceEvents":['
_SHORTEST_TRACE = 100  # bytes; the first event's name, which identifies a trace, ends by then


def is_unrelated_folder(parent: str, name: str) -> bool:
    """Returns whether a search for reports should skip the subfolder `name` of `parent`.

    The search skips hidden folders, except libtool's. It also skips the folders where CMake and
    Meson test the compiler.
    """
    if os.path.basename(parent.rstrip("/")) == "CMakeFiles" and _CMAKE_PROBES.fullmatch(name):
        return True
    return name == "meson-private" or (name.startswith(".") and name != _LIBTOOL_OBJECTS)


def is_unrelated_name(name: str) -> bool:
    """Returns whether a file's name shows that it is not a report."""
    return (
        suffix_of(name.removesuffix(".gz")) in _SUFFIXES
        or name in _PROBE_LOGS
        or name.endswith(".ctv.old")
    )


def is_program(path: str, status: os.stat_result) -> bool:
    """Returns whether the file is an executable binary.

    A search for reports skips binaries, so they are neither parsed nor made part of the cache key.
    """
    if not status.st_mode & 0o111:
        return False
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(4) in _PROGRAM_MAGIC
    except OSError:
        return False


def is_unwritten_trace(path: str, size: int) -> bool:
    """Returns whether this is a Clang trace that is empty or has only begun to be written.

    Its content is too short to identify it. So the test is whether an object file with the same
    base name lies beside it.
    """
    if size >= _SHORTEST_TRACE or not path.endswith(".json"):
        return False
    stem = path.removesuffix(".json")
    if os.path.exists(f"{stem}.o") or os.path.exists(f"{stem}.obj"):
        with suppress(OSError), open(path, "rb") as file:
            return _TRACE_START.startswith(file.read(len(_TRACE_START)))
    return False
