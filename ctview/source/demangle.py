"""Readable names for linker symbols."""

from contextlib import suppress

# The demanglers recurse in C++, and a long enough symbol overflows the stack.
MAX_SYMBOL_LENGTH = 8192


def demangle(symbol: str) -> str:
    """The symbol as the programmer wrote it, or unchanged if it is not mangled."""
    # Without this test the Itanium demangler would read a C function `f` as the type `float`.
    if not symbol.startswith(("_Z", "__Z", "___Z", "?", "_R")) or len(symbol) > MAX_SYMBOL_LENGTH:
        return symbol
    import pycxxfilt

    with suppress(ValueError):
        return pycxxfilt.demangle(symbol) or symbol
    return symbol
