"""Fits the growth of each row of several profiles, and ranks the rows by it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ctview.analysis.compare.precision import Numbers, Precision, precision
from ctview.analysis.compare.side_by_side import COUNT, ComparedProfiles, ComparedTable
from ctview.analysis.growth import fitting
from ctview.analysis.growth.fitting import EXPONENTIAL, LINEAR, MODELS, POLYNOMIAL, Fit
from ctview.analysis.growth.sizes import next_size

_TIME_VARIES = 0.07  # of itself, from run to run
_COUNT_VARIES = 0.005  # for the lesser terms that no model has
_POOR_FIT = 9  # squared deviations for each point


@dataclass(frozen=True, slots=True)
class GrowthModel:
    """A fitted curve: constant, linear, polynomial or exponential."""

    name: str
    factor: float  # the exponent, or the ratio per step
    forecast: float


@dataclass(frozen=True, slots=True)
class Trend:
    """How one row's cost or count grows with the size of the input."""

    name: str
    row: int
    metric: str
    unit: str
    values: Sequence[float]  # NaN where the row is not listed
    model: GrowthModel
    rivals: Sequence[GrowthModel]  # what the points allow as well
    fits_poorly: bool
    severity: int

    @property
    def outgrows_input(self) -> bool:
        """Says whether it surely grows faster than the input: no straight line fits."""
        return self.severity > POLYNOMIAL


@dataclass(frozen=True)
class Trends:
    """The trends of one table, worst first."""

    title: str
    view: str
    rows: list[Trend]
    left_out: int  # rows that too few of the profiles list


class Growth:
    """Fits trends to profiles of inputs of different sizes. They must be in order of size."""

    def __init__(
        self, compared: ComparedProfiles, sizes: Sequence[float], notes: Sequence[str] = ()
    ) -> None:
        self.compared, self.sizes, self.ahead = compared, sizes, next_size(sizes)
        self.step = fitting.step_of(np.array(sizes))
        self.warnings = [*notes, *compared.warnings]

    @property
    def metric(self) -> str:
        """Returns the default metric.

        CPU time comes first, since a busy machine bends wall time.
        """
        has_cpu = self.compared.metric == "wall" and self.compared.totals("user").max() > 0
        return "user" if has_cpu else self.compared.metric

    def total(self, metric: str) -> Trend | None:
        totals = self.compared.totals(metric)[:, None]
        if np.isnan(totals).any():
            return None
        return next(self._fitted(None, metric, np.array([-1]), ["total"], totals), None)

    def trends(self, table: ComparedTable, wanted: str | None) -> Trends:
        """Returns the trends of a table's costs and counts. A count ranks with its row's cost."""
        metrics = [table.metric_for(wanted or self.metric), COUNT]
        found: list[Trend] = []
        listed: set[int] = set()
        for metric in filter(table.metrics.__contains__, dict.fromkeys(filter(None, metrics))):
            measured = table.measured(metric)
            listed.update(measured.rows.tolist())
            names = self.compared.matching.names(measured.rows)
            found += self._fitted(table.view, metric, measured.rows, names, measured.values)
        stakes = {each.row: each.model.forecast for each in found if each.metric != COUNT}
        found.sort(key=lambda t: (-t.severity, -stakes.get(t.row, 0), -t.model.forecast))
        return Trends(table.title, table.view, found, len(listed - {each.row for each in found}))

    def _fitted(
        self, view: str | None, metric: str, rows: np.ndarray, names: Sequence[str], values: Numbers
    ) -> Iterator[Trend]:
        unit = self.compared.metrics.get(metric, COUNT)
        precisions = [precision(each, view, metric) for each in self.compared.profiles]
        # Where small rows go unlisted, their absence is a measurement.
        is_small = np.array([[bool(each.dropped or each.sample)] for each in precisions])
        points = np.where(is_small, np.nan_to_num(values), values)
        usable = np.flatnonzero((~np.isnan(points)).sum(axis=0) >= 3)
        values, points = values[:, usable], points[:, usable]
        # Clang leaves short spans out of its counts, so that they vary as times do.
        exact = metric == COUNT and "clang-time-trace" not in self.compared.profiles[0].formats
        errors = _errors(precisions, values, _COUNT_VARIES if exact else _TIME_VARIES, unit)
        fits = fitting.fit(np.array(self.sizes), self.ahead, points, errors, exact=exact)
        fields, best, rivals = Fit(*fits.each), fits.best(), fits.rivals()
        poor = np.take_along_axis(fields.misfit, best[None], 0)[0] > _POOR_FIT * fits.points
        severity = _severity(best, rivals, fields.factor[POLYNOMIAL])
        if not exact:  # among times that outgrow the input, the forecast says which is worst
            severity = np.minimum(severity, POLYNOMIAL + 1)
        columns = (best, rivals, fields.factor, fields.forecast, values, poor, severity)
        for place, (model, others, factors, forecasts, series, is_poor, rank) in zip(
            usable.tolist(), zip(*(each.T.tolist() for each in columns), strict=True), strict=True
        ):
            first, *rest = (
                GrowthModel(MODELS[n], factors[n], max(0.0, forecasts[n]))
                for n in (model, *(n for n, is_rival in enumerate(others) if is_rival))
            )
            yield Trend(
                names[place], int(rows[place]), metric, unit, series, first, rest, is_poor, rank
            )


def _errors(precisions: Sequence[Precision], values: Numbers, varies: float, unit: str) -> Numbers:
    """Returns the standard deviation of each value."""
    least = 1e-6 if unit == "seconds" else 0.1
    variances = [
        (each.steps(line) / 2) ** 2 + each.variance(line) + (varies * np.nan_to_num(line)) ** 2
        for each, line in zip(precisions, values, strict=True)
    ]
    return np.asarray(np.sqrt(np.array(variances) + least**2))


def _severity(best: np.ndarray, rivals: np.ndarray, power: Numbers) -> np.ndarray:
    """Ranks each row's growth from 0 to 4.

    0 is constant and 1 linear; 2 may outgrow the input, 3 does, and 4 does so exponentially.
    """
    sure = (best >= POLYNOMIAL) & ~rivals[: LINEAR + 1].any(axis=0)
    likely_power = rivals[POLYNOMIAL] & (power <= fitting.HIGHEST_LIKELY_POWER)
    return np.asarray(
        np.minimum(best, POLYNOMIAL) + sure + (sure & (best == EXPONENTIAL) & ~likely_power)
    )
