"""Hashes source text so that edits can be detected without storing possible secrets.

A "mark" is a hash of only a few bits, which is too short to reveal the text.
"""

import hashlib
import os
import re
import string
import zlib
from contextlib import suppress

from ctview.source.syntax.c_lexer import COMMENT, REST_OF_STRING, SHORT_CHARACTER

# A longer character literal, such as '\x41', counts as code, as it does in saved recordings.
_LITERAL_OR_COMMENT = re.compile(f'"{REST_OF_STRING}|{SHORT_CHARACTER}|{COMMENT}'.encode())
# A pattern with only one possible first byte is searched so much faster that three passes are
# quicker than one.
_NOT_CODE = (
    # The lookbehinds skip '"' and '\"', which the next pass removes.
    re.compile((r'"(?<!\'")(?<!\'\\")' + REST_OF_STRING).encode()),
    re.compile(SHORT_CHARACTER.encode()),
    re.compile(rb"\n# ?(?:\d|include|import|line)[^\n]*+"),
)
_VALUE_OR_BLANK = re.compile(rb"""["'].*|\b\d\w*+|\s++""")
_NOT_PUNCTUATION = bytes(set(range(256)) - set(string.punctuation.replace("_", "").encode()))
_NUMBER = re.compile(rb"(\d{1,20})[uUlL]*")
_ABSOLUTE_PATH = re.compile(rb"(?<![\w./])(/[^/\s,:;]+)/[^\n,:;]{0,400}")
_HASH_BITS = 6
_MAX_SIZE = 4 << 20  # bytes; the lines of a larger file are not hashed


def code_digest(text: bytes) -> bytes:
    """Returns a hash of C or C++ source without its comments, spacing and quoted text."""
    return hashlib.sha256(b" ".join(_LITERAL_OR_COMMENT.sub(b" ", text).split())).digest()


def value_mark(value: bytes) -> bytes:
    """Returns a two-byte hash of a literal or macro value, too short to reveal a secret.

    The first byte is the order of magnitude of a number, or of the length of any other value. The
    second byte holds six hash bits. Absolute paths in the value are ignored, because they differ
    between checkouts.

    Equal values always give equal bytes. So an attacker learns nothing more about a secret from its
    hashes in many places, translation units or recordings.
    """
    value = value.strip(b"\"'")
    if b"/" in value:
        value = _ABSOLUTE_PATH.sub(_without_real_path, value)
    number = _NUMBER.fullmatch(value)
    size = int(number[1]) if number else len(value)
    return bytes([size.bit_length(), hashlib.sha256(value).digest()[0] >> (8 - _HASH_BITS)])


def string_marks(text: bytes) -> bytes:
    """Returns the concatenated two-byte hashes of the string and character literals in C or C++."""
    pieces = (match[0] for match in _LITERAL_OR_COMMENT.finditer(text))
    return b"".join(value_mark(piece) for piece in pieces if not piece.startswith(b"/"))


def _without_real_path(match: re.Match[bytes]) -> bytes:
    return b"/" if os.path.isdir(match[1]) else match[0]


def punctuation(preprocessed: bytes) -> bytes:
    """Returns only the punctuation characters of preprocessed C or C++ text.

    The result shows which `#if` branches were active. It has no identifiers, numbers or literals,
    so it reveals neither a macro's value nor a `__FILE__` path.
    """
    text = b"\n" + preprocessed
    for pattern in _NOT_CODE:
        text = pattern.sub(b"", text)
    return text.translate(None, _NOT_PUNCTUATION)


def line_marks(path: str, unchanged_since: float) -> bytes:
    """Returns a one-byte hash of each line of a file, for locating edits later.

    The result is empty if the file is unreadable, is very large, or has changed after the time
    `unchanged_since`.
    """
    with suppress(OSError, ValueError):
        status = os.stat(path)
        if (
            os.path.isfile(path)
            and status.st_size < _MAX_SIZE
            and status.st_ctime < unchanged_since
        ):
            with open(path, "rb") as file:
                return bytes(map(_line_mark, file.read().splitlines()))
    return b""


def _line_mark(line: bytes) -> int:
    is_include = line.lstrip(b"# \t").startswith(b"include")
    return zlib.crc32(line if is_include else _VALUE_OR_BLANK.sub(b"", line)) & 0xFF
