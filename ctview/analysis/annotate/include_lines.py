"""Puts on each `#include` line of a source file what deleting it would save."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ctview.model.display import at_least, quantity
from ctview.model.profile import Profile
from ctview.source.lookup.finder import Found, SourceFinder

if TYPE_CHECKING:
    from ctview.analysis.build.include_queries import LineSaving

HAS_CHANGED = "has changed since the build: its #include lines are not the same"
_DIRECTIVE = re.compile(r'#.*?(?:include(?:_next)?|import)\s*+(<[^>]*+>|"[^"]*+")?')


def savings_in(
    profile: Profile, path: Path, lines: Sequence[str], finder: SourceFinder
) -> dict[int, LineSaving] | None:
    """Returns the savings by line number, or None if the lines are not those of the build."""
    if not (graph := profile.includes):
        return {}
    from ctview.analysis.build.include_queries import line_savings  # numpy

    for name, file in graph.ids.items():
        found = finder.file(name) if os.path.basename(name) == path.name else None
        if isinstance(found, Found) and found.path == path and not found.is_one_of_several:
            savings = line_savings(profile, file)
            for line, each in savings.items():
                text = "".join(lines[line - 1 : line])
                match = _DIRECTIVE.search(text)
                if not match or match[1] not in (None, graph.spelling[each.directive]):
                    return None
            return savings
    return {}


def seconds_saved(profile: Profile, line: LineSaving, metric: str | None) -> float | None:
    """Returns a line's saving in the metric if that is a time, or else in the default one."""
    if line.entry is None:  # a partial graph may lack the unit in which the line matters
        return None if profile.includes and profile.includes.is_partial else 0.0
    return line.saving.get(metric or "", line.saving.get(profile.metric or ""))


def saving_text(profile: Profile, seconds: float | None) -> str:
    """Formats a saving. It is empty if that is unknown, and marked if it is partial."""
    if seconds is None:
        return ""
    if profile.includes and profile.includes.is_partial:
        return at_least(quantity(seconds, "seconds"))
    return quantity(seconds, "seconds") if seconds else "nothing"
