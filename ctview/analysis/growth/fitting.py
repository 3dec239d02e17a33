"""Fits curves of cost against problem size, for many table rows at once.

Each model has the form `fixed cost + scale * shape(size)`, and is fitted by weighted least squares.
Three or four points fit almost any curve, so each free parameter adds a penalty, as in the Akaike
information criterion. A model that fits nearly as well as the best one is reported too, and is
called a rival.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ctview.analysis.compare.precision import Numbers

MODELS = ("constant", "linear", "polynomial", "exponential")
CONSTANT, LINEAR, POLYNOMIAL, EXPONENTIAL = range(4)
HIGHEST_LIKELY_POWER = 4.5  # programs seldom nest their loops deeper

_PENALTY = 2
_MAX_PARAMETERS = 3
_CLOSE = 4  # in squared standard deviations
_POWERS = (1.1, 12.0)
_DOUBLINGS = (0.7, 60.0)  # of an exponential, from the first size to the last
_STEEPEST = 5.0  # doublings in the last gap, where only the last point shows the curve
_CLEAR_RISE = 2  # standard deviations

_Shape = Callable[[Numbers], Numbers]  # from a factor for each row to a line for each size


class Fit(NamedTuple):
    """The result of fitting one curve, such as a line, to the costs of many table rows.

    Each field is an array with one value per row.
    """

    score: Numbers  # the misfit plus the penalty
    misfit: Numbers
    factor: Numbers  # the exponent, or the ratio per step
    forecast: Numbers


@dataclass(frozen=True)
class Fits:
    """The best constant, linear, polynomial and exponential curve for each table row's costs."""

    results: Numbers  # indexed by field of `Fit`, model and row
    points: Numbers

    def best(self) -> np.ndarray:
        return np.asarray(Fit(*self.results).score.argmin(axis=0))

    def rivals(self) -> np.ndarray:
        """Returns a mask of the growth models that fit each table row nearly as well as the best.

        The models are constant, linear, polynomial and exponential. The mask is indexed [model,
        table row], and is False for the best model itself.
        """
        misfit, best = Fit(*self.results).misfit, self.best()
        least = np.take_along_axis(misfit, best[None], 0)
        behind = misfit - least
        model = np.arange(len(MODELS))[:, None]
        # A curve can always imitate a line, so it rivals one only by fitting better.
        imitates = (model > best) & (best < POLYNOMIAL)
        # Points that miss even the best curve are noisier than was assumed.
        noise = np.maximum(1, least / np.maximum(1, self.points - _MAX_PARAMETERS))
        return np.asarray((behind <= np.where(imitates, -1, _CLOSE * noise)) & (model != best))


def step_of(sizes: Numbers) -> float:
    """Returns the smallest gap between consecutive problem sizes, which must be ascending."""
    return float(min(after - before for before, after in pairwise(sizes)))


