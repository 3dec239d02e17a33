"""Describes the stack frames and function names of JIT runtimes: Java, Node and Python."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from ctview.live import procfs
from ctview.live.perf.maps import Mapping
from ctview.source.demangle import demangle

_LONGEST_NAME = 1000
_V8_FILE = re.compile(r"node|nodejs|libnode\.so[.\d]*")
_FRAME_POINTER_OPTION = re.compile(rb"-XX:([+-])PreserveFramePointer")
_PYTHON_NAME = re.compile(r"py::([^:]+):(.+)")
# The mark before the name tells the tier. All tiers of a function share one row.
_V8_NAME = re.compile(
    r"(?:JS|LazyCompile|Function|Script|Eval|InterpretedFunction):[~^+*]?'?(.*?) "
    r"((?:/|file://|node:|\[|[\w.-]+:\d).*?)"
)
_V8_POSITION = re.compile(r"(.+?):(\d{1,9})(?::\d{1,9})?")
_JAVA_LIBRARY = re.compile(r"(?:\S+ )?(?:java|javax|jdk|sun|com\.sun|kotlin|scala)\.")
_LIBRARY_FILE = re.compile(r"^node:|^<frozen |/node_modules/|/lib/python3\.\d+t?/")


class Layout(Enum):
    """The stack frame convention of JIT-compiled code, for unwinding without unwind rules."""

    V8 = auto()  # all code that makes calls keeps a frame pointer
    HOTSPOT = auto()  # likewise, and the stack pointer is aligned while there is a frame
    TRAMPOLINE = auto()  # Python's: one word lies between the stack pointer and the return address
    UNKNOWN = auto()  # the frame pointer may be that of an outer function, or no pointer at all


class Runtime(NamedTuple):
    layout: Layout = Layout.UNKNOWN
    # How the user can get function names.
    advice: str = "have the JIT compiler write perf's map file, /tmp/perf-PID.map"
    path: str | None = None  # of a file whose code without rules has the same layout


def runtime_of(mappings: Iterable[Mapping], tid: int) -> Runtime | None:
    """Detects Java or Node from the files that a process has mapped. Returns None otherwise."""
    for mapping in mappings:
        name = os.path.basename(mapping.name) if mapping.is_code else ""
        if name == "libjvm.so":
            return _java(tid)
        if _V8_FILE.fullmatch(name):
            advice = "start node with --perf-basic-prof --interpreted-frames-native-stack"
            return Runtime(Layout.V8, advice, mapping.name)
    return None


def _java(tid: int) -> Runtime:
    advice = (
        "run `jcmd PID Compiler.perfmap` while ctview watches the process, or start java with "
        "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
    )
    settings = b"".join(
        procfs.read(f"/proc/{tid}/{name}") or b"" for name in ("environ", "cmdline")
    )
    if set(_FRAME_POINTER_OPTION.findall(settings)) == {b"+"}:
        return Runtime(Layout.HOTSPOT, advice)
    return Runtime(
        Layout.UNKNOWN, f"{advice}. To see the callers of Java code, add -XX:+PreserveFramePointer"
    )


class GeneratedFunction(NamedTuple):
    name: str
    file: str | None = None
    line: int | None = None  # of its definition
    is_library: bool = False


def parse_name(raw: bytes) -> GeneratedFunction:
    """Parses a name from /tmp/perf-PID.map into function, file and line.

    Unprintable characters are replaced.
    """
    text = raw.decode(errors="replace")[:_LONGEST_NAME]
    text = "".join(character if character.isprintable() else "\ufffd" for character in text)
    if match := _PYTHON_NAME.fullmatch(text):
        return _in_file(match[1], match[2], None)
    if (match := _V8_NAME.fullmatch(text)) and (position := _V8_POSITION.fullmatch(match[2])):
        path = position[1].removeprefix("file://")
        name = match[1] or f"(anonymous at {os.path.basename(path)}:{position[2]})"
        return _in_file(name, path, int(position[2]))
    return GeneratedFunction(demangle(text), is_library=bool(_JAVA_LIBRARY.match(text)))


def _in_file(name: str, path: str, line: int | None) -> GeneratedFunction:
    return GeneratedFunction(name, path, line, bool(_LIBRARY_FILE.search(path)))
