"""Makes table row names from the `detail` text of trace events.

An empty name means that the event gets no row.
"""

import posixpath
import re
from functools import lru_cache

import pycxxfilt

from ctview.parsers.cmake_names import is_source, split_at_target
from ctview.source.demangle import MAX_SYMBOL_LENGTH, demangle

_UNDER_USR = ("/include/", "/lib/gcc/", "/lib64/gcc/", "/lib/clang/", "/lib/llvm")
_NOT_IN_SYMBOLS = re.compile(r"[ /\\]")
_POSITION = re.compile(r"<(.{1,4096}?):([0-9]{1,9}):[0-9]")
_TRACE_ENDING = re.compile(r"(?:\.json|\.time-trace)?(?:\.gz)?$")


@lru_cache(maxsize=1 << 15)
def normal_path(raw: str) -> str:
    if not raw:
        return raw
    path = posixpath.normpath(raw.replace("\\", "/"))
    if path.startswith("//") and not raw.startswith("\\\\"):  # only a Windows share keeps both
        path = path[1:]
    if path.startswith(_UNDER_USR) and "/../" in raw:
        return "/usr" + path  # /bin and /lib are links into /usr, so `..` leads there
    return path[0].upper() + path[1:] if path[1:3] == ":/" else path


def function_of(detail: str) -> str:
    """Returns the demangled name of the function that an LLVM pass ran on, from its `detail`.

    Returns "" if the pass ran on a module, a loop or a cycle of the call graph.
    """
    is_cpp = detail[:2] == "_Z" and "17h" not in detail  # 17h starts the hash of a Rust symbol
    if is_cpp and ", " not in detail and len(detail) <= MAX_SYMBOL_LENGTH:
        try:  # nearly all are such, and `demangle` would double their cost
            return pycxxfilt.itanium_demangle(detail) or detail
        except ValueError:
            return detail
    if detail.startswith(("-[", "+[", "\x01-[", "\x01+[", "_GLOBAL__")) and ", " not in detail:
        return detail.removeprefix("\x01")
    if detail.startswith(("[", "<")) or is_source(detail) or _NOT_IN_SYMBOLS.search(detail):
        return ""
    return demangle(detail.removeprefix("\x01"))


def pass_of(detail: str) -> str:
    return "" if detail.endswith("Pass Manager") else detail


def constant_of(detail: str) -> tuple[str, str | None, int]:
    """Returns the row name, file and line for an event of compile-time constant evaluation.

    If `detail` is a name, the file is None and the line 0. If it is the position of an expression,
    the row is named `file:line`.
    """
    if not detail.startswith("<"):
        return detail, None, 0
    if not (position := _POSITION.match(detail)):
        return "", None, 0
    file, line = normal_path(position[1]), int(position[2])
    return f"{posixpath.basename(file)}:{line}", file, line


def source_of(trace: str, module: str) -> tuple[str, str | None]:
    """Returns a name for the traced compile, and the path of its source file (None if unknown).

    `module` is the source file's path as the trace gives it. If `module` is empty, both results are
    guessed from `trace`, the path of the trace file.
    """
    if module:
        return normal_path(module), normal_path(module)
    stem = _TRACE_ENDING.sub("", trace, count=1) or trace
    if parts := split_at_target(stem):
        return parts[1], parts[1]
    return stem, stem if is_source(stem) else None
