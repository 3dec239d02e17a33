"""Bytes to text, for reports and source files alike."""

import re
from typing import NamedTuple

HEAD_BYTES = 1 << 16
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_UNMARKED_UTF_16 = ["utf_16_le", "utf_16_be"]  # any bytes decode as these, but real ones hold NULs
_CONTROLS = re.compile("\0+|[\x01-\x07\x0e-\x1a]")  # a crash can leave runs of NUL in a log


class TextHead(NamedTuple):
    encoding: str
    text: str


def head_of(content: bytes) -> bytes:
    """At most `HEAD_BYTES`, and not cut inside a character."""
    end = HEAD_BYTES
    while 0 < end < len(content) and content[end] & 0xC0 == 0x80:
        end -= 2
    return content[: end or HEAD_BYTES]


def decode_head(head: bytes) -> TextHead | None:
    """None for binary data."""
    from charset_normalizer import from_bytes

    encodings = _ENCODINGS + _UNMARKED_UTF_16 * (b"\0" in head)
    # Reports and code are not prose, so no amount of "mess" rules an encoding out.
    matches = from_bytes(
        head, steps=1, threshold=10.0, cp_isolation=encodings, preemptive_behaviour=False
    )
    # Bytes are hardly ever valid UTF-8 by chance, however odd the text looks.
    in_utf_8 = (each for each in matches if each.encoding == "utf_8" and b"\0" not in head)
    match = next(in_utf_8, matches.best())
    if match is None or len(_CONTROLS.findall(text := str(match))) > 0.02 * len(text):
        return None
    return TextHead(match.encoding, text)
