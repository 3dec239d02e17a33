"""Maps perf's event names to ctview's metrics, and perf's symbols to rows of functions."""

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
    """Removes the core type from a hybrid CPU's event: `cpu_atom/cycles/P` becomes `cycles:P`.

    The counts of all core types can then be added up.
    """
    match = _OF_CORE.fullmatch(event)
    return ":".join(filter(None, match.groups())) if match else event


def metrics_of(
    builder: ProfileBuilder, events: Collection[str], without_period: Collection[str] = ()
) -> dict[str, Metric]:
    """Declares a metric in the profile for each perf event, and returns the metrics by event.

    `without_period` lists the events whose samples lack perf's period (weight). The metric of such
    an event is a count of samples. This applies even to clock events, which are normally measured
    in seconds.
    """
    wanted = {event: _metric(event, event not in without_period) for event in events}
    users = Counter(metric.name for metric in wanted.values())
    metrics = {}
    for event, metric in wanted.items():
        # `cycles:u` and `cycles:k` stay apart.
        metrics[event] = metric if users[metric.name] == 1 else metric._replace(name=event)
        builder.declare(metrics[event].name, "count" if metric.per_unit == 1 else "seconds")
    return metrics


def _metric(event: str, has_period: bool) -> Metric:
    bare = _MODIFIERS.sub("", event)
    if has_period and _CLOCK.fullmatch(bare):
        return Metric("cpu", 1e9)
    return Metric(_STANDARD.get(bare, bare) if has_period else bare)


def time_like(metrics: Iterable[Metric]) -> str | None:
    """Returns the name of a metric that measures time, or failing that, CPU cycles.

    Returns None if no metric measures either.
    """
    ranked = [
        (0 if per_unit > 1 or "-clock" in name else 1, len(name), name)
        for name, per_unit in metrics
        if per_unit > 1 or "-clock" in name or ("cycles" in name and "stalled" not in name)
    ]
    return min(ranked)[2] if ranked else None


class Functions:
    """Creates a profile row for each function that perf or pprof sampled.

    Functions with the same name in different binaries, such as `main`, get separate rows. A
    template instantiation is the same code in every binary, so it gets a single row.
    """

    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._by_binary: dict[tuple[str, str | None], dict[str, int]] = {}

    def entry(self, symbol: str, dso: str = "", file: str | None = None) -> int:
        binary = "" if dso in ("inlined", "[unknown]") else posixpath.basename(dso)
        if _NAMELESS.fullmatch(symbol):
            name = f"(unknown in {binary})" if binary else UNKNOWN_CODE
            return self._builder.entry("functions", name)
        name = demangle(symbol)
        if not binary or "<" in name or name.startswith("std::") or name.endswith("@plt"):
            return self._builder.entry("functions", name, file=file)
        entries = self._by_binary.setdefault((name, file), {})
        if binary not in entries:
            entries[binary] = self._builder.entry("functions", name, file=file, copy=len(entries))
            self._builder.note(entries[binary], f"In {binary}.")
        return entries[binary]
