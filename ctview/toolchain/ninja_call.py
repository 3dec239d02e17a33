"""Finds the ninja command that a `ninja`, `cmake --build` or `meson compile` command will run."""

from __future__ import annotations

import getopt
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctview.toolchain.programs import is_elf, is_meson, programs_named

NINJA_NAMES = ("ninja", "ninja-build")
_CMAKE_BUILD_OPTION = re.compile(
    r"-t|--target|--config(=.*)?|--clean-first|-v|--verbose|-j\d*|--parallel(=\d+)?"
)
_CMAKE_SETTING = re.compile(r"\n(CMAKE_GENERATOR|CMAKE_MAKE_PROGRAM):\w+=(.*)")


@dataclass(frozen=True)
class NinjaCall:
    """A ninja command that only builds targets, as opposed to one that runs a tool with `-t`."""

    program: str
    folder: str
    manifest: str
    targets: tuple[str, ...]  # empty for the default ones


def ninja_call(command: Sequence[str], environment: Mapping[str, str]) -> NinjaCall | None:
    """Returns the ninja command that a `ninja`, `cmake --build` or `meson compile` command runs.

    Returns None for any other command, for a wrapper script, or if an option is not recognized.
    """
    name, arguments = os.path.basename(command[0]), list(command[1:])
    try:
        if name in NINJA_NAMES:
            return _parse_ninja(command[0], arguments, ".", environment)
        if name not in ("cmake", "meson"):
            return None
        program = next(programs_named(command[0], ".", environment), "")
        match [name, *arguments]:
            case ["cmake", "--build", folder, *options] if is_elf(program):
                return _parse_cmake_build(folder, options, environment)
            case ["meson", "compile", *options] if is_meson(program):
                return _parse_meson_compile(options, environment)
    except (getopt.GetoptError, OSError):
        return None
    return None


def _parse_ninja(
    name: str, arguments: list[str], folder: str, environment: Mapping[str, str]
) -> NinjaCall | None:
    program = next(programs_named(name, folder, environment), "")
    if not is_elf(program) or "POSIXLY_CORRECT" in environment:  # it changes option parsing
        return None
    options, targets = getopt.gnu_getopt(arguments, "C:f:j:k:l:d:v", ["verbose", "quiet"])
    last_values = dict(options)
    folder = os.path.join(folder, last_values.get("-C", ""))
    return NinjaCall(program, folder, last_values.get("-f", "build.ninja"), tuple(targets))


def _parse_cmake_build(
    folder: str, arguments: list[str], environment: Mapping[str, str]
) -> NinjaCall | None:
    cache = os.fsdecode(Path(folder, "CMakeCache.txt").read_bytes())
    settings = dict(_CMAKE_SETTING.findall(cache))
    if settings.get("CMAKE_GENERATOR") != "Ninja":
        return None
    for_ninja: list[str] = []
    option = ""
    for position, word in enumerate(arguments):
        if word == "--":
            for_ninja += arguments[position + 1 :]
            break
        if _CMAKE_BUILD_OPTION.fullmatch(word):
            option = word
        elif word.startswith("-"):
            return None
        elif option in ("-t", "--target") and ";" not in word:
            for_ninja.append(word)
        elif option not in ("-j", "--parallel", "--config"):
            return None
    call = _parse_ninja(settings.get("CMAKE_MAKE_PROGRAM", ""), for_ninja, folder, environment)
    if call and "--clean-first" in arguments:
        return replace(call, targets=("clean", *(call.targets or ["all"])))
    return call


def _parse_meson_compile(arguments: list[str], environment: Mapping[str, str]) -> NinjaCall | None:
    options, targets = getopt.gnu_getopt(
        arguments, "C:j:l:v", ["jobs=", "load-average=", "verbose"]
    )
    if targets:  # Meson's target names differ from ninja's
        return None
    folder = dict(options).get("-C", ".")
    return _parse_ninja(environment.get("NINJA") or "ninja", ["-C", folder], ".", environment)
