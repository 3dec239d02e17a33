"""Reduces source text to short marks that show an edit, and leave out what may be a secret."""

import hashlib
import os
import re
import string
import zlib
from contextlib import suppress

_REST_OF_STRING = (
    rb'(?:(?<=R")([^\s()\\"]{0,16})\((?s:.*?)\)\1|[^"\\\n]*+(?>\\(?s:.)[^"\\\n]*+)*+)"'
)
_CHARACTER = rb"'(?:[^'\\\n]|\\.)'"
_COMMENT = rb"//[^\n]*+|/\*[^*]*+(?>\*(?!/)[^*]*+)*+(?:\*/)?"
_LITERAL_OR_COMMENT = re.compile(b"|".join((b'"' + _REST_OF_STRING, _CHARACTER, _COMMENT)))
# A pattern with one possible first byte is found so much sooner that three passes beat one.
_NOT_CODE = (
    re.compile(rb'"(?<!\'")(?<!\'\\")' + _REST_OF_STRING),  # '"' and '\"' are still in the text
    re.compile(_CHARACTER),
    re.compile(rb"\n# ?(?:\d|include|import|line)[^\n]*+"),
)
_VALUE_OR_BLANK = re.compile(rb"""["'].*|\b\d\w*+|\s++""")
_NOT_PUNCTUATION = bytes(set(range(256)) - set(string.punctuation.replace("_", "").encode()))
_LONGEST = 4 << 20  # bytes of a file whose lines get marks


def code_digest(text: bytes) -> bytes:
    """Returns a hash of C or C++ source without its comments, spacing and quoted text."""
    return hashlib.sha256(b" ".join(_LITERAL_OR_COMMENT.sub(b" ", text).split())).digest()


def punctuation(preprocessed: bytes) -> bytes:
    """Returns the punctuation of preprocessed text, which shows what each `#if` let through.

    It has no name, number or quoted text, and so neither a macro's value nor a `__FILE__`.
    """
    text = b"\n" + preprocessed
    for pattern in _NOT_CODE:
        text = pattern.sub(b"", text)
    return text.translate(None, _NOT_PUNCTUATION)


def line_marks(path: str, unchanged_since: float) -> bytes:
    """Returns a byte for each line of a file, or none if it is unreadable, huge or too new."""
    with suppress(OSError, ValueError):
        status = os.stat(path)
        if os.path.isfile(path) and status.st_size < _LONGEST and status.st_ctime < unchanged_since:
            with open(path, "rb") as file:
                return bytes(map(_mark, file.read().splitlines()))
    return b""


def _mark(line: bytes) -> int:
    is_include = line.lstrip(b"# \t").startswith(b"include")
    return zlib.crc32(line if is_include else _VALUE_OR_BLANK.sub(b"", line)) & 0xFF
