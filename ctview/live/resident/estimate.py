"""Divides one process's resident memory among the code that first touched it.

docs/internals/resident-memory.md explains the method.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctview.live import procfs
from ctview.live.perf.tally import Key, Touch
from ctview.live.resident.pagemap import (
    EXCLUSIVE,
    IN_FILE,
    PRESENT,
    ProcessGoneError,
    areas,
    page_flags,
    present_pages,
)
from ctview.model.arrays import Nodes
from ctview.model.timeline import RSS_ANON, RSS_FILE
from ctview.model.unplaced import BEFORE_THE_WATCH, FROM_PARENT, NOT_SAMPLED

_SAMPLES_OF_BASELINE, _MOST_SAMPLES, _MOST_OWNERS = 2048, 20_000, 10_000
_PERIOD = 127  # the faults that one sample stands for, before any thinning
_FAULT_AROUND = 16  # pages of a file that one fault may map
_OVERLAP = 2.5  # by how much honest samples can exceed the newest ones, if they are scattered
_BASELINE = 0  # its place among the owners


class Owner(NamedTuple):
    key: Key
    tid: int


class _Samples(NamedTuple):
    """The sampled pages that have been present at every reading, oldest first."""

    page: Nodes
    weight: Nodes  # the pages that it stands for
    owner: Nodes

    def where(self, chosen: Nodes) -> _Samples:
        return _Samples(self.page[chosen], self.weight[chosen], self.owner[chosen])

    def followed_by(self, later: _Samples) -> _Samples:
        return _Samples(*map(np.concatenate, zip(self, later, strict=True)))


class ResidentEstimate:
    """Follows the sampled pages of one process."""

    def __init__(self, pid: int, *, needs_baseline: bool) -> None:
        self._pid, self._needs_baseline = pid, needs_baseline
        self._owners = {Owner(BEFORE_THE_WATCH, 0): _BASELINE}
        self._touched = np.zeros(1)  # by owner, the pages that it has touched in all
        self._has_moved = np.zeros(1, np.bool_)  # by owner, whether mremap has moved its memory
        self._samples = _Samples(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64))

    def add(self, touches: Sequence[Touch]) -> None:
        if not touches:
            return
        numbers = [
            self._owners.setdefault(Owner(t.stack, t.tid), len(self._owners)) for t in touches
        ]
        pages = np.array([touch.address // procfs.PAGE for touch in touches], np.int64)
        new = _Samples(
            pages, np.array([touch.pages for touch in touches], float), np.array(numbers)
        )
        added = len(self._owners) - len(self._touched)
        self._touched = np.pad(self._touched, (0, added)) + self._by_owner(new)
        self._has_moved = np.pad(self._has_moved, (0, added))
        self._has_moved[new.owner[[touch.is_unmapped for touch in touches]]] = True
        self._samples = self._samples.followed_by(new)

    def sizes(self, process: procfs.Stat, *, shares_memory: bool) -> dict[Owner, int]:
        """Returns each owner's resident bytes now. They add up to the process's RSS.

        Raises OSError if the process has gone, or is closed to ctview.
        """
        descriptor = os.open(f"/proc/{self._pid}/pagemap", os.O_RDONLY)
        try:
            if self._needs_baseline:
                self._sample_baseline(descriptor, process.rss // procfs.PAGE)
            flags = self._drop_absent(descriptor)
        finally:
            os.close(descriptor)
        memory = procfs.memory(process)
        if RSS_ANON not in memory:
            raise ProcessGoneError
        anonymous, of_files = memory[RSS_ANON] / procfs.PAGE, memory[RSS_FILE] / procfs.PAGE
        in_file = flags & IN_FILE > 0
        # A page that was only read is the kernel's one page of zeros, which takes no memory.
        is_real = ~in_file & ((flags & EXCLUSIVE > 0) | shares_memory)
        pages = self._divided(self._samples.where(is_real), anonymous, 1)
        pages += self._moved(self._samples.where(is_real), pages, anonymous - pages.sum())
        pages += self._divided(self._samples.where(in_file), of_files, _FAULT_AROUND)
        whole_pages = np.diff(np.round(np.cumsum(pages)), prepend=0).astype(int).tolist()
        sizes = {o: n * procfs.PAGE for o, n in zip(self._owners, whole_pages, strict=True) if n}
        rest = round(anonymous + of_files - sum(whole_pages)) * procfs.PAGE
        if rest > 0:
            sizes[Owner(FROM_PARENT if process.is_fork else NOT_SAMPLED, 0)] = rest
        self._shrink()
        return sizes

    def _by_owner(self, samples: _Samples) -> Nodes:
        return np.bincount(samples.owner, samples.weight, len(self._owners)).astype(float)

    def _sample_baseline(self, descriptor: int, resident_pages: int) -> None:
        step = max(1, resident_pages // _SAMPLES_OF_BASELINE)
        chosen, passed = [np.zeros(0, np.int64)], 0
        for pages in present_pages(descriptor, self._pid, resident_pages):
            pages = pages[~np.isin(pages, self._samples.page)]
            chosen.append(pages[-passed % step :: step])
            passed += len(pages)
        pages = np.concatenate(chosen)
        baseline = _Samples(pages, np.full(len(pages), float(step)), np.full(len(pages), _BASELINE))
        self._samples, self._needs_baseline = baseline.followed_by(self._samples), False

    def _drop_absent(self, descriptor: int) -> Nodes:
        """Drops the samples whose page has gone or has faulted again. Returns the others' flags."""
        count = len(self._samples.page)
        pages, from_newest = np.unique(self._samples.page[::-1], return_index=True)
        flags = np.zeros(count, np.uint64)
        flags[count - 1 - from_newest] = page_flags(descriptor, pages)
        is_present = flags & PRESENT > 0
        self._samples = self._samples.where(is_present)
        kept: Nodes = flags[is_present]
        return kept

    def _divided(self, samples: _Samples, resident: float, pages_per_fault: int) -> Nodes:
        """Returns each owner's pages. If they claim too many, the least credible ones give way."""
        present = self._by_owner(samples)
        newest = self._by_owner(samples.where(_is_newest(samples)))
        most = np.minimum(present, _OVERLAP * newest)
        most[_BASELINE + 1 :] *= pages_per_fault
        if most.sum() <= resident:
            return most
        one_sample = present / np.maximum(np.bincount(samples.owner, minlength=len(present)), 1)
        touched = self._touched + one_sample  # so that a lone sample proves little
        touched[_BASELINE] = present[_BASELINE]
        credibility = newest / np.maximum(touched, 1)
        return _filled(resident, most, present * credibility**3)

    def _moved(self, samples: _Samples, pages: Nodes, unexplained: float) -> Nodes:
        """Returns the pages that mremap moved, as in `realloc`, by who now touches their block."""
        moved = np.zeros(len(pages))
        if unexplained <= 0 or not self._has_moved[samples.owner].any():
            return moved
        for start, end in areas(self._pid):
            inside = self._by_owner(samples.where((samples.page >= start) & (samples.page < end)))
            if inside.any() and self._has_moved[owner := inside.argmax()]:
                moved[owner] += max(end - start - inside.sum(), 0)
        moved = np.clip(moved, 0, np.maximum(self._touched - pages, 0))
        scaled: Nodes = moved * min(1.0, unexplained / max(moved.sum(), 1))
        return scaled

    def _shrink(self) -> None:
        """Keeps memory bounded: halves the samples, and forgets owners that have none."""
        samples = self._samples
        if len(samples.page) > _MOST_SAMPLES:
            # The lightest samples are paired by owner, and the newer of a pair stands for both.
            light = np.flatnonzero(samples.weight <= np.median(samples.weight))
            light = light[np.lexsort((samples.page[light], samples.owner[light]))]
            pairs = light[: len(light) // 2 * 2].reshape(-1, 2)
            pairs = np.sort(pairs[samples.owner[pairs[:, 0]] == samples.owner[pairs[:, 1]]])
            samples.weight[pairs[:, 1]] += samples.weight[pairs[:, 0]]
            self._samples = samples.where(np.delete(np.arange(len(samples.page)), pairs[:, 0]))
        if len(self._owners) > max(_MOST_OWNERS, 2 * len(self._samples.page)):
            kept, numbers = np.unique(
                np.append(self._samples.owner, _BASELINE), return_inverse=True
            )
            owners = list(self._owners)
            self._owners = {owners[old]: new for new, old in enumerate(kept.tolist())}
            self._touched, self._has_moved = self._touched[kept], self._has_moved[kept]
            self._samples = self._samples._replace(owner=numbers[:-1])


def _is_newest(samples: _Samples) -> Nodes:
    """Says for each sample whether no later one stands for the pages around it."""
    is_newest, order = np.ones(len(samples.page), np.bool_), np.arange(len(samples.page))
    reach = _PERIOD * 2 ** np.floor(np.log2(samples.weight / _PERIOD))
    for size in np.unique(reach[reach > 2]).tolist():
        cells, cell_of = np.unique(samples.page // size, return_inverse=True)
        latest, has_size = np.full(len(cells), -1), reach == size
        np.maximum.at(latest, cell_of[has_size], order[has_size])
        is_newest &= order >= latest[cell_of]
    return is_newest


def _filled(total: float, most: Nodes, weights: Nodes) -> Nodes:
    """Divides a total in proportion to the weights, and gives nobody more than `most`."""
    amounts = np.zeros(len(most))
    is_open = (most > 0) & (weights > 0)
    while is_open.any():
        shares = (total - amounts.sum()) * weights * is_open / weights[is_open].sum()
        is_full = is_open & (shares >= most)
        if not is_full.any():
            amounts += shares
            break
        amounts[is_full] = most[is_full]
        is_open &= ~is_full
    return amounts
