"""Undoes what terminals, CI servers, shells, mailers and web pages do to a report.

Every step keeps the number of lines. The steps get text with a newline before it, because a
pattern that starts with a literal lets the engine skip ahead, which `^` does not.
"""

import re
from collections.abc import Callable

from ctview.parsers.tidy import markdown, powershell, prefixes, quoting
from ctview.parsers.tidy.repeated import RepeatedPrefixes

# Colours, erase-to-end-of-line and hyperlinks. Other escapes stay, and are shown as text.
_DECORATION = re.compile(
    r"\x1b(?:\[[0-9;:]{0,64}[mK]|\(B|\]8;[^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\))"
)
_LOOKALIKES = {"\u00a0": " ", "\u202f": " ", "\u200b": "", "\ufeff": "", "\f": "", "\0": ""}
_MOST_LAYERS = 4  # of prefixes, as when a CI server runs a container that runs a build tool


def undecorated(text: str) -> str:
    """Returns the text without colour codes, hyperlinks and invisible characters."""
    if "\x1b" in text:
        text = _DECORATION.sub("", text)
    for odd, plain in _LOOKALIKES.items():
        if odd in text:
            text = text.replace(odd, plain)
    return text


class Tidier:
    """Cleans the blocks of one text, which it must be given in order."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._has_sample_table = False
        self._repeated = RepeatedPrefixes()

    def tidy(self, block: str) -> str:
        block = self._without_prefixes("\n" + undecorated(block))
        block = markdown.without_bars(quoting.unfenced(block))
        return powershell.without_records(block, self._warn)[1:]

    def _without_prefixes(self, block: str) -> str:
        """Removes layer after layer, as long as removing one may have uncovered another."""
        for layer in range(_MOST_LAYERS):
            has_clocks = prefixes.has_clocks(block)
            has_marks = has_clocks or prefixes.may_have_others(block)
            if has_marks:
                block = prefixes.without_times_and_quotes(quoting.without_copies(block, self._warn))
            length = len(block)
            if layer == 0:
                block = self._repeated.stripped(block)
            if has_marks:
                block = prefixes.without_tags(block)
            if has_clocks:
                self._has_sample_table = self._has_sample_table or prefixes.has_sample_table(block)
                block = prefixes.without_bare_clocks(block, keep_one=self._has_sample_table)
            if len(block) == length:
                break
        return block
