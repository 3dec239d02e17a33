"""A profile that is still growing."""

from typing import Protocol

from ctview.model.profile import Profile


class Feed(Protocol):
    """It samples on a thread of its own, and any thread may call it."""

    interval: float  # seconds between samples of the counters; may be changed at any time

    @property
    def status(self) -> str:
        """A few words for the summary strip, such as `watching 4242 make`."""

    @property
    def finished(self) -> bool:
        """Whether there will be no more samples."""

    def wait(self, seconds: float) -> bool:
        """Blocks until the next sample is in or the feed has finished. False on a time-out."""

    def snapshot(self) -> Profile:
        """Everything so far. An entry has the same id in every snapshot."""

    def stop(self) -> None:
        """Takes a last sample and lets go. It may be called more than once."""
