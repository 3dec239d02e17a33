"""Formats growth trends as sentences, table columns and sparklines."""

from __future__ import annotations

from collections.abc import Sequence

from ctview.analysis.compare.side_by_side import COUNT
from ctview.analysis.growth.sizes import size_text, sizes_text
from ctview.analysis.growth.trends import Growth, GrowthModel, Trend, Trends
from ctview.analysis.tables.sheet import Sheet, TextColumn, metric_label
from ctview.analysis.tables.views import style_of
from ctview.model.display import quantity

_LEVELS = "▁▂▃▄▅▆▇"  # a full block would run into the row above


def headline(growth: Growth, metric: str) -> list[str]:
    """Returns the phrases that make up the summary line of `ctview growth`.

    They give the problem sizes, how the total of `metric` grows, and that total's forecast for a
    larger size.
    """
    parts = [f"sizes {sizes_text(growth.sizes)}"]
    if total := growth.total(metric):
        forecast = f"{forecast_text(total.model, total.unit)} at {size_text(growth.ahead)}"
        fits = " or ".join(filter(None, [brief(total), _rival(total)]))
        parts += [f"total {metric_label(metric)}: {fits}", f"forecast {forecast}"]
    return parts


def brief(trend: Trend) -> str:
    """Returns a short label for a growth trend, such as `n^2.0`.

    The label ends in `?` if no growth curve fits the measurements well.
    """
    return _short(trend.model) + ("?" if trend.fits_poorly else "")


def _rival(trend: Trend) -> str:
    """Returns a label, such as `linear`, for an alternative to the best-fitting growth curve.

    An alternative is a curve that fits nearly as well. If there are several, the label names the
    slowest-growing one. Returns "" if there is no alternative.
    """
    return _short(trend.rivals[0]) if trend.rivals else ""


def _short(model: GrowthModel) -> str:
    words = {"polynomial": f"n^{model.factor:.1f}", "exponential": f"exp {_ratio(model.factor)}"}
    return words.get(model.name, model.name)


def model_text(model: GrowthModel, step: float) -> str:
    """Describes a growth model in words, as in `polynomial, about n^2.0`."""
    if model.name == "exponential":
        per = "step" if step == 1 else f"step of {size_text(step)}"
        return f"exponential, about {_ratio(model.factor)} per {per}"
    return f"polynomial, about n^{model.factor:.1f}" if model.name == "polynomial" else model.name


def forecast_text(model: GrowthModel, unit: str) -> str:
    """Formats a growth model's forecast, rounded to two significant digits."""
    return quantity(float(f"{model.forecast:.2g}"), unit)


def verdict(trend: Trend, growth: Growth) -> str:
    """Describes a growth trend in sentences: the best fit, the forecast and any caveats."""
    ahead = size_text(growth.ahead)
    words = (
        f"Best fit: {model_text(trend.model, growth.step)}. "
        f"Forecast at size {ahead}: {forecast_text(trend.model, trend.unit)}."
    )
    if trend.fits_poorly:
        words += " No model fits these measurements well, so do not rely on the forecast."
    if trend.rivals:
        rivals = " or ".join(
            f"{model_text(model, growth.step)} ({forecast_text(model, trend.unit)} at {ahead})"
            for model in trend.rivals
        )
        words += f" These points also fit {rivals}; measure a larger size to tell them apart."
    if trend.outgrows_input:
        words += " It grows faster than the input."
    return words


def measure(trend: Trend, view: str) -> str:
    """Returns the label of what a trend measures, such as `calls`."""
    return style_of(view).counts if trend.metric == COUNT else metric_label(trend.metric)


def sparkline(values: Sequence[float]) -> str:
    """Draws each value as one bar character, or as a dot if it is unknown."""
    top = max((value for value in values if value > 0), default=1)
    return "".join(_LEVELS[round(6 * v / top)] if v >= 0 else "·" for v in values)


def trend_sheet(trends: Trends, growth: Growth, *, every_size: bool) -> Sheet:
    """Returns the table that `ctview growth` shows: how each row's cost grows with problem size.

    If `every_size` is set, the table has a column of measurements for each size. Otherwise it shows
    only the measurements at the largest size.
    """
    rows, last = trends.rows, len(growth.sizes) - 1

    def measured(side: int) -> TextColumn:
        values = [trend.values[side] for trend in rows]
        label = f"at {size_text(growth.sizes[side])}"
        return TextColumn(
            label, values, lambda n: quantity(values[n], rows[n].unit) or "-", term="at a size"
        )

    columns = [
        TextColumn(
            "growth",
            [trend.severity for trend in rows],
            lambda n: brief(rows[n]),
            lambda n: rows[n].outgrows_input,
        ),
        TextColumn("or", [len(trend.rivals) for trend in rows], lambda n: _rival(rows[n])),
        TextColumn(
            "plot", [trend.model.factor for trend in rows], lambda n: sparkline(rows[n].values)
        ),
        *map(measured, range(0 if every_size else last, last + 1)),
        TextColumn(
            f"→ {size_text(growth.ahead)}",
            [trend.model.forecast for trend in rows],
            lambda n: forecast_text(rows[n].model, rows[n].unit),
            term="forecast",
        ),
    ]
    counts = f" [{style_of(trends.view).counts}]"
    names = [trend.name + counts if trend.metric == COUNT else trend.name for trend in rows]
    return Sheet(style_of(trends.view).noun, names, columns)


def _ratio(factor: float) -> str:
    return f"{factor:,.{0 if factor >= 100 else 1 if factor >= 1.5 else 2}f}x"
