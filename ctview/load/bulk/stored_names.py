"""Gives the names of a build's rows, and reads those of the long tables only when asked."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import overload

import msgspec
import numpy as np
from zstandard import decompress

from ctview.load.bulk.packed_trace import BLOCK, PackedTrace
from ctview.model.arrays import Nodes

_KEPT_BLOCKS = 256
_FEWEST_MISSES = 5000


def first_places(traces: Sequence[PackedTrace]) -> list[int]:
    """Returns the place of each trace's first name, in a count through all blocks."""
    return list(accumulate((BLOCK * (len(trace.edges) - 2) for trace in traces), initial=0))


class StoredNames(Sequence[str]):
    """The names in `first`, and then those at `places` in the traces."""

    def __init__(self, first: list[str], traces: Sequence[PackedTrace], places: Nodes) -> None:
        self._names, self._blocks = first, _Blocks(traces)
        self._places, self._length = places, len(first) + len(places)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        names = self._names
        return chain(names, self._stored(self._length - len(names)))

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return list(self)[index]
        if (index := index + self._length * (index < 0)) < len(self._names):
            return self._names[index]
        if self._blocks.is_thrashing:  # as when all rows are printed by rank
            self._names = list(self)
            return self._names[index]
        block, row = divmod(int(self._places.item(index - self._length)), BLOCK)
        return self._blocks.get(block)[row].decode()

    def _stored(self, count: int) -> Iterator[str]:
        """Yields the last `count` names."""
        places = self._places[len(self._places) - count :]
        for run in np.split(places, np.flatnonzero(np.diff(places // BLOCK)) + 1) if count else ():
            names = self._blocks.read(int(run[0]) // BLOCK)
            yield from map(bytes.decode, map(names.__getitem__, (run % BLOCK).tolist()))


class _Blocks:
    """Reads blocks of names, and notices when reading them all in order would be quicker."""

    def __init__(self, traces: Sequence[PackedTrace]) -> None:
        self._traces = traces
        self._firsts = [place // BLOCK for place in first_places(traces)]
        self._last = self._steps_back = 0
        self.is_thrashing = False
        self.get = lru_cache(_KEPT_BLOCKS)(self.read)

    def read(self, block: int) -> list[bytes]:
        self._steps_back, self._last = self._steps_back + (block < self._last), block
        self.is_thrashing = self._steps_back > max(_FEWEST_MISSES, self._firsts[-1] // 2)
        trace = bisect_right(self._firsts, block) - 1
        packed = self._traces[trace].part(1 + block - self._firsts[trace])
        return msgspec.msgpack.decode(decompress(packed), type=list[bytes])
