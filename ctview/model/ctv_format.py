"""Encodes and decodes saved profiles, the `.ctv` files of docs/reference/saved-files.md.

The model's field names are the file's keys. A new field needs a default; renaming, removing or
redefining one needs a new version and a migration.
"""

from __future__ import annotations

import struct
import sys
import zlib
from array import array
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec
from zstandard import ZstdCompressor

from ctview.model import ctv_long_tables
from ctview.model.ctv_magic import MAGIC
from ctview.model.deferred import details_of, in_memory
from ctview.model.errors import ParseError
from ctview.model.long_tables import LongTables
from ctview.model.packed_columns import decompressed
from ctview.model.profile import Profile
from ctview.model.validation import first_fault

VERSION = 2
_HEADER = struct.Struct(f"<{len(MAGIC)}sII")  # magic, version, CRC-32 of the rest
_HEAD_SIZES = struct.Struct("<QQ")  # compressed, and not
_TYPECODES = {1: "i", 2: "d"}  # MessagePack extension types
_EXTENSIONS = {typecode: code for code, typecode in _TYPECODES.items()}
_Part = TypeVar("_Part")


@dataclass
class _Head:
    """The part of a `.ctv` file that is always decoded when the file is opened.

    If `long_tables` is set, `profile` lacks the template, instantiation and function tables. They
    follow in the file, and are read on demand.
    """

    profile: Profile
    long_tables: ctv_long_tables.Index | None = None


def encode(profile: Profile) -> list[bytes]:
    """Returns the content of a `.ctv` file, as byte strings to be written one after another."""
    tables = details_of(profile)
    if isinstance(tables, LongTables) and tables.belong_to(profile):
        index, frames = ctv_long_tables.encoded(tables)
        short = tables.outline
        parts = {name: getattr(short, name) for name in ("entries", "views", "shares", "stacks")}
        head = _Head(replace(profile, **parts), index)
    else:
        head, frames = _Head(in_memory(profile)), []
    text = msgspec.msgpack.encode(head, enc_hook=_packed)
    compressed = ZstdCompressor(level=3).compress(text)
    pieces, checksum = [_HEAD_SIZES.pack(len(compressed), len(text)), compressed, *frames], 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return [_HEADER.pack(MAGIC, VERSION, checksum), *pieces]


def decode(content: bytes, name: str, limit: int = 1 << 30) -> Profile:
    """Returns the profile in a saved file. Raises `ParseError` if it is damaged or too new.

    `limit` is the most bytes that a compressed part may have once it is unpacked.
    """
    if len(content) < _HEADER.size:
        raise ParseError(name, "a damaged ctview file: it is cut short")
    _, version, checksum = _HEADER.unpack_from(content)
    if version > VERSION:
        cause = f"saved by a newer ctview (format {version}; this one reads up to {VERSION})"
        raise ParseError(name, cause)
    body = memoryview(content)[_HEADER.size :]
    if zlib.crc32(body) != checksum or version < 1:
        raise ParseError(name, "a damaged ctview file: it is cut short or was changed")
    try:
        if version == 1:  # only the profile, not compressed
            return _checked(_decoded(body, Profile))
        packed_size, size = _HEAD_SIZES.unpack_from(body)
        if size > limit:
            cause = f"larger than the limit of {limit / (1 << 20):g} MiB once it is unpacked"
            raise ParseError(name, f"{cause}; --max-size raises it")
        end = _HEAD_SIZES.size + packed_size
        head = _decoded(decompressed(body[_HEAD_SIZES.size : end], size), _Head)
        profile = _checked(head.profile)
        if head.long_tables:
            return ctv_long_tables.decoded(profile, head.long_tables, body[end:], name, limit)
        return profile
    except (msgspec.MsgspecError, ValueError, RecursionError, struct.error) as error:
        raise ParseError(name, f"a damaged ctview file: {error}") from error


def _decoded(text: bytes | memoryview, kind: type[_Part]) -> _Part:
    return msgspec.msgpack.decode(text, type=kind, dec_hook=_column, ext_hook=_unpacked)


def _checked(profile: Profile) -> Profile:
    if fault := first_fault(profile):
        raise ValueError(fault)
    return profile


def _little_endian(column: array[Any]) -> array[Any]:
    if sys.byteorder == "big":
        column = column[:]
        column.byteswap()
    return column


def _packed(column: array[Any]) -> msgspec.msgpack.Ext:
    return msgspec.msgpack.Ext(_EXTENSIONS[column.typecode], _little_endian(column).tobytes())


def _unpacked(code: int, data: memoryview) -> array[Any]:
    if code not in _TYPECODES:
        raise ValueError(f"unknown column type {code}")
    column = array(_TYPECODES[code])
    column.frombytes(data)
    return _little_endian(column)


def _column(wanted: type, found: object) -> object:
    if not isinstance(found, array):
        raise ValueError("expected a column")
    return found
