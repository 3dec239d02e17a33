"""Builds the tables of `ctview why`, which the text report, web page and screen all show."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import nan
from typing import Any

from ctview.analysis.annotate.include_lines import saving_text
from ctview.analysis.build.why import HOW_TO_GET, Step, Why
from ctview.analysis.tables.sheet import Column, Sheet, TextColumn, metric_label
from ctview.model.include_graph import DEPENDENCY_FILES
from ctview.model.profile import Profile
from ctview.output.json_fields import cost_fields, number
from ctview.output.report import Heading, Note, Paragraph, Report, Section, sheet_table

INCLUDERS, CHAINS, REBUILDS = "Included by", "Chains", "Rebuilds"
_NO_GRAPH = (
    "This is partial: other files may also include the header. The profile has no include graph, "
    "so ctview knows only of the inclusions that were sampled, or were slow enough to be timed. "
    f"{HOW_TO_GET}"
)
_NO_GRAPH_OF_MSVC = (
    "This is partial: other files may also include the header. MSVC's log lists only the "
    "inclusions that MSVC timed, and does not give the locations of the #include lines."
)
_ABOUT_SAVINGS = (
    "Each saving is an estimate for deleting only that #include line. The code may still need "
    "it. Deleting it saves nothing if another line also includes the header."
)


def why_report(profile: Profile, why: Why, top: int | None) -> Report:
    """Returns the report of `ctview why`. `top` limits the chains and translation units."""
    sections, fields = _sections(profile, why, top), partial(_fields, profile, why, top)
    return Report([why.path, *why.summary(profile)], sections, fields, warnings=profile.warnings)


def why_sheets(profile: Profile, why: Why) -> dict[str, Sheet]:
    """Returns the three tables of `ctview why` for one header, as a dict from title to table.

    The first lists the `#include` lines that name the header. The second lists the include chains
    that lead to the header. The third lists the translation units that are rebuilt when the header
    changes.
    """
    in_graph, metric = _is_in_graph(profile, why), profile.metric
    steps = [includer.step for includer in why.includers]
    lines = [
        str(step) if step.line or not in_graph else f"{step} (by -include, or an unknown line)"
        for step in steps
    ]
    columns = [_unit_counts(profile, why, [includer.units for includer in why.includers])]
    savings = [includer.saving for includer in why.includers]
    if any(saving is not None for saving in savings):
        values = [nan if saving is None else saving for saving in savings]
        texts = [saving_text(profile, saving) for saving in savings]
        label = f"est. {metric} saved"
        columns.append(TextColumn(label, values, texts.__getitem__, term="est. saved"))
    heading = "shortest chain from your code" if in_graph else "timed include chain"
    counts = _unit_counts(profile, why, [route.units for route in why.routes])
    units, times = [profile.units[index] for index in why.units], []
    names = [unit.name or "?" for unit in units]
    if metric:
        seconds = [unit.total.get(metric, nan) for unit in units]
        times.append(Column(metric_label(metric), "seconds", seconds, profile.total.get(metric)))
    return {
        INCLUDERS: Sheet("#include line", lines, columns, steps),
        CHAINS: Sheet(heading, list(map(why.label, why.routes)), [counts], why.routes),
        REBUILDS: Sheet("translation unit that an edit rebuilds", names, times, why.units),
    }


def _unit_counts(profile: Profile, why: Why, counts: Sequence[int]) -> Column:
    """Returns a table column in which each cell is a number of translation units.

    A number is marked as a lower bound if the true number may be higher.
    """
    lacks_lines = DEPENDENCY_FILES in profile.formats  # so more units may reach a line or chain
    lower_bounds = {
        row
        for row, count in enumerate(counts)
        if why.is_partial or (lacks_lines and count < len(why.units))
    }
    return Column("units", "count", counts, partial=lower_bounds)


def _is_in_graph(profile: Profile, why: Why) -> bool:
    return bool(profile.includes and why.path in profile.includes.ids)


def _no_graph(profile: Profile) -> str:
    return _NO_GRAPH_OF_MSVC if "msvc" in profile.formats else _NO_GRAPH


def _sections(profile: Profile, why: Why, top: int | None) -> Iterator[Section]:
    if not _is_in_graph(profile, why):
        yield Paragraph(_no_graph(profile))
    for title, sheet in why_sheets(profile, why).items():
        if rows := range(len(sheet.names))[: None if title == INCLUDERS else top]:
            yield from (Heading(title), sheet_table(sheet, rows))
        if title == INCLUDERS and len(sheet.columns) > 1:
            yield Note(_ABOUT_SAVINGS)


def _fields(profile: Profile, why: Why, top: int | None) -> dict[str, Any]:
    graph = profile.includes

    def place(step: Step) -> dict[str, Any]:
        spelling = graph.spelling[step.directive] if graph and step.directive is not None else None
        return {"file": step.file, "line": step.line or None, "spelling": spelling or None}

    lower_bounds = ["units", "rebuild"] if why.is_partial else []
    if why.is_partial or (graph and graph.is_partial):
        lower_bounds += ["includers", "chains"]
    notes = [] if _is_in_graph(profile, why) else [_no_graph(profile)]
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
            {"name": profile.units[index].name, "total": cost_fields(profile.units[index].total)}
            for index in why.units[:top]
        ],
        "partial": lower_bounds,
        "estimated": ["includers", "chains"] if graph and graph.is_estimated else [],
        "warnings": profile.warnings + notes,
    }
