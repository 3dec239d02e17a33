"""Works out times that gprof does not print: the whole run's, and totals without a graph."""

from math import floor

from ctview.parsers.gprof.records import ROUNDING, FlatRow, Report, Warn

_PREFIXES = {prefix.strip(): 1000.0 ** (4 - step) for step, prefix in enumerate("TGMK munpfa")}
_PERCENT_ROUNDING = 0.05
_NEGLIGIBLE = 0.01


def whole_run(report: Report, warn: Warn) -> tuple[float, bool]:
    """Returns the sum of all self times, with those of rows that were cut off, and if any were."""
    if report.flat:
        heading = report.flat_heading
        # gprof rounds the running sum once, so it is better than a sum of rounded rows.
        listed, error = max(row.cumulative for row in report.flat), ROUNDING
        shares = [(row.own - ROUNDING, row.percent) for row in report.flat]
        stated = heading.total or report.graph_heading.total
    else:
        heading = report.graph_heading
        entries = [entry for entry in report.graph if not entry.symbol.whole_cycle]
        listed, error = round(sum(entry.own for entry in entries), 2), ROUNDING * len(entries)
        shares = [(e.own + e.children - 2 * ROUNDING, e.percent) for e in report.graph]
        stated = heading.total
    whole = stated or _least_whole(shares)
    if whole > listed * (1 + _NEGLIGIBLE) + error:
        size = f"{whole:.2f}" if stated else f"at least {whole:.2f}"
        warn(heading.line, f"the gprof table is cut short: it lists {listed:.2f} of {size}")
        return whole * heading.scale, True
    return (listed if report.flat else stated or max(listed, whole)) * heading.scale, False


def _least_whole(shares: list[tuple[float, float]]) -> float:
    """Returns the shortest run of which these times could be these percentages."""
    wholes = (100 * time / (percent + _PERCENT_ROUNDING) for time, percent in shares if percent)
    return floor(max(wholes, default=0) * 100) / 100


def per_call_unit(report: Report) -> float | None:
    """Returns the unit of the per-call columns, in units of the self column."""
    if printed := report.flat_heading.per_call_unit:
        return _PREFIXES[printed.removesuffix("s/call")]
    units = list(_PREFIXES.values())
    for row in report.flat:
        if calls := row.calls:
            units = [
                unit
                for unit in units
                if abs(row.own - row.own_per_call * calls * unit)
                <= 1.01 * ROUNDING * (1 + calls * unit)
            ]
    return units[0] if len(units) == 1 else None


def total_from_calls(row: FlatRow, unit: float | None) -> float | None:
    """Returns calls × total per call, unless that magnifies the rounding too far."""
    if unit is None or not row.calls:
        return None
    total, error = row.total_per_call * row.calls * unit, ROUNDING * row.calls * unit
    if error > max(ROUNDING, total * _NEGLIGIBLE):
        return None
    return row.own if row.total_per_call == row.own_per_call else max(row.own, round(total, 2))
