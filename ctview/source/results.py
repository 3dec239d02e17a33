"""What a search for source gives back."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Found:
    path: Path
    line: int | None = None
    last_line: int | None = None  # the end of the function's body, if known
    guess: str | None = None  # why this may be the wrong place


@dataclass(frozen=True)
class Missing:
    advice: str  # why there is no source, and what would bring it


@dataclass(frozen=True)
class Frame:
    function: str | None
    file: str | None
    line: int | None
