"""Defines `Handover`: the files and instructions that tune gives to the user."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass, field


@dataclass
class Handover:
    """The files for tune's output folder, and the notes and commands that apply them."""

    files: dict[str, str] = field(default_factory=dict)  # by name
    notes: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # that the user adds to a build file by hand
    commands: list[str] = field(default_factory=list)  # for a shell in ctview's working folder


def shell_path(path: str) -> str:
    """Returns a shell-quoted path, relative if it is below the current folder."""
    relative = os.path.relpath(path)
    is_below = not relative.startswith(("..", "-"))
    return shlex.quote(relative if is_below else path)
