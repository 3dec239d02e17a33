"""Reads the inputs of each build output from build.ninja or from CMake's Makefiles."""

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
    """Returns whether the folder is the top build directory of ninja or of CMake's Makefiles."""
    return any(os.path.isfile(Path(folder, name)) for name in ("build.ninja", _TARGET_FOLDERS))


def holds_a_command(path: str) -> bool:
    """Returns whether `path` is a file in which CMake's Makefiles store a target's command line.

    An example is flags.make. A change to such a file means that the command line has changed.
    """
    folder, name = os.path.split(path)
    return name in _COMMAND_FILES and folder.endswith(".dir")


def declared_inputs(folder: str) -> dict[str, list[str]]:
    """Returns a map from each output of the build in `folder` to the inputs that its rule lists.

    Paths are absolute or relative to the folder. Order-only inputs are left out, and so are headers
    that appear only in a compiler's dependency file.
    """
    inputs = read_manifest(folder, with_order_only=False)
    if inputs:
        return inputs
    with suppress(OSError):
        for target_folder in os.fsdecode(Path(folder, _TARGET_FOLDERS).read_bytes()).splitlines():
            with suppress(OSError, ValueError):  # a target such as `install` has no rules here
                for targets, prerequisites in read_rules(os.path.join(target_folder, "build.make")):
                    for target in targets:
                        inputs.setdefault(target, []).extend(prerequisites)
    return inputs
