"""Computes what changed from the first profile to the last, and whether it exceeds noise."""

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

_DEVIATIONS = 2  # chance alone stays within them 19 times in 20
_RUN_TO_RUN = 0.1  # of a recorded time; two runs of one program differ by so much
_ANY_SHARE = 1e6
_DUST = 1e-9  # of a value; what adding floats leaves
_STATUSES = ("same", "noise", "new", "gone", "grew", "shrank")


@dataclass(frozen=True)
class Changes:
    """The changes in one table and metric. A `place` is a row's index, and a `side` a profile's."""

    title: str
    metric: str
    unit: str
    measured: ComparedValues
    names: Sequence[str]
    precisions: Sequence[Precision]
    samples: Numbers | None = None  # that each value rests on, where the profiles say
    deviations: float = _DEVIATIONS
    machine: Numbers | None = None  # the share of each row's time that the machine may explain

    @property
    def values(self) -> Numbers:
        return self.measured.values

    @property
    def measure(self) -> str:
        side = "" if self.measured.side == COUNT else f"{self.measured.side} "
        return side + metric_label(self.metric)

    @property
    def reason(self) -> str:
        reason = max(self.precisions, key=lambda each: each.step).reason or "rounding"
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
        """Returns each row's largest real change from the first profile to any other."""
        sizes = [(np.abs(self.change_to(n)), self.noise_to(n)) for n in range(1, len(self.values))]
        heaviest: Numbers = np.max([size * (size > noise) for size, noise in sizes], axis=0)
        return heaviest

    def change_to(self, side: int) -> Numbers:
        change: Numbers = np.nan_to_num(self.values[side]) - np.nan_to_num(self.values[0])
        return change

    def noise_to(self, side: int) -> Numbers:
        """Returns each row's largest change that the way of measuring would explain."""
        old, new = self.precisions[0], self.precisions[side]
        before, after = self.values[0], self.values[side]
        noise: Numbers = np.maximum(old.steps(before), new.steps(after))
        if old.sample or new.sample:
            spread = np.sqrt(self._variance(0) + self._variance(side))
            noise = np.maximum(noise, self.deviations * spread)
        if span := max(old.span, new.span):  # each span may have just crossed the threshold
            counts = np.nan_to_num(self.measured.counts)
            noise = noise + span * np.abs(counts[side] - counts[0])
        if self.machine is not None:
            noise = noise + self.machine * np.nan_to_num(np.minimum(before, after))
        return np.asarray(noise + _DUST * np.nan_to_num(np.fmax(before, after)))

    def _variance(self, side: int) -> Numbers:
        """Returns the variance of each value from sampling.

        Samples differ in weight, because a late one stands for all the time since the one before.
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
        """Returns for each row the first of `_STATUSES` that fits it."""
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
        return "+" * bool(self.change[place] > 0) + quantity(
            self.change[place], self.unit_at(place)
        )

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
    """The changes in the totals of runs, where each row has a metric and a unit of its own."""

    rows: Sequence[Changes] = ()

    @property
    def measure(self) -> str:
        return "of the whole run"

    @cached_property
    def weight(self) -> Numbers:
        """Returns each real change as a share of the row's largest value, as the units differ."""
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
    """Returns the changes in a table, or None if the profiles share no metric for it."""
    metric = table.metric_for(wanted)
    if metric is None:
        return None
    return _of_totals(table, metric) if table.view == TOTALS else _in_metric(table, metric)


def _in_metric(table: ComparedTable, metric: str) -> Changes:
    measured, compared = table.measured(metric), table.compared
    precisions = [precision(profile, table.view, metric) for profile in compared.profiles]
    names, unit = compared.matching.names(measured.rows), compared.metrics.get(metric, COUNT)
    samples = _samples(table, measured) if any(each.sample for each in precisions) else None
    found = Changes(table.title, metric, unit, measured, names, precisions, samples)
    if not all(map(is_recorded, compared.profiles)):
        return found
    # Among hundreds of rows, some pass two deviations by chance. So 1 in 20 holds for the table.
    deviations = -NormalDist().inv_cdf(0.025 / max(1, len(names)))
    return replace(found, deviations=deviations, machine=_machine(table, found, deviations))


def _machine(table: ComparedTable, found: Changes, deviations: float) -> Numbers | None:
    if found.unit != "seconds" and found.metric != "samples":
        return None
    compared, drift = table.compared, table.compared.drift or 1
    allowed = max(drift, 1 / drift) - 1 + max(_RUN_TO_RUN, deviations * compared.job_noise)
    is_unchanged = np.isin(found.measured.rows, compared.unchanged)
    return np.where(is_unchanged, _ANY_SHARE, allowed)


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
    """Returns the change of the totals as a table of one row, or None if a profile has no total."""
    totals = compared.totals(metric)[:, None]
    if np.isnan(totals).any():
        return None
    one = np.ones(1, np.intp)
    measured = ComparedValues("total", one, totals, np.full_like(totals, np.nan), one)
    precisions = [precision(profile, None, metric) for profile in compared.profiles]
    return Changes("Total", metric, compared.metrics[metric], measured, ["total"], precisions)


def headline(compared: ComparedProfiles, metric: str) -> list[str]:
    """Returns the parts of a comparison's one-line summary: the labels, totals and verdict."""
    parts = [" → ".join(compared.labels)]
    if total := total_change(compared, metric):
        values = " → ".join(total.value_text(side, 0) for side in range(len(compared.labels)))
        verdict = "no change" if total.status(0) == "same" else "within noise"
        if total.is_real[0]:
            verdict = ", ".join(filter(None, [total.change_text(0), total.ratio_text(0)]))
        parts += [f"{values} {metric_label(metric)}", verdict]
    return parts
