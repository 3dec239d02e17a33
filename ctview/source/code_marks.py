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
_NUMBER = re.compile(rb"(\d{1,20})[uUlL]*")
_ABSOLUTE_PATH = re.compile(rb"(?<![\w./])(/[^/\s,:;]+)/[^\n,:;]{0,400}")
_HASH_BITS = 6
_LONGEST = 4 << 20  # bytes of a file whose lines get marks


def code_digest(text: bytes) -> bytes:
    """Returns a hash of C or C++ source without its comments, spacing and quoted text."""
    return hashlib.sha256(b" ".join(_LITERAL_OR_COMMENT.sub(b" ", text).split())).digest()


def value_mark(value: bytes) -> bytes:
    """Returns a value's order of magnitude, and six bits of its hash.

    The mark depends on nothing else, so a secret that stands in many places, units or recordings
    still gives away only these bits. An absolute path differs between checkouts, and is left out.
    """
    value = value.strip(b"\"'")
    if b"/" in value:
        value = _ABSOLUTE_PATH.sub(_without_real_path, value)
    number = _NUMBER.fullmatch(value)
    size = int(number[1]) if number else len(value)
    return bytes([size.bit_length(), hashlib.sha256(value).digest()[0] >> (8 - _HASH_BITS)])


def string_marks(text: bytes) -> bytes:
    """Returns the marks of the strings and characters in C or C++ source."""
    pieces = (found[0] for found in _LITERAL_OR_COMMENT.finditer(text))
    return b"".join(value_mark(piece) for piece in pieces if not piece.startswith(b"/"))


def _without_real_path(found: re.Match[bytes]) -> bytes:
    return b"/" if os.path.isdir(found[1]) else found[0]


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
