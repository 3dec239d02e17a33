"""Finds the headers that options such as `-include` make the compiler read before the source."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctview.toolchain.compile import Compile

_OPTION = r"--?(?:include-pch|include|imacros|pre-include)|-FI"
_SEPARATE = re.compile(_OPTION)
_JOINED = re.compile(rf"(?:{_OPTION})=(.+)|(?:-include|-imacros|-FI)(.+)")
_PASSED_ON = ("-Xclang", "-Xpreprocessor")


def has_forced_include(compile_: Compile) -> bool:
    """Returns whether the compile has `-include`, `-imacros` or `-include-pch`, in any spelling."""
    return bool(forced_includes(compile_))


def forced_includes(compile_: Compile) -> list[str]:
    """Returns the files that `-include`, `-imacros` and `-include-pch` name, as written."""
    headers = []
    words = _preprocessor_words(compile_)
    for word in words:
        if _SEPARATE.fullmatch(word):
            headers.append(next(words, ""))
        elif joined := _JOINED.fullmatch(word):
            headers.append(joined[1] or joined[2])
    return headers


def _preprocessor_words(compile_: Compile) -> Iterator[str]:
    for option, value, words in compile_.options:
        if option in _PASSED_ON:
            yield from words[1::2]
        elif option.startswith("-Xclang="):
            yield option.removeprefix("-Xclang=")
        elif option.startswith("-Wp,"):
            yield from option.split(",")[1:]
        elif value is None or not option or _SEPARATE.fullmatch(option):
            yield from words
