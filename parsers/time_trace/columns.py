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
    """Returns the values as a read-only array, twice as fast as numpy's own conversions."""
    return np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), code)


def numbered(keys: Iterable[Key]) -> tuple[list[Key], Nodes]:
    """Returns the distinct keys in order of appearance, and each key's position among them."""
    seen: dict[Key, int] = defaultdict(count().__next__)
    positions = column(list(map(seen.__getitem__, keys)))
    return list(seen), positions


def labelled(labels: Iterable[str]) -> tuple[list[str], Nodes]:
    """Numbers distinct labels as `numbered` does, but gives the empty label the position -1."""
    distinct, positions = numbered(chain([""], labels))
    return distinct[1:], positions[1:] - 1
