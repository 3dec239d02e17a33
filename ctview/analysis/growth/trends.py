"""Compares profiles of different problem sizes to find the costs that grow fastest.

A curve is fitted to the cost of each table row, such as a function or a compiler pass.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ctview.analysis.compare.precision import Numbers, Precision, precision
from ctview.analysis.compare.side_by_side import COUNT, ComparedProfiles, ComparedTable
from ctview.analysis.growth import fitting
from ctview.analysis.growth.fitting import EXPONENTIAL, LINEAR, MODELS, POLYNOMIAL, Fit
from ctview.analysis.growth.sizes import next_size

_TIME_VARIES = 0.07  # relative standard deviation between runs
_COUNT_VARIES = 0.005  # allows for lower-order terms that no model has
_POOR_FIT = 9  # squared deviations for each point


@dataclass(frozen=True, slots=True)
class GrowthModel:
    """A fitted curve: constant, linear, polynomial or exponential."""

    name: str
    factor: float  # the exponent, or the ratio per step
    forecast: float


@dataclass(frozen=True, slots=True)
class Trend:
    """How the cost or count of one table row, such as a function, grows with the problem size."""

    name: str
    row: int
    metric: str
    unit: str
    values: Sequence[float]  # NaN where the row is not listed
    model: GrowthModel
    rivals: Sequence[GrowthModel]  # other models that fit nearly as well
    fits_poorly: bool
    severity: int

    @property
    def outgrows_input(self) -> bool:
        """Returns whether the cost clearly grows faster than linearly with the input size."""
        return self.severity > POLYNOMIAL


@dataclass(frozen=True)
class Trends:
    """The growth trends of one table's rows, the fastest-growing first."""

    title: str
    view: str
    rows: list[Trend]
    left_out: int  # rows that too few of the profiles list


class Growth:
    """Fits growth curves to profiles of different problem sizes, given in ascending order."""

    def __init__(
        self, compared: ComparedProfiles, sizes: Sequence[float], notes: Sequence[str] = ()
    ) -> None:
        self.compared, self.sizes, self.ahead = compared, sizes, next_size(sizes)
        self.step = fitting.step_of(np.array(sizes))
        self.warnings = [*notes, *compared.warnings]

    @property
    def metric(self) -> str:
        """Returns the name of the metric to fit when the user chooses none.

        User time replaces wall time where it is known, because machine load distorts wall time.
        """
        has_cpu = self.compared.metric == "wall" and self.compared.totals("user").max() > 0
        return "user" if has_cpu else self.compared.metric

    def total(self, metric: str) -> Trend | None:
        totals = self.compared.totals(metric)[:, None]
        if np.isnan(totals).any():
            return None
        return next(self._fitted(None, metric, np.array([-1]), ["total"], totals), None)

    def trends(self, table: ComparedTable, wanted: str | None) -> Trends:
        """Returns how each table row's cost and count grow with the problem size.

        `wanted` is the cost metric, or None for the default. The fastest kind of growth comes
        first, for example superlinear before linear. Within a kind, the row with the highest
        forecast cost comes first.
        """
        metrics = [table.metric_for(wanted or self.metric), COUNT]
        trends: list[Trend] = []
        listed: set[int] = set()
        for metric in filter(table.metrics.__contains__, dict.fromkeys(filter(None, metrics))):
            measured = table.measured(metric)
            listed.update(measured.rows.tolist())
            names = self.compared.matching.names(measured.rows)
            trends += self._fitted(table.view, metric, measured.rows, names, measured.values)
        stakes = {trend.row: trend.model.forecast for trend in trends if trend.metric != COUNT}
        trends.sort(key=lambda t: (-t.severity, -stakes.get(t.row, 0), -t.model.forecast))
        return Trends(
            table.title, table.view, trends, len(listed - {trend.row for trend in trends})
        )

    def _fitted(
        self, view: str | None, metric: str, rows: np.ndarray, names: Sequence[str], values: Numbers
    ) -> Iterator[Trend]:
        unit = self.compared.metrics.get(metric, COUNT)
        precisions = [precision(profile, view, metric) for profile in self.compared.profiles]
        # Where small rows go unlisted, their absence is a measurement.
        is_small = np.array([[bool(side.dropped or side.sample)] for side in precisions])
        points = np.where(is_small, np.nan_to_num(values), values)
        usable = np.flatnonzero((~np.isnan(points)).sum(axis=0) >= 3)
        values, points = values[:, usable], points[:, usable]
        # Clang leaves short spans out of its counts, so that they vary as times do.
        exact = metric == COUNT and "clang-time-trace" not in self.compared.profiles[0].formats
        errors = _errors(precisions, values, _COUNT_VARIES if exact else _TIME_VARIES, unit)
        fits = fitting.fit(np.array(self.sizes), self.ahead, points, errors, exact=exact)
        fields, best, rivals = Fit(*fits.results), fits.best(), fits.rivals()
        poor = np.take_along_axis(fields.misfit, best[None], 0)[0] > _POOR_FIT * fits.points
        severity = _severity(best, rivals, fields.factor[POLYNOMIAL])
        if not exact:  # among times that outgrow the input, the forecast says which is worst
            severity = np.minimum(severity, POLYNOMIAL + 1)
        columns = (best, rivals, fields.factor, fields.forecast, values, poor, severity)
        by_row = zip(usable.tolist(), *(column.T.tolist() for column in columns), strict=True)
        for place, model, is_rival, factors, forecasts, series, is_poor, rank in by_row:
            first, *rest = (
                GrowthModel(MODELS[n], factors[n], max(0.0, forecasts[n]))
                for n in (model, *compress(range(len(MODELS)), is_rival))
            )
            row = int(rows[place])
            yield Trend(names[place], row, metric, unit, series, first, rest, is_poor, rank)


def _errors(precisions: Sequence[Precision], values: Numbers, varies: float, unit: str) -> Numbers:
    """Returns each value's standard deviation, from rounding, sampling and run-to-run variation."""
    least = 1e-6 if unit == "seconds" else 0.1
    variances = [
        (side.steps(line) / 2) ** 2 + side.variance(line) + (varies * np.nan_to_num(line)) ** 2
        for side, line in zip(precisions, values, strict=True)
    ]
    return np.asarray(np.sqrt(np.array(variances) + least**2))


def _severity(best: np.ndarray, rivals: np.ndarray, power: Numbers) -> np.ndarray:
    """Rates from 0 to 4 how fast each table row's cost grows with the problem size.

    0 is constant, 1 is linear, 2 is possibly superlinear, 3 is clearly superlinear, and 4 is
    exponential.
    """
    sure = (best >= POLYNOMIAL) & ~rivals[: LINEAR + 1].any(axis=0)
    likely_power = rivals[POLYNOMIAL] & (power <= fitting.HIGHEST_LIKELY_POWER)
    return np.asarray(
        np.minimum(best, POLYNOMIAL) + sure + (sure & (best == EXPONENTIAL) & ~likely_power)
    )
