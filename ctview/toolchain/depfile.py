"""Reads the rule for make that a compiler writes with `-MD`."""

import os
import re
from pathlib import Path

_END_OF_TARGETS = re.compile(r":(?:\s|$)")
_WORD = re.compile(r"(?>\\[ #]|\S)++")
_ESCAPE = re.compile(r"\\([ #])|\$(\$)")


def read_depfile(path: str) -> tuple[list[str], list[str]]:
    """Returns the targets of the file's first rule, and the files that their compile read."""
    text = os.fsdecode(Path(path).read_bytes()).replace("\r\n", "\n").replace("\\\n", " ")
    targets, *read = _END_OF_TARGETS.split(text.partition("\n")[0], maxsplit=1)
    return _words(targets), _words("".join(read))


def _words(text: str) -> list[str]:
    if "\\" not in text and "$" not in text:
        return text.split()
    return [_ESCAPE.sub(r"\1\2", word) for word in _WORD.findall(text)]
