"""Defines `Finding`: a performance problem that was found in a profile, with advice."""

from dataclasses import dataclass
from typing import NamedTuple

from ctview.analysis.findings.wording import estimated
from ctview.model.display import printable


class Advice(NamedTuple):
    """A suggested command or edit, and a sentence or two on why it helps."""

    action: str
    why: str


class Saving(NamedTuple):
    """The time that following a finding's advice would save."""

    seconds: float
    is_upper_bound: bool = True  # or else it is an estimate
    is_elapsed: bool = False  # if False, it is time summed over jobs or threads
    # (job, seconds); if empty, spread over all compiles
    by_unit: tuple[tuple[int, float], ...] = ()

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
    view: str | None = None  # the table that has `entries`
    entries: tuple[int, ...] = ()
    action: str = ""  # the one command or edit to make, on one line, ready to paste
    saving: Saving | None = None  # None where acting saves no time, or ctview cannot tell

    @property
    def action_label(self) -> str:
        """Returns the label above the suggested action, such as `Next (saves about 2 s):`."""
        return f"Next ({self.saving}):" if self.saving else "Next:"

    def __post_init__(self) -> None:
        # A name from a profile may hold a newline, which would run half of a pasted command.
        object.__setattr__(self, "action", printable(self.action))
