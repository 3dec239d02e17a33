"""Replaces ctview's symbols with ASCII, for terminals whose locale has no other characters."""

import os
import re
import unicodedata

_REPLACEMENTS = {
    **dict(zip("∅✗✓±└├┤┬═≤≥", "0x+~`+++=<>", strict=True)),
    **dict.fromkeys("╭╮╰╯", "+"),
    **dict(zip("█▉▊▋▌▍▎▏▕▓", "####=:|||X", strict=True)),
    **dict(zip("▁▂▃▄▅▆▇", "..::==#", strict=True)),
    **dict(zip("▲▼▶›←→↑↓─│·…µ×‘’", "^v>><>^v-|-~ux''", strict=True)),
}
_NOT_ASCII = re.compile("[^\0-\x7f]")
# Where ctview puts them: in a unit, before a number, or apart from any word.
_OWN = re.compile(r"(?<=\d )µ(?=s\b)|(?<![^ (])(?:[±≤](?=\d)|[▁-▇·→›∅✗✓±└≥]++(?![^ ]))")


def locale_is_ascii() -> bool:
    """Returns whether the user's locale lacks UTF-8.

    `LC_CTYPE=C.UTF-8` is ignored, because Python itself may have set it.
    """
    ctype = os.environ.get("LC_CTYPE", "").removesuffix("C.UTF-8")
    name = os.environ.get("LC_ALL") or ctype or os.environ.get("LANG", "")
    return name in ("C", "POSIX") or ("." in name and "utf" not in name.lower())


def as_ascii(text: str) -> str:
    """Replaces every non-ASCII character with ASCII of the same width."""
    return _NOT_ASCII.sub(lambda match: _REPLACEMENTS.get(match[0]) or _unknown(match[0]), text)


def signs_in_ascii(text: str) -> str:
    """Replaces ctview's own non-ASCII symbols, such as `≥`, with ASCII.

    Other characters, such as accented letters in a file name, are left unchanged.
    """
    if text.isascii():
        return text
    return _OWN.sub(lambda match: as_ascii(match[0]), text).replace("…", "...")


def _unknown(character: str) -> str:
    if unicodedata.combining(character):
        return ""
    return "??" if unicodedata.east_asian_width(character) in "WF" else "?"
