"""Recognises further formats of compile time."""

from collections.abc import Callable

# Each format's name, its detector, its module under ctview.parsers, and `whole_file`.
FORMATS: tuple[tuple[str, Callable[[str], bool], str, bool], ...] = ()
