"""What each table is called, and how it is ranked. An unknown view gets plain defaults."""

from collections.abc import Iterable
from typing import NamedTuple


class ViewStyle(NamedTuple):
    title: str
    noun: str  # the heading of the name column
    counts: str = "count"
    by_total: bool = False
    parents: str = "Part of"
    children: str = "Contains"


# The most telling table comes first.
_STYLES = {
    "functions": ViewStyle("Functions", "function", "calls", False, "Callers", "Callees"),
    "passes": ViewStyle("Passes", "pass"),
    "phases": ViewStyle("Phases", "phase"),
    "lines": ViewStyle("Lines", "line"),
    "files": ViewStyle("Files", "file", by_total=True),
    "overlapping": ViewStyle("Overlapping", "timer"),
}


def style_of(view: str) -> ViewStyle:
    return _STYLES.get(view) or ViewStyle(view.capitalize(), "name")


def in_order(views: Iterable[str]) -> list[str]:
    ranks = {view: rank for rank, view in enumerate(_STYLES)}
    return sorted(views, key=lambda view: ranks.get(view, -1))
