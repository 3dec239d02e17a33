"""Compresses columns of numbers without loss, for `.ctv` files.

Most costs are whole microseconds, apart from rounding errors. So each float is stored as a rounded
integer, plus a correction that restores its exact bit pattern. Both are split into byte planes (all
first bytes, then all second bytes, and so on), and the high planes that hold only zeros are
omitted.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np
import zstandard

from ctview.model.arrays import Nodes

_HEADER = struct.Struct("<BBB")  # the kind, and how many planes the two parts have
_INTEGERS, _COUNTS, _MICROSECONDS = range(3)
_SCALES = {_COUNTS: 1.0, _MICROSECONDS: 1e6}
_UNKNOWN = -1  # the whole number that stands for NaN
_LARGEST = 2.0**62
_OWN_STATISTICS = 512  # a plane of so many bytes is worth a block of its own


def pack(columns: Sequence[Nodes]) -> bytes:
    """Returns columns of equal length, of integers or of floats, as one zstd frame."""
    parts = [part for column in columns for part in _parts_of(column)]
    compressor = zstandard.ZstdCompressor(level=1).compressobj(sum(map(len, parts)))
    pieces = []
    for part in parts:
        pieces.append(compressor.compress(part))
        if len(part) >= _OWN_STATISTICS:
            pieces.append(compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
    return b"".join((*pieces, compressor.flush()))


def unpack(frame: bytes | memoryview, kinds: str, length: int) -> list[Nodes]:
    """Decodes the columns of a frame from `pack`. Raises `ValueError` if the frame is damaged.

    `kinds` has a letter for each column: `i` for integers or `d` for floats.
    """
    data = decompressed(frame, len(kinds) * (_HEADER.size + 16 * length))
    columns, start = [], 0
    for wanted in kinds:
        kind, whole_planes, residue_planes = data[start : start + _HEADER.size]
        start += _HEADER.size
        if kind not in ([_INTEGERS] if wanted == "i" else _SCALES):
            raise ValueError("a column holds the wrong type of numbers")
        column = _from_planes(data, start, whole_planes, length)
        start += whole_planes * length
        if kind != _INTEGERS:
            column = _as_floats(column, kind)
        if residue_planes:
            column.view(np.int64)[:] += _from_planes(data, start, residue_planes, length)
            start += residue_planes * length
        columns.append(column)
    return columns


def decompressed(frame: bytes | memoryview, most: int) -> bytes:
    """Returns the content of a zstd frame. Raises `ValueError` if it has over `most` bytes."""
    try:
        if not 0 <= zstandard.frame_content_size(frame) <= most:
            raise ValueError("a compressed part is too large")
        return zstandard.decompress(frame)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from error


def _parts_of(column: Nodes) -> list[bytes]:
    if column.dtype.kind == "f":
        is_unknown = np.isnan(column)
        kind = _COUNTS if (is_unknown | (column == np.rint(column))).all() else _MICROSECONDS
        rounded = np.rint(np.clip(column, 0, _LARGEST / _SCALES[kind]) * _SCALES[kind])
        whole = np.where(is_unknown, _UNKNOWN, rounded).astype(np.int64)
        residue = _planes(column.view(np.int64) - _as_floats(whole, kind).view(np.int64))
    else:
        kind, whole, residue = _INTEGERS, column.astype(np.int64), []
    planes = _planes(whole)
    return [_HEADER.pack(kind, len(planes), len(residue)), *planes, *residue]


def _as_floats(whole: Nodes, kind: int) -> Nodes:
    values: Nodes = whole / _SCALES[kind]
    values[whole == _UNKNOWN] = np.nan
    return values


def _planes(values: Nodes) -> list[bytes]:
    """Zigzag-encodes integers, and returns their byte planes, least significant first."""
    unsigned = ((values << 1) ^ (values >> 63)).astype("<u8")
    count = (int(unsigned.max(initial=0)).bit_length() + 7) // 8
    return [unsigned.view(np.uint8)[plane::8].tobytes() for plane in range(count)]


def _from_planes(data: bytes, start: int, count: int, length: int) -> Nodes:
    if count > 8:
        raise ValueError("a column claims more than 8 bytes for each number")
    planes = np.frombuffer(data, np.uint8, count * length, start).reshape(count, length)
    unsigned = np.zeros(length, "<u4" if count <= 4 else "<u8")
    for number, plane in enumerate(planes):
        unsigned.view(np.uint8)[number :: unsigned.itemsize] = plane
    signed = (unsigned >> 1) ^ -(unsigned & 1)
    return signed.view(f"i{signed.itemsize}").astype(np.int64)
