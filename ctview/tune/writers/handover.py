"""What a writer gives back."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass, field


@dataclass
class Handover:
    """Files for the output folder, and how to put them to use."""

    files: dict[str, str] = field(default_factory=dict)  # by name
    notes: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # that the user adds to a build file by hand
    commands: list[str] = field(default_factory=list)  # for a shell in ctview's working folder


def shown(path: str) -> str:
    """Returns the path as one word for a shell, from here if it lies below."""
    relative = os.path.relpath(path)
    is_below = not relative.startswith(("..", "-"))
    return shlex.quote(relative if is_below else path)
