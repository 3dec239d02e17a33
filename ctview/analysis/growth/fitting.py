"""Fits `fixed cost + scale * shape(size)` to many rows at once, by weighted least squares.

Three or four points fit almost anything, so each free number in a model has a price (Akaike's),
and every model that comes close to the best is kept as a rival.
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

_PRICE = 2
_MOST_NUMBERS = 3  # that a model is free to choose
_CLOSE = 4  # in squared deviations
_POWERS = (1.1, 12.0)
_DOUBLINGS = (0.7, 60.0)  # of an exponential, from the first size to the last
_STEEPEST = 5.0  # doublings in the last gap, where only the last point shows the curve
_CLEAR_RISE = 2  # deviations

_Shape = Callable[[Numbers], Numbers]  # from a factor for each row to a line for each size


class Fit(NamedTuple):
    """The result of fitting one model, with a number for each row in each field."""

    score: Numbers  # the misfit, and the price
    misfit: Numbers
    factor: Numbers  # the exponent, or the ratio per step
    forecast: Numbers


@dataclass(frozen=True)
class Fits:
    """The best fit of every model to every row. `each` is indexed by field, model and row."""

    each: Numbers
    points: Numbers

    def best(self) -> np.ndarray:
        return np.asarray(Fit(*self.each).score.argmin(axis=0))

    def rivals(self) -> np.ndarray:
        """Returns, by model and row, whether the points allow a model that is not the best."""
        misfit, best = Fit(*self.each).misfit, self.best()
        least = np.take_along_axis(misfit, best[None], 0)
        behind = misfit - least
        model = np.arange(len(MODELS))[:, None]
        # A curve can always imitate a line, so it rivals one only by fitting better.
        imitates = (model > best) & (best < POLYNOMIAL)
        # Points that miss even the best curve are noisier than was assumed.
        noise = np.maximum(1, least / np.maximum(1, self.points - _MOST_NUMBERS))
        return np.asarray((behind <= np.where(imitates, -1, _CLOSE * noise)) & (model != best))


def step_of(sizes: Numbers) -> float:
    """Returns the smallest gap between ascending sizes."""
    return float(min(after - before for before, after in pairwise(sizes)))


def fit(sizes: Numbers, ahead: float, values: Numbers, errors: Numbers, *, exact: bool) -> Fits:
    """Fits every model to each row, and forecasts its value at the size `ahead`.

    `values` has a line for each size, and NaN where unknown. An exact count may have a negative
    fixed part, as n - 1 has. A time may not.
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

    def solved(shape: _Shape, factor: Numbers, fixed: bool, price: float) -> Fit:
        misfit, forecast = _solve(shape(factor), values, weights, fixed=fixed, signed=exact)
        return Fit(misfit + price + _PRICE * fixed, misfit, factor, forecast)

    def searched(
        shape: _Shape, bounds: tuple[float, float | Numbers], fixed: bool, price: float
    ) -> Fit:
        low, high = map(np.log, bounds)
        centre, reach = ones * (low + high) / 2, (high - low) / 2
        for _ in range(6):
            tries = np.clip(centre + reach * np.linspace(-1, 1, 7)[:, None], low, high)
            scores = [solved(shape, np.exp(each), fixed, price).misfit for each in tries]
            centre, reach = np.take_along_axis(tries, np.argmin(scores, 0)[None], 0)[0], reach / 3
        return solved(shape, np.exp(centre), fixed, price)

    both = (False, True)
    powers = [searched(power, _POWERS, fixed, 2 * _PRICE + 0.5) for fixed in both]
    for each in powers:
        each.score[each.factor > HIGHEST_LIKELY_POWER] += 2 * _PRICE
    powers += [solved(power, ones * n, fixed, 2 * _PRICE) for n in (2, 3) for fixed in both]
    steepest = min(_DOUBLINGS[1], _STEEPEST * span / (sizes[-1] - sizes[-2]))
    seen = _DOUBLINGS[0], np.where(rises_early, _DOUBLINGS[1], steepest)
    growths = [searched(doubling, seen, fixed, 3 * _PRICE + 0.25) for fixed in both]
    for each in (*powers, *growths):
        each.score[~rises] = each.misfit[~rises] = np.inf
    exponential = _best_of(growths)
    exponential[2] = 2.0 ** (exponential[2] * step_of(sizes) / span)
    lines = [solved(power, ones, fixed, _PRICE + 0.5) for fixed in both]
    constant = np.array(solved(power, ones * 0, False, 0))
    models = [constant, _best_of(lines), _best_of(powers), exponential]
    return Fits(np.stack(models, axis=1), (weights > 0).sum(axis=0))


def _rises(values: Numbers, errors: Numbers) -> np.ndarray:
    """Says whether each row ends clearly above its start. If not, a curve fits only its noise."""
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
    """Returns the misfit of a shape, and its value at the last size, which is the forecast."""
    known, tiny = shape[:-1], np.finfo(float).tiny
    scale = (weights * known * values).sum(0) / ((weights * known**2).sum(0) + tiny)
    base = np.zeros_like(scale)
    if fixed:
        means = [(weights * each).sum(0) / weights.sum(0) for each in (known, values)]
        spread = weights * (known - means[0])
        slope = (spread * (values - means[1])).sum(0) / (
            (spread * (known - means[0])).sum(0) + tiny
        )
        slope = np.maximum(slope, 0)
        offset = means[1] - slope * means[0]
        allowed = signed | (offset >= 0)
        scale, base = np.where(allowed, slope, scale), np.where(allowed, offset, 0)
    misfit = (weights * (base + scale * known - values) ** 2).sum(0)
    return misfit, base + scale * shape[-1]
