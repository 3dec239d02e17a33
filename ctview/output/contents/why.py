"""Builds the report of `ctview why`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ctview.analysis.annotate.include_lines import saving_text
from ctview.analysis.build.why import HOW_TO_GET, Step, Why
from ctview.model.display import at_least, quantity
from ctview.model.include_graph import DEPENDENCY_FILES
from ctview.model.profile import Profile
from ctview.output.json_fields import cost_fields, number
from ctview.output.report import Heading, Note, Paragraph, Report, Section, Table, more_rows

_NO_GRAPH = (
    "This is partial: without the include graph, only the readings that were sampled or slow are "
    f"known. {HOW_TO_GET}"
)
_NO_GRAPH_OF_MSVC = (
    "This is partial: MSVC's log has only the readings of a header that it timed, and no "
    "#include lines."
)
_ABOUT_SAVINGS = (
    "Each saving is an estimate for deleting that line alone, which may be needed. A line saves "
    "nothing if the header arrives anyway."
)
_UNKNOWN_LINE = " (by -include, or a line that is not known)"


def _no_graph(profile: Profile) -> str:
    return _NO_GRAPH_OF_MSVC if "msvc" in profile.formats else _NO_GRAPH


def why_report(profile: Profile, why: Why, top: int | None) -> Report:
    """Returns all of a header's includers, and the first `top` of its chains and its units."""
    sections, fields = _sections(profile, why, top), partial(_fields, profile, why, top)
    return Report([why.path, *why.summary(profile)], sections, fields, warnings=profile.warnings)


def _sections(profile: Profile, why: Why, top: int | None) -> Iterator[Section]:
    graph, metric = profile.includes, profile.metric or ""
    in_graph = bool(graph and why.path in graph.ids)
    if not in_graph:
        yield Paragraph(_no_graph(profile))

    def table(labels: list[str], rows: list[list[str]], length: int) -> Table:
        return Table(labels, rows, left_out=more_rows(length - len(rows)))

    def count(units: int) -> str:
        """Where lines are missing, more units may reach a line or take a chain."""
        if DEPENDENCY_FILES in profile.formats and units < len(why.units):
            return at_least(f"{units:,}")
        return why.marked(f"{units:,}")

    if why.includers:
        has_savings = any(each.saving is not None for each in why.includers)
        rows = [
            [
                count(units),
                *[saving_text(profile, saving)] * has_savings,
                str(step) + _UNKNOWN_LINE * (in_graph and not step.line),
            ]
            for step, units, saving in why.includers
        ]
        yield Heading("Included by")
        yield Table(["units", *[f"est. {metric} saved"] * has_savings, "line"], rows)
        yield from [Note(_ABOUT_SAVINGS)] * has_savings
    if why.routes:
        yield Heading("Shortest chains from your code" if in_graph else "Chains that were timed")
        rows = [[count(route.units), why.label(route)] for route in why.routes[:top]]
        yield table(["units", "each includes the next"], rows, len(why.routes))
    units = [profile.units[number] for number in why.units[:top]]
    yield Heading("Editing it rebuilds")
    if metric:
        times = (quantity(unit.total.get(metric, float("nan")), "seconds") for unit in units)
        rows = [[time, unit.name or "?"] for time, unit in zip(times, units, strict=True)]
        yield table([metric, "unit"], rows, len(why.units))
    else:
        yield table(["unit"], [[unit.name or "?"] for unit in units], len(why.units))


def _fields(profile: Profile, why: Why, top: int | None) -> dict[str, Any]:
    graph = profile.includes

    def place(step: Step) -> dict[str, Any]:
        spelling = graph.spelling[step.directive] if graph and step.directive is not None else None
        return {"file": step.file, "line": step.line or None, "spelling": spelling or None}

    lacks_lines = why.is_partial or bool(graph and graph.is_partial)
    return {
        "header": why.path,
        "metric": profile.metric,
        "units": len(why.units),
        "rebuild": None if why.rebuild is None else number(why.rebuild),
        "changes": why.changes,
        "includers": [
            place(step) | {"units": units, "saving": None if saving is None else number(saving)}
            for step, units, saving in why.includers
        ],
        "chains": [
            {"steps": list(map(place, steps)), "units": units} for steps, units in why.routes[:top]
        ],
        "read_by": [
            {"name": profile.units[n].name, "total": cost_fields(profile.units[n].total)}
            for n in why.units[:top]
        ],
        "partial": ["units", "rebuild"] * why.is_partial + ["includers", "chains"] * lacks_lines,
        "estimated": ["includers", "chains"] if graph and graph.is_estimated else [],
        "warnings": profile.warnings
        + [_no_graph(profile)] * (not graph or why.path not in graph.ids),
    }
