"""Reads the inputs of each output from the rules that ninja or CMake's Makefiles follow."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from ctview.toolchain.depfile import read_rules
from ctview.toolchain.ninja import read_manifest

_TARGET_FOLDERS = "CMakeFiles/TargetDirectories.txt"
# CMake's Makefiles keep a target's commands in these, and rewrite each only when its text changes.
_COMMAND_FILES = ("flags.make", "link.txt", "build.make")


def has_rules(folder: str) -> bool:
    """Says whether the folder is the top of a build by ninja or by CMake's Makefiles."""
    return any(os.path.isfile(os.path.join(folder, n)) for n in ("build.ninja", _TARGET_FOLDERS))


def holds_a_command(path: str) -> bool:
    """Says whether a change of this input stands for a change of the command."""
    folder, name = os.path.split(path)
    return name in _COMMAND_FILES and folder.endswith(".dir")


def declared_inputs(folder: str) -> dict[str, list[str]]:
    """Returns the files whose change makes each output outdated, all as seen from the folder.

    Headers that only a compiler's dependency list names are not among them.
    """
    inputs = read_manifest(folder, with_order_only=False)
    if inputs:
        return inputs
    with suppress(OSError):
        for target_folder in os.fsdecode(Path(folder, _TARGET_FOLDERS).read_bytes()).splitlines():
            with suppress(OSError, ValueError):  # a target such as `install` has no rules here
                for targets, needed in read_rules(os.path.join(target_folder, "build.make")):
                    for target in targets:
                        inputs.setdefault(target, []).extend(needed)
    return inputs
