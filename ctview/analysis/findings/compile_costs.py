"""Looks up how long a compile or a whole build spends on each pass, header and template."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from typing import NamedTuple

from ctview.analysis.glossary.families import family_of
from ctview.model.costs import WORTH_NUMPY, Costs, Links, positions
from ctview.model.deferred import within
from ctview.model.facts import COMMAND, COMPILER, FLAGS, WHOLE_BUILD
from ctview.model.profile import Profile, Unit
from ctview.toolchain.languages import FORTRAN

# User time is preferred: load inflates wall time, and -ftime-report inflates system time.
METRICS = ("cpu", "user", "wall")
_SUMMED_VIEWS = ("passes", "overlapping", "phases", "headers", "templates", "constexpr")
_CODE_VIEWS = ("functions", "lines")  # only their large rows matter
_READ_VIEWS = (*_SUMMED_VIEWS, *_CODE_VIEWS)
_LARGE = 0.02
_MOST_PASSES = 1000  # more than any compiler has, but a plug-in may give any number
# Sought anywhere in a unit's name or command, since a job may be named `a.f90.o`.
_FORTRAN = re.compile(rf"(?:{'|'.join(map(re.escape, FORTRAN))})\b|gfortran|f951", re.IGNORECASE)


class TimedEntry(NamedTuple):
    """A pass, header, template or function, with the seconds that it takes in one compile."""

    time: float
    entry: int
    name: str


def time_of(unit: Unit) -> float:
    """Returns how many seconds a build job took, or 0 if that is unknown.

    CPU time is used if it was measured. The next choices are user time and then wall time.
    """
    return next((unit.total[metric] for metric in METRICS if metric in unit.total), 0.0)


def is_fully_timed(unit: Unit) -> bool:
    """Returns whether a build job's measured time covers the whole job, not just a part of it."""
    return next((metric for metric in METRICS if metric in unit.total), None) not in unit.partial


def is_fortran_unit(unit: Unit) -> bool:
    """Returns whether a job's name or command line shows that it compiles Fortran."""
    return bool(_FORTRAN.search(f"{unit.name} {unit.facts.get(COMMAND)}"))


def sum_of(rows: Sequence[TimedEntry]) -> float:
    return sum(row.time for row in rows)


@dataclass
class CompileTimes:
    """The times of one compile, or of a whole build, by pass, header, template and function."""

    profile: Profile
    unit: Unit
    costs: Costs
    entry_at: Sequence[int]  # for each row of `costs`
    places: Mapping[str, Sequence[int]]  # by view: its rows of `costs`
    number: int = -1  # of the unit; -1 for the sum of all units

    @property
    def is_build(self) -> bool:
        return self.number < 0 or WHOLE_BUILD in self.unit.facts

    @cached_property
    def metric(self) -> str:
        return next(metric for metric in METRICS if metric in self.unit.total)

    @property
    def title_end(self) -> str:
        """Returns the text that ends a finding's title: " (user time)." or just ".".

        The note is added if the finding quotes user time but ctview's tables show another metric by
        default. For example, the tables of a -ftime-report are sorted by wall time.
        """
        return " (user time)." if self.metric == "user" != self.profile.metric else "."

    @property
    def total(self) -> float:
        return self.unit.total[self.metric]

    @property
    def is_gcc(self) -> bool:
        if compiler := self.unit.facts.get(COMPILER):
            return compiler not in ("clang", "lld", "llvm", "opt", "llc", "msvc", "nvcc")
        return not any(name.startswith(("clang", "llvm")) for name in self.profile.formats)

    @property
    def is_msvc(self) -> bool:
        return self.unit.facts.get(COMPILER) == "msvc"

    @property
    def is_nvcc(self) -> bool:
        return self.unit.facts.get(COMPILER) == "nvcc"

    @property
    def is_fortran(self) -> bool:
        return is_fortran_unit(self.unit)

    @property
    def flags(self) -> list[str]:
        """Returns the words of the compile command, or [] if it is unknown.

        For a profile from `ctview record`, only the -O and -g flags are known.
        """
        return (self.unit.facts.get(FLAGS) or self.unit.facts.get(COMMAND, "")).split()

    @property
    def is_time_report(self) -> bool:
        """Returns whether only compiler passes and phases were timed, as by -ftime-report.

        Such an input has no times for individual headers, templates, functions or source lines.
        """
        views = ("headers", "templates", "constexpr", *_CODE_VIEWS)
        return not any(map(self.places.get, views))

    def rows(
        self, view: str, *, inclusive: bool = False, metric: str = "", most: int = 0
    ) -> list[TimedEntry]:
        """Returns the rows of one of this compile's tables with their times, the slowest first.

        `view` names the table, such as "passes" or "headers". Rows with no time are left out. The
        times are self times unless `inclusive` is set. At most `most` rows are returned; 0 means
        all.
        """
        column = (self.costs.total if inclusive else self.costs.own).get(metric or self.metric)
        if column is None:
            return []
        places = [place for place in self.places.get(view, ()) if column[place] > 0]
        names, entry_at = self.profile.entries.name, self.entry_at
        largest = nlargest(most or len(places), places, key=column.__getitem__)
        return [
            TimedEntry(column[place], entry_at[place], names[entry_at[place]]) for place in largest
        ]

    def generated_functions(self, most: int) -> list[TimedEntry]:
        """Returns the functions that take longest to compile, the slowest first.

        `most` limits how many are returned. For MSVC, only the time in the back end counts.
        """
        return self.rows("functions", metric="backend" if self.is_msvc else "", most=most)

    def time_in(self, view: str) -> float:
        column = self.costs.own.get(self.metric)
        times = map(column.__getitem__, self.places.get(view, ())) if column else ()
        return sum(time for time in times if time > 0)

    def passes(self, *families: str) -> list[TimedEntry]:
        return sorted((row for name in families for row in self._families[name]), reverse=True)

    @cached_property
    def _families(self) -> defaultdict[str, list[TimedEntry]]:
        families = defaultdict(list)
        for row in self.rows("passes", most=_MOST_PASSES):
            if not row.name.startswith("("):  # a placeholder, such as (unaccounted)
                families[family_of(row.name)].append(row)
        return families


