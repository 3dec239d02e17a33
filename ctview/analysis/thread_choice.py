"""Selects the threads and processes that --thread and --process name, with their samples."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ctview.model.activity import Focus, Thread
from ctview.model.arrays import Nodes, to_floats
from ctview.model.display import first_few
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.slice_sums import Rows
from ctview.model.timeline import INTERVAL, MAJOR_SUM, MINOR_SUM, SUMS, Timeline

_NAME_BYTES = 15  # the kernel cuts longer names
_MOST_LISTED = 12


class ThreadChoice:
    """The threads that the options --thread and --process select, as given in a `Focus`.

    A thread must match both options. An option that was not given matches every thread.
    """

    def __init__(self, threads: Sequence[Thread], focus: Focus) -> None:
        self._threads, self._focus = threads, focus
        self.is_narrow = bool(focus.threads or focus.processes)
        self.labels: list[str] = []
        self.is_chosen = np.ones(len(threads), np.bool_)
        self._narrow("process", focus.processes, [(t.pid, t.process) for t in threads])
        self._narrow("thread", focus.threads, [(t.tid, t.name) for t in threads])

    def includes(self, rows: Rows) -> Nodes:
        """Returns a mask of the `rows` that belong to a selected thread.

        Each row is one thread's cost in one time interval.
        """
        included: Nodes = self.is_chosen[self.owners(rows)]
        return included

    def owners(self, rows: Rows) -> Nodes:
        """Returns, for each of `rows`, the index of its thread in the profile's list of threads.

        Each row is one thread's cost in one time interval. If the list lacks a row's thread, a
        placeholder thread with tid 0 stands in. The placeholder of the row's process is preferred.
        The fallback is the placeholder of the whole profile.
        """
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
        """Returns (the selected processes' timelines, the overall timeline), cut to a time range.

        The second item is None if only some threads are selected, or if the profile has no overall
        timeline. `by_thread` maps each metric to an array with each thread's exact count in the
        range.
        """
        pids = np.array([thread.pid for thread in self._threads])
        tids = np.array([thread.tid for thread in self._threads])

        def cut(timeline: Timeline, members: Nodes) -> Timeline:
            part = _cut(timeline, start, end)
            if timeline.pid and members.any():
                part.minor_faults = float(by_thread["minor_faults"][members].sum())
                part.major_faults = float(by_thread["major_faults"][members].sum())
            return part

        selected = []
        for process in profile.timelines:
            members = self.is_chosen & (pids == process.pid)
            threads = [cut(thread, members & (tids == thread.pid)) for thread in process.threads]
            if self._focus.threads and threads:
                selected += [part for part in threads if part.pid and part.pid in tids[members]]
            elif members.any() or not self.is_narrow:
                selected.append(replace(cut(process, members), threads=_sampled(threads)))
        if self.is_narrow or not profile.overall:
            return _sampled(selected), None
        return _sampled(selected), cut(profile.overall, self.is_chosen)

    def _narrow(self, kind: str, words: Sequence[str], known: list[tuple[int, str]]) -> None:
        if not words:
            return
        matches = np.zeros(len(known), np.bool_)
        labels = []
        for word in words:
            found = self.is_chosen & [_is_named(word, *pair) for pair in known]
            if not found.any():
                raise CtviewError(
                    f"no {kind} matches {word}; the profile has: {self._listed(known)}"
                )
            matches |= found
            name = known[np.flatnonzero(found)[0]][1]
            labels.append(f"{word} {name}" if word.isdecimal() else word)
        self.is_chosen = matches
        self.labels.append(f"{kind} {' and '.join(labels)}")

    def _listed(self, known: list[tuple[int, str]]) -> str:
        chosen = (known[number] for number in np.flatnonzero(self.is_chosen))
        names = list(dict.fromkeys(f"{name} ({id})" for id, name in chosen if id))
        return first_few(names, _MOST_LISTED)

    def _find(self, pids: Nodes, tids: Nodes | int) -> Nodes:
        """Returns the index of the thread with each pid and tid, or -1 if there is none."""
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
    """Returns the part of a timeline in a time range. Cumulative counters restart from zero."""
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
