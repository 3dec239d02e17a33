"""Looks up the function symbols of an ELF file, by address and by name."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from ctview.source.function_names import cpp_signature, undecorated

_LLVM_LAMBDA = re.compile(r"'lambda(\d{0,6})'")
_FORTRAN = re.compile(r"_MOD_|_$|\.\d+$")  # in a module, external, or internal
_GNU_LAMBDA = re.compile(r"\{lambda([^{}#]{0,2000})#(\d{1,6})\}")


class FunctionSymbol(NamedTuple):
    """A function's address, size and mangled name."""

    address: int
    size: int
    name: str


def _order(symbol: FunctionSymbol) -> tuple[int, int, int, bool, str]:
    """Returns a sort key that orders symbols by address, with the best-known alias last.

    For example, `malloc` is preferred to `__libc_malloc`, and `sin` to `sinf64`.
    """
    name = symbol.name
    is_plain = not name.partition("@")[0].endswith(("32", "32x", "64", "64x", "128"))
    return symbol.address, symbol.size, -name.count("_", 0, 2), is_plain, name


class SymbolTable:
    """The function symbols of one ELF file."""

    def __init__(self, symbols: Iterable[FunctionSymbol]) -> None:
        self._symbols = sorted(set(symbols), key=_order)
        self._starts = [symbol.address for symbol in self._symbols]

    def name_at(self, address: int) -> str | None:
        """Returns the name of the function symbol whose range contains an address, or None.

        The nearest preceding symbol is not used, because it is often wrong in a stripped file.
        """
        after = bisect_right(self._starts, address)
        for symbol in reversed(self._symbols[max(0, after - 8) : after]):
            if address < symbol.address + symbol.size:
                return symbol.name
        return None

    def addresses_of(self, name: str) -> list[int]:
        """Returns the addresses of the functions called `name`.

        The name may be written as either the GNU or the LLVM demangler prints it.
        """
        name = undecorated(name)
        for spelling in (name, name.removeprefix("_")):  # Darwin adds an underscore
            if exact := self._by_spelling.get(_spelling(spelling)):
                return [symbol.address for symbol in exact]
        wanted = cpp_signature(name)
        if wanted is None or (wanted.parameters is None and not wanted.scope):
            return []
        word = re.split(r"\W", wanted.name.lstrip("~"))[0]
        fits = []
        for spelling, symbols in self._by_spelling.items():
            offered = cpp_signature(undecorated(symbols[0].name)) if word in spelling else None
            if offered and offered.inner == wanted.inner and offered.scope == wanted.scope:
                fit = wanted.fit(offered) if wanted.takes_as_many(offered) else None
                fits += [(fit, symbol.address) for symbol in symbols if fit]
        best = max(fits, default=((), 0))[0]
        return [address for fit, address in fits if fit == best]

    def fortran_addresses(self) -> list[int]:
        """Returns the addresses of the functions whose symbols look like those of gfortran."""
        return [symbol.address for symbol in self._symbols if _FORTRAN.search(symbol.name)]

    @cached_property
    def _by_spelling(self) -> dict[str, list[FunctionSymbol]]:
        by_spelling: dict[str, list[FunctionSymbol]] = {}
        for symbol in self._symbols:
            by_spelling.setdefault(_spelling(undecorated(symbol.name)), []).append(symbol)
        return by_spelling


def _spelling(name: str) -> str:
    """Normalizes a demangled name, so that the GNU and LLVM demanglers' output compares equal.

    For example, GNU prints `{lambda(int)#2}` where LLVM prints `'lambda0'(int)`.
    """
    if "lambda" in name:
        name = _LLVM_LAMBDA.sub(lambda match: f"lambda{int(match[1] or -1) + 2}", name)
        name = _GNU_LAMBDA.sub(r"lambda\2\1", name)
    return name.replace(" ", "")