def compiles_of(profile: Profile, numbers: list[int]) -> list[CompileTimes]:
    """Returns the compile costs of the jobs with the given indexes in `profile.units`."""
    shares, views = within(profile, set(numbers), _READ_VIEWS), profile.entries.view
    places: dict[int, defaultdict[str, list[int]]] = {n: defaultdict(list) for n in numbers}
    if len(profile.shares) >= WORTH_NUMPY and profile.stacks:
        _find_in_bulk(profile, shares, places)
    else:
        for place in positions(shares.right, places.keys()):
            places[shares.right[place]][views[shares.left[place]]].append(place)
    return [
        CompileTimes(profile, profile.units[n], shares.costs, shares.left, places[n], n)
        for n in numbers
    ]


def _find_in_bulk(
    profile: Profile, shares: Links, places: dict[int, defaultdict[str, list[int]]]
) -> None:
    import numpy as np

    is_wanted = np.zeros(len(profile.units), np.bool_)
    is_wanted[list(places)] = True
    wanted = np.flatnonzero(is_wanted[np.asarray(shares.right)])
    view_of = np.full(len(profile.entries), -1, np.int8)
    for code, view in enumerate(_READ_VIEWS):
        view_of[np.asarray(profile.views.get(view, ()), np.intp)] = code
    unit, codes = np.asarray(shares.right)[wanted], view_of[np.asarray(shares.left)[wanted]]
    least = np.array([time_of(job) * _LARGE for job in profile.units])[unit]
    keep = codes < len(_SUMMED_VIEWS)
    for metric in shares.costs.total.keys() & METRICS:
        keep |= np.asarray(shares.costs.total[metric])[wanted] >= least
    for code, view in enumerate(_READ_VIEWS):
        chosen = keep & (codes == code)
        rows, owners = wanted[chosen], unit[chosen]
        for number, by_view in places.items():
            by_view[view] = rows[owners == number].tolist()


def whole_build(profile: Profile, units: list[Unit]) -> CompileTimes | None:
    """Returns the times of all of a build's jobs, summed as if they were one compile.

    This reveals a cost that is small in each file but large in total. Returns None if the jobs have
    no time metric (CPU, user or wall) in common.
    """
    total = {m: profile.total[m] for m in profile.metrics if all(m in u.total for u in units)}
    if total.keys().isdisjoint(METRICS):
        return None
    compiler = max(units, key=time_of).facts.get(COMPILER)
    unit = Unit(None, total, facts={COMPILER: compiler} if compiler else {})
    places = {view: profile.views[view] for view in _SUMMED_VIEWS if view in profile.views}
    return CompileTimes(profile, unit, profile.entries.costs, range(len(profile.entries)), places)
