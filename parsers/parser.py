"""Defines `Parser`, the description of one input format."""

from collections.abc import Callable
from dataclasses import dataclass

from ctview.model.profile import Profile
from ctview.parsers.input import Input


@dataclass(frozen=True)
class Parser:
    """Describes one input format: its name, and the functions that detect and parse it.

    `detect` is called with one block of cleaned lines after another, until it returns True or the
    text ends.

    `parse` returns an empty profile if the input turns out not to be in this format. It raises
    `ParseError` if the input is in this format but damaged. If several parsers share one `parse`
    function, that function is called only once.

    Set `whole_file` for a format that is never mixed with other text. `detect` then gets only the
    decoded start of the file, before other parsers run. If `detect` returns True, no other parser
    reads the file, and lines may be of any length.
    """

    name: str
    detect: Callable[[str], bool]
    parse: Callable[[Input], Profile]
    whole_file: bool = False
