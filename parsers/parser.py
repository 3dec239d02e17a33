"""Defines `Parser`, the description of one input format."""

from collections.abc import Callable
from dataclasses import dataclass

from ctview.model.profile import Profile
from ctview.parsers.input import Input


@dataclass(frozen=True)
class Parser:
    """One input format.

    `detect` is shown the text in runs of whole tidy lines, until it says yes or the text ends.
    `parse` returns an empty profile for "not mine after all", and raises `ParseError` for "mine,
    but broken". Parsers that share a `parse` function cause one call between them.

    A `whole_file` format is never mixed with other text. Its `detect` is shown only the decoded
    head, before any other parser's. On yes it has the file to itself, however long the lines.
    """

    name: str
    detect: Callable[[str], bool]
    parse: Callable[[Input], Profile]
    whole_file: bool = False
