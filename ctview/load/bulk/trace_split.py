"""Splits a Clang trace's profile into a small part that stays in memory, and packed bytes.

The bytes hold the full stacks and the template, instantiation and function tables. The small part
is called the outline. See `ctview.model.long_tables`.
"""

from __future__ import annotations

from array import array
from dataclasses import replace
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest
from zstandard import ZstdCompressor

from ctview.load.bulk.packed_trace import BLOCK, PackedTrace
from ctview.model.arrays import Nodes, to_ints
from ctview.model.costs import Links
from ctview.model.deferred import LONG_VIEWS, METRIC, OUTLINE_STACKS
from ctview.model.preorder import restricted
from ctview.model.profile import Entries, Profile


def split(profile: Profile) -> tuple[Profile, PackedTrace] | None:
    """Moves a Clang trace's stacks and largest tables out of its profile, into packed bytes.

    Those are the tables of templates, instantiations and functions. Returns the reduced profile and
    the packed data. Returns None if the profile is not from a Clang trace, or if the trace was made
    with -ftime-trace-verbose.
    """
    entries = profile.entries
    if profile.formats != ["clang-time-trace"] or profile.shares.costs is not entries.costs:
        return None
    members = (profile.views.get(view, ()) for view in LONG_VIEWS)
    long = [slice(rows[0], rows[-1] + 1) if rows else slice(0, 0) for rows in members]
    if any(any(entries.file[rows]) for rows in long):  # -ftime-trace-verbose gives positions
        return None
    is_long = np.zeros(len(entries), np.bool_)
    for rows in long:
        is_long[rows] = True
    order = np.argsort(is_long, kind="stable")
    number = np.empty(len(entries), np.int32)
    number[order] = np.arange(len(entries))
    short = order[: len(entries) - np.count_nonzero(is_long)].tolist()
    return _outline(profile, short, number), _packed(profile, long, number)


def _outline(profile: Profile, short: list[int], number: Nodes) -> Profile:
    whole = profile.entries
    entries = Entries(
        [whole.view[row] for row in short],
        [whole.name[row] for row in short],
        [whole.file[row] for row in short],
        array("i", [whole.line[row] for row in short]),
        array("i", [whole.copy[row] for row in short]),
        whole.costs.take(short),
        {int(number[row]): note for row, note in whole.notes.items()},
    )
    views = {v: to_ints(number[rows]) for v, rows in profile.views.items() if v not in LONG_VIEWS}
    is_outline = np.zeros(len(whole), np.bool_)
    for view in OUTLINE_STACKS:
        is_outline[np.asarray(profile.views.get(view, ()), np.intp)] = True
    stacks = restricted(profile.stacks, is_outline[np.asarray(profile.stacks.entry)])
    stacks.entry = to_ints(number.take(stacks.entry))
    left, right = profile.shares.left[: len(short)], profile.shares.right[: len(short)]
    shares = Links(left, right, entries.costs)
    return replace(profile, entries=entries, views=views, shares=shares, stacks=stacks)


def _packed(profile: Profile, long: list[slice], number: Nodes) -> PackedTrace:
    entries, stacks, costs = profile.entries, profile.stacks, profile.entries.costs
    names = [name for rows in long for name in entries.name[rows]]
    compress, keys, blocks = ZstdCompressor(level=-1).compress, array("Q"), []
    for first in range(0, len(names), BLOCK):
        block = list(map(str.encode, names[first : first + BLOCK]))
        keys.extend(map(xxh3_64_intdigest, block))
        blocks.append(compress(msgspec.msgpack.encode(block)))
    lengths = [rows.stop - rows.start for rows in long]
    columns: list[array[Any]] = []
    for rows, length, end in zip(long, lengths, accumulate(lengths), strict=True):
        sums = costs.own[METRIC][rows], costs.total[METRIC][rows], costs.count[rows]
        columns += [keys[end - length : end], *sums]
    nodes = stacks.own[METRIC], stacks.count, number.take(stacks.entry).data, stacks.up, stacks.size
    parts = [b"".join(columns), compress(b"".join(nodes)), *blocks]
    data, edges = b"".join(parts), list(accumulate(map(len, parts)))
    return PackedTrace(lengths, len(stacks), edges, xxh3_64_intdigest(data), data)
