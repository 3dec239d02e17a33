"""Defines the byte layout in which one Clang trace's largest tables and its stacks are kept.

Those tables are `LONG_VIEWS`: templates, instantiations and functions. The bytes hold, in order:

- for each table, four columns of eight bytes a row: name hash, self cost, total cost and count;
- the stacks, compressed;
- the rows' names, compressed in blocks.

In the stacks, row ids count the trace's other rows (such as headers) first, and then the rows of
these three tables.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from xxhash import xxh3_64_intdigest

from ctview.load.bulk.archive import Archive
from ctview.model.errors import CtviewError

if TYPE_CHECKING:
    from ctview.model.arrays import Nodes

KEY, OWN, TOTAL, COUNT = range(4)
_STACK_TYPES = ("f8", "f8", "i4", "i4", "i4")  # self cost, count, entry, up and size
BLOCK = 128  # names


@dataclass
class PackedTrace:
    """One Clang trace's stacks and its template, instantiation and function tables, as bytes.

    The bytes are in memory or in an archive file. The class implements `StoredTrace`.
    """

    rows: list[int]  # of each long view
    nodes: int
    edges: list[int]  # where the stacks begin, and then where they and each block of names end
    checksum: int
    data: bytes
    start: int = 0

    @cached_property
    def archive(self) -> Archive | None:
        """The file that holds this trace's bytes, at the offset `self.start`.

        It is None while the bytes are in memory, in `self.data`.
        """
        return None

    @cached_property
    def parse_again(self) -> Callable[[], Mapping[int, PackedTrace]] | None:
        """A function that parses all Clang traces of the build again, or None.

        It is the fallback for when the cache file has been truncated. It returns a mapping from
        each trace's checksum to the trace.
        """
        return None

    def column(self, view: int, which: int) -> bytes:
        start, size = 32 * sum(self.rows[:view]), 8 * self.rows[view]
        return self._read(start + which * size, size)

    def costs(self, view: int) -> list[Nodes]:
        import numpy as np

        return [np.frombuffer(self.column(view, which)) for which in (OWN, TOTAL, COUNT)]

    def stacks(self, entry_count: int) -> list[Nodes]:
        import numpy as np
        from zstandard import decompress

        data, start, columns = decompress(self.part(0)), 0, []
        for kind in _STACK_TYPES:
            columns.append(np.frombuffer(data, kind, self.nodes, start))
            start += columns[-1].nbytes
        return columns

    def part(self, number: int) -> bytes:
        """Returns one compressed part: number 0 is the stacks, and the later ones are blocks of
        names.
        """
        return self._read(self.edges[number], self.edges[number + 1] - self.edges[number])

    def whole(self) -> bytes:
        return self._read(0, self.edges[-1])

    def is_sound(self) -> bool:
        return xxh3_64_intdigest(self.whole()) == self.checksum

    def move_to(self, archive: Archive | None) -> bool:
        """Moves the bytes from memory into an archive, and returns whether that succeeded."""
        extent = archive and archive.add(lambda file: file.write(self.whole()))
        if extent:
            self.archive, self.start, self.data = archive, extent.start, b""
        return bool(extent)

    def _read(self, start: int, size: int) -> bytes:
        if not self.archive:
            return self.data[start : start + size]
        data = self.archive.read(self.start + start, size)
        if len(data) == size or not self.parse_again:
            return data
        if twin := self.parse_again().get(self.checksum):
            return twin._read(start, size)
        raise CtviewError(
            "ctview's cache was emptied and the trace files have changed; open them again"
        )
