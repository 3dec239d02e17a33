"""Defines `Parser`, the description of one input format."""

from collections.abc import Callable
from dataclasses import dataclass

from ctview.model.profile import Profile
from ctview.parsers.input import Input


@dataclass(frozen=True)
class Parser:
    """Describes one input format: its name, and the functions that detect and parse it.

    `detect` is called with blocks of whole, cleaned lines until it returns True or the text ends.
    `parse` returns an empty profile if the input is not in this format after all, and raises
    `ParseError` if it is but is damaged. Parsers that share a `parse` function cause only one call
    of it.

    A `whole_file` format is never mixed with other text. Its `detect` gets only the decoded start
    of the file, before other parsers run. If it returns True, no other parser reads the file, and
    lines may be of any length.
    """

    name: str
    detect: Callable[[str], bool]
    parse: Callable[[Input], Profile]
    whole_file: bool = False
