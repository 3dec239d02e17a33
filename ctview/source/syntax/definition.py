"""A function's definition, as a scanner finds it in one file."""

from dataclasses import dataclass

from ctview.source.function_names import Signature


@dataclass(frozen=True)
class Definition:
    signature: Signature
    line: int
    last_line: int | None
    lambda_lines: tuple[int, ...] = ()
