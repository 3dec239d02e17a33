"""The demangling child process: reads a symbol per line, and prints its name or an empty line.

Its arguments are the maximum length of a name, and then the entries of `sys.path`.
"""

import ctypes
import re
import resource
import signal
import sys
from contextlib import suppress
from functools import cache

_MOST_BYTES = 64 << 20
_MOST_SECONDS = 0.25  # of CPU time for one symbol; the only cap on macOS
_PARTS = re.compile(r"_?(_Z[^.@]*)([^@]*)(.*)")  # the name, a clone's suffix and a version


def serve(longest: int) -> None:
    import pycxxfilt

    for limit, most in (resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, _MOST_BYTES):
        with suppress(ValueError, OSError):  # macOS refuses to limit data
            resource.setrlimit(limit, (most, most))
    signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGVTALRM])
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_SECONDS)
        try:
            name = pycxxfilt.demangle(line[:-1]) or ""
        except ValueError:
            name = _as_gcc_reads_it(line[:-1])
        print(name if len(name) <= longest and name.isprintable() else "", flush=True)


def _as_gcc_reads_it(symbol: str) -> str:
    """Demangles a symbol with libstdc++, and formats the name as LLVM would.

    Returns "" on failure.
    """
    library, parts = _libstdcxx(), _PARTS.fullmatch(symbol)
    if not (library and parts):
        return ""
    mangled, clone, version = parts.groups()
    if not (text := library.__cxa_demangle(mangled.encode(), None, None, None)):
        return ""
    name = ctypes.string_at(text).decode(errors="replace")
    library.free(ctypes.c_void_p(text))
    return re.sub("(?<=>) (?=>)", "", name) + (clone and f" ({clone})") + version


@cache
def _libstdcxx() -> ctypes.CDLL | None:
    with suppress(OSError):
        library = ctypes.CDLL("libstdc++.so.6")
        library.__cxa_demangle.restype = ctypes.c_void_p
        return library
    return None


if __name__ == "__main__":
    sys.path[:] = sys.argv[2:]
    serve(int(sys.argv[1]))
