"""Gives the names of a build's rows, and reads those of the long tables only when asked."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, compress, count
from typing import NamedTuple, overload

import numpy as np

from ctview.model.arrays import Nodes

_KEPT_NAMES = 1 << 15
_FEWEST_MISSED_NAMES = 1 << 19
_BATCH = 1 << 13  # names


class NameSource(NamedTuple):
    """Names in compressed blocks of equal length, and what is known without reading them."""

    places: Nodes  # of each name, in a count through all blocks
    block_size: int
    read_block: Callable[[int], list[bytes]]
    hashes: Callable[[], Nodes]  # the XXH3 of each name
    marked: Nodes | None = None  # the names for which `may_quote_a_path` holds


def may_quote_a_path(names: Sequence[bytes]) -> list[bool]:
    """Says of each name whether it may hold a lambda's position or a clone's suffix.

    Only such names can differ between two builds of the same code.
    """
    return [b"." in name or b" at " in name for name in names]


class StoredNames(Sequence[str]):
    """The names in `first`, and then those of `source`."""

    def __init__(self, first: list[str], source: NameSource) -> None:
        self.first, self.source = first, source
        self._length = len(first) + len(source.places)
        self._block = lru_cache(max(1, _KEPT_NAMES // source.block_size))(self._read_block)
        self._last_block = self._missed_names = 0
        self._copy: Callable[[int], bytes] | None = None

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        return chain(self.first, map(bytes.decode, chain.from_iterable(self.batches())))

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return list(self)[index]
        if index < 0:
            index += self._length
        if index < len(self.first):
            return self.first[index]
        stored = index - len(self.first)
        if not self._copy and self._missed_names > max(_FEWEST_MISSED_NAMES, self._length // 2):
            self._copy = self._uncompressed()  # as when all rows are printed by rank
        if self._copy:
            return self._copy(stored).decode()
        block, row = divmod(int(self.source.places.item(stored)), self.source.block_size)
        return self._block(block)[row].decode()

    def batches(self, stored: Nodes | None = None) -> Iterator[list[bytes]]:
        """Yields all the stored names in order, or those at some ascending positions."""
        places = self.source.places if stored is None else self.source.places[stored]
        size = self.source.block_size
        for start in range(0, len(places), _BATCH):
            blocks, rows = np.divmod(places[start : start + _BATCH].astype(np.int64), size)
            distinct, numbers = np.unique(blocks, return_inverse=True)
            contents = [self._block(block) for block in distinct.tolist()]
            yield [contents[n][row] for n, row in zip(numbers.tolist(), rows.tolist(), strict=True)]

    def quoting_paths(self) -> dict[int, str]:
        """Returns, by entry, the names in `first` and the others that may quote a path."""
        found = dict(enumerate(self.first))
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

    def _uncompressed(self) -> Callable[[int], bytes]:
        """Copies the names to a temporary file, or else to memory, and returns their reader."""
        with suppress(OSError), tempfile.TemporaryFile() as file:
            lengths = [np.zeros(1, np.int64)]
            for batch in self.batches():
                file.write(b"".join(batch))
                lengths.append(np.fromiter(map(len, batch), np.int64, len(batch)))
            file.flush()
            edges, descriptor = np.cumsum(np.concatenate(lengths)).data, os.dup(file.fileno())
            weakref.finalize(self, os.close, descriptor)
            return lambda n: os.pread(descriptor, edges[n + 1] - edges[n], edges[n])
        return list(chain.from_iterable(self.batches())).__getitem__
