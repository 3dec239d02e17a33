"""Saves the course of a search, so that the same command can go on after an interruption.

Nothing can tell whether the test, or a file that it reads, has changed since. So the saved verdicts
only steer the search towards a suspect, which new runs of the test must then confirm.
"""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from ctview.model.saving import write_atomically


class Progress:
    """The number of runs of the test, and whether each mix of flags failed."""

    def __init__(self, folder: Path) -> None:
        self.steps = 0
        self.earlier: dict[str, bool] = {}  # of an interrupted search, by the key of the mix
        self._current: dict[str, bool] = {}
        self._path = folder / "progress.json"
        self._ends: list[str] = []

    @property
    def is_saved(self) -> bool:
        """Whether there is a search to resume."""
        return self._path.exists()

    def begin(self, ends: list[str]) -> int:
        """Takes up a saved search whose ends had these objects, and returns its number of steps."""
        self._ends, steps = ends, 0
        with suppress(OSError, ValueError, TypeError, KeyError):
            saved = json.loads(self._path.read_bytes())
            if saved["ends"] == ends:
                self.earlier, steps = dict(saved["verdicts"]), int(saved["steps"])
        self.steps += steps
        self._save()
        return steps

    def count_step(self) -> None:
        """Counts a run of the test."""
        self.steps += 1
        self._save()

    def record(self, mix_key: str, fails: bool) -> None:
        """Saves the verdict on a mix."""
        self._current[mix_key] = fails
        self._save()

    def discard_verdicts(self) -> None:
        """Forgets the verdicts, which have led to a wrong suspect."""
        self.earlier, self._current = {}, {}
        self._save()

    def _save(self) -> None:
        if self._ends:
            verdicts = self.earlier | self._current
            saved = {"ends": self._ends, "steps": self.steps, "verdicts": verdicts}
            write_atomically(self._path, [json.dumps(saved).encode()], durable=False)
