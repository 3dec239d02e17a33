"""Generic helpers for grouping items and for searching graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def grouped_by(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """Returns a dictionary from each key to the items that have that key, in their given order."""
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def reachable(
    starts: Iterable[_Item], successors: Callable[[_Item], Iterable[_Item]]
) -> set[_Item]:
    """Returns the starting nodes of a directed graph, and every node reachable from them."""
    reached = set(starts)
    waiting = list(reached)
    while waiting:
        new = set(successors(waiting.pop())) - reached
        reached |= new
        waiting += new
    return reached
