"""Turns mangled linker symbols into readable names."""

import re
from contextlib import suppress
from math import log

from ctview.source.rust_names import demangle_legacy, without_llvm_suffix

# The demanglers recurse in C++, and a long enough symbol overflows the stack.
MAX_SYMBOL_LENGTH = 8192
MAX_NAME_LENGTH = 1 << 18
_SAFE_LENGTH = log(16 << 20)
_GROWTH = log(3) / 3  # the most that one reference to an earlier part multiplies a name by
_REFERENCES = {
    "_Z": re.compile(r"[ST][0-9A-Z]{0,3}_"),
    "?": re.compile(r"[0-9]"),
    "_R": re.compile(r"B"),
}


def demangle(symbol: str) -> str:
    """Returns a symbol's demangled name.

    The symbol is returned unchanged if it is not mangled, or is too long to demangle.
    """
    if len(symbol) > MAX_SYMBOL_LENGTH:
        return symbol
    if ("17h" in symbol or "::h" in symbol) and (name := demangle_legacy(symbol)):
        return name
    if symbol.startswith(("_R", "__R")):  # Darwin adds an underscore
        bare = without_llvm_suffix(symbol[symbol.index("_R") :])
        name = _demangle_with_llvm(bare)
        return symbol if name == bare else name
    # Without this test the Itanium demangler would read a C function `f` as the type `float`.
    if not symbol.startswith(("_Z", "__Z", "___Z", "?")):
        return symbol
    return _demangle_with_llvm(symbol)


def _demangle_with_llvm(symbol: str) -> str:
    if not _may_explode(symbol):
        import pycxxfilt

        with suppress(ValueError):
            name = pycxxfilt.demangle(symbol) or symbol
            return name if len(name) <= MAX_NAME_LENGTH else symbol
        if not symbol.startswith(("_Z", "__Z")):  # the child would know no better
            return symbol
    from ctview.source.demangle_in_child import demangle_in_child

    return demangle_in_child(symbol, MAX_NAME_LENGTH) or symbol


def _may_explode(symbol: str) -> bool:
    """Returns whether a symbol may demangle to a huge name.

    A symbol of 1 kB can expand to terabytes, and the demangler cannot be interrupted.
    """
    # An expansion of a pack multiplies a name by the pack's length.
    expansions = symbol.count("Dp") + symbol.count("sp") if "J" in symbol else 0
    if symbol[0] != "?" and symbol.count("_") < 20 and not expansions:
        return False
    references = _REFERENCES.get(symbol[:2]) or _REFERENCES.get(symbol[0], _REFERENCES["_Z"])
    growth = _GROWTH * len(references.findall(symbol))
    return (1 + expansions) * log(len(symbol)) + growth > _SAFE_LENGTH
