"""Stores the template, instantiation and function tables of a large build in a saved file.

Each part is a zstd frame that is read on demand. docs/reference/saved-files.md has the layout.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, compress
from typing import cast

import msgspec
import numpy as np
from zstandard import ZstdCompressor

from ctview.model.arrays import Nodes
from ctview.model.deferred import LONG_VIEWS, METRIC
from ctview.model.errors import ParseError
from ctview.model.facts import TRACE
from ctview.model.long_tables import LongTables, Sums, completed
from ctview.model.packed_columns import decompressed, pack, unpack
from ctview.model.preorder import parents
from ctview.model.profile import Profile
from ctview.model.stored_names import NameSource, StoredNames, may_quote_a_path
from ctview.model.validation import are_ids, are_trees, are_values

_BLOCK = 2048  # names
_COSTLIEST = 4000  # rows of each view, by self and by total cost
_GROUPS = _OTHER, _COSTLY, _MARKED = range(3)
_SUMS, _IDS, _HASHES, _FIRST_TRACE = range(4)  # frames
_FRAMES_OF_A_TRACE = len(LONG_VIEWS) + 1
_BYTES_PER_ROW = 16  # at least, in memory


@dataclass
class Index:
    """The row counts of the saved template, instantiation and function tables.

    It also has the byte size of each zstd frame that holds a part of them.
    """

    lengths: list[int]  # the rows of each long view
    traces: list[list[int]]  # for each, its rows in each long view, and then its nodes
    block_size: int
    frames: list[int]  # the bytes of each


def encoded(tables: LongTables) -> tuple[Index, list[bytes]]:
    """Encodes a build's template, instantiation and function tables for a `.ctv` file.

    Returns an index of their sizes, and the zstd frames to write.
    """
    costs, start = tables.entries.costs, len(tables.outline.entries)
    lengths = [len(tables.views.get(view, ())) for view in LONG_VIEWS]
    sums = [np.asarray(column)[start:] for column in (costs.own[METRIC], costs.total[METRIC])]
    names = cast(StoredNames, tables.entries.name)
    groups = _costly_rows(lengths, sums)
    name_frames = _name_frames(names, groups)
    ids = np.concatenate([rows for trace in tables.ids for rows in trace])
    frames = [
        pack([*sums, np.asarray(costs.count)[start:], groups]),
        pack([np.diff(ids, prepend=np.int32(0))]),
        names.source.hashes().astype("<u8").tobytes(),
    ]
    is_shared = np.bincount(ids) > 1
    for trace, entries, stacks in zip(
        tables.traces, tables.ids, tables.stack_columns(), strict=True
    ):
        for view, of_view in enumerate(entries):
            frames.append(pack([column[is_shared[of_view]] for column in trace.costs(view)]))
        own, count, entry, _, size = stacks
        frames.append(pack([own, count, _steps(entry), size]))
    frames += name_frames
    sizes = [[*trace.rows, trace.nodes] for trace in tables.traces]
    return Index(lengths, sizes, _BLOCK, list(map(len, frames))), frames


def _steps(entries: Nodes) -> Nodes:
    """Delta-encodes the row ids of stack nodes: item `i` becomes `entries[i] - entries[i - 2]`.

    The distance is two because template nodes alternate with instantiation nodes.
    """
    steps = entries.astype(np.int64)
    steps[2:] -= entries[:-2]
    return steps


def _costly_rows(lengths: list[int], sums: Sequence[Nodes]) -> Nodes:
    """Returns an array with each table row's group: `_COSTLY` or `_OTHER`.

    `lengths` has each table's row count, and `sums` has the cost columns.

    The row names of each group are compressed together. Most reports print only the costliest rows,
    so the grouping lets a report decompress only a few blocks of names.
    """
    groups = np.full(sum(lengths), _OTHER, np.uint8)
    for end, length in zip(accumulate(lengths), lengths, strict=True):
        if length > 4 * _COSTLIEST:
            for column in sums:
                top = np.argpartition(column[end - length : end], -_COSTLIEST)[-_COSTLIEST:]
                groups[end - length + top] = _COSTLY
    return groups


def _name_frames(names: StoredNames, groups: Nodes) -> list[bytes]:
    """Compresses the row names in blocks, and returns the blocks.

    Each block holds names of one group, and the blocks are ordered by group. `groups` has each
    row's group number. It is changed in place: a row whose name may contain a file path is moved to
    the group `_MARKED`.
    """
    compressor = ZstdCompressor(level=5)
    frames: list[list[bytes]] = [[] for _ in _GROUPS]
    waiting: list[list[bytes]] = [[] for _ in _GROUPS]

    def write_blocks(least: int) -> None:
        for written, pending in zip(frames, waiting, strict=True):
            while len(pending) >= least:
                frame = compressor.compress(msgspec.msgpack.encode(pending[:_BLOCK]))
                written.append(bytes(memoryview(frame)))  # frees zstandard's oversized buffer
                del pending[:_BLOCK]

    start = 0
    for batch in names.batches():
        of_batch = groups[start : start + len(batch)]
        of_batch[may_quote_a_path(batch)] = _MARKED
        for group in _GROUPS:
            waiting[group] += compress(batch, (of_batch == group).tolist())
        write_blocks(_BLOCK)
        start += len(batch)
    write_blocks(1)
    return [frame for group in frames for frame in group]


class _Frames:
    """The compressed frames of one saved file. Any error in decoding one becomes a `ParseError`."""

    def __init__(self, content: memoryview, sizes: list[int], name: str, limit: int) -> None:
        _require(min(sizes, default=0) >= 0 and sum(sizes) == len(content))
        self._content, self._name, self.limit = content, name, limit
        self._edges = list(accumulate(sizes, initial=0))

    @contextmanager
    def reading(self, number: int) -> Iterator[memoryview]:
        try:
            yield self._content[self._edges[number] : self._edges[number + 1]]
        except (ValueError, IndexError, msgspec.MsgspecError) as error:
            raise ParseError(self._name, f"a damaged ctview file: {error}") from error


@dataclass
class _SavedTrace:
    """One Clang trace's stacks and template, instantiation and function rows in a `.ctv` file.

    It implements `StoredTrace`. If a row occurs in just one trace, its costs are stored only once,
    in the sums for the whole build.
    """

    frames: _Frames
    first_frame: int
    rows: list[int]
    nodes: int
    ids: list[Nodes]
    sums: Callable[[], tuple[Nodes, list[Nodes]]]  # by entry: whether it is shared, and its costs

    def costs(self, view: int) -> list[Nodes]:
        is_shared, sums = self.sums()
        columns = [column[self.ids[view]] for column in sums]
        shared = np.flatnonzero(is_shared[self.ids[view]])
        with self.frames.reading(self.first_frame + view) as frame:
            for column, values in zip(columns, unpack(frame, "ddd", len(shared)), strict=True):
                _require(are_values(values))
                column[shared] = values
        return columns

    def stacks(self, entry_count: int) -> list[Nodes]:
        with self.frames.reading(self.first_frame + len(LONG_VIEWS)) as frame:
            own, count, entry, size = unpack(frame, "ddii", self.nodes)
            for alternate in (entry[::2], entry[1::2]):
                np.cumsum(alternate, out=alternate)
            _require(are_values(count) and are_values(own) and bool(np.isfinite(own).all()))
            _require(are_ids(entry, entry_count) and are_ids(size - 1, self.nodes))
            nodes = np.arange(self.nodes)
            parent = parents(nodes + size)
            up = np.where(parent < 0, 0, nodes - parent)
            _require(are_trees(up, size))
        return [own, count, entry, up, size]


def decoded(outline: Profile, index: Index, content: memoryview, name: str, limit: int) -> Profile:
    """Returns a saved profile, completed with its template, instantiation and function tables.

    `outline` is the profile from a `.ctv` file without those tables. `content` is their compressed
    data, and `index` has their sizes. Raises `ValueError` if `index` is inconsistent with
    `outline`.
    """
    lengths, costs = index.lengths, outline.entries.costs
    _require(len(lengths) == len(LONG_VIEWS) and min(lengths) >= 0 and index.block_size > 0)
    _require(all(len(sizes) == _FRAMES_OF_A_TRACE and min(sizes) >= 0 for sizes in index.traces))
    _require(0 < len(index.traces) == sum(TRACE in unit.facts for unit in outline.units))
    _require(METRIC in costs.own and METRIC in costs.total and outline.stacks.metrics == [METRIC])
    _require(outline.views.keys().isdisjoint(LONG_VIEWS) and not outline.activity)
    rows = [count for sizes in index.traces for count in sizes[:-1]]
    largest = max(sum(lengths), sum(rows), index.block_size, *(sizes[-1] for sizes in index.traces))
    if _BYTES_PER_ROW * largest > limit:
        raise ParseError(name, "its tables are larger than the size limit; --max-size raises it")

    frames = _Frames(content, index.frames, name, limit)
    with frames.reading(_SUMS) as frame:
        *sums, groups = unpack(frame, "dddi", sum(lengths))
        _require(all(map(are_values, sums)) and are_ids(groups, len(_GROUPS)))
    with frames.reading(_IDS) as frame:
        ids = np.cumsum(unpack(frame, "i", sum(rows))[0], dtype=np.int32)
        _require(are_ids(ids, len(outline.entries) + sum(lengths)))

    @cache
    def sums_by_entry() -> tuple[Nodes, list[Nodes]]:
        whole = entries.costs
        columns = whole.own[METRIC], whole.total[METRIC], whole.count
        return np.bincount(ids) > 1, list(map(np.asarray, columns))

    of_views, traces = iter(np.split(ids, np.cumsum(rows)[:-1])), list[_SavedTrace]()
    for *counts, nodes in index.traces:
        first_frame = _FIRST_TRACE + _FRAMES_OF_A_TRACE * len(traces)
        of_trace = [next(of_views) for _ in LONG_VIEWS]
        traces.append(_SavedTrace(frames, first_frame, counts, nodes, of_trace, sums_by_entry))
    first_block = _FIRST_TRACE + _FRAMES_OF_A_TRACE * len(traces)
    names = _name_source(frames, first_block, groups, index.block_size)
    profile = completed(
        outline, Sums(lengths, sums), names, traces, [trace.ids for trace in traces]
    )
    entries = profile.entries
    return profile


def _name_source(frames: _Frames, first_frame: int, groups: Nodes, block_size: int) -> NameSource:
    places, block_lengths = np.empty(len(groups), np.uint32), list[int]()
    for group in _GROUPS:
        members = np.flatnonzero(groups == group)
        places[members] = block_size * len(block_lengths) + np.arange(len(members))
        block_lengths += [min(block_size, left) for left in range(len(members), 0, -block_size)]

    def read_block(block: int) -> list[bytes]:
        with frames.reading(first_frame + block) as frame:
            names = msgspec.msgpack.decode(decompressed(frame, frames.limit), type=list[bytes])
            _require(len(names) == block_lengths[block])
            b" ".join(names).decode()  # to refuse text that is no UTF-8
        return names

    def hashes() -> Nodes:
        with frames.reading(_HASHES) as frame:
            return np.frombuffer(frame, "<u8", len(places))

    return NameSource(places, block_size, read_block, hashes, np.flatnonzero(groups == _MARKED))


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("its template, instantiation or function tables are corrupt")
