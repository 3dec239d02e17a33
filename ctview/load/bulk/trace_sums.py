"""Adds up the template, instantiation and function tables of all Clang traces of a build.

It works on traces that have been packed into bytes (`PackedTrace`).
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import msgspec
import numpy as np
from zstandard import decompress

from ctview.load.bulk.packed_trace import BLOCK, COUNT, KEY, OWN, TOTAL, PackedTrace
from ctview.model.arrays import Nodes
from ctview.model.deferred import LONG_VIEWS
from ctview.model.long_tables import Sums, completed
from ctview.model.numbering import numbered
from ctview.model.profile import Profile
from ctview.model.stored_names import NameSource


def with_long_tables(outline: Profile, traces: Sequence[PackedTrace]) -> Profile:
    """Sums the template, instantiation and function tables of all `traces` into one profile.

    `outline` is the build's profile without those tables, and the result is a copy that has them.
    `traces` must be in the order of `outline.units`.
    """
    first_blocks = list(accumulate((len(trace.edges) - 2 for trace in traces), initial=0))
    first_places = BLOCK * np.array(first_blocks[:-1])  # of each trace's names in the next view
    ids, places, first_rows, sums = [], [], [], []
    start = len(outline.entries)
    for view in range(len(LONG_VIEWS)):
        rows, firsts = numbered(_column(traces, view, KEY, np.uint64))
        columns = (_column(traces, view, which, np.float64) for which in (OWN, TOTAL, COUNT))
        sums.append([np.bincount(rows, column, len(firsts)) for column in columns])
        lengths = np.array([trace.rows[view] for trace in traces])
        ends = np.cumsum(lengths)
        counts = np.diff(np.searchsorted(firsts, ends), prepend=0)
        places.append((firsts + np.repeat(first_places - ends + lengths, counts)).astype(np.uint32))
        first_rows.append(firsts.astype(np.uint32))
        first_places += lengths
        rows += start
        start += len(firsts)
        ids.append(np.split(rows, ends[:-1]))

    def read_block(block: int) -> list[bytes]:
        trace = bisect_right(first_blocks, block) - 1
        packed = traces[trace].part(1 + block - first_blocks[trace])
        return msgspec.msgpack.decode(decompress(packed), type=list[bytes])

    def hashes() -> Nodes:
        keys = (_column(traces, view, KEY, np.uint64)[rows] for view, rows in enumerate(first_rows))
        return np.concatenate(list(keys))

    names = NameSource(np.concatenate(places), BLOCK, read_block, hashes)
    joined = Sums(list(map(len, places)), list(map(np.concatenate, zip(*sums, strict=True))))
    del sums
    return completed(outline, joined, names, traces, list(zip(*ids, strict=True)))


def _column(traces: Sequence[PackedTrace], view: int, which: int, kind: type) -> Nodes:
    column, start = np.empty(8 * sum(trace.rows[view] for trace in traces), np.uint8), 0
    for trace in traces:
        data = trace.column(view, which)
        column.data[start : start + len(data)] = data
        start += len(data)
    return column.view(kind)
