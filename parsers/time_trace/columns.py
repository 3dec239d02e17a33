"""Converts Python objects to numpy columns, with the loops in C."""

import struct
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count, islice
from typing import TypeVar

import numpy as np

from ctview.model.arrays import Nodes

Key = TypeVar("Key", bound=Hashable)


def column(values: Sequence[object], code: str = "q") -> Nodes:
    """Returns the values as a read-only array, twice as fast as numpy's own conversions."""
    return np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), code)


def numbered(keys: Iterable[Key]) -> tuple[list[Key], Nodes]:
    """Returns the distinct keys in order of appearance, and each key's position among them."""
    seen: dict[Key, int] = defaultdict(count().__next__)
    positions = column(list(map(seen.__getitem__, keys)))
    return list(seen), positions


class Memo:
    """Turns names into labels, and remembers them from one trace to the next.

    Names are long and slow to keep and compare, so their 64-bit hashes stand in for them, in a
    table of fixed size where a newer name takes the place of an older one.
    """

    def __init__(
        self,
        convert: Callable[[list[str]], Iterable[str]],
        slots: int = 1 << 19,  # a power of two
        limit: int = 48 << 20,  # bytes of labels; past it, all is forgotten
    ) -> None:
        self._convert, self._slots, self._limit = convert, slots, limit
        self._forget()

    def _forget(self) -> None:
        self._table = np.zeros((self._slots, 2), np.int64)  # a hash and the id of its label
        self._ids: dict[str, int] = defaultdict(count(1).__next__)
        self._labels, self._bytes = [""], 0
        self._ids[""] = 0

    def __call__(self, names: list[str]) -> tuple[list[str], Nodes]:
        """Returns the distinct labels in order, and each name's label: -1 if it is empty."""
        if self._bytes > self._limit:
            self._forget()
        hashes = column(list(map(hash, names)))  # that of "" is 0, as in an unused slot
        known = self._table.take(hashes & (self._slots - 1), axis=0)
        ids, missing = known[:, 1], (known[:, 0] != hashes).nonzero()[0]
        if len(missing):
            new, which = numbered([names[at] for at in missing.tolist()])
            ids[missing] = self._learn(new)[which]
            known[:, 0] = hashes
            self._table[hashes[missing] & (self._slots - 1)] = known[missing]
        positions = np.arange(len(ids))
        first = np.empty(len(self._labels), np.intp)
        first[ids] = len(ids)
        np.minimum.at(first, ids, positions)
        first = first[ids]
        is_first = (first == positions) & (ids > 0)
        labels = list(map(self._labels.__getitem__, ids[is_first].tolist()))
        return labels, np.where(ids > 0, is_first.cumsum()[first] - 1, -1)

    def _learn(self, names: list[str]) -> Nodes:
        ids = column(list(map(self._ids.__getitem__, self._convert(names))))
        added = list(islice(reversed(self._ids), len(self._ids) - len(self._labels)))
        self._labels += reversed(added)
        self._bytes += sum(map(len, added)) + 150 * len(added)
        return ids
