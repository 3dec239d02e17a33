"""The interfaces through which the TUI reads a profile that is still being recorded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from ctview.model.profile import Profile

if TYPE_CHECKING:
    from ctview.live.build.child import Child


class Feed(Protocol):
    """A source of snapshots of a growing profile. Thread-safe; it samples on its own thread."""

    interval: float  # seconds between samples of the counters; may be changed at any time

    @property
    def status(self) -> str:
        """A few words for the TUI's summary line, such as `watching 4242 make`."""

    @property
    def finished(self) -> bool:
        """Whether there will be no more samples."""

    def wait(self, seconds: float) -> bool:
        """Blocks until the next sample arrives or sampling ends. Returns False on a timeout."""

    @property
    def is_symbolizing(self) -> bool:
        """Whether debug information was still being read when the last snapshot was taken."""

    def snapshot(self, patience: float | None = None) -> Profile:
        """Returns the profile so far. A row has the same id in every snapshot.

        `patience` is the maximum number of seconds to wait for sampled addresses to be resolved to
        functions and lines. Samples that are not resolved by then are left for a later snapshot.
        """

    def stop(self) -> None:
        """Takes a last sample and stops sampling. It may be called more than once."""


@runtime_checkable
class PausingFeed(Feed, Protocol):
    """A source of profile snapshots that can also take samples by briefly stopping the program.

    It does that only once the user allows it.
    """

    @property
    def could_pause(self) -> bool:
        """Whether sampling by pausing the program is possible, and would add information."""

    def allow_pauses(self) -> None:
        """Starts sampling by pausing the program. Call it only with the user's consent."""


@runtime_checkable
class BuildFeed(Feed, Protocol):
    """A source of profile snapshots for a command that ctview started, with its output."""

    child: Child

    @property
    def output(self) -> Sequence[str]:
        """What the command has printed so far."""

    def interrupt(self) -> None:
        """Interrupts the command, as Ctrl-C would."""
