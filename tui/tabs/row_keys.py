"""Gives table rows keys that stay valid when new samples arrive or library code is hidden."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from ctview.analysis.detect_library_code import LIBRARY
from ctview.model.profile import Entries

# Usually an entry's id. The rows that sum up hidden library code come after all others, so their
# ids change. They are identified by view, name, file and line instead.
RowKey: TypeAlias = int | tuple[str, str, str | None, int]


def keys_of(entries: Entries, ids: Sequence[int]) -> Sequence[RowKey]:
    if not entries.name[-1].startswith(LIBRARY):
        return ids
    return [key_of(entries, entry) for entry in ids]


def key_of(entries: Entries, entry: int) -> RowKey:
    if not entries.name[entry].startswith(LIBRARY):
        return entry
    return entries.view[entry], entries.name[entry], entries.file[entry], entries.line[entry]


def entry_of(entries: Entries, key: RowKey) -> int | None:
    """Returns the index in `entries` of the row with this key, or None if the row is gone."""
    if isinstance(key, int):
        return key if key < len(entries) else None
    for entry in reversed(range(len(entries))):
        if not entries.name[entry].startswith(LIBRARY):
            break
        if key_of(entries, entry) == key:
            return entry
    return None
