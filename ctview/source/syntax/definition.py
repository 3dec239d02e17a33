"""Defines the result that the scanners for functions return."""

from dataclasses import dataclass

from ctview.source.function_names import Signature


@dataclass(frozen=True)
class Definition:
    """A function's signature and lines in one file. `last_line` is None if it never ends."""

    signature: Signature
    line: int
    last_line: int | None
    lambda_lines: tuple[int, ...] = ()
