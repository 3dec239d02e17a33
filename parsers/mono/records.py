"""Defines what Mono's profilers print about one run."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

Warn = Callable[[int, str], None]

REPORT = "mprof-report"
DECODER = "mprof-decoder"


@dataclass
class Method:
    """A timed method. mprof-decoder gives no self time or calls, mprof-report no percentage."""

    name: str
    total: float
    own: float | None = None
    calls: int | None = None
    percent: float = 0
    callers: Counter[str] = field(default_factory=Counter)  # calls


@dataclass
class Sampled:
    name: str
    hits: int
    percent: float
    library: str | None = None
    callers: Counter[str] = field(default_factory=Counter)  # hits


@dataclass
class Listing:
    format: str
    line: int
    methods: list[Method] = field(default_factory=list)
    total_calls: int | None = None
    sampled: list[Sampled] = field(default_factory=list)
    total_hits: int = 0
    unresolved: float = 0  # the percentage of the hits that has no row