def fit(sizes: Numbers, ahead: float, values: Numbers, errors: Numbers, *, exact: bool) -> Fits:
    """Fits constant, linear, polynomial and exponential curves to each table row's costs.

    Each curve also forecasts the cost at problem size `ahead`. `values` has the costs, and `errors`
    has their standard deviations. Both are indexed [size, row], with NaN where unknown. Set `exact`
    if the values are exact counts rather than noisy times. A curve's constant term may then be
    negative, as in n - 1.
    """
    weights, rises = np.where(np.isnan(values), 0, errors**-2.0), _rises(values, errors)
    rises_early = _rises(values[:-1], errors[:-1])
    values = np.nan_to_num(values)
    at = np.append(sizes, ahead)[:, None]
    span, ones = sizes[-1] - sizes[0], np.ones(values.shape[1])

    def power(exponent: Numbers) -> Numbers:
        return np.asarray((at / sizes[-1]) ** exponent)

    def doubling(times: Numbers) -> Numbers:
        return np.asarray(2.0 ** np.minimum(times * (at - sizes[-1]) / span, 300))

    def solved(shape: _Shape, factor: Numbers, fixed: bool, penalty: float) -> Fit:
        misfit, forecast = _solve(shape(factor), values, weights, fixed=fixed, signed=exact)
        return Fit(misfit + penalty + _PENALTY * fixed, misfit, factor, forecast)

    def searched(
        shape: _Shape, bounds: tuple[float, float | Numbers], fixed: bool, penalty: float
    ) -> Fit:
        low, high = map(np.log, bounds)
        centre, reach = ones * (low + high) / 2, (high - low) / 2
        for _ in range(6):
            tries = np.clip(centre + reach * np.linspace(-1, 1, 7)[:, None], low, high)
            scores = [solved(shape, np.exp(attempt), fixed, penalty).misfit for attempt in tries]
            centre, reach = np.take_along_axis(tries, np.argmin(scores, 0)[None], 0)[0], reach / 3
        return solved(shape, np.exp(centre), fixed, penalty)

    both = (False, True)
    powers = [searched(power, _POWERS, fixed, 2 * _PENALTY + 0.5) for fixed in both]
    for curve in powers:
        curve.score[curve.factor > HIGHEST_LIKELY_POWER] += 2 * _PENALTY
    powers += [solved(power, ones * n, fixed, 2 * _PENALTY) for n in (2, 3) for fixed in both]
    steepest = min(_DOUBLINGS[1], _STEEPEST * span / (sizes[-1] - sizes[-2]))
    seen = _DOUBLINGS[0], np.where(rises_early, _DOUBLINGS[1], steepest)
    growths = [searched(doubling, seen, fixed, 3 * _PENALTY + 0.25) for fixed in both]
    for curve in (*powers, *growths):
        curve.score[~rises] = curve.misfit[~rises] = np.inf
    exponential = _best_of(growths)
    exponential[2] = 2.0 ** (exponential[2] * step_of(sizes) / span)
    lines = [solved(power, ones, fixed, _PENALTY + 0.5) for fixed in both]
    constant = np.array(solved(power, ones * 0, False, 0))
    models = [constant, _best_of(lines), _best_of(powers), exponential]
    return Fits(np.stack(models, axis=1), (weights > 0).sum(axis=0))


def _rises(values: Numbers, errors: Numbers) -> np.ndarray:
    """Returns a mask of the table rows whose cost rises from the smallest size to the largest.

    The rise must exceed the measurement noise, given as the standard deviations `errors`.
    """
    known, rows = ~np.isnan(values), np.arange(values.shape[1])
    first, last = (known.argmax(axis=0), rows), (-1 - known[::-1].argmax(axis=0), rows)
    noise = np.hypot(errors[first], errors[last])
    return np.asarray(values[last] - values[first] > _CLEAR_RISE * noise)


def _best_of(fits: list[Fit]) -> Numbers:
    stacked = np.array(fits)
    return np.asarray(np.take_along_axis(stacked, stacked[:, :1].argmin(axis=0)[None], 0)[0])


def _solve(
    shape: Numbers, values: Numbers, weights: Numbers, *, fixed: bool, signed: bool
) -> tuple[Numbers, Numbers]:
    """Fits `base + scale * shape` to each table row's values, by weighted least squares.

    Returns (weighted squared error, forecast), each with one value per row. `shape` has the curve's
    value at each measured size, followed by its value at the forecast size. If `fixed` is set, the
    fit includes a fixed cost, `base`; otherwise `base` is 0. `signed` allows a negative `base`.
    """
    known, tiny = shape[:-1], np.finfo(float).tiny
    scale = (weights * known * values).sum(0) / ((weights * known**2).sum(0) + tiny)
    base = np.zeros_like(scale)
    if fixed:
        means = [(weights * series).sum(0) / weights.sum(0) for series in (known, values)]
        spread = weights * (known - means[0])
        variance = (spread * (known - means[0])).sum(0) + tiny
        slope = np.maximum((spread * (values - means[1])).sum(0) / variance, 0)
        offset = means[1] - slope * means[0]
        allowed = signed | (offset >= 0)
        scale, base = np.where(allowed, slope, scale), np.where(allowed, offset, 0)
    misfit = (weights * (base + scale * known - values) ** 2).sum(0)
    return misfit, base + scale * shape[-1]
