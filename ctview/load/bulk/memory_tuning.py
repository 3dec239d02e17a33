"""Tunes glibc's allocator and turns off numpy's threads, so large loads use less memory and CPU."""

import os
from contextlib import suppress
from importlib import import_module

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's <malloc.h>


def import_numpy_without_threads() -> None:
    """Imports numpy without its thread pool, which is unused and burns CPU as it starts."""
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        try:
            import_module("numpy")
        finally:
            os.environ.pop("OPENBLAS_NUM_THREADS", None)


def map_large_blocks() -> None:
    """Makes glibc allocate large blocks with mmap, so that they can grow without being copied.

    By default, glibc keeps blocks of up to 32 MB in its heap. An array that grows there is copied,
    and its old place is wasted.
    """
    _glibc("mallopt", _M_MMAP_THRESHOLD, 2 << 20)
    _glibc("mallopt", _M_TRIM_THRESHOLD, 16 << 20)


def reuse_large_blocks() -> None:
    """Makes glibc keep freed memory for parsing the next trace, which avoids page faults."""
    _glibc("mallopt", _M_MMAP_THRESHOLD, 32 << 20)
    _glibc("mallopt", _M_TRIM_THRESHOLD, 256 << 20)


def return_free_memory() -> None:
    _glibc("malloc_trim", 0)


def _glibc(function: str, *arguments: int) -> None:
    with suppress(ImportError, OSError, AttributeError):  # another C library
        import ctypes

        getattr(ctypes.CDLL(None), function)(*arguments)
