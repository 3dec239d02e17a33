"""Defines the result that every rule returns."""

from dataclasses import dataclass
from typing import NamedTuple

from ctview.analysis.findings.wording import estimated
from ctview.model.display import printable


class Advice(NamedTuple):
    """A finding's action, and the sentence or two that go with it."""

    action: str
    why: str


class Saving(NamedTuple):
    """What acting on a finding would take off the run."""

    seconds: float
    is_upper_bound: bool = True  # or else it is an estimate
    is_elapsed: bool = False  # or else it is of the time summed over jobs or threads
    by_unit: tuple[tuple[int, float], ...] = ()  # where it is not spread over all compiles

    def __str__(self) -> str:
        size = f"{'up to' if self.is_upper_bound else 'about'} {estimated(self.seconds)}"
        return f"saves {size} elapsed" if self.is_elapsed else f"saves {size}"


@dataclass(frozen=True)
class Finding:
    """One problem in a profile, with its evidence and what to do about it."""

    id: str
    title: str  # the claim: one short sentence that stands alone
    evidence: str  # figures from this profile
    advice: str  # why the action helps, in a sentence or two
    stake: float  # the seconds that it costs, or an estimate
    view: str | None = None  # where its rows are
    entries: tuple[int, ...] = ()
    action: str = ""  # the one command or edit to make, on one line, ready to paste
    saving: Saving | None = None  # None where acting saves no time, or ctview cannot tell

    @property
    def action_label(self) -> str:
        """Returns the words that stand above the action."""
        return f"Next ({self.saving}):" if self.saving else "Next:"

    def __post_init__(self) -> None:
        # A name from a profile may hold a newline, which would run half of a pasted command.
        object.__setattr__(self, "action", printable(self.action))
