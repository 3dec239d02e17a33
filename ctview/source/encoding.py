"""Finds the encoding of a report or a source file."""

from typing import NamedTuple

HEAD_BYTES = 1 << 16


class TextHead(NamedTuple):
    """The decoded start of a file, and its encoding."""

    encoding: str
    text: str


def head_of(content: bytes) -> bytes:
    """Returns the first `HEAD_BYTES` at most, without cutting a UTF-8 character."""
    end = HEAD_BYTES
    while 0 < end < len(content) and content[end] & 0xC0 == 0x80:
        end -= 2
    return content[: end or HEAD_BYTES]


def decode_head(head: bytes) -> TextHead | None:
    """Decodes the start of a file as UTF-8, marked UTF-16 or cp1252. Binary data gives None."""
    from charset_normalizer import from_bytes

    # Reports and code are not prose, so it is asked to judge single bytes, not words or language.
    match = from_bytes(
        head,
        steps=31,  # a prime, so that the samples do not all fall on the same field of a record
        chunk_size=1,
        threshold=1.05,  # punctuation and colour codes score 1, control characters 8
        cp_isolation=["utf_8", "utf_16", "cp1252", "latin_1"],
        preemptive_behaviour=False,
    ).best()
    return None if match is None else TextHead(match.encoding, str(match))
