"""Decides which metrics to keep when a table or heading is too narrow for all of them."""

from enum import IntEnum

from ctview.model.faults import MAJOR_FAULTS, MINOR_FAULTS, faults_matter
from ctview.model.profile import Profile

# These are large in a healthy program too, such as one with an idle thread pool.
BACKGROUND_METRICS = ("blocked", "runnable", "stalled", "waiting", "resident", "resident_growth")
_PURPOSE = {"threads": ("cpu", "blocked", "runnable"), "waits": ("blocked", "runnable")}


class Priority(IntEnum):
    """How readily a column is dropped on a narrow screen. Higher values are dropped first."""

    ESSENTIAL = 0  # never dropped
    IMPORTANT = 1  # it matters more than the bar
    NORMAL = 2
    BACKGROUND = 3  # from here on, plain text drops it too
    NEGLIGIBLE = 4


def priority_of(profile: Profile, metric: str, view: str = "") -> Priority:
    """Returns how important it is to keep a secondary metric's column on a narrow screen."""
    if metric in (MINOR_FAULTS, MAJOR_FAULTS):
        if not faults_matter(profile.total, metric):
            return Priority.NORMAL if view == "files" else Priority.NEGLIGIBLE
        return Priority.ESSENTIAL if metric == MAJOR_FAULTS else Priority.NORMAL
    if metric in _PURPOSE.get(view, ()):
        return Priority.IMPORTANT
    if metric in BACKGROUND_METRICS:
        return Priority.BACKGROUND if profile.total.get(metric) else Priority.NEGLIGIBLE
    return Priority.NORMAL
