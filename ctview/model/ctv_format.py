"""Encodes and decodes saved profiles, the `.ctv` files of docs/reference/saved-files.md.

The model's field names are the file's keys. A new field needs a default; renaming, removing or
redefining one needs a new version and a migration.
"""

from __future__ import annotations

import struct
import sys
import zlib
from array import array
from typing import Any

import msgspec

from ctview.model.ctv_magic import MAGIC
from ctview.model.deferred import in_memory
from ctview.model.errors import ParseError
from ctview.model.profile import Profile
from ctview.model.validation import first_fault

VERSION = 1
_HEADER = struct.Struct(f"<{len(MAGIC)}sII")  # magic, version, CRC-32 of the rest
_TYPECODES = {1: "i", 2: "d"}  # MessagePack extension types
_EXTENSIONS = {typecode: code for code, typecode in _TYPECODES.items()}


def encode(profile: Profile) -> list[bytes]:
    """Returns the content of a saved file, in pieces."""
    body = msgspec.msgpack.encode(in_memory(profile), enc_hook=_packed)
    return [_HEADER.pack(MAGIC, VERSION, zlib.crc32(body)), body]


def decode(content: bytes, name: str) -> Profile:
    """Returns the profile in a saved file. Raises `ParseError` if it is damaged or too new."""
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
        profile = _DECODER.decode(body)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise ParseError(name, f"a damaged ctview file: {error}") from error
    if fault := first_fault(profile):
        raise ParseError(name, f"a damaged ctview file: {fault}")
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


_DECODER = msgspec.msgpack.Decoder(Profile, dec_hook=_column, ext_hook=_unpacked)
