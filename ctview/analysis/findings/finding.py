"""Defines the result that every rule returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One problem in a profile, with its evidence and what to do about it."""

    id: str
    title: str  # one short sentence that stands alone in the summary strip
    evidence: str  # figures from this profile
    advice: str  # the next step, and whether it was measured
    stake: float  # the seconds that it costs, or an estimate; findings are ranked by it
    view: str | None = None  # where its rows are
    entries: tuple[int, ...] = ()
