"""Defines `Definition`, which the C and Fortran scanners return for each function."""

from dataclasses import dataclass

from ctview.source.function_names import Signature


@dataclass(frozen=True)
class Definition:
    """A function definition's signature and line numbers in a source file.

    `last_line` is None if the end of the function was not found.
    """

    signature: Signature
    line: int
    last_line: int | None
    lambda_lines: tuple[int, ...] = ()
