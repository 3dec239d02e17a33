"""Parses the text of `ClangBuildAnalyzer --analyze`: a build's totals, and its costliest rows."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field

from ctview.model.builder import ProfileBuilder
from ctview.model.facts import COMPILER, PARTIAL_ROWS, PARTIAL_VIEWS, WHOLE_BUILD
from ctview.model.profile import NOTE, Profile
from ctview.parsers.cmake_names import is_source, split_at_target
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import DistinctEntries
from ctview.parsers.text_helpers import opening_parenthesis
from ctview.parsers.time_trace.names import normal_path

# A list of files maps to the metric that it gives. Any other list maps to its view.
_LISTS = {
    "Files that took longest to parse": "frontend",
    "Files that took longest to codegen": "backend",
    "Templates that took longest to instantiate": "instantiations",
    "Template sets that took longest to instantiate": "templates",
    "Functions that took longest to compile": "functions",
    "Function sets that took longest to compile": "function_sets",
    "Expensive headers": "headers",
}
_PHASES = {"frontend": "Front end", "backend": "Back end"}
_HEADING = re.compile(rf"[*#\\ ]*+({'|'.join(_LISTS)})[^:]{{0,40}}+(?::\**+)?")
_PHASE = re.compile(r"[^:]{0,40}\((frontend|backend)\): *+([0-9][0-9,.]{0,16}[.,][0-9]) s")
_ROW = re.compile(r"([0-9][0-9,.]{0,14}) ms: (.+)")
_TIMES = re.compile(r" \((included )?([0-9]{1,12}) times, avg [0-9]++ ms\)(?:, included via:)?$")
_CHAIN = re.compile(r"[0-9]++x: .+|\S.* \([0-9]++ ms\)")
_OUTPUT_ENDING = re.compile(r"\.(?:o|obj|json)$")
_ROUNDING = 0.05  # seconds, of each of the two totals
_CHAINS_IN_NOTE = 6


@dataclass
class _Row:
    name: str
    seconds: float
    count: int | None = None
    chains: list[str] = field(default_factory=list)


@dataclass
class _Analysis:
    phases: dict[str, float] = field(default_factory=dict)
    lists: dict[str, list[_Row]] = field(default_factory=dict)


def parse(source: Input) -> Profile:
    analyses = [report for report in _read(source) if report.phases or any(report.lists.values())]
    return _profile_of(source.one_of(analyses)) if analyses else Profile()


def _read(source: Input) -> list[_Analysis]:
    """Parses all the ClangBuildAnalyzer reports in the text.

    When a section appears for the second time, it is taken as the start of the next report.
    """
    analyses = [_Analysis()]
    kind: str | None = None
    headers: set[str] = set()
    for _, line in source.lines():
        text, analysis = " ".join(line.split()), analyses[-1]
        if phase := _PHASE.fullmatch(text):
            if phase[1] in analysis.phases:
                analyses.append(_Analysis())
            analyses[-1].phases[phase[1]] = _digits(phase[2]) / 10
            kind = None
        elif heading := _HEADING.fullmatch(text):
            kind = _LISTS[heading[1]]
            if analysis.lists.get(kind):
                analyses.append(_Analysis())
        elif match := _ROW.fullmatch(text):
            row = _Row(match[2], _digits(match[1]) / 1000)
            if times := _TIMES.search(row.name):
                row.name, row.count = row.name[: times.start()], int(times[2])
            if times and times[1]:  # such a row needs no heading
                kind = "headers"
                if kind in analysis.lists and row.name in headers:
                    analyses.append(_Analysis())
                if kind not in analyses[-1].lists:
                    headers.clear()
                headers.add(row.name)
            if kind and _belongs(row, kind, is_header=bool(times and times[1])):
                analyses[-1].lists.setdefault(kind, []).append(row)
        elif kind == "headers" and _CHAIN.fullmatch(text) and kind in analysis.lists:
            analysis.lists[kind][-1].chains.append(text)
    return analyses


def _digits(number: str) -> int:
    return int(number.replace(",", "").replace(".", ""))


def _belongs(row: _Row, kind: str, *, is_header: bool) -> bool:
    """Returns whether a ClangBuildAnalyzer row looks like the rows of the report section `kind`.

    A pasted excerpt may lack the next section's heading, so the heading above a row does not prove
    which section the row is from.
    """
    if kind == "headers":
        return is_header
    if kind in _PHASES:
        return row.count is None and not row.name.endswith(")")
    if kind == "functions":
        return row.count is None and row.name.endswith(")")
    return row.count is not None and not (kind == "instantiations" and "<$>" in row.name)


def _profile_of(analysis: _Analysis) -> Profile:
    builder = ProfileBuilder("clang-build-analyzer")
    for metric in _PHASES:
        builder.declare(metric, "seconds")
    total = dict(analysis.phases)
    if len(total) == len(_PHASES):
        total = {"wall": sum(total.values()), **total}
    else:
        builder.warn(f"{NOTE}the report has no time summary, so there are no percentages.")
    partial = [kind for kind in analysis.lists if kind not in _PHASES]
    facts = {COMPILER: "clang", WHOLE_BUILD: "yes"}
    if analysis.lists.keys() & _PHASES and not _lists_all_files(analysis):
        partial.append("files")
        facts[PARTIAL_ROWS] = "files"
    facts[PARTIAL_VIEWS] = " ".join(partial)
    unit = builder.add_unit(None, total, facts=facts)
    for metric, seconds in analysis.phases.items():
        costs = {"wall": seconds}
        builder.add(builder.entry("phases", _PHASES[metric]), unit, own=costs, total=costs)
    _add_files(builder, unit, analysis)
    for view, rows in analysis.lists.items():
        if view not in _PHASES:
            _add_list(builder, unit, view, rows)
    return builder.build()


def _lists_all_files(analysis: _Analysis) -> bool:
    """Returns whether a ClangBuildAnalyzer report lists every compiled file.

    The report lists only the slowest files. The list counts as complete if the files' times add up
    to the build's totals, as happens in a very small build.
    """
    for metric in _PHASES:
        listed = sum(row.seconds for row in analysis.lists.get(metric, ()))
        if metric not in analysis.phases or listed < analysis.phases[metric] - _ROUNDING:
            return False
    return True


def _add_files(builder: ProfileBuilder, unit: int, analysis: _Analysis) -> None:
    """Adds a row for each compiled file that a ClangBuildAnalyzer report lists.

    Clang traces its front end as two separate intervals, so the report may list a file twice. The
    times are added up.
    """
    files: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for metric in _PHASES:
        for row in analysis.lists.get(metric, ()):
            for counted_in in ("wall", metric):
                files[normal_path(row.name)][counted_in] += row.seconds
    for output, costs in files.items():
        stem = _OUTPUT_ENDING.sub("", output)
        parts = split_at_target(stem)
        source = parts[1] if parts else stem
        entry = builder.entry("files", output, file=source if is_source(source) else None)
        builder.add(entry, unit, own=costs, total=costs)


def _add_list(builder: ProfileBuilder, unit: int, view: str, rows: list[_Row]) -> None:
    entries = DistinctEntries(builder, view)  # truncated names may be equal
    for row in rows:
        name, file, note = row.name.replace("<$>", ""), None, ""
        if view == "headers":
            name = file = normal_path(name)
            if row.chains:
                note = f"Included via: {'; '.join(row.chains[:_CHAINS_IN_NOTE])}."
        elif view == "functions":
            name, compiled_in = _split_source(name)
            note = f"Compiled in {compiled_in}." if compiled_in else ""
        entry = entries.add(name, file)
        costs = {"wall": row.seconds}
        is_flat = view in ("functions", "function_sets")  # other times include nested work
        builder.add(entry, unit, own=costs if is_flat else {}, total=costs, count=row.count)
        if note:
            builder.note(entry, note)


def _split_source(text: str) -> tuple[str, str]:
    """Splits a row such as `f(int) (a.cpp)` into the function and its source file.

    The path may contain parentheses, and a truncated name may leave some open.
    """
    start = opening_parenthesis(text, len(text) - 1)
    if start > 0 and text[start - 1] == " ":
        return text[: start - 1], text[start + 1 : -1]
    return text, ""
