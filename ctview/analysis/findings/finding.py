"""What a rule concludes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    id: str
    title: str  # one short sentence that stands alone in the summary strip
    evidence: str  # figures from this profile
    advice: str  # the next step, and whether it was measured
    stake: float  # the seconds that it costs, or an estimate; findings are ranked by it
    view: str | None = None  # where its rows are
    entries: tuple[int, ...] = ()
