"""Keeps `-fprofile-use` working when the object moves. GCC finds the data by the object's path."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from ctview.toolchain.compile import GCC, Compile

_USE, _DIRECTORY, _PREFIX = "-fprofile-use=", "-fprofile-dir=", "-fprofile-prefix-path="


def with_profile_beside(compile_: Compile, output: str) -> Compile:
    """Links the compile's `.gcda` file beside `output`, and returns a compile that looks there."""
    reads_profile = compile_.has("-fprofile-use", "-fbranch-probabilities")
    if compile_.family != GCC or not (reads_profile or _last_value(compile_, _USE)):
        return compile_
    data = next(filter(os.path.isfile, _data_paths(compile_)), None)
    if data is None:
        return compile_
    with suppress(FileExistsError):
        os.symlink(data, f"{os.path.splitext(output)[0]}.gcda")
    words: list[str] = []
    for argument in compile_.options:
        if argument.option.startswith(_USE):
            words.append("-fprofile-use")  # in the same place, as later options can undo parts
        elif not argument.option.startswith((_DIRECTORY, _PREFIX)):
            words += argument.words
    return compile_.without(lambda _: True).plus(*words)


def _data_paths(compile_: Compile) -> Iterator[str]:
    """Yields the places where GCC may look for the profile of the build's object."""
    stem = os.path.splitext(compile_.output or "")[0]
    absolute = os.path.join(compile_.folder, stem)
    place = _last_value(compile_, _USE, _DIRECTORY)
    if not place:
        yield f"{absolute}.gcda"
        return
    place = os.path.join(compile_.folder, place)
    if os.path.isabs(stem):
        yield f"{place}{stem}.gcda"
    for folder in (compile_.folder, os.path.realpath(compile_.folder)):
        name = os.path.join(folder, stem)
        prefix = _last_value(compile_, _PREFIX)
        if prefix and name.startswith(prefix):
            name = name.removeprefix(prefix).lstrip("/")
        mangled = "#".join("^" if part == ".." else part for part in name.split("/"))
        yield f"{place}/{mangled}.gcda"


def _last_value(compile_: Compile, *options: str) -> str:
    for argument in reversed(compile_.options):
        if argument.option.startswith(options):
            return argument.option.partition("=")[2]
    return ""
