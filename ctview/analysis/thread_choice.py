"""Finds the threads and processes that a focus names, with their slices and timelines."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ctview.model.activity import Focus, Thread
from ctview.model.arrays import Nodes, to_floats
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.slice_sums import Rows
from ctview.model.timeline import INTERVAL, MAJOR_SUM, MINOR_SUM, SUMS, Timeline

_NAME_BYTES = 15  # the kernel cuts longer names
_MOST_LISTED = 12


class ThreadChoice:
    """The threads that match one of a focus's threads, if it has any, and one of its processes."""

    def __init__(self, threads: Sequence[Thread], focus: Focus) -> None:
        self._threads, self._focus = threads, focus
        self.is_narrow = bool(focus.threads or focus.processes)
        self.labels: list[str] = []
        self.is_chosen = np.ones(len(threads), np.bool_)
        self._narrow("process", focus.processes, [(t.pid, t.process) for t in threads])
        self._narrow("thread", focus.threads, [(t.tid, t.name) for t in threads])

    def includes(self, rows: Rows) -> Nodes:
        """Says for each row whether a chosen thread has it."""
        included: Nodes = self.is_chosen[self.owners(rows)]
        return included

    def owners(self, rows: Rows) -> Nodes:
        """Returns the position of each row's thread, or else of the record that stands for it."""
        starts = np.array([thread.start for thread in self._threads])
        own = self._find(rows.pid, rows.tid)
        own[rows.end < starts[own]] = -1  # an earlier thread had the same id
        missing = np.flatnonzero(own < 0)
        of_process = self._find(rows.pid[missing], 0)
        own[missing] = np.where(of_process >= 0, of_process, self._find(np.zeros(1), 0)[0])
        return own

    def timelines(
        self, profile: Profile, start: float, end: float, by_thread: Mapping[str, Nodes]
    ) -> tuple[list[Timeline], Timeline | None]:
        """Returns the chosen timelines and the overall one, cut to a range.

        `by_thread` has each thread's exact counts in that range.
        """
        pids = np.array([thread.pid for thread in self._threads])
        tids = np.array([thread.tid for thread in self._threads])

        def cut(timeline: Timeline, members: Nodes) -> Timeline:
            part = _cut(timeline, start, end)
            if timeline.pid and members.any():
                part.minor_faults = float(by_thread["minor_faults"][members].sum())
                part.major_faults = float(by_thread["major_faults"][members].sum())
            return part

        found = []
        for process in profile.timelines:
            members = self.is_chosen & (pids == process.pid)
            threads = [cut(one, members & (tids == one.pid)) for one in process.threads]
            if self._focus.threads and threads:
                found += [one for one in threads if one.pid and one.pid in tids[members]]
            elif members.any() or not self.is_narrow:
                found.append(replace(cut(process, members), threads=_sampled(threads)))
        if self.is_narrow or not profile.overall:
            return _sampled(found), None
        return _sampled(found), cut(profile.overall, self.is_chosen)

    def _narrow(self, kind: str, words: Sequence[str], known: list[tuple[int, str]]) -> None:
        if not words:
            return
        matches = np.zeros(len(known), np.bool_)
        labels = []
        for word in words:
            found = self.is_chosen & [_is_named(word, *pair) for pair in known]
            if not found.any():
                raise CtviewError(f"no {kind} is {word}; the profile has: {self._listed(known)}")
            matches |= found
            name = known[np.flatnonzero(found)[0]][1]
            labels.append(f"{word} {name}" if word.isdecimal() else word)
        self.is_chosen = matches
        self.labels.append(f"{kind} {' and '.join(labels)}")

    def _listed(self, known: list[tuple[int, str]]) -> str:
        chosen = (known[number] for number in np.flatnonzero(self.is_chosen))
        names = list(dict.fromkeys(f"{name} ({id})" for id, name in chosen if id))
        more = ", and more" if len(names) > _MOST_LISTED else ""
        return ", ".join(names[:_MOST_LISTED]) + more

    def _find(self, pids: Nodes, tids: Nodes | int) -> Nodes:
        """Returns the position of each thread, or -1."""
        ids = np.array([thread.pid << 32 | thread.tid for thread in self._threads], np.int64)
        wanted, order = pids.astype(np.int64) << 32 | tids, np.argsort(ids)
        nearest = order[np.minimum(np.searchsorted(ids[order], wanted), len(ids) - 1)]
        return np.where(ids[nearest] == wanted, nearest, -1)


def _is_named(word: str, id: int, name: str) -> bool:
    is_cut_name = len(name.encode(errors="replace")) == _NAME_BYTES and word.startswith(name)
    return word == name or is_cut_name or (id > 0 and word == str(id))


def _sampled(timelines: Iterable[Timeline]) -> list[Timeline]:
    return [timeline for timeline in timelines if timeline.times]


def _cut(timeline: Timeline, start: float, end: float) -> Timeline:
    """Returns a timeline's samples in a range. Running sums begin again at its start."""
    if not timeline.series.keys() >= {INTERVAL, MINOR_SUM, MAJOR_SUM}:
        return replace(timeline, threads=[])
    closes = np.asarray(timeline.times)
    opens = closes - np.asarray(timeline.series[INTERVAL])
    kept = np.flatnonzero((closes > start + 1e-6) & (opens < end - 1e-6))
    times = np.minimum(closes[kept], end)
    series = {}
    for name, column in timeline.series.items():
        values = np.asarray(column)
        if name in SUMS:
            is_known = ~np.isnan(values)
            points = np.append(opens[0], closes[is_known]), np.append(0, values[is_known])
            sums = np.interp(times, *points) - np.interp(start, *points)
            series[name] = to_floats(np.where(is_known[kept], sums, np.nan))
        elif name == INTERVAL:
            series[name] = to_floats(times - np.maximum(opens[kept], start))
        else:
            series[name] = to_floats(values[kept])
    part = replace(timeline, times=to_floats(times), series=series, threads=[])
    if len(kept):
        part.minor_faults = round(series[MINOR_SUM][-1])
        part.major_faults = round(series[MAJOR_SUM][-1])
    return part
