"""The text and options of unity files and precompiled headers, the same in trials and in use."""

from __future__ import annotations

import os
from collections.abc import Iterable

from ctview.toolchain.compile import CLANG, Compile

MARK = "Written by ctview tune"


def unity_text(paths: Iterable[str]) -> str:
    """Returns a source that includes the others."""
    return f"/* {MARK}. */\n" + "".join(f'#include "{path}"\n' for path in paths)


def unity_options(member: Compile) -> list[str]:
    """Returns what keeps `__FILE__` as it was, for sources that are now named by whole paths."""
    return [] if os.path.isabs(member.source) else [f"-fmacro-prefix-map={member.folder}/="]


def header_text(headers: Iterable[str], family: str) -> str:
    """Returns a header that includes the others. Like CMake's, it asks for no warnings."""
    lines = (f"#include {each}\n" if each[0] == "<" else f'#include "{each}"\n' for each in headers)
    pragma = f"#pragma {'clang' if family == CLANG else 'GCC'} system_header"
    # In the main file the pragma is itself a warning, which -Werror makes an error.
    return f"/* {MARK}. */\n#if __INCLUDE_LEVEL__\n{pragma}\n#endif\n{''.join(lines)}"


def pch_options(family: str, built: str) -> list[str]:
    """Returns the options that use a precompiled header, which is its text's name with `.gch`."""
    if family == CLANG:
        return ["-include-pch", built]
    return ["-Winvalid-pch", "-include", built.removesuffix(".gch")]


def can_be_included(path: str) -> bool:
    """Says whether an `#include` line can spell the path."""
    return not any(sign in path for sign in '"\n\r\\')
