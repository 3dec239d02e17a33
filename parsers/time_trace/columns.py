"""Converts Python objects to numpy columns, with the loops in C."""

import struct
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, count
from typing import TypeVar

import numpy as np

from ctview.model.arrays import Nodes

Key = TypeVar("Key", bound=Hashable)


def column(values: Sequence[object], code: str = "q") -> Nodes:
    """Converts `values` to a read-only numpy array. `code` is the `struct` code of the item type.

    This is twice as fast as numpy's own conversions.
    """
    return np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), code)


def numbered(keys: Iterable[Key]) -> tuple[list[Key], Nodes]:
    """Returns the distinct keys in order of appearance, and each key's position among them."""
    seen: dict[Key, int] = defaultdict(count().__next__)
    positions = column(list(map(seen.__getitem__, keys)))
    return list(seen), positions


def labelled(labels: Iterable[str]) -> tuple[list[str], Nodes]:
    """Returns the distinct non-empty labels, and the index of each of `labels` in that list.

    An empty label gets the index -1. For example, `["a", "", "a"]` gives `["a"]` and `[0, -1, 0]`.
    """
    distinct, positions = numbered(chain([""], labels))
    return distinct[1:], positions[1:] - 1
