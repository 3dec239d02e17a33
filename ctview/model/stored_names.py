"""Provides the row names of a large build, and decompresses most of them only on demand."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import lru_cache
from itertools import chain, compress, count, repeat
from threading import Lock
from typing import NamedTuple, overload

import numpy as np

from ctview.model.arrays import Nodes

_KEPT_NAMES = 1 << 15
_FEWEST_MISSED_NAMES = 1 << 19
_BATCH = 1 << 13  # names
_FEW_NAMES = 256  # are read from their blocks, without a copy


class NameSource(NamedTuple):
    """Row names that are stored in compressed blocks, with the position and hash of each name."""

    places: Nodes  # of each name, in a count through all blocks
    block_size: int
    read_block: Callable[[int], list[bytes]]
    hashes: Callable[[], Nodes]  # the XXH3 of each name
    marked: Nodes | None = None  # the names for which `may_quote_a_path` holds


def may_quote_a_path(names: Sequence[bytes]) -> list[bool]:
    """Returns, for each name, whether the name might differ between two builds of the same code.

    Two things can differ: a lambda's source position, and the suffix of a compiler-made clone, such
    as `.constprop.0`. The test is rough: it looks for a dot or ` at ` in the name.
    """
    dot = ord(".")  # `in` is several times quicker with a number than with bytes
    return [dot in name or name.find(b" at ") >= 0 for name in names]


class StoredNames(Sequence[str]):
    """A list of table row names, of which the middle part is stored on disk.

    The list starts with the in-memory names `first`. Then come the on-disk names of `source`, and
    then any names that were appended.
    """

    def __init__(self, first: list[str], source: NameSource) -> None:
        self.first, self.source = first, source
        self._stored_end = len(first) + len(source.places)
        self._appended: list[str] = []
        self._block = lru_cache(max(1, _KEPT_NAMES // source.block_size))(self._read_block)
        self._last_block = self._missed_names = 0
        self._copy = _Copy(len(source.places))

    def __len__(self) -> int:
        return self._stored_end + len(self._appended)

    def __iter__(self) -> Iterator[str]:
        stored = map(bytes.decode, chain.from_iterable(self.batches()))
        return chain(self.first, stored, self._appended)

    def copy(self) -> StoredNames:
        """Returns a copy to append to. It shares the stored names."""
        twin = copy(self)
        twin._appended = self._appended.copy()
        return twin

    def append(self, name: str) -> None:
        self._appended.append(name)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return list(self)[index]
        if index < 0:
            index += len(self)
        if index < len(self.first):
            return self.first[index]
        if index >= self._stored_end:
            return self._appended[index - self._stored_end]
        stored = index - len(self.first)
        if self._missed_names > max(_FEWEST_MISSED_NAMES, self._stored_end // 2):
            return self._copy.name(stored, self.batches).decode()  # as in a text of all rows
        block, row = divmod(int(self.source.places.item(stored)), self.source.block_size)
        return self._block(block)[row].decode()

    def take(self, entries: Sequence[int]) -> list[str]:
        """Returns the names of entries given in any order. It is far quicker than indexing each."""
        if len(entries) <= _FEW_NAMES:
            return [self[entry] for entry in entries]
        stored, is_stored = self.stored_positions(np.asarray(entries))
        if (np.diff(stored) > 0).all():  # no block is needed twice
            names = map(bytes.decode, chain.from_iterable(self.batches(stored)))
        else:
            names = map(bytes.decode, self._copy.names(stored, self.batches))
        if is_stored.all():
            return list(names)
        pairs = zip(entries, is_stored.tolist(), strict=True)
        return [next(names) if is_on_disk else self[entry] for entry, is_on_disk in pairs]

    def stored_positions(self, entries: Nodes) -> tuple[Nodes, Nodes]:
        """Finds which of the rows `entries` have their names on disk.

        Returns those rows' indexes in `self.source`, and a mask over `entries` that selects them.
        """
        is_stored = (entries >= len(self.first)) & (entries < self._stored_end)
        return entries[is_stored] - len(self.first), is_stored

    def batches(self, stored: Nodes | None = None) -> Iterator[list[bytes]]:
        """Yields the row names that are stored on disk, in batches.

        `stored` selects names by their indexes in `self.source`, in ascending order. None selects
        all.
        """
        places = self.source.places if stored is None else self.source.places[stored]
        size = self.source.block_size
        for start in range(0, len(places), _BATCH):
            blocks, rows = np.divmod(places[start : start + _BATCH].astype(np.int64), size)
            distinct, numbers = np.unique(blocks, return_inverse=True)
            contents = [self._block(block) for block in distinct.tolist()]
            yield [contents[n][row] for n, row in zip(numbers.tolist(), rows.tolist(), strict=True)]

    def quoting_paths(self) -> dict[int, str]:
        """Returns a dict from row id to name, which covers every name that might contain a file
        path.

        The dict has other names too, because all in-memory names are included. A name on disk is
        included only if `may_quote_a_path` is true for that name.
        """
        found = dict(enumerate(self.first)) | dict(enumerate(self._appended, self._stored_end))
        if (marked := self.source.marked) is not None:
            names = map(bytes.decode, chain.from_iterable(self.batches(marked)))
            found.update(zip((marked + len(self.first)).tolist(), names, strict=True))
            return found
        start = len(self.first)
        for batch in self.batches():
            for entry, name in compress(zip(count(start), batch), may_quote_a_path(batch)):
                found[entry] = name.decode()
            start += len(batch)
        return found

    def _read_block(self, block: int) -> list[bytes]:
        if block < self._last_block:  # reading in order is as quick as it can be
            self._missed_names += self.source.block_size
        self._last_block = block
        return self.source.read_block(block)


_Reader = Callable[[Nodes], Iterator[list[bytes]]]  # as `StoredNames.batches`


class _Copy:
    """An uncompressed copy of a build's row names in a temporary file, for quick random access.

    Each batch of names is copied when it is first needed. If the file cannot be written, the batch
    is kept in memory.
    """

    def __init__(self, length: int) -> None:
        self._starts, self._lengths = np.empty(length, np.int64), np.empty(length, np.uint32)
        self._copied: set[int] = set()
        self._in_memory: dict[int, list[bytes]] = {}
        self._descriptor, self._size, self._lock = -1, 0, Lock()

    def name(self, stored: int, read: _Reader) -> bytes:
        batch, row = divmod(stored, _BATCH)
        if batch not in self._copied:
            self._add(batch, read)
        if batch in self._in_memory:
            return self._in_memory[batch][row]
        return os.pread(self._descriptor, self._lengths.item(stored), self._starts.item(stored))

    def names(self, stored: Nodes, read: _Reader) -> Iterator[bytes]:
        for batch in np.flatnonzero(np.bincount(stored // _BATCH)).tolist():
            self._add(batch, read)
        if self._in_memory:
            return map(self.name, stored.tolist(), repeat(read))
        lengths, starts = self._lengths[stored].tolist(), self._starts[stored].tolist()
        return map(os.pread, repeat(self._descriptor), lengths, starts)

    def _add(self, batch: int, read: _Reader) -> None:
        with self._lock:
            if batch in self._copied:
                return
            stored = np.arange(batch * _BATCH, min((batch + 1) * _BATCH, len(self._starts)))
            (names,) = read(stored)
            lengths = np.fromiter(map(len, names), np.int64, len(names))
            self._starts[stored] = self._size + np.cumsum(lengths) - lengths
            self._lengths[stored] = lengths
            if self._in_memory or not self._append(b"".join(names)):
                self._in_memory[batch] = names
            self._copied.add(batch)

    def _append(self, data: bytes) -> bool:
        """Writes to the end of the file, and returns whether that worked."""
        try:
            if self._descriptor < 0:
                with tempfile.TemporaryFile() as file:
                    self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor)
            self._size += len(data)
            return os.write(self._descriptor, data) == len(data)
        except OSError:
            return False
