"""Annotates the `#include` lines of a source file with the time that deleting each would save."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ctview.analysis.annotate.line_costs import is_in_file
from ctview.model.display import at_least, quantity
from ctview.model.profile import Profile
from ctview.source.lookup.finder import SourceFinder

if TYPE_CHECKING:
    from ctview.analysis.build.include_queries import LineSaving

HAS_CHANGED = "has changed since the build: its #include lines are not the same"
_DIRECTIVE = re.compile(r'#.*?(?:include(?:_next)?|import)\s*+(<[^>]*+>|"[^"]*+")?')


def savings_in(
    profile: Profile, path: Path, lines: Sequence[str], finder: SourceFinder
) -> dict[int, LineSaving] | None:
    """Returns what deleting each `#include` of a source file would save, by line number.

    Returns None if the file's `#include` lines have changed since the build.
    """
    if not (graph := profile.includes):
        return {}
    from ctview.analysis.build.include_queries import line_savings  # numpy

    for name, file in graph.ids.items():
        if os.path.basename(name) == path.name and is_in_file(finder.file(name), path):
            savings = line_savings(profile, file)
            for line, saving in savings.items():
                text = "".join(lines[line - 1 : line])
                match = _DIRECTIVE.search(text)
                if not match or match[1] not in (None, graph.spelling[saving.directive]):
                    return None
            return savings
    return {}


def seconds_saved(profile: Profile, line: LineSaving, metric: str | None) -> float | None:
    """Returns the seconds that deleting an `#include` line would save, or None if unknown.

    Uses `metric` if that metric measures time. Otherwise uses the profile's default metric.
    """
    if line.entry is None:  # a partial graph may lack the unit in which the line matters
        return None if profile.includes and profile.includes.is_partial else 0.0
    return line.saving.get(metric or "", line.saving.get(profile.metric or ""))


def saving_text(profile: Profile, seconds: float | None) -> str:
    """Formats the seconds that deleting an `#include` would save, or "" if that is unknown.

    If the include graph is incomplete, the figure is marked as a lower bound.
    """
    if seconds is None:
        return ""
    if profile.includes and profile.includes.is_partial:
        return at_least(quantity(seconds, "seconds"))
    return quantity(seconds, "seconds") if seconds else "nothing"
