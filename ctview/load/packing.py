"""A `Reading` in a file, for the cache and for the way back from a worker.

Unlike in the saved file, the columns follow the MessagePack text as raw bytes. They go straight
between the file and their arrays, so a profile of 400 MB is never in memory twice.
"""

from __future__ import annotations

import struct
import zlib
from array import array
from typing import IO, Any

import msgspec

from ctview.load.recognise import Reading

_HEADER = struct.Struct("<QI")  # the length of the text, and its CRC-32
_COLUMN = struct.Struct("<QI")  # the number of values, and their CRC-32
_CHUNK = 1 << 18  # checked while it is still in the processor's cache


class Damaged(Exception):
    """The file is cut short or was changed."""


def pack(reading: Reading, file: IO[bytes]) -> None:
    columns: list[array[Any]] = []

    def set_aside(column: array[Any]) -> msgspec.msgpack.Ext:
        columns.append(column)
        mark = _COLUMN.pack(len(column), zlib.crc32(column))
        return msgspec.msgpack.Ext(ord(column.typecode), mark)

    text = msgspec.msgpack.encode(reading, enc_hook=set_aside)
    file.writelines((_HEADER.pack(len(text), zlib.crc32(text)), text))
    for column in columns:
        file.write(column)
    file.flush()


def unpack(file: Any) -> Reading:
    """Reads from where the binary file stands."""

    def fetch(typecode: int, mark: memoryview) -> array[Any]:
        length, wanted = _COLUMN.unpack(mark)
        column: array[Any] = array(chr(typecode), [0]) * length
        checksum = 0
        with memoryview(column).cast("B") as space:
            for start in range(0, len(space), _CHUNK):
                chunk = space[start : start + _CHUNK]
                checksum = zlib.crc32(chunk[: file.readinto(chunk)], checksum)
        if checksum != wanted:
            raise Damaged
        return column

    try:
        length, checksum = _HEADER.unpack(file.read(_HEADER.size))
        start = file.tell()
        if length > file.seek(0, 2) - file.seek(start):
            raise Damaged
        text = file.read(length)
        if zlib.crc32(text) != checksum:
            raise Damaged
        return msgspec.msgpack.decode(
            text, type=Reading, dec_hook=lambda _, column: column, ext_hook=fetch
        )
    except (OSError, struct.error, msgspec.MsgspecError) as error:
        raise Damaged from error
