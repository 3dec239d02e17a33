"""Sorts the timers of GCC's -ftime-report into three tables: phases, passes and overlapping.

The phases add up to the report's TOTAL, and so do the passes. The time of an "overlapping" timer is
already included in other timers, so it must not be added to them.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby

from ctview.model.facts import CHECKING, COMPILER, PARTIAL, STAGE
from ctview.model.profile import UNACCOUNTED
from ctview.parsers.compile_log.report import EXTRA_CHECKS, TimeReport, Timers

_VIEWS = ("phases", "passes", "overlapping")
_CHILD = "`- "
# These timers overlap others, although GCC does not mark them with a leading `|`.
_UNMARKED_OVERLAPS = {
    "callgraph functions expansion",
    "callgraph ipa passes",
    "module export",
    "module import",
    "module mapper",
}
_LINK_TIME_ONLY = {
    "phase stream in",
    "phase stream out",
    "ipa lto gimple in",
    "ipa lto decl in",
    "ipa lto decl merge",
    "ipa lto cgraph merge",
    "whopr wpa",
    "whopr partitioning",
}
_ROUNDING = 0.005
_MOST_DROPPED = 0.5  # seconds, for a hundred timers that are each too small to be printed
_DROPPED = "Time that no row accounts for: GCC omits every timer under 5 ms."
_NOT_READ = "Time that no row accounts for, because the report is incomplete."


@lru_cache(maxsize=4096)
def _view(name: str) -> str:
    if name.startswith("phase "):
        return "phases"
    if name.startswith(("|", _CHILD)) or name in _UNMARKED_OVERLAPS:
        return "overlapping"
    return "passes"


def make_report(
    format: str,
    lines: tuple[int, int],
    rows: Timers,
    total: Mapping[str, float] | None,
    warn: Callable[[str], None],
    percentages: Mapping[str, Sequence[int]] | None = None,
) -> TimeReport:
    """Builds a time report from GCC's timers, sorted into phases, passes and overlapping timers.

    "Overlapping" timers repeat time that is already in other timers. `lines` is the report's first
    and last line number. Pass `total=None` if the report has no TOTAL line. The total is then
    estimated from `rows` and from the `percentages` that GCC printed in them.
    """
    kinds = list(map(_view, rows.names))
    if _generate_holds_phases(rows, total):
        kinds[rows.names.index("phase generate")] = "overlapping"
    views = _split(rows, kinds)
    phases, passes = views["phases"], views["passes"]
    report = TimeReport(format, *lines, dict(total or {}), views, facts={COMPILER: "gcc"})
    is_whole = total is not None
    if total is None:
        from_phases = bool(phases.names) and not _exceeds(passes, _sums(phases))
        report.total = _sums(phases if from_phases else passes)
        if "wall" in report.total and "user" not in report.total:
            # From GCC 15 rows are rounded, not whole ticks, and each may be half a step too high.
            walls = (phases if from_phases else passes).columns["wall"]
            least = report.total["wall"] - 0.01 * (len(walls) // 2)
            report.total["wall"] = max([round(least, 6), *walls])
        source = "its rounded phases" if from_phases else "the rounded rows that were read"
        if _scale_up(report, rows, percentages or {}):
            source = "the rows' rounded percentages, and is an estimate"
        warn(f"the report ends before its TOTAL line; the total shown comes from {source}")
    elif _exceeds(passes, total):
        warn("in GCC's time report, the passes add up to more than TOTAL, so some of them overlap")
    elif passes.names and (listed := _falls_short(passes, total)):
        warn(
            f"in GCC's time report, the passes add up to only {listed:.0%} of TOTAL, so some rows "
            "seem to be missing"
        )
        is_whole = False
    if total is not None and _exceeds(phases, total):
        warn("in GCC's time report, the phases add up to more than TOTAL, so some of them overlap")
    if is_whole or (passes.names and (phases.names or report.total != _sums(passes))):
        _add_remainder(passes, report.total)
        report.notes["passes", UNACCOUNTED] = _DROPPED if is_whole else _NOT_READ
    _name_overlaps(report, rows.names, kinds)
    if not _LINK_TIME_ONLY.isdisjoint(rows.names):
        report.facts[STAGE] = "lto"
    return report


def mark_checking(report: TimeReport, warn: Callable[[str], None]) -> None:
    report.facts[CHECKING] = "yes"
    warn(EXTRA_CHECKS)


def _scale_up(report: TimeReport, rows: Timers, percentages: Mapping[str, Sequence[int]]) -> bool:
    """Corrects the estimated totals of a GCC time report whose TOTAL line is missing.

    GCC prints each cost with its percentage of the total. A row such as `2.0 (10%)` implies a total
    of about 20. An estimate that is lower than the rows imply is raised. Returns whether any total
    changed.
    """
    wholes, unbounded = {}, []
    for metric, column in rows.columns.items():
        pairs = list(zip(column, percentages.get(metric, ()), strict=False))
        # Sizes are rounded down, by less than a tenth.
        error, slack = (0.0, 1.1) if metric == "memory" else (_ROUNDING, 1.0)
        least = max((100 * (cost - error) / (part + 0.5) for cost, part in pairs), default=0)
        sized = [(cost, part) for cost, part in pairs if part]
        whole = least
        if sized:
            most = min(100 * (cost * slack + error) / (part - 0.5) for cost, part in sized)
            costs, parts = map(sum, zip(*sized, strict=True))
            whole = max(least, min(most, 100 * costs / parts))
        else:
            unbounded.append(metric)
        if least > report.total[metric] * 1.02:
            wholes[metric] = round(whole, 0 if metric == "memory" else 2)
    report.total |= wholes
    if unbounded and (wholes or len(unbounded) == len(rows.columns)):
        report.facts[PARTIAL] = " ".join(unbounded)
    return bool(wholes)


def _falls_short(passes: Timers, total: Mapping[str, float]) -> float | None:
    """Checks whether rows are missing from a GCC time report, by comparing the passes with TOTAL.

    If rows seem to be missing, returns the sum of the passes as a fraction of TOTAL. Otherwise
    returns None. A small gap is normal, because GCC omits tiny timers. Only the first time column
    is checked.
    """
    metric = next((metric for metric in passes.columns if metric != "memory"), None)
    if metric and (listed := sum(passes.columns[metric])) < 0.9 * total[metric] - _MOST_DROPPED:
        return listed / total[metric]
    return None


def _generate_holds_phases(rows: Timers, total: Mapping[str, float] | None) -> bool:
    """Returns whether the time of GCC's `phase generate` timer includes other phases' time.

    GCC 4.7 can nest its phases in this way.
    """
    if "phase generate" not in rows.names:
        return False
    times = [metric for metric in rows.columns if metric != "memory"]
    phases = {
        name: sum(rows.columns[metric][position] for metric in times)
        for position, name in enumerate(rows.names)
        if _view(name) == "phases"
    }
    outer = phases["phase generate"]
    if total is None:
        return "phase cgraph" in phases and outer >= phases["phase cgraph"]
    excess = sum(phases.values()) - sum(total[metric] for metric in times)
    return excess > max(outer / 2, _ROUNDING * len(phases) * len(times))


def _split(rows: Timers, kinds: Sequence[str]) -> dict[str, Timers]:
    """Splits GCC's timers into three tables, and returns the tables by name.

    `kinds[i]` is the table for row i: "phases", "passes" or "overlapping" (time that is already
    included in other timers). Consecutive rows mostly go to the same table, so they are copied as
    slices.
    """
    views = {view: Timers([], {metric: [] for metric in rows.columns}) for view in _VIEWS}
    end = 0
    for kind, run in groupby(kinds):
        start, end = end, end + len(list(run))
        timers = views[kind]
        timers.names += rows.names[start:end]
        for metric, column in timers.columns.items():
            column += rows.columns[metric][start:end]
    return views


def _sums(timers: Timers) -> dict[str, float]:
    return {metric: round(sum(column), 9) for metric, column in timers.columns.items()}


def _exceeds(timers: Timers, total: Mapping[str, float]) -> bool:
    """Returns whether the timers add up to more than the total, beyond what rounding explains."""
    slack = _ROUNDING * (len(timers.names) + 1)
    for metric, column in timers.columns.items():
        if metric != "memory" and sum(column) > total[metric] * 1.02 + slack:
            return True
    return False


def _add_remainder(passes: Timers, total: Mapping[str, float]) -> None:
    passes.names.append(UNACCOUNTED)
    for metric, column in passes.columns.items():
        column.append(max(0.0, round(total[metric] - sum(column), 9)))


def _name_overlaps(report: TimeReport, names: Sequence[str], kinds: Sequence[str]) -> None:
    """Gives readable names to the GCC timers in the report's "overlapping" table.

    The time of these timers is already included in other timers. GCC's leading `|` is removed from
    each name. A row of -ftime-report-details is renamed to "child (under parent)", and is linked to
    its parent pass.
    """
    overlapping = report.views["overlapping"]
    shown = overlapping.names = [name.lstrip("|") for name in overlapping.names]
    if not any(name.startswith(_CHILD) for name in shown):
        return
    parent, position = None, 0
    for name, kind in zip(names, kinds, strict=True):
        if not name.startswith(_CHILD):
            parent = name if kind == "passes" else None
        else:
            child = name.removeprefix(_CHILD)
            shown[position] = f"{child} (under {parent or 'another timer'})"
            report.notes["overlapping", shown[position]] = (
                f"The part of the pass '{child}' that ran under {parent or 'another timer'}."
                f" In the table of passes, this time is counted under '{child}' only."
            )
            if parent:
                cost = {metric: column[position] for metric, column in overlapping.columns.items()}
                report.breakdowns.append((parent, shown[position], cost))
        if kind == "overlapping":
            position += 1
