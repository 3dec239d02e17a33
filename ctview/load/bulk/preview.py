"""Sums the costliest files and headers of a build that is still loading."""

from collections import Counter
from collections.abc import Iterable
from time import monotonic

from ctview.load.progress import Progress
from ctview.model.profile import Profile

_VIEWS = ("files", "headers")
_MOST_ROWS = 40
_PERIOD = 0.25  # seconds


class Preview:
    """Sums the compile time of each source file and header while a build's reports are loading.

    The costliest files so far are stored in `progress.first_rows`. The screen shows them until the
    load ends.
    """

    def __init__(self, progress: Progress) -> None:
        self._progress, self._due = progress, 0.0
        self._seconds = {view: Counter[str]() for view in _VIEWS}

    def add(self, profiles: Iterable[Profile]) -> None:
        for profile in profiles:
            names, totals = profile.entries.name, profile.entries.costs.total.get("wall")
            # A ninja log's jobs would count each traced compile twice.
            if totals and profile.metrics["wall"] == "seconds" and len(profile.views) > 1:
                for view, seconds in self._seconds.items():
                    for entry in profile.views.get(view, ()):
                        if totals[entry] > 0:
                            seconds[names[entry]] += totals[entry]  # type: ignore[assignment]
        if monotonic() >= self._due and any(self._seconds.values()):
            self._due = monotonic() + _PERIOD
            self._progress.first_rows = {
                view: times.most_common(_MOST_ROWS)
                for view, times in self._seconds.items()
                if times
            }
