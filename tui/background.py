"""Runs slow work off the UI thread."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from time import monotonic
from typing import Any, TypeVar

_Result = TypeVar("_Result")


@dataclass
class _Job:
    work: Callable[[], Any]
    done: Callable[[Any], None]
    asked_at: float
    urgent: bool
    wanted: bool = True


class Background:
    """Runs jobs in background threads, at most one job of each kind at a time.

    A new job replaces the previous job of the same kind, and the previous job's result is
    discarded. This class uses daemon threads instead of Textual's workers, which would delay exit.
    """

    def __init__(self, wake_ui: Callable[[], object]) -> None:
        self._wake_ui = wake_ui
        self._outcomes: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._running: dict[str, _Job] = {}
        self._waiting: dict[str, _Job] = {}

    @property
    def idle(self) -> bool:
        # a "live" job is always waiting for a sample
        return not self._running.keys() - {"live"}

    def is_urgent(self, kind: str) -> bool:
        job = self._waiting.get(kind) or self._running.get(kind)
        return job is not None and job.urgent and job.wanted

    def urgent_for(self) -> float | None:
        """Returns the age in seconds of the oldest unfinished urgent job, or None if there is none.

        An urgent job is one whose result the user is waiting for, such as sorting a table.
        """
        jobs = [*self._running.values(), *self._waiting.values()]
        times = [job.asked_at for job in jobs if job.urgent and job.wanted]
        return monotonic() - min(times) if times else None

    def busy_for(self) -> float | None:
        """Returns how many seconds the user has been waiting for a background job.

        This is the age of the oldest urgent job. If no job is urgent, it is the age of the running
        job that updates the detail pane. Returns None if neither job exists.
        """
        pane = self._running.get("pane")
        return self.urgent_for() or (pane and monotonic() - pane.asked_at) or None

    def run(
        self,
        kind: str,
        work: Callable[[], _Result],
        done: Callable[[_Result], None],
        *,
        urgent: bool = True,
    ) -> None:
        self.drop(kind)
        self._waiting[kind] = _Job(work, done, monotonic(), urgent)
        self._start(kind)

    def collect(self, patience: float = 0) -> bool:
        """Runs the callbacks of finished jobs, and returns whether there were any.

        Waits up to `patience` seconds for jobs that are still running.
        """
        deadline, any_came = monotonic() + patience, False
        with suppress(Empty):
            while self._running:
                self._outcomes.get(timeout=0 if self.idle else max(0, deadline - monotonic()))()
                any_came = True
        return any_came

    def drop(self, kind: str) -> None:
        self._waiting.pop(kind, None)
        if kind in self._running:
            self._running[kind].wanted = False

    def _start(self, kind: str) -> None:
        if kind in self._waiting and kind not in self._running:
            job = self._running[kind] = self._waiting.pop(kind)
            Thread(target=self._work, args=(kind, job), name=kind, daemon=True).start()

    def _work(self, kind: str, job: _Job) -> None:
        try:
            outcome = partial(self._finish, kind, job.work())
        except Exception as error:
            outcome = partial(_raise, error)
        self._outcomes.put(outcome)
        self._wake_ui()

    def _finish(self, kind: str, result: Any) -> None:
        job = self._running.pop(kind)
        self._start(kind)
        if job.wanted:
            job.done(result)


def _raise(error: Exception) -> None:
    raise error
