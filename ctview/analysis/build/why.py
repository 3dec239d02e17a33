"""Says why a header is in a build: who includes it, by which chains, and what it rebuilds."""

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
from ctview.model.display import at_least, counted, quantity, share
from ctview.model.errors import CtviewError
from ctview.model.include_graph import DEPENDENCY_FILES, IncludeGraph
from ctview.model.profile import Profile
from ctview.source.git_changes import DAYS
from ctview.source.system_paths import is_system_path

HOW_TO_GET = (
    "`ctview record -- COMMAND` gets the whole include graph. `ctview why HEADER FOLDER` also "
    "reads a built folder that has .d files or .ninja_deps."
)
_MOST_CANDIDATES = 8


class Step(NamedTuple):
    """A place that includes a header."""

    file: str
    line: int = 0  # 0 where unknown
    directive: int | None = None  # in the graph

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Includer(NamedTuple):
    """A place that names the header, and the estimated seconds that deleting it would save."""

    step: Step
    units: int  # that reach it
    saving: float | None  # None for a library's line, and where it is not known


class Route(NamedTuple):
    """A chain of places, outermost first, whose last includes the header."""

    steps: tuple[Step, ...]
    units: int

    def __str__(self) -> str:
        return STEP_MARK.join(os.path.basename(str(step)) for step in self.steps)


@dataclass(frozen=True)
class Why:
    """All that a profile knows of how one header is read. Seconds are in the default metric."""

    path: str
    units: list[int]  # those that read it, costliest first
    rebuild: float | None
    changes: int | None
    includers: list[Includer]
    routes: list[Route]
    is_partial: bool  # more units may read it

    def marked(self, figure: str) -> str:
        """Marks a figure as a lower bound, if it is one."""
        return at_least(figure) if self.is_partial else figure

    def label(self, route: Route) -> str:
        """Returns a chain in few words, with the header at its end."""
        return f"{route}{STEP_MARK}{os.path.basename(self.path)}"

    def summary(self, profile: Profile) -> Iterator[str]:
        """Yields the main figures as phrases."""
        yield f"read by {self.marked(counted(len(self.units), 'unit'))}"
        if self.rebuild is not None:
            time = self.marked(quantity(self.rebuild, "seconds"))
            part = share(self.rebuild, profile.total.get(profile.metric or ""))
            yield f"{time} {profile.metric} to rebuild" + (part and f" ({part})")
        if self.changes is not None:
            yield f"{counted(self.changes, 'commit')} in {DAYS} days"


def header_named(profile: Profile, name: str) -> str:
    """Returns the one path of the profile that is `name` or ends in it, or raises an error."""
    graph, name = profile.includes, name.strip('<>"')
    paths = {path: graph.files[file] for path, file in graph.ids.items()} if graph else {}
    paths = {profile.entries.name[e]: profile.entries.name[e] for e in _rows(profile)} | paths
    if not paths:
        raise CtviewError(f"this profile names no headers. {HOW_TO_GET}")
    ending = os.path.normpath("/" + name.lstrip("/"))
    found = {same for path, same in paths.items() if f"/{path}".endswith(ending)}
    if len(found) != 1 and os.path.isfile(name):
        found = {
            s for p, s in paths.items() if os.path.realpath(p) == os.path.realpath(name)
        } or found
    if name in paths or len(found) == 1:
        return paths.get(name) or found.pop()
    if found:
        raise CtviewError(f"{name} fits several files; give more of its path: {_listed(found)}")
    close = get_close_matches(os.path.basename(name), set(map(os.path.basename, paths)), 3, 0.7)
    message = f"no unit read a file named {name}"
    if not graph or graph.lacks_files:
        message = f"{name} is not in this profile, whose list of headers is partial"
    if near := {same for path, same in paths.items() if os.path.basename(path) in close}:
        message += f"; the nearest: {_listed(near)}"
    raise CtviewError(message if graph else f"{message}. {HOW_TO_GET}")


def why(profile: Profile, path: str) -> Why:
    """Returns what is known of a path that `header_named` gave. It reads every unit."""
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

    includers = [includer(*each) for each in queries.includers(graph, file)]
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
    """Returns the place of a directive."""
    return Step(graph.files[graph.includer[directive]], graph.line[directive], directive)


def route_of(graph: IncludeGraph, way: queries.Way) -> Route:
    """Returns the places of a chain of directives."""
    return Route(tuple(step_of(graph, each) for each in way.directives), way.units)


def _from_timings(profile: Profile, path: str) -> Why:
    """Returns the part that the sampled or slow readings of a header show."""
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
        routes += [Route(tuple(map(Step, names)), count)] if names else []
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
    more = len(paths) - _MOST_CANDIDATES
    return ", ".join(sorted(paths)[:_MOST_CANDIDATES]) + f" and {more:,} more" * (more > 0)
