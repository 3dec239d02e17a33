"""Estimates how much of one process's resident memory each call stack first touched.

docs/internals/resident-memory.md explains the method.
"""

from __future__ import annotations

import os
import random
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
    huge_pages,
    page_flags,
    present_pages,
)
from ctview.model.arrays import Nodes
from ctview.model.timeline import RSS, RSS_ANON, RSS_FILE
from ctview.model.unplaced import BEFORE_THE_WATCH, FROM_PARENT, NOT_SAMPLED

_SAMPLES_OF_BASELINE, _MAX_SAMPLES, _MAX_OWNERS = 2048, 8000, 10_000
_MAX_NEW_SAMPLES = 2000
_PERIOD = 127  # the faults that one sample stands for, before any thinning
_FAULT_AROUND = max((64 << 10) // procfs.PAGE, 1)  # pages of a file that one fault may map
_OVERLAP = 2.5  # by how much honest samples can exceed the newest ones, if they are scattered
_CREDIBILITY_OF_UNSEEN, _MIN_CREDIBILITY_TO_MOVE = 0.4, 0.1
# What is known of each owner: a running mean of its credibility, and otherwise pages.
_HISTORY = np.dtype(
    [(name, float) for name in ("touched", "touched_lately", "held", "moved", "credibility")]
)
_BASELINE = 0  # its place among the owners


class Owner(NamedTuple):
    key: Key
    tid: int


def owner_of_rest(process: procfs.Stat) -> Owner:
    """Returns the profile row for resident memory that no sampled page fault explains.

    The row is `FROM_PARENT` for a fork that has not called exec, and otherwise `NOT_SAMPLED`.
    """
    return Owner(FROM_PARENT if process.is_fork else NOT_SAMPLED, 0)


class _Samples(NamedTuple):
    """The sampled page faults whose pages are still resident, as parallel arrays, oldest first."""

    page: Nodes
    weight: Nodes  # the pages that it stands for
    owner: Nodes
    is_huge: Nodes

    def where(self, chosen: Nodes) -> _Samples:
        return _Samples(*(column[chosen] for column in self))

    def followed_by(self, later: _Samples) -> _Samples:
        return _Samples(*map(np.concatenate, zip(self, later, strict=True)))


def _baseline_samples(pages: Nodes, weight: float) -> _Samples:
    count = len(pages)
    return _Samples(pages, np.full(count, weight), np.full(count, _BASELINE), np.zeros(count, bool))


class _Claim(NamedTuple):
    """The weights and limits for dividing a process's resident pages among their owners.

    An owner is a call stack in one thread. `weight` and `most` are arrays with one element per
    owner. Each owner gets pages in proportion to its `weight`, but no more than `most` pages.
    """

    most: Nodes
    weight: Nodes


class ResidentEstimate:
    """Estimates how much of a process's resident memory each call stack first touched."""

    def __init__(self, *, needs_baseline: bool) -> None:
        self._needs_baseline = needs_baseline
        self._owners = {Owner(BEFORE_THE_WATCH, 0): _BASELINE}
        self._history = np.zeros(1, _HISTORY)
        self._samples = _baseline_samples(np.zeros(0, np.int64), 0.0)
        self._earlier_faults = 0.0
        self._times: dict[int, list[float]] = {}
        self._inherited: float | None = None  # pages, from the parent

    def add(self, touches: Sequence[Touch]) -> None:
        if not touches:
            return
        touches = _downsample(touches)
        _, tids, stacks, addresses, faults, page_sizes, times = zip(*touches, strict=True)
        owners = map(Owner, stacks, tids)
        numbers = np.array([self._owners.setdefault(owner, len(self._owners)) for owner in owners])
        pages = (np.array(addresses, np.uint64) // procfs.PAGE).astype(np.int64)
        sizes = np.maximum(np.array(page_sizes) // procfs.PAGE, 1)
        new = _Samples(pages, np.array(faults, float) * sizes, numbers, sizes > 1)
        added = np.zeros(len(self._owners) - len(self._history), _HISTORY)
        self._history = np.concatenate([self._history, added])
        for field in ("touched", "touched_lately"):
            self._history[field] += self._by_owner(new)
        self._samples = self._samples.followed_by(new)
        for number, time in zip(numbers.tolist(), times, strict=True):
            self._times.setdefault(number, [time, time])[1] = time

    def take_times(self) -> dict[Owner, list[float]]:
        """Returns the time span of each stack's page faults since this method last ran.

        Each key is a pair of a stack and a thread. Each value is `[first, last]`, the monotonic
        times of the first and last fault.
        """
        owners, times, self._times = list(self._owners), self._times, {}
        return {owners[number]: span for number, span in times.items()}

    def sizes(
        self, process: procfs.Stat, user_faults: float, *, shares_memory: bool
    ) -> dict[Owner, int]:
        """Returns resident bytes, keyed by the stack and thread that first touched them.

        The values add up to the process's RSS. `user_faults` is the number of page faults that perf
        events have seen. `shares_memory` says that the process shares pages with another process
        after a fork. Raises OSError if the process has exited or cannot be read.
        """
        folder = procfs.memory_folder(process)
        kernel_faults = process.own.minor + process.own.major - user_faults
        descriptor = os.open(f"{folder}/pagemap", os.O_RDONLY)
        try:
            if self._needs_baseline:
                self._sample_baseline(descriptor, process)
                self._earlier_faults = kernel_faults
            flags = self._drop_absent(descriptor)
        finally:
            os.close(descriptor)
        in_huge_pages, memory = huge_pages(folder), procfs.memory(process)
        if RSS_ANON not in memory:
            raise ProcessGoneError
        anonymous, of_files = memory[RSS_ANON] / procfs.PAGE, memory[RSS_FILE] / procfs.PAGE
        if self._inherited is None:
            is_new_fork = process.is_fork and not self._earlier_faults
            self._inherited = anonymous - self._history["touched"].sum() if is_new_fork else 0
        unsampled = max(kernel_faults - self._earlier_faults, 0) + max(self._inherited, 0)
        in_file = flags & IN_FILE > 0
        # A page that was only read is the kernel's one page of zeros, which takes no memory.
        is_private = ~in_file & ((flags & EXCLUSIVE > 0) | shares_memory)
        pages = self._anonymous(
            self._samples.where(is_private), anonymous, in_huge_pages, unsampled
        )
        claim, _ = self._sampled_claim(self._samples.where(in_file), _FAULT_AROUND)
        pages += _divide_among_claims(of_files, [claim])[0]
        whole_pages = np.diff(np.round(np.cumsum(pages)), prepend=0).astype(int).tolist()
        sizes = {}
        for owner, count in zip(self._owners, whole_pages, strict=True):
            if count:
                sizes[owner] = count * procfs.PAGE
        if (rest := round(anonymous + of_files - sum(whole_pages))) > 0:
            sizes[owner_of_rest(process)] = rest * procfs.PAGE
        self._shrink()
        return sizes

    def _by_owner(self, samples: _Samples) -> Nodes:
        return np.bincount(samples.owner, samples.weight, len(self._owners)).astype(float)

    def _sample_baseline(self, descriptor: int, process: procfs.Stat) -> None:
        resident_pages = int(procfs.memory(process).get(RSS, 0)) // procfs.PAGE
        step = max(1, resident_pages // _SAMPLES_OF_BASELINE)
        chosen, passed = [np.zeros(0, np.int64)], 0
        for pages in present_pages(descriptor, procfs.memory_folder(process), resident_pages):
            pages = pages[~np.isin(pages, self._samples.page)]
            chosen.append(pages[-passed % step :: step])
            passed += len(pages)
        baseline = _baseline_samples(np.concatenate(chosen), float(step))
        self._samples, self._needs_baseline = baseline.followed_by(self._samples), False

    def _drop_absent(self, descriptor: int) -> Nodes:
        """Drops the sampled page faults whose pages are no longer resident.

        Of several samples on one page, only the newest is kept. `descriptor` is the open
        /proc/PID/pagemap. Returns the pagemap flags of each remaining sample's page.
        """
        count = len(self._samples.page)
        pages, from_newest = np.unique(self._samples.page[::-1], return_index=True)
        flags = np.zeros(count, np.uint64)
        flags[count - 1 - from_newest] = page_flags(descriptor, pages)
        is_present = flags & PRESENT > 0
        self._samples = self._samples.where(is_present)
        kept: Nodes = flags[is_present]
        return kept

    def _sampled_claim(self, samples: _Samples, pages_per_fault: int = 1) -> tuple[_Claim, Nodes]:
        """Uses sampled page faults to estimate each call stack's share of the resident pages.

        Returns `(claim, credibility)`. `claim` has each stack's weight and maximum number of pages.
        `credibility` is an array that rates each stack's estimate from 0 to 1.

        Credibility is low for a stack that frees most of the pages that it touches. Other code may
        have reused those pages without appearing in a sample.
        """
        present = self._by_owner(samples)
        newest = self._by_owner(samples.where(_is_newest(samples)))
        most = np.minimum(present, _OVERLAP * newest)
        most[_BASELINE + 1 :] *= pages_per_fault
        one_sample = present / np.maximum(np.bincount(samples.owner, minlength=len(present)), 1)
        touched = self._history["touched"] + one_sample  # so that a lone sample proves little
        touched[_BASELINE] = present[_BASELINE]
        credibility = newest / np.maximum(touched, 1)
        return _Claim(most, present * credibility**3), credibility

    def _anonymous(
        self, samples: _Samples, resident: float, in_huge_pages: int, unsampled: float
    ) -> Nodes:
        """Divides a process's anonymous pages among the call stacks that first touched them.

        `resident` is the number of pages to divide. Of these, `in_huge_pages` are in huge pages,
        and about `unsampled` came from a fork or from faults in the kernel. The estimate also
        covers pages that have no valid sample because they are huge or because mremap moved them.
        Returns an array with the number of pages for each pair of a stack and a thread.
        """
        history = self._history
        sampled, credibility = self._sampled_claim(samples)
        history["credibility"] += (credibility - history["credibility"]) / 4
        # Huge pages take so few faults that the samples may have missed many or all of them.
        huge = self._by_owner(samples.where(samples.is_huge))
        missed = max(in_huge_pages - huge.sum(), 0)
        huge *= missed / max(huge.sum(), 1)
        ownerless = np.array([unsampled + missed - huge.sum()])
        # mremap takes pages away from their samples, as when `realloc` grows a large block.
        lost = history["held"] + history["touched_lately"] - sampled.most
        lost = np.where(history["touched_lately"] > 0, lost, history["moved"])
        lost = np.where(history["credibility"] >= _MIN_CREDIBILITY_TO_MOVE, np.maximum(lost, 0), 0)
        claims = [
            sampled,
            _Claim(huge, huge * _CREDIBILITY_OF_UNSEEN**3),
            _Claim(lost, lost * (history["credibility"] / 2) ** 3),
            _Claim(ownerless, ownerless * _CREDIBILITY_OF_UNSEEN**3),
        ]
        by_samples, in_huge, history["moved"], _ = _divide_among_claims(resident, claims)
        pages: Nodes = by_samples + in_huge + history["moved"]
        history["held"], history["touched_lately"] = pages, 0
        return pages

    def _shrink(self) -> None:
        """Bounds ctview's own memory use for the sampled page faults.

        When there are too many, pairs of samples are merged, and stacks without samples are
        dropped.
        """
        samples = self._samples
        if len(samples.page) > _MAX_SAMPLES:
            # The lightest samples are paired by owner, and the newer of a pair stands for both.
            light = np.flatnonzero(samples.weight <= np.median(samples.weight))
            light = light[np.lexsort((samples.page[light], samples.owner[light]))]
            pairs = light[: len(light) // 2 * 2].reshape(-1, 2)
            pairs = np.sort(pairs[samples.owner[pairs[:, 0]] == samples.owner[pairs[:, 1]]])
            samples.weight[pairs[:, 1]] += samples.weight[pairs[:, 0]]
            self._samples = samples.where(np.delete(np.arange(len(samples.page)), pairs[:, 0]))
        if len(self._owners) > max(_MAX_OWNERS, 2 * len(self._samples.page)):
            used = np.append(self._samples.owner, _BASELINE)
            kept, numbers = np.unique(used, return_inverse=True)
            owners = list(self._owners)
            self._owners = {owners[old]: new for new, old in enumerate(kept.tolist())}
            self._history = self._history[kept]
            self._samples = self._samples._replace(owner=numbers[:-1])


def _downsample(touches: Sequence[Touch]) -> Sequence[Touch]:
    """Reduces a long list of sampled page faults to a random subset with larger weights."""
    if len(touches) <= _MAX_NEW_SAMPLES:
        return touches
    weight = sum(touch.weight for touch in touches) / _MAX_NEW_SAMPLES
    kept, due = [], random.random() * weight
    for touch in touches:
        if touch.weight >= weight or touch.page_size > procfs.PAGE:
            kept.append(touch)
        elif (due := due - touch.weight) < 0:
            kept.append(touch._replace(weight=weight))
            due += weight * random.uniform(0.5, 1.5)  # an even step could follow a loop's
    return kept


def _is_newest(samples: _Samples) -> Nodes:
    """Returns a mask of the sampled page faults that no later sample has superseded.

    Each sample stands for a range of pages around its address. A later sample whose range covers
    that address supersedes it.
    """
    is_newest, order = np.ones(len(samples.page), np.bool_), np.arange(len(samples.page))
    reach = _PERIOD * 2 ** np.floor(np.log2(samples.weight / _PERIOD))
    for size in np.unique(reach[reach > 2]).tolist():
        cells, cell_of = np.unique(samples.page // size, return_inverse=True)
        latest, has_size = np.full(len(cells), -1), reach == size
        np.maximum.at(latest, cell_of[has_size], order[has_size])
        is_newest &= order >= latest[cell_of]
    return is_newest


def _divide_among_claims(total: float, claims: Sequence[_Claim]) -> list[Nodes]:
    """Divides `total` resident pages among call stacks, in proportion to the stacks' weights.

    Each claim gives every stack a weight and a maximum number of pages. All claims share the same
    `total`. Returns one array per claim, with the number of pages for each stack.
    """
    most, weights = (np.concatenate(columns) for columns in zip(*claims, strict=True))
    amounts = np.zeros(len(most))
    is_open = (most > 0) & (weights > 0)
    while is_open.any():
        shares = (total - amounts.sum()) * np.where(is_open, weights, 0) / weights[is_open].sum()
        is_full = is_open & (shares >= most)
        if not is_full.any():
            amounts += shares
            break
        amounts[is_full] = most[is_full]
        is_open &= ~is_full
    return np.split(amounts, np.cumsum([len(claim.most) for claim in claims[:-1]], dtype=int))
