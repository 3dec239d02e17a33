"""Defines each kind of table, or "view": its title, its ranking and its rows' detail tables."""

from collections.abc import Iterable
from typing import NamedTuple

from ctview.model.activity import THREADS, WAITS
from ctview.model.causes import CAUSES

# Tables that `--view` can name, though they hold no entries.
TIMELINES, REMARKS, JOBS, CHAINS, FINDINGS = "timelines", "remarks", "jobs", "chains", "findings"
SUMMARY = "summary"
CHAINED = ("headers", "templates", "instantiations")  # the views whose rows have chains


class Relation(NamedTuple):
    """Describes a detail table that the user can open from a row, such as a function's Callers.

    `view` is the kind of row that the table lists, such as `functions`. If `upwards` is true, the
    table lists the opened row's nearest ancestors in the stacks. Otherwise it lists the opened
    row's descendants.
    """

    title: str
    view: str
    upwards: bool


class ViewStyle(NamedTuple):
    """How one kind of table is shown: its labels, its ranking and its rows' detail tables."""

    title: str
    noun: str  # the heading of the name column
    counts: str = "count"
    by_total: bool = False
    relations: tuple[Relation, ...] = ()
    is_saving: bool = False  # its totals estimate time that could be saved, and do not add up

    def relation_title(self, view: str, *, upwards: bool) -> str | None:
        return next((r.title for r in self.relations if r[1:] == (view, upwards)), None)


def _up(title: str, view: str) -> Relation:
    return Relation(title, view, upwards=True)


def _down(title: str, view: str) -> Relation:
    return Relation(title, view, upwards=False)


# The most useful table comes first.
STYLES = {
    CAUSES: ViewStyle("Causes", "cause", "jobs", by_total=True),
    "headers": ViewStyle(
        "Headers",
        "header",
        "timed",  # only the slow readings are, so this is not the number of units
        by_total=True,
        relations=(
            _down("Includes", "headers"),
            _up("Included at", "lines"),
            _down("Templates", "templates"),
        ),
    ),
    "includes": ViewStyle("Includes", "#include line", "units", by_total=True, is_saving=True),
    "templates": ViewStyle(
        "Templates",
        "template",
        relations=(
            _down("Instantiations", "instantiations"),
            _up("Triggered by", "templates"),
            _up("Asked for at", "lines"),
            _down("Triggers", "templates"),
        ),
    ),
    "functions": ViewStyle(
        "Functions",
        "function",
        "calls",
        relations=(
            _up("Callers", "functions"),
            _down("Callees", "functions"),
            _down("Passes", "passes"),
            _down("Lines", "lines"),
            _up("Called at", "lines"),
        ),
    ),
    "classes": ViewStyle(
        "Classes",
        "class",
        relations=(_up("Triggered by", "classes"), _down("Triggers", "classes")),
    ),
    "passes": ViewStyle("Passes", "pass", relations=(_up("Functions", "functions"),)),
    "phases": ViewStyle(
        "Phases", "phase", relations=(_down("Passes", "passes"), _down("Templates", "templates"))
    ),
    "lines": ViewStyle(
        "Lines",
        "line",
        relations=(
            _down("Functions", "functions"),
            _down("Headers", "headers"),
            _down("Templates", "templates"),
        ),
    ),
    "files": ViewStyle("Files", "file", by_total=True),
    "instantiations": ViewStyle(
        "Instantiations",
        "instantiation",
        by_total=True,
        relations=(
            _up("Triggered by", "instantiations"),
            _up("Asked for at", "lines"),
            _down("Triggers", "instantiations"),
        ),
    ),
    "function_sets": ViewStyle("Function sets", "function template"),
    "constexpr": ViewStyle(
        "Constexpr",
        "function",
        by_total=True,
        relations=(
            _up("Callers", "constexpr"),
            _down("Callees", "constexpr"),
            _up("Asked for at", "lines"),
        ),
    ),
    THREADS: ViewStyle("Threads", "thread"),
    WAITS: ViewStyle("Waits", "wait", relations=(_up("Functions", "functions"),)),
    "mappings": ViewStyle("Mappings", "mapping"),
    "overlapping": ViewStyle("Overlapping", "timer"),
}


def style_of(view: str) -> ViewStyle:
    """Returns the title, labels and detail tables for a kind of table, such as `functions`.

    An unknown kind, from a parser plug-in, gets a generic style.
    """
    plain = (_up("Part of", view), _down("Contains", view))
    return STYLES.get(view) or ViewStyle(view.capitalize(), "name", relations=plain)


def in_order(views: Iterable[str]) -> list[str]:
    """Sorts table names, such as `functions`, into display order. Unknown names come first."""
    ranks = {view: rank for rank, view in enumerate(STYLES)}
    return sorted(views, key=lambda view: ranks.get(view, -1))
