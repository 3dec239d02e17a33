"""Defines `Profile`, the type that every input is converted to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from ctview.model.activity import Activity
from ctview.model.costs import Costs, Ints, Links, ints, is_peak
from ctview.model.facts import PARTIAL, PARTIAL_ROWS, PARTIAL_VIEWS
from ctview.model.faults import MAJOR_FAULTS, MINOR_FAULTS, costlier_faults
from ctview.model.fingerprint import Fingerprint
from ctview.model.include_graph import IncludeGraph
from ctview.model.program import Program
from ctview.model.remark import Remark
from ctview.model.stacks import Stacks
from ctview.model.timeline import Timeline

if TYPE_CHECKING:
    from ctview.model.stack_sums import Forest

UNACCOUNTED = "(unaccounted)"
# The views whose rows are named for a template or a function.
NAMED_CODE = ("templates", "instantiations", "constexpr", "functions")
NOTE = "Note: "  # starts a warning that only says how to read the figures
_PREFERRED_METRICS = ("wall", "cpu", "user", "cycles", "samples")
_BATCH = 8192  # names


def names_at(names: Sequence[str], rows: Sequence[int]) -> Iterator[str]:
    """Yields the names of some rows. Names that are stored on disk are read in batches."""
    if take := getattr(names, "take", None):
        starts = range(0, len(rows), _BATCH)
        return chain.from_iterable(take(rows[start : start + _BATCH]) for start in starts)
    return map(names.__getitem__, rows)


@dataclass
class Unit:
    """One compilation or process."""

    name: str | None
    total: dict[str, float]
    row: int | None = None  # its entry in the view `files`
    candidates: list[str] = field(default_factory=list)  # what it may be, if the name is unknown
    facts: dict[str, str] = field(default_factory=dict)  # what else the report says about it
    start: float | None = None  # seconds on the clock of its build
    end: float | None = None
    fingerprint: Fingerprint | None = None  # of a recorded compile

    @property
    def duration(self) -> float:
        """Returns how many seconds the compilation or process ran.

        Returns 0 if the start or the end is unknown.
        """
        return 0.0 if self.start is None or self.end is None else self.end - self.start

    @property
    def partial(self) -> list[str]:
        """Returns the metrics whose total for this compilation or process is only a lower bound."""
        return self.facts.get(PARTIAL, "").split()


@dataclass
class Entries:
    """The rows of all tables, such as functions or headers, in columns. A row's id is its index."""

    view: list[str] = field(default_factory=list)
    name: list[str] = field(default_factory=list)
    file: list[str | None] = field(default_factory=list)
    line: Ints = field(default_factory=ints)  # 0 where unknown
    copy: Ints = field(default_factory=ints)  # tells apart things that share a name
    costs: Costs = field(default_factory=Costs)
    notes: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.name)

    def append(self, view: str, name: str, file: str | None, line: int = 0) -> int:
        """Adds a row and returns its id. The caller adds its costs."""
        self.view.append(view)
        self.name.append(name)
        self.file.append(file)
        self.line.append(line)
        self.copy.append(0)
        return len(self) - 1

    def names_of(self, entries: Sequence[int]) -> list[str]:
        """Returns the names of many entries, which is quicker than reading them one by one."""
        return list(names_at(self.name, entries))

    def copied(self) -> Entries:
        columns = self.view[:], self.name.copy(), self.file[:], self.line[:], self.copy[:]
        return Entries(*columns, self.costs, dict(self.notes))


@dataclass
class Profile:
    """All the costs, stacks, timelines and remarks that were read or recorded.

    Once loading has finished, a profile is only read. Merging and filtering return new profiles.
    """

    formats: list[str] = field(default_factory=list)
    metrics: dict[str, str] = field(default_factory=dict)  # name: unit
    units: list[Unit] = field(default_factory=list)
    entries: Entries = field(default_factory=Entries)
    views: dict[str, Ints] = field(default_factory=dict)  # the entries that each table shows
    shares: Links = field(default_factory=Links)  # entry, unit
    edges: Links = field(default_factory=Links)  # parent, child
    stacks: Stacks = field(default_factory=Stacks)
    timelines: list[Timeline] = field(default_factory=list)  # each fault is in one of them
    overall: Timeline | None = None  # all the watched processes together
    remarks: list[Remark] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)  # the files read; sources are sought near them
    first_metric: str | None = None
    elapsed: float | None = None  # seconds from the start of a recording or a build to its end
    exit_status: int | None = None  # of the recorded command
    includes: IncludeGraph | None = None
    programs: list[Program] = field(default_factory=list)
    line_marks: dict[str, bytes] = field(default_factory=dict)  # by source: a byte for each line
    # By the name of a fixed piece of work, the CPU seconds that it took during a recorded build.
    reference_times: dict[str, float] = field(default_factory=dict)
    activity: Activity | None = None  # of a recorded or watched program
    scope: str = ""  # which seconds and threads it covers, if not all

    @cached_property
    def total(self) -> dict[str, float]:
        values: defaultdict[str, list[float]] = defaultdict(list)
        for unit in self.units:
            for metric, value in unit.total.items():
                values[metric].append(value)
        return {
            m: max(values[m]) if is_peak(m) else sum(values[m]) for m in self.metrics if m in values
        }

    @cached_property
    def partial_views(self) -> set[str]:
        """Returns the names of the tables that lack rows.

        A table lacks rows if an input report listed only the costliest ones.
        """
        return self._views_in(PARTIAL_VIEWS)

    @cached_property
    def lower_bound_views(self) -> set[str]:
        """Returns the tables whose figures are lower bounds, because a report omitted
        small parts.
        """
        return self._views_in(PARTIAL_ROWS)

    def _views_in(self, fact: str) -> set[str]:
        return {view for unit in self.units for view in unit.facts.get(fact, "").split()}

    @cached_property
    def forest(self) -> Forest:
        from ctview.model.stack_sums import Forest, view_codes  # numpy

        return Forest(self.stacks, view_codes(self.entries.view))

    @property
    def metric(self) -> str | None:
        """Returns the metric to show by default.

        In a profile of page faults, that is minor or major faults, whichever cost more time.
        """
        preferred = (m for m in (self.first_metric, *_PREFERRED_METRICS) if m in self.metrics)
        metric = next(preferred, next(iter(self.metrics), None))
        return costlier_faults(self.total) if metric == MINOR_FAULTS else metric

    def metric_among(self, present: Iterable[str], wanted: str | None = None) -> str | None:
        """Chooses which of the metrics in `present` to show. Returns None if `present` is empty.

        The order of preference is `wanted`, the profile's default metric, and the first metric in
        `present`. That last choice has one exception. If it is minor faults, and `present` also has
        major faults, the kind of fault that cost more time is chosen.
        """
        present = list(present)
        for metric in (wanted, self.metric):
            if metric in present:
                return metric
        if present[:1] == [MINOR_FAULTS] and MAJOR_FAULTS in present:
            return costlier_faults(self.total)
        return next(iter(present), None)

    @property
    def is_empty(self) -> bool:
        return not (self.units or self.views or self.timelines or self.remarks)
