"""Defines the parts of a gprof report as it is printed. Times are in the unit of their table."""

from collections.abc import Callable
from dataclasses import dataclass, field

Warn = Callable[[int, str], None]

ROUNDING = 0.005  # times have two decimals


@dataclass(frozen=True)
class Symbol:
    """A parsed `name (file:line @ address) <cycle n> [index]`. Only the name is required."""

    name: str
    file: str | None = None
    line: int | None = None
    address: int | None = None
    cycle: int | None = None
    index: int | None = None
    hidden: bool = False  # `(index)`: gprof was told to print no graph entry for it
    whole_cycle: bool = False


@dataclass(frozen=True)
class FlatRow:
    symbol: Symbol
    percent: float
    cumulative: float
    own: float
    calls: int | None
    own_per_call: float
    total_per_call: float


@dataclass(frozen=True)
class Arc:
    """A line above or below a primary line. Recursive calls have no times."""

    symbol: Symbol
    calls: int
    callee_calls: int | None
    own: float | None
    children: float


@dataclass
class GraphEntry:
    symbol: Symbol
    percent: float
    own: float
    children: float
    calls: int | None
    recursive_calls: int | None
    spontaneous: bool = False
    callers: list[Arc] = field(default_factory=list)
    callees: list[Arc] = field(default_factory=list)


@dataclass
class Heading:
    """What the lines above a table say about it."""

    line: int = 0  # of the table's first row
    seen: bool = False
    opens_report: bool = False
    metric: str | None = None
    scale: float = 1
    per_call_unit: str | None = None
    total: float | None = None


@dataclass
class Report:
    flat: list[FlatRow] = field(default_factory=list)
    flat_heading: Heading = field(default_factory=Heading)
    graph: list[GraphEntry] = field(default_factory=list)
    graph_heading: Heading = field(default_factory=Heading)

    @property
    def line(self) -> int:
        return self.flat_heading.line or self.graph_heading.line

    @property
    def metric(self) -> str:
        return self.flat_heading.metric or self.graph_heading.metric or "cpu"
