"""ASCII stand-ins, for terminals whose locale has no other characters."""

import os
import re
import unicodedata

_STAND_INS = {
    "∅": "0",
    **dict(zip("█▉▊▋▌▍▎▏▕▓", "####=:|||X", strict=True)),
    **dict(zip("▁▂▃▄▅▆▇", "..::==#", strict=True)),
    **dict(zip("▲▼▶›←→↑↓─│·…µ×‘’", "^v>><>^v-|-~ux''", strict=True)),
}
_NOT_ASCII = re.compile("[^\0-\x7f]")


def locale_is_ascii() -> bool:
    """Python turns a C locale into C.UTF-8 by setting LC_CTYPE, so that value says nothing."""
    ctype = os.environ.get("LC_CTYPE", "").removesuffix("C.UTF-8")
    name = os.environ.get("LC_ALL") or ctype or os.environ.get("LANG", "")
    return name in ("C", "POSIX") or ("." in name and "utf" not in name.lower())


def as_ascii(text: str) -> str:
    """Each character keeps its width."""
    return _NOT_ASCII.sub(lambda match: _STAND_INS.get(match[0]) or _unknown(match[0]), text)


def _unknown(character: str) -> str:
    if unicodedata.combining(character):
        return ""
    return "??" if unicodedata.east_asian_width(character) in "WF" else "?"
