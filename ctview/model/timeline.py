"""A process's counters over time."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import nan

from ctview.model.costs import Floats, Values, floats, known, unknowns

MINOR_RATE = "minor_faults_per_s"
MAJOR_RATE = "major_faults_per_s"
RSS = "rss"
VIRTUAL = "virtual"
CPU = "cpu_percent"


@dataclass
class Timeline:
    """A sample covers the interval that ends at its time, in seconds since watching began."""

    pid: int
    command: str
    minor_faults: float | None = None
    major_faults: float | None = None
    times: Floats = field(default_factory=floats)
    series: dict[str, Floats] = field(default_factory=dict)

    def append(self, time: float, values: Values) -> None:
        for name in values:
            if name not in self.series:
                self.series[name] = unknowns(len(self.times))
        for name, column in self.series.items():
            column.append(values.get(name, nan))
        self.times.append(time)

    def values_at(self, index: int) -> dict[str, float]:
        return {name: column[index] for name, column in self.series.items() if known(column[index])}

    def peak(self, name: str) -> float | None:
        return max(filter(known, self.series.get(name, ())), default=None)
