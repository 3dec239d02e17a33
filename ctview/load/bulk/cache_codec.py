"""Serializes a parse result (`Record`), to cache it or to send it from a worker process.

The data is MessagePack, followed by the numeric columns as raw bytes. (A saved `.ctv` profile has
another layout.) The columns are copied directly between the file and their arrays, so a profile of
400 MB is never in memory twice.
"""

from __future__ import annotations

import struct
import zlib
from array import array
from dataclasses import dataclass, field
from typing import IO, Any

from msgspec import MsgspecError
from msgspec.msgpack import Ext, decode, encode

from ctview.load.bulk.packed_trace import PackedTrace
from ctview.load.detect import Reading
from ctview.model.costs import few_known, unknowns
from ctview.source.syntax.includes import Scans

_HEADER = struct.Struct("<QI")  # the length of the text, and its CRC-32
_COLUMN = struct.Struct("<cQI")  # the type code, the number of values, and their CRC-32
_RAW, _AGAIN, _SPARSE = range(3)  # how a column is kept, as a MessagePack extension type
_CHUNK = 1 << 18  # checked while it is still in the processor's cache


@dataclass
class Record:
    """The result of parsing some files. Workers return it, and the cache stores it.

    `reading` has the profiles and error messages. A Clang trace's stacks and its template,
    instantiation and function tables may be packed into bytes. Packed data is in `traces`, and is
    missing from the profile in `reading`.
    """

    reading: Reading
    traces: list[PackedTrace] = field(default_factory=list)
    scans: Scans = field(default_factory=dict)


class Damaged(Exception):
    """Raised when a stored record is truncated or fails its checksum."""


def pack(record: Record, file: IO[bytes]) -> None:
    columns: list[array[Any]] = []
    numbers: dict[int, int] = {}

    def set_aside(column: array[Any]) -> Ext:
        if id(column) in numbers:
            return Ext(_AGAIN, encode(numbers[id(column)]))
        numbers[id(column)] = len(numbers)
        if (rows := few_known(column)) is not None:
            return Ext(_SPARSE, encode((len(column), rows, [column[row] for row in rows])))
        columns.append(column)
        return Ext(_RAW, _COLUMN.pack(column.typecode.encode(), len(column), zlib.crc32(column)))

    text = encode(record, enc_hook=set_aside)
    file.writelines((_HEADER.pack(len(text), zlib.crc32(text)), text))
    for column in columns:
        file.write(column)
    file.flush()


def unpack(file: Any) -> Record:
    """Reads a `Record` from the file's current position."""
    columns: list[array[Any]] = []

    def fetch(kind: int, mark: memoryview) -> array[Any]:
        if kind == _AGAIN:
            return columns[decode(mark, type=int)]
        if kind == _SPARSE:
            length, rows, values = decode(mark)
            column = unknowns(length)
            for row, value in zip(rows, values, strict=True):
                column[row] = value
        else:
            column = _read_column(file, *_COLUMN.unpack(mark))
        columns.append(column)
        return column

    try:
        length, checksum = _HEADER.unpack(file.read(_HEADER.size))
        start = file.tell()
        if length > file.seek(0, 2) - file.seek(start):
            raise Damaged
        text = file.read(length)
        if zlib.crc32(text) != checksum:
            raise Damaged
        return decode(text, type=Record, dec_hook=lambda _, column: column, ext_hook=fetch)
    except (OSError, struct.error, MsgspecError) as error:
        raise Damaged from error


def _read_column(file: Any, typecode: bytes, length: int, wanted: int) -> array[Any]:
    column: array[Any] = array(typecode.decode(), [0]) * length
    checksum = 0
    with memoryview(column).cast("B") as space:
        for start in range(0, len(space), _CHUNK):
            chunk = space[start : start + _CHUNK]
            checksum = zlib.crc32(chunk[: file.readinto(chunk)], checksum)
    if checksum != wanted:
        raise Damaged
    return column
