"""Gives each distinct table row (entry) of a profile one id."""

from __future__ import annotations

from itertools import compress, repeat

from ctview.model.costs import Ints, ints
from ctview.model.profile import Entries

_Key = str | tuple[str, str | None, int, int]


class EntryIndex:
    """Assigns ids to table rows (entries).

    Rows get the same id if they agree in table, name, file, line and `copy` number.
    """

    def __init__(self) -> None:
        self.entries = Entries()
        self.views: dict[str, Ints] = {}
        self._ids: dict[str, dict[_Key, int]] = {}

    def intern(
        self, view: str, name: str, file: str | None = None, line: int = 0, copy: int = 0
    ) -> int:
        ids = self._ids.get(view)
        if ids is None:
            ids = self._ids[view] = {}
            self.views[view] = ints()
        key = (name, file, line, copy) if file or copy else name
        entry = ids.get(key)
        if entry is None:
            entries = self.entries
            entry = ids[key] = len(entries.name)
            entries.view.append(view)
            entries.name.append(name)
            entries.file.append(file)
            entries.line.append(line if 0 < line < 2**31 else 0)
            entries.copy.append(copy)
            self.views[view].append(entry)
        return entry

    def find_all(self, entries: Entries) -> list[int]:
        """Looks up the rows of another profile in this index.

        Returns an id for each row of `entries`. The id is -1 if this index lacks the row.
        """
        keys: list[_Key] = list(entries.name)
        rows = range(len(keys))
        copies = compress(rows, entries.copy) if any(entries.copy) else ()
        for row in (*compress(rows, entries.file), *copies):
            keys[row] = (entries.name[row], entries.file[row], entries.line[row], entries.copy[row])
        tables = map(self._ids.get, entries.view, repeat({}))
        return list(map(dict.get, tables, keys, repeat(-1)))
