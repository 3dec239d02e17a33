"""Says in words what deleting one `#include` line would do."""

from __future__ import annotations

import os

from ctview.analysis.annotate.include_lines import saving_text, seconds_saved
from ctview.analysis.build.include_queries import brought_in, line_savings, other_way
from ctview.analysis.build.why import route_of
from ctview.model.display import counted
from ctview.model.profile import Profile


def line_verdict(profile: Profile, file: int, line: int, metric: str | None) -> str:
    """Returns the saving and the other way in. It is empty unless the line is a ranked `#include`.

    It reads every unit.
    """
    graph, saving = profile.includes, line_savings(profile, file).get(line)
    if graph is None or saving is None:
        return ""
    header = os.path.basename(graph.files[graph.header[saving.directive]])
    way = other_way(graph, saving.directive)
    anyway = f"{header} arrives anyway, by {route_of(graph, way)}." if way else ""
    scanned = " The lines were scanned from source." * graph.is_estimated
    if saving.entry is None and graph.is_partial:
        return f"The graph is partial, so its saving is unknown. {anyway}".strip()
    if saving.entry is None:
        return f"Deleting it saves nothing: {anyway or f'{header} is open already.'}{scanned}"
    files = len({each for lost in brought_in(graph, saving.directive).values() for each in lost})
    seconds = seconds_saved(profile, saving, metric)
    time = f"an estimated {saving_text(profile, seconds)}" if seconds else "too little to measure"
    return (
        f"Deleting it saves {time}: {counted(saving.units, 'unit')} would lose "
        f"{'up to ' * (saving.units > 1 < files)}{counted(files, 'header')}. "
        f"It may be needed; `ctview tune` finds out.{anyway and f' Elsewhere {anyway}'}{scanned}"
    )
