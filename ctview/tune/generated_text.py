"""Generates the text and compiler options for unity files and precompiled headers.

Both the timed compiles and the files written for the user come from these functions, so what is
measured is what is applied.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from ctview.toolchain.compile import CLANG, Compile

MARK = "Written by ctview tune"


def unity_text(paths: Iterable[str]) -> str:
    """Returns the text of a unity file that includes the given source files."""
    return f"/* {MARK}. */\n" + "".join(f'#include "{path}"\n' for path in paths)


def unity_options(member: Compile) -> list[str]:
    """Returns the options that keep `__FILE__` unchanged when a source moves into a unity file.

    `member` is the source's own compile command, which may use a relative path. The unity file
    includes each source by its absolute path, which would change `__FILE__`.
    """
    return [] if os.path.isabs(member.source) else [f"-fmacro-prefix-map={member.folder}/="]


def header_text(headers: Iterable[str], family: str) -> str:
    """Returns the text of a header to precompile. The text has an `#include` for each of `headers`.

    A pragma marks the text as a system header to suppress warnings. CMake does the same in its own
    precompiled headers. `family` is the compiler family, GCC or Clang.
    """
    lines = (f"#include {name}\n" if name[0] == "<" else f'#include "{name}"\n' for name in headers)
    pragma = f"#pragma {'clang' if family == CLANG else 'GCC'} system_header"
    # In the main file the pragma is itself a warning, which -Werror makes an error.
    return f"/* {MARK}. */\n#if __INCLUDE_LEVEL__\n{pragma}\n#endif\n{''.join(lines)}"


def pch_options(family: str, built: str) -> list[str]:
    """Returns the compiler options that use the precompiled header `built`.

    `built` is the path of the header's source with `.gch` appended.
    """
    if family == CLANG:
        return ["-include-pch", built]
    return ["-Winvalid-pch", "-include", built.removesuffix(".gch")]


def can_be_included(path: str) -> bool:
    """Returns whether the path can be written between the quotes of an `#include` line."""
    return not any(sign in path for sign in '"\n\r\\')
