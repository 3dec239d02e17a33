"""ctview's own signs in ASCII, for the screen and for print. It must not import Textual."""

import re

from ctview.model.plain_text import as_ascii

_MARKS = str.maketrans("✗✓±└≤", "x+~`<")
# Where ctview puts them: in a unit, before a number, or apart from any word.
_OWN = re.compile(r"(?<=\d )µ(?=s\b)|(?<![^ (])(?:[±≤](?=\d)|[▁-▇·→∅✗✓±└]++(?![^ ]))")


def all_in_ascii(text: str) -> str:
    return as_ascii(text.translate(_MARKS))


def signs_in_ascii(text: str) -> str:
    """Leaves the letters of names alone."""
    if text.isascii():
        return text
    return _OWN.sub(lambda match: all_in_ascii(match[0]), text).replace("…", "...")
