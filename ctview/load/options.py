"""The settings of one load."""

from dataclasses import dataclass
from pathlib import Path

from ctview.parsers.input import MAX_BYTES


@dataclass(frozen=True)
class LoadOptions:
    """The command-line options that say how inputs are read."""

    format: str | None = None
    max_bytes: int = MAX_BYTES
    stdin: int = 0  # the descriptor that `-` stands for
    cache: bool = True
    binary: Path | None = None  # the program that wrote a gmon.out
    averages_runs: bool = False  # of several totals of one command in a file, take the mean
