"""Demangles legacy Rust symbols, and recognises the functions of Rust's standard library."""

import re

_LEGACY = re.compile(r"_{1,2}ZN([0-9][\w$.]*)17h[0-9a-f]{16}E(\.[\w.]+)?(@[\w.@]+)?", re.ASCII)
_HALF_DEMANGLED = re.compile(r"([\w$.:]+)::h[0-9a-f]{16}", re.ASCII)  # as by a C++ demangler
_LENGTH = re.compile(r"[1-9][0-9]{0,4}")
_ESCAPE = re.compile(r"\$(SP|BP|RF|LT|GT|LP|RP|C|u[0-9a-f]{2,5})\$|\.\.")
_CHARACTERS = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")"}
_LLVM_SUFFIX = re.compile(r"\.llvm\.[0-9A-F]+")

# A C++ program may have a namespace `core` too, so the module must also fit.
_STANDARD_PATH = re.compile(
    r"(?:std|hashbrown|__rustc)::|(?:core|alloc)::(?:alloc|array|boxed|cell|char|clone|cmp"
    r"|collections|convert|core_arch|ffi|fmt|hash|intrinsics|iter|mem|num|ops|option|panicking|ptr"
    r"|raw_vec|rc|result|slice|str|string|sync|unicode|vec)::"
)
_PATH = re.compile(r"\b\w+::[\w:]*")


def demangle_legacy(symbol: str) -> str | None:
    """Demangles a legacy Rust symbol and drops its hash. Returns None for any other symbol."""
    if match := _HALF_DEMANGLED.fullmatch(symbol):
        return _joined(match[1].split("::"))
    match = _LEGACY.fullmatch(symbol)
    if match is None:
        return None
    path, parts, position = match[1], [], 0
    while length := _LENGTH.match(path, position):
        position = length.end() + int(length[0])
        parts.append(path[length.end() : position])
    if position != len(path):
        return None
    name = _joined(parts)
    if clone := without_llvm_suffix(match[2] or ""):
        name += f" ({clone})"
    return name + (match[3] or "")


def without_llvm_suffix(symbol: str) -> str:
    """Drops the number that ThinLTO adds to a symbol, which differs from build to build."""
    return _LLVM_SUFFIX.sub("", symbol)


def _joined(parts: list[str]) -> str:
    # A part that would start with an escape has an underscore in front.
    unpadded = [part[1:] if part.startswith("_$") else part for part in parts]
    return "::".join(_ESCAPE.sub(_unescaped, part) for part in unpadded)


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if code is None:
        return "::"
    if code == "C":
        return ","
    character = _CHARACTERS.get(code) or chr(int(code[1:], 16))
    return character if character.isprintable() else escape[0]


def is_standard_library(name: str) -> bool:
    """Returns whether a demangled name belongs to a function in Rust's standard library.

    A name such as `<Type as Trait>::method` does not count if the type or the trait comes from a
    crate outside the standard library.
    """
    if name.endswith((")", " const")):  # only C++ names have parameters
        return False
    if not name.startswith("<"):
        return bool(_STANDARD_PATH.match(name))
    if ">::" not in name:  # such as <unknown>
        return False
    depth, outermost = 0, []
    for character in name.replace("->", ""):
        if character == "<":
            depth += 1
        elif character == ">":
            depth -= 1
        elif depth == 1:
            outermost.append(character)
        if depth == 0:
            break
    return all(_STANDARD_PATH.match(path) for path in _PATH.findall("".join(outermost)))
