"""Reads what many report formats have in common: decimals, brackets in C++ names, JSON arrays."""

import re

_NOT_BRACKETS = re.compile(r"operator(?:<=>|<<?|>>?|->)|->")
_JSON_SEPARATOR = re.compile(r"[\s,]*+")


def decimal(text: str) -> float:
    """Parses a number that has a decimal point or a decimal comma, and no thousands separators."""
    return float(text.replace(",", "."))


def open_angles(text: str) -> int:
    """Returns how many more C++ template brackets the text opens than it closes."""
    text = _NOT_BRACKETS.sub("", text)
    return text.count("<") - text.count(">")


def open_parentheses(text: str) -> int:
    """Returns how many more parentheses the text opens than it closes."""
    return text.count("(") - text.count(")")


def opening_parenthesis(text: str, end: int) -> int:
    """Returns the position of the innermost `(` that is not closed in `text[:end]`, or -1."""
    depth = 1
    for position in range(end - 1, -1, -1):
        depth += (text[position] == ")") - (text[position] == "(")
        if not depth:
            return position
    return -1


def next_json_item(text: str, position: int) -> int:
    """Returns the position after the white space and commas between two items of a JSON array."""
    separator = _JSON_SEPARATOR.match(text, position)
    return separator.end() if separator else position
