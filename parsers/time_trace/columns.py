"""Steps from Python objects to numpy columns, with the loops in C."""

import struct
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count
from typing import Any, TypeVar

import numpy as np

from ctview.model.forest import Nodes

Key = TypeVar("Key", bound=Hashable)


def column(values: Sequence[object], code: str = "q") -> Nodes:
    """Twice as fast as numpy's own conversions. The result is read-only."""
    return np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), code)


def numbered(keys: Iterable[Key]) -> tuple[list[Key], Nodes]:
    """The distinct keys in order of appearance, and the position of each key among them."""
    seen: dict[Key, int] = defaultdict(count().__next__)
    positions = column(list(map(seen.__getitem__, keys)))
    return list(seen), positions


class Memo:
    """Remembers conversions from one trace to the next, and forgets all when it holds too much.

    Names are long and slow to keep and compare, so their 64-bit hashes stand in for them.
    """

    def __init__(self, convert: Callable[[list[str]], Iterable[str]], limit: int = 48 << 20):
        self._convert, self._limit = convert, limit
        self._known: dict[int, str] = {}
        self._bytes = 0

    def __call__(self, names: list[str]) -> list[str]:
        if self._bytes > self._limit:
            self._known, self._bytes = {}, 0
        known = self._known
        found: list[Any] = list(map(known.get, map(hash, names)))
        if missing := [at for at, result in enumerate(found) if result is None]:
            new = list(dict.fromkeys([names[at] for at in missing]))
            results = list(self._convert(new))
            known.update(zip(map(hash, new), results, strict=True))
            self._bytes += sum(map(len, results)) + 150 * len(new)
            for at in missing:
                found[at] = known[hash(names[at])]
        return found
