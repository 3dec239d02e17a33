"""Computes how each table row changed between profiles, and whether that exceeds the noise."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from ctview.analysis.compare.match_rows import Rows
from ctview.analysis.compare.precision import Numbers, Precision, is_recorded, precision
from ctview.analysis.compare.side_by_side import (
    COUNT,
    ComparedProfiles,
    ComparedTable,
    ComparedValues,
)
from ctview.analysis.tables.sheet import metric_label
from ctview.model.display import quantity, share
from ctview.model.profile import names_at
from ctview.model.totals import TOTALS

_DEVIATIONS = 2  # standard deviations; this covers 95% of random differences
_RUN_TO_RUN = 0.1  # the share by which the times of two identical runs may differ
_UNLIMITED_NOISE = 1e6
_FLOAT_ERROR = 1e-9  # the relative rounding error of a sum of floats
_STATUSES = ("same", "noise", "new", "gone", "grew", "shrank")


@dataclass(frozen=True)
class Changes:
    """How each row of one table changed between profiles, in one metric.

    In the methods, `place` is the index of a row and `side` is the index of a profile.
    """

    title: str
    metric: str
    unit: str
    measured: ComparedValues
    names: Sequence[str]
    precisions: Sequence[Precision]
    samples: Numbers | None = None  # the number of samples behind each value, if known
    deviations: float = _DEVIATIONS
    machine: Numbers | None = None  # the share of each row's time that machine load may explain

    @property
    def values(self) -> Numbers:
        return self.measured.values

    @property
    def measure(self) -> str:
        side = "" if self.measured.side == COUNT else f"{self.measured.side} "
        return side + metric_label(self.metric)

    @property
    def reason(self) -> str:
        reason = max(self.precisions, key=lambda side: side.step).reason or "rounding"
        return reason if self.machine is None else f"{reason} and the machine's load"

    @cached_property
    def change(self) -> Numbers:
        return self.change_to(-1)

    @cached_property
    def noise(self) -> Numbers:
        return self.noise_to(-1)

    @cached_property
    def is_real(self) -> np.ndarray:
        return np.abs(self.change) > self.noise

    @cached_property
    def weight(self) -> Numbers:
        """Returns, for each row, its largest absolute change from the first profile to a later one.

        A change that is within the measurement noise counts as 0.
        """
        sizes = [(np.abs(self.change_to(n)), self.noise_to(n)) for n in range(1, len(self.values))]
        return np.asarray(np.max([np.where(size > noise, size, 0) for size, noise in sizes], 0))

    def change_to(self, side: int) -> Numbers:
        change: Numbers = np.nan_to_num(self.values[side]) - np.nan_to_num(self.values[0])
        return change

    def noise_to(self, side: int) -> Numbers:
        """Returns, for each row, the largest change that measurement error alone could explain.

        The change is from the first profile to the profile with the index `side`.
        """
        old, new = self.precisions[0], self.precisions[side]
        before, after = self.values[0], self.values[side]
        noise: Numbers = np.maximum(old.steps(before), new.steps(after))
        if old.sample or new.sample:
            spread = np.sqrt(self._variance(0) + self._variance(side))
            noise = np.maximum(noise, self.deviations * spread)
        # an event may have just crossed Clang's granularity
        if span := max(old.span, new.span):
            counts = np.nan_to_num(self.measured.counts)
            noise = noise + span * np.abs(counts[side] - counts[0])
        if self.machine is not None:
            noise = noise + self.machine * np.nan_to_num(np.minimum(before, after))
        return np.asarray(noise + _FLOAT_ERROR * np.nan_to_num(np.fmax(before, after)))

    def _variance(self, side: int) -> Numbers:
        """Returns the sampling variance of each row's value in the profile with index `side`.

        A row gets a higher variance if its cost comes from a few unusually large samples. A sample
        stands for all the time since the previous one, so a late sample is large.
        """
        values = np.nan_to_num(self.values[side])
        usual = self.precisions[side].variance(values)
        if self.samples is None or not self.precisions[side].sample:
            return usual
        samples = self.samples[side]
        return np.where(samples > 0, np.fmax(usual, values**2 / np.fmax(samples, 1)), usual)

    def metric_at(self, place: int) -> str:
        return self.metric

    def unit_at(self, place: int) -> str:
        return self.unit

    def names_at(self, places: Rows) -> list[str]:
        return list(names_at(self.names, places.tolist()))

    def status(self, place: int) -> str:
        return _STATUSES[self._status_codes[place]]

    def statuses(self, places: Rows) -> list[str]:
        return [_STATUSES[code] for code in self._status_codes[places].tolist()]

    @cached_property
    def _status_codes(self) -> np.ndarray:
        """Returns each row's status, such as `new`, `gone` or `grew`, as an index into `_STATUSES`.

        If several statuses apply, the first is taken.
        """
        is_new, is_gone = (
            np.isnan(self.values[side]) & (not self.precisions[side].dropped) for side in (0, -1)
        )
        is_same = ~self.is_real & (self.change == 0)
        fits = [is_same, ~self.is_real, is_new, is_gone, self.change > 0]
        return np.select(fits, list(np.arange(len(fits), dtype=np.int8)), np.int8(len(fits)))

    def by_change(self, pattern: re.Pattern[str] | None = None) -> Rows:
        order: Rows = np.argsort(-np.abs(self.change).round(9), kind="stable")
        if pattern:
            order = order[np.array([bool(pattern.search(n)) for n in self.names], bool)[order]]
        return order

    def value_text(self, side: int, place: int) -> str:
        value, dropped = self.values[side, place], self.precisions[side].dropped
        if not np.isnan(value):
            return quantity(value, self.unit_at(place))
        return f"<{quantity(dropped, self.unit)}" if dropped else "-"

    def change_text(self, place: int) -> str:
        if not self.is_real[place]:
            return "~" if self.change[place] else "="
        sign = "+" if self.change[place] > 0 else ""
        return sign + quantity(self.change[place], self.unit_at(place))

    def ratio_text(self, place: int) -> str:
        status, (old, new) = self.status(place), self.values[[0, -1], place]
        if status in ("new", "gone"):
            return status
        if not (self.is_real[place] and old > 0 and new >= 0):
            return ""
        if new >= 10 * old:
            return f"{new / old:,.0f}x"
        return ("+" if new > old else "-") + share(abs(new - old), old)


@dataclass(frozen=True)
class _TotalChanges(Changes):
    """The changes in whole-run totals, as from perf stat. Each row has its own metric and unit."""

    rows: Sequence[Changes] = ()

    @property
    def measure(self) -> str:
        return "of the whole run"

    @cached_property
    def weight(self) -> Numbers:
        """Returns the size of each row's change as a fraction of the row's largest value.

        Fractions can be ranked although the rows' units differ. A change within the noise is 0.
        """
        return np.array([row.weight[0] / (row.values.max() or 1) for row in self.rows])

    def noise_to(self, side: int) -> Numbers:
        return np.concatenate([row.noise_to(side) for row in self.rows])

    def metric_at(self, place: int) -> str:
        return self.rows[place].metric

    def unit_at(self, place: int) -> str:
        return self.rows[place].unit

    def by_change(self, pattern: re.Pattern[str] | None = None) -> Rows:
        return np.sort(super().by_change(pattern))


def _of_totals(table: ComparedTable, metric: str) -> Changes:
    rows = [_in_metric(table, name) for name in table.metrics]
    rows.sort(key=lambda row: row.measured.rows[0])
    parts = [row.measured for row in rows]
    measured = ComparedValues(
        "self",
        np.concatenate([part.rows for part in parts]),
        np.hstack([part.values for part in parts]),
        np.hstack([part.counts for part in parts]),
        np.concatenate([part.parts for part in parts]),
    )
    names, chosen = [metric_label(row.metric) for row in rows], _in_metric(table, metric)
    return _TotalChanges(
        table.title, metric, chosen.unit, measured, names, chosen.precisions, rows=rows
    )


def changes(table: ComparedTable, wanted: str | None) -> Changes | None:
    """Returns how a table's rows changed between profiles, in the metric `wanted` if possible.

    Returns None if the profiles share no metric for the table.
    """
    metric = table.metric_for(wanted)
    if metric is None:
        return None
    return _of_totals(table, metric) if table.view == TOTALS else _in_metric(table, metric)


def _in_metric(table: ComparedTable, metric: str) -> Changes:
    measured, compared = table.measured(metric), table.compared
    precisions = [precision(profile, table.view, metric) for profile in compared.profiles]
    names, unit = compared.matching.names(measured.rows), compared.metrics.get(metric, COUNT)
    samples = _samples(table, measured) if any(side.sample for side in precisions) else None
    table_changes = Changes(table.title, metric, unit, measured, names, precisions, samples)
    if not all(map(is_recorded, compared.profiles)):
        return table_changes
    # Among hundreds of rows, some exceed two standard deviations by chance. So the 5% error rate is
    # applied to the whole table (a Bonferroni correction).
    deviations = -NormalDist().inv_cdf(0.025 / max(1, len(names)))
    machine = _machine_noise(table, table_changes, deviations)
    return replace(table_changes, deviations=deviations, machine=machine)


def _machine_noise(
    table: ComparedTable, table_changes: Changes, deviations: float
) -> Numbers | None:
    if table_changes.unit != "seconds" and table_changes.metric != "samples":
        return None
    compared, drift = table.compared, table.compared.drift or 1
    allowed = max(drift, 1 / drift) - 1 + max(_RUN_TO_RUN, deviations * compared.job_noise)
    is_unchanged = np.isin(table_changes.measured.rows, compared.unchanged)
    return np.where(is_unchanged, _UNLIMITED_NOISE, allowed)


def _samples(table: ComparedTable, measured: ComparedValues) -> Numbers | None:
    if "samples" not in table.metrics:
        return None
    counted = table.measured("samples")
    if counted.side != measured.side:
        return None
    samples = np.full_like(measured.values, np.nan)
    _, ours, theirs = np.intersect1d(measured.rows, counted.rows, return_indices=True)
    samples[:, ours] = counted.values[:, theirs]
    return samples


def total_change(compared: ComparedProfiles, metric: str) -> Changes | None:
    """Returns the change in a metric's total as a one-row table, or None if a total is missing."""
    totals = compared.totals(metric)[:, None]
    if np.isnan(totals).any():
        return None
    single_row = np.ones(1, np.intp)
    measured = ComparedValues("total", single_row, totals, np.full_like(totals, np.nan), single_row)
    precisions = [precision(profile, None, metric) for profile in compared.profiles]
    return Changes("Total", metric, compared.metrics[metric], measured, ["total"], precisions)


def headline(compared: ComparedProfiles, metric: str) -> list[str]:
    """Returns the parts of a comparison's one-line summary.

    They are the profiles' labels, their totals, and the change in the total or `within noise`.
    """
    parts = [" → ".join(compared.labels)]
    if total := total_change(compared, metric):
        values = " → ".join(total.value_text(side, 0) for side in range(len(compared.labels)))
        verdict = "no change" if total.status(0) == "same" else "within noise"
        if total.is_real[0]:
            verdict = ", ".join(filter(None, [total.change_text(0), total.ratio_text(0)]))
        parts += [f"{values} {metric_label(metric)}", verdict]
    return parts
