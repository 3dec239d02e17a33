"""Steps from Python objects to numpy columns, with the loops in C."""

from collections.abc import Callable, Hashable, Iterable
from itertools import compress, count
from operator import not_
from typing import TypeVar

import numpy as np

from ctview.model.forest import Nodes

Key = TypeVar("Key", bound=Hashable)


def numbered(keys: Iterable[Key], length: int) -> tuple[list[Key], Nodes]:
    """The distinct keys in order of appearance, and the position of each key among them."""
    seen: dict[Key, int] = {}
    firsts = np.fromiter(map(seen.setdefault, keys, count()), np.intp, length)
    return list(seen), (np.cumsum(firsts == np.arange(length)) - 1)[firsts]


class Memo:
    """Remembers conversions from one trace to the next, and forgets all when it holds too much."""

    def __init__(self, convert: Callable[[list[str]], Iterable[str]], limit: int = 48 << 20):
        self._convert, self._limit = convert, limit
        self._known: dict[str, str] = {}
        self._bytes = 0

    def __call__(self, names: list[str]) -> list[str]:
        known = self._known
        if new := list(compress(names, map(not_, map(known.__contains__, names)))):
            results = list(self._convert(new))
            known.update(zip(new, results, strict=True))
            self._bytes += sum(map(len, new)) + sum(map(len, results)) + 150 * len(new)
        if self._bytes > self._limit:
            self._known, self._bytes = {}, 0
        return list(map(known.__getitem__, names))
