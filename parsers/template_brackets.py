"""Counts template brackets in C++ names."""

import re

_NOT_BRACKETS = re.compile(r"operator(?:<=>|<<?|>>?|->)|->")


def open_angles(text: str) -> int:
    """Returns how many more template brackets the text opens than it closes."""
    text = _NOT_BRACKETS.sub("", text)
    return text.count("<") - text.count(">")
