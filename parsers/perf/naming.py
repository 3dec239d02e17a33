"""Turns perf's events into metrics, and its symbols into rows."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ctview.model.builder import ProfileBuilder
from ctview.source.demangle import demangle

_MODIFIERS = re.compile(r":[ukhpPGHISDWeb]{1,12}$")
# The counters of one kind of core, on a CPU that has several. Raw event codes differ between kinds.
_OF_CORE = re.compile(r"(?:cpu_[a-z]++|armv\d_\w++|apple_\w++)/([\w.-]++(?:[,:][^/]*+)?)/:?(\w*+)")
_CLOCK = re.compile(r"(?:cpu|task)-clock(?:/.*)?")
_STANDARD = {"minor-faults": "minor_faults", "major-faults": "major_faults"}
UNKNOWN_CODE = "(unknown code)"
_NAMELESS = re.compile(r"\[unknown\]|0x[0-9a-f]++|0++|")


class Metric(NamedTuple):
    name: str
    per_unit: float = 1  # events in one unit of the metric


def without_core(event: str) -> str:
    """Returns `cycles:P` for `cpu_atom/cycles/P`, so that the kinds of core are added up."""
    found = _OF_CORE.fullmatch(event)
    return ":".join(filter(None, found.groups())) if found else event


def metrics_of(
    builder: ProfileBuilder, events: Collection[str], unweighed: Collection[str] = ()
) -> dict[str, Metric]:
    """Returns a metric for each event. The `unweighed` ones count samples, and are not times."""
    wanted = {event: _metric(event, event not in unweighed) for event in events}
    users = Counter(metric.name for metric in wanted.values())
    metrics = {}
    for event, metric in wanted.items():
        # `cycles:u` and `cycles:k` stay apart.
        metrics[event] = metric if users[metric.name] == 1 else metric._replace(name=event)
        builder.declare(metrics[event].name, "count" if metric.per_unit == 1 else "seconds")
    return metrics


def _metric(event: str, weighed: bool) -> Metric:
    bare = _MODIFIERS.sub("", event)
    if weighed and _CLOCK.fullmatch(bare):
        return Metric("cpu", 1e9)
    return Metric(_STANDARD.get(bare, bare) if weighed else bare)


def time_like(metrics: Iterable[Metric]) -> str | None:
    """Returns the metric that measures time, or else cycles."""
    ranked = [
        (0 if per_unit > 1 or "-clock" in name else 1, len(name), name)
        for name, per_unit in metrics
        if per_unit > 1 or "-clock" in name or ("cycles" in name and "stalled" not in name)
    ]
    return min(ranked)[2] if ranked else None


class Functions:
    """Gives each symbol its row.

    Two programs each have a `main` of their own, but a template is the same code in both.
    """

    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._homes: dict[tuple[str, str | None], dict[str, int]] = {}

    def entry(self, symbol: str, dso: str = "", file: str | None = None) -> int:
        home = "" if dso in ("inlined", "[unknown]") else posixpath.basename(dso)
        if _NAMELESS.fullmatch(symbol):
            name = f"(unknown in {home})" if home else UNKNOWN_CODE
            return self._builder.entry("functions", name)
        name = demangle(symbol)
        if not home or "<" in name or name.startswith("std::") or name.endswith("@plt"):
            return self._builder.entry("functions", name, file=file)
        homes = self._homes.setdefault((name, file), {})
        if home not in homes:
            homes[home] = self._builder.entry("functions", name, file=file, copy=len(homes))
            self._builder.note(homes[home], f"In {home}.")
        return homes[home]
