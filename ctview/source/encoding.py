"""Detects the text encoding of a report or a source file."""

from typing import NamedTuple

HEAD_BYTES = 1 << 16


class TextHead(NamedTuple):
    """The decoded start of a file, and its encoding."""

    encoding: str
    text: str


def head_of(content: bytes) -> bytes:
    """Returns at most the first `HEAD_BYTES` of a file's content, without splitting a character."""
    end = HEAD_BYTES
    while 0 < end < len(content) and content[end] & 0xC0 == 0x80:
        end -= 2
    return content[: end or HEAD_BYTES]


def decode_head(head: bytes) -> TextHead | None:
    """Decodes the start of a file as UTF-8, UTF-16 with a byte order mark, or cp1252.

    Returns None for binary data.
    """
    from charset_normalizer import from_bytes

    # The library's defaults are made for prose, and misread source code and compiler output.
    match = from_bytes(
        head,
        cp_isolation=["utf_8", "utf_16", "cp1252", "latin_1"],  # or cp1252 is read as another page
        chunk_size=1,  # judge single bytes, not words, or some UTF-8 files are misread
        steps=31,  # enough to notice binary data; a prime, so as not to follow a record's length
        threshold=1.05,  # punctuation and colour codes score 1, control characters 8
        preemptive_behaviour=False,  # "charset=iso-8859-1" in the code is not the file's encoding
    ).best()
    return None if match is None else TextHead(match.encoding, str(match))
