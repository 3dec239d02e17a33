"""Defines what the screen needs of a profile that is still growing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from ctview.model.profile import Profile

if TYPE_CHECKING:
    from ctview.live.build.child import Child


class Feed(Protocol):
    """Gives snapshots of a growing profile. It samples on its own thread, and any may call it."""

    interval: float  # seconds between samples of the counters; may be changed at any time

    @property
    def status(self) -> str:
        """A few words for the summary strip, such as `watching 4242 make`."""

    @property
    def finished(self) -> bool:
        """Whether there will be no more samples."""

    def wait(self, seconds: float) -> bool:
        """Blocks until the next sample is in or the feed has finished. False on a time-out."""

    @property
    def is_naming(self) -> bool:
        """Whether the last snapshot ran out of patience."""

    def snapshot(self, patience: float | None = None) -> Profile:
        """Returns everything so far. An entry has the same id in every snapshot.

        Samples that get no names within `patience` seconds are left for a later one.
        """

    def stop(self) -> None:
        """Takes a last sample and lets go. It may be called more than once."""


@runtime_checkable
class PausingFeed(Feed, Protocol):
    """A feed that can also sample by briefly stopping the program, once the user allows it."""

    @property
    def could_pause(self) -> bool:
        """Whether `allow_pauses` would add anything."""

    def allow_pauses(self) -> None:
        """Gives the user's consent."""


@runtime_checkable
class BuildFeed(Feed, Protocol):
    """The feed of a command that ctview started."""

    child: Child

    @property
    def output(self) -> Sequence[str]:
        """What the command has printed so far."""

    def interrupt(self) -> None:
        """Does to the command what Ctrl-C would."""
