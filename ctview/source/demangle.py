"""Readable names for linker symbols."""

from contextlib import suppress


def demangle(symbol: str) -> str:
    """The symbol as the programmer wrote it, or unchanged if it is not mangled."""
    # Without this test the Itanium demangler would read a C function `f` as the type `float`.
    if not symbol.startswith(("_Z", "__Z", "?", "_R")):
        return symbol
    import pycxxfilt

    with suppress(ValueError):
        return pycxxfilt.demangle(symbol) or symbol
    return symbol
