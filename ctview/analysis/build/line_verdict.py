"""Describes what deleting one `#include` line would save."""

from __future__ import annotations

import os

from ctview.analysis.annotate.include_lines import saving_text, seconds_saved
from ctview.analysis.build.include_queries import brought_in, line_savings, other_way
from ctview.analysis.build.why import route_of
from ctview.model.display import counted
from ctview.model.profile import Profile


def line_verdict(profile: Profile, file: int, line: int, metric: str | None) -> str:
    """Describes in a few sentences what deleting the `#include` at `line` of `file` would save.

    The text also names any other include chain to the same header. Returns "" unless the line is an
    `#include` in the user's code. This is slow, as it scans every translation unit.
    """
    graph, saving = profile.includes, line_savings(profile, file).get(line)
    if graph is None or saving is None:
        return ""
    header = os.path.basename(graph.files[graph.header[saving.directive]])
    way = other_way(graph, saving.directive)
    anyway = f"{header} is also included through {route_of(graph, way)}." if way else ""
    scanned = " The include graph is estimated by scanning sources." if graph.is_estimated else ""
    if saving.entry is None and graph.is_partial:
        return f"The include graph is incomplete, so the saving is unknown. {anyway}".strip()
    if saving.entry is None:
        return f"Deleting it saves nothing: {anyway or f'{header} is already included.'}{scanned}"
    files = len(set().union(*brought_in(graph, saving.directive).values()))
    seconds = seconds_saved(profile, saving, metric)
    time = f"an estimated {saving_text(profile, seconds)}" if seconds else "too little to measure"
    bound = "up to " if saving.units > 1 and files > 1 else ""
    return (
        f"Deleting it saves {time}: {counted(saving.units, 'unit')} would read "
        f"{bound}{counted(files, 'fewer header')}. "
        "The code may need this #include to compile; `ctview tune` checks that."
        f"{anyway and f' Elsewhere {anyway}'}{scanned}"
    )
