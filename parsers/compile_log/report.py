"""Defines one compiler process's time report, before it is matched with a source file."""

from dataclasses import dataclass, field

EXTRA_CHECKS = (
    "this GCC ran with extra checks (-fchecking or a development build): times are inflated"
)


@dataclass
class Timers:
    """Rows that do not nest: a name, and a value in each column. NaN is unknown."""

    names: list[str] = field(default_factory=list)
    columns: dict[str, list[float]] = field(default_factory=dict)


@dataclass
class Report:
    format: str
    first_line: int
    last_line: int
    total: dict[str, float]
    views: dict[str, Timers]  # `phases`, `passes`, `overlapping`
    # (name in `passes`, name in `overlapping`, cost of the second within the first)
    breakdowns: list[tuple[str, str, dict[str, float]]] = field(default_factory=list)
    notes: dict[tuple[str, str], str] = field(default_factory=dict)  # by (view, name)
    facts: dict[str, str] = field(default_factory=dict)
    torn: bool = False  # it ends a job, but its numbers cannot be trusted and are left out
    source: str | None = None  # the file compiled, where the report itself says
    carried: tuple[int, ...] = ()  # the state that its reader takes on to the next report
