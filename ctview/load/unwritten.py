"""Traces of which too little has been written to know them by their content."""

import os
from contextlib import suppress

_START = b'{"traceEvents":['
_SHORTEST = 100  # bytes; the first event's name, by which a trace is known, comes within these


def is_unwritten_trace(path: str, size: int) -> bool:
    """Clang names a trace after its object file."""
    if size >= _SHORTEST or not path.endswith(".json"):
        return False
    stem = path.removesuffix(".json")
    if os.path.exists(f"{stem}.o") or os.path.exists(f"{stem}.obj"):
        with suppress(OSError), open(path, "rb") as file:
            return _START.startswith(file.read(len(_START)))
    return False
