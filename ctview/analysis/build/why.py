"""Explains why a header is in a build: what includes it, how, and what editing it rebuilds."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from ctview.analysis.build import include_queries as queries
from ctview.analysis.build.include_chains import chains
from ctview.analysis.tables.sheet import lacks_units
from ctview.analysis.tables.shorten import STEP_MARK
from ctview.model.costs import positions
from ctview.model.deferred import outline_of
from ctview.model.display import at_least, counted, first_few, quantity, share
from ctview.model.errors import CtviewError
from ctview.model.include_graph import DEPENDENCY_FILES, IncludeGraph
from ctview.model.profile import Profile
from ctview.source.git_changes import DAYS
from ctview.source.system_paths import is_system_path

HOW_TO_GET = (
    "`ctview record -- COMMAND` records the whole include graph of a build. `ctview why HEADER "
    "FOLDER` also works without a recording, on a build folder that has .d files or .ninja_deps."
)
_MOST_CANDIDATES = 8


class Step(NamedTuple):
    """The file and line of an `#include` directive."""

    file: str
    line: int = 0  # 0 where unknown
    directive: int | None = None  # in the graph

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Includer(NamedTuple):
    """An `#include` of the header, with the estimated seconds that deleting the line would save."""

    step: Step
    units: int  # that reach it
    saving: float | None  # None for a library's line, and where it is not known


class Route(NamedTuple):
    """A chain of `#include` lines, outermost first, the last of which includes the header."""

    steps: tuple[Step, ...]
    units: int

    def __str__(self) -> str:
        return STEP_MARK.join(os.path.basename(str(step)) for step in self.steps)


@dataclass(frozen=True)
class Why:
    """How one header gets into a build, and what it costs.

    Times are seconds of the profile's default metric, such as CPU time.
    """

    path: str
    units: list[int]  # those that read it, costliest first
    rebuild: float | None
    changes: int | None
    includers: list[Includer]
    routes: list[Route]
    is_partial: bool  # more translation units may read it than are listed

    def marked(self, figure: str) -> str:
        """Prefixes `figure` with `≥` if unrecorded translation units may also read the header."""
        return at_least(figure) if self.is_partial else figure

    def label(self, route: Route) -> str:
        """Formats an include chain with base names only, ending with the header."""
        return f"{route}{STEP_MARK}{os.path.basename(self.path)}"

    def summary(self, profile: Profile) -> Iterator[str]:
        """Yields the phrases of a one-line summary of the header.

        The phrases give the number of translation units that read the header, the time to rebuild
        those units, and the number of recent commits to the header.
        """
        yield f"read by {self.marked(counted(len(self.units), 'unit'))}"
        if self.rebuild is not None:
            time = self.marked(quantity(self.rebuild, "seconds"))
            part = share(self.rebuild, profile.total.get(profile.metric or ""))
            yield f"{time} {profile.metric} to rebuild" + (part and f" ({part})")
        if self.changes is not None:
            yield f"{counted(self.changes, 'commit')} in {DAYS} days"


def header_named(profile: Profile, name: str) -> str:
    """Finds the header whose path equals or ends with `name`, and returns its full path.

    Raises CtviewError unless exactly one header in the profile matches.
    """
    graph, name = profile.includes, name.strip('<>"')
    paths = {path: graph.files[file] for path, file in graph.ids.items()} if graph else {}
    paths = {profile.entries.name[e]: profile.entries.name[e] for e in _rows(profile)} | paths
    if not paths:
        raise CtviewError(f"this profile names no headers. {HOW_TO_GET}")
    ending = os.path.normpath("/" + name.lstrip("/"))
    matches = {same for path, same in paths.items() if f"/{path}".endswith(ending)}
    if len(matches) != 1 and os.path.isfile(name):
        real = os.path.realpath(name)
        same_file = {same for path, same in paths.items() if os.path.realpath(path) == real}
        matches = same_file or matches
    if name in paths or len(matches) == 1:
        return paths.get(name) or matches.pop()
    if matches:
        raise CtviewError(f"{name} matches several files; give a longer path: {_listed(matches)}")
    close = get_close_matches(os.path.basename(name), set(map(os.path.basename, paths)), 3, 0.7)
    message = f"no translation unit read a file named {name}"
    if not graph or graph.lacks_files:
        message = f"{name} is not in this profile, whose list of headers is incomplete"
    if near := {same for path, same in paths.items() if os.path.basename(path) in close}:
        message += f"; similar names: {_listed(near)}"
    raise CtviewError(message if graph else f"{message}. {HOW_TO_GET}")


def why(profile: Profile, path: str) -> Why:
    """Returns what includes a header, through which chains, and what editing it rebuilds.

    `path` must come from `header_named`. This scans every translation unit.
    """
    graph = profile.includes
    if graph is None or (file := graph.ids.get(path)) is None:
        return _from_timings(profile, path)
    saved = {
        (graph.includer[n], graph.line[n]): profile.entries.costs.total_at(entry)
        for entry, n in graph.line_rows.items()
    }
    nothing = {} if graph.is_partial else {profile.metric or "": 0.0}

    def includer(directive: int, units: int) -> Includer:
        step = step_of(graph, directive)
        saving = saved.get((graph.includer[directive], step.line), nothing)
        is_ranked = step.line and not is_system_path(step.file)
        return Includer(step, units, saving.get(profile.metric or "") if is_ranked else None)

    includers = [includer(directive, units) for directive, units in queries.includers(graph, file)]
    routes = [route_of(graph, way) for way in queries.shortest_chains(graph, file)]
    if DEPENDENCY_FILES in profile.formats:  # there a step without a line is only a placeholder
        includers = [found for found in includers if found.step.line]
        routes = [route for route in routes if all(step.line for step in route.steps)]
    return Why(
        path,
        _costliest_first(profile, queries.units_reading(graph, file)),
        queries.rebuild_time(profile, file),
        graph.changes.get(file),
        includers,
        routes,
        lacks_units(graph, file),
    )


def step_of(graph: IncludeGraph, directive: int) -> Step:
    """Returns the file and line of an `#include` directive in the include graph."""
    return Step(graph.files[graph.includer[directive]], graph.line[directive], directive)


def route_of(graph: IncludeGraph, way: queries.Way) -> Route:
    """Converts a chain of directive ids to the files and lines of those `#include` directives."""
    return Route(tuple(step_of(graph, directive) for directive in way.directives), way.units)


def _from_timings(profile: Profile, path: str) -> Why:
    """Explains why a header is in a build, using the compiler's timings of its includes.

    This is the fallback if the profile has no include graph, or the graph lacks the header. The
    answer is partial: it covers only the inclusions that were sampled or traced.
    """
    entries, shares = profile.entries, outline_of(profile).shares
    rows = {entry for entry in _rows(profile) if entries.name[entry] == path}
    units = _costliest_first(profile, {shares.right[n] for n in positions(shares.left, rows)})
    times = [profile.units[unit].total.get(profile.metric or "") for unit in units]
    found = [chain for row in rows if len(profile.stacks) for chain in chains(profile, row)[0]]
    routes = []
    for steps, count in found:
        names = [entries.name[entry] for entry in steps[:-1]]
        if count > 1 and names[1:]:  # the source is only one of several
            del names[0]
        if names:
            routes.append(Route(tuple(map(Step, names)), count))
    last = Counter[Step]()
    for route in routes:
        last[route.steps[-1]] = min(len(units), last[route.steps[-1]] + route.units)
    includers = [Includer(step, count, None) for step, count in last.most_common()]
    routes.sort(key=lambda route: (-route.units, len(route.steps)))
    return Why(path, units, sum(filter(None, times)) or None, None, includers, routes, True)


def _rows(profile: Profile) -> Sequence[int]:
    return profile.views.get("headers", ())


def _costliest_first(profile: Profile, units: Collection[int]) -> list[int]:
    return sorted(units, key=lambda n: (-profile.units[n].total.get(profile.metric or "", 0), n))


def _listed(paths: Collection[str]) -> str:
    return first_few(sorted(paths), _MOST_CANDIDATES)
