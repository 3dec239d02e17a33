"""Makes the tabs of `ctview diff`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ctview.analysis.compare.changes import Changes, changes, headline
from ctview.analysis.compare.pitfalls import comparison_pitfalls
from ctview.analysis.compare.sheets import change_sheet
from ctview.analysis.compare.side_by_side import ComparedProfiles, ComparedTable
from ctview.analysis.compare.verdict import Verdict
from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.drill_down import drill
from ctview.analysis.tables.sheet import Sheet
from ctview.analysis.tables.views import style_of
from ctview.model.display import quantity
from ctview.source.lookup.finder import Found, SourceFinder, SourceOptions
from ctview.tui.panes.base import Pane, StyledText
from ctview.tui.panes.entry import best_place, show_source
from ctview.tui.tabs.base import Page, Tab
from ctview.tui.tabs.comparison import ComparedTab, Comparison, bars
from ctview.tui.widgets.picture import BOLD, DIM, PLAIN
from ctview.tui.widgets.table import Arranged, Arrangement

_MEMBERS_NAMED = 6


def diff_comparison(
    compared: ComparedProfiles,
    sources: SourceOptions,
    pattern: re.Pattern[str] | None,
    verdicts: Sequence[Verdict] = (),
) -> Comparison:
    """Returns the headline and tabs of the `ctview diff` screen."""
    finder = SourceFinder(sources, compared.profiles[-1].inputs)
    tables, pitfalls = map(compared.table, compared.useful_views), comparison_pitfalls(compared)

    def title(metric: str | None) -> list[str]:
        totals = headline(
            compared, metric if metric and metric in compared.metrics else compared.metric
        )
        return [verdicts[-1].sentence, *totals[:2]] if verdicts else totals

    return Comparison(
        title,
        [DiffTab(table, finder, pattern) for table in tables if table.metrics],
        pitfalls,
        compared.warnings,
        [_PitfallTab(pitfalls)] if pitfalls else [],
        [_VerdictTab(verdicts, compared.labels[1:])] if verdicts else [],
    )


class DiffTab(ComparedTab):
    """A tab of `ctview diff` that shows how the rows of one table, such as headers, changed.

    The rows of the compared profiles are matched into one list. A row's key is its index in that
    list, so the key does not change when the user switches metrics.
    """

    def __init__(
        self,
        matched: ComparedTable,
        finder: SourceFinder,
        pattern: re.Pattern[str] | None = None,
    ) -> None:
        super().__init__(matched, matched.compared.metric, has_bar=True)
        self._compared, self._finder, self._pattern = matched.compared, finder, pattern
        self._tables: dict[str, Changes | None] = {}

    def sheet(self, metric: str | None) -> Sheet:
        table = self._changes(metric)
        if table is None:
            return Sheet("", ())
        sheet = change_sheet(table, self._compared.labels, style_of(self.matched.view).noun)
        return replace(sheet, keys=table.measured.rows.tolist())

    def arrange(self, sheet: Sheet, arrangement: Arrangement) -> Arranged:
        shown, pattern = super().arrange(sheet, arrangement), self._pattern
        if pattern is None:
            return shown
        return shown._replace(
            order=[row for row in shown.order if pattern.search(sheet.names[row])]
        )

    def pane(self, key: int, metric: str | None) -> Pane:
        table = self._changes(metric)
        if table is None or key not in table.measured.rows:
            return Pane()
        place = int(np.searchsorted(table.measured.rows, key))
        counts, noun = table.measured.counts[:, place], style_of(self.matched.view).counts
        rows = []
        for side, label in enumerate(self._compared.labels):
            words = table.value_text(side, place)
            if counts[side] >= 0:
                words += f", {noun}: {quantity(counts[side], 'count')}"
            rows.append((label, table.values[side, place], words))
        facts = [*self._verdict(table, place), *bars(rows), *self._members(key, table.names[place])]
        pane = Pane(table.names[place], facts=facts, facts_first=True)
        self._add_source(pane, key, self.metric(metric))
        return pane

    def _add_source(self, pane: Pane, row: int, metric: str) -> None:
        """Adds a row's source code to the pane, with line costs from the last compared profile.

        The last is used because the files on disk seldom still match the earlier profiles.
        """
        profile, finder = self._compared.profiles[-1], self._finder
        for entry in self._compared.matching.members(self.matched.view, row)[-1][:1]:
            found = best_place(profile, entry, drill(profile, entry), metric, finder)
            if isinstance(found, Found):
                show_source(pane, profile, entry, found, metric, finder)
                pane.aside = pane.aside or f"costs in {self._compared.labels[-1]}"

    def open(self, key: int) -> Page | None:
        tables = self._compared.inside(self.matched.view, key)
        tabs: list[Tab] = [DiffTab(table, self._finder) for table in tables if table.metrics]
        (name,) = self._compared.matching.names(np.array([key]))
        return Page(name, lambda: tabs) if tabs else None

    def _changes(self, wanted: str | None) -> Changes | None:
        metric = self.metric(wanted)
        if metric not in self._tables:
            self._tables[metric] = changes(self.matched, metric)
        return self._tables[metric]

    def _verdict(self, table: Changes, place: int) -> Iterator[StyledText]:
        noise = "±" + quantity(float(f"{table.noise[place]:.2g}"), table.unit_at(place))
        if table.is_real[place]:
            beyond = f", where measurement noise is {noise}" if table.noise[place] > 1e-6 else ""
            yield f"{table.change_text(place)} {table.measure}{beyond}.", BOLD
        else:
            within = f"Within {table.reason}: {noise} here."
            if table.machine is not None and table.measured.rows[place] in self._compared.unchanged:
                within = "The compiler's inputs did not change, so the difference is machine noise."
            yield within if table.change[place] else "No change.", PLAIN
        for side, label in enumerate(self._compared.labels):
            precision = table.precisions[side]
            if np.isnan(table.values[side, place]) and precision.dropped:
                yield f"This row is not in {label}, whose report omits rows this small.", DIM
            elif np.isnan(table.values[side, place]) and (precision.span or precision.sample):
                yield f"In {label} this row is absent, or too short to have been recorded.", DIM

    def _members(self, row: int, name: str) -> Iterator[StyledText]:
        """Yields a detail pane line for each compared profile that has another name for this row.

        `name` is the row's name in the diff. One diff row can be the sum of several rows of a
        profile. That profile's line then lists the names of the summed rows.
        """
        compared = self._compared
        members = compared.matching.members(self.matched.view, row)
        for label, profile, entries in zip(
            compared.labels, compared.profiles, members, strict=True
        ):
            names = [profile.entries.name[entry] for entry in entries]
            if names not in ([], [name]):
                sum_of = f" the sum of {len(names)} rows:" if names[1:] else ""
                yield f"In {label} it is{sum_of} {'; '.join(names[:_MEMBERS_NAMED])}", DIM


class _PitfallTab(Tab):
    table_share = 0.3
    hints = ("v full size",)

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__("Findings")
        self._findings = findings

    def sheet(self, metric: str | None) -> Sheet:
        return Sheet("finding", [finding.title for finding in self._findings], shortens=False)

    def pane(self, key: int, metric: str | None) -> Pane:
        finding = self._findings[key]
        return Pane(
            finding.id, facts=[(finding.evidence, PLAIN), (f"Next: {finding.advice}", PLAIN)]
        )


class _VerdictTab(Tab):
    """The Verdict tab of `ctview diff`, which says whether each new profile is faster or slower.

    Each verdict is followed by the causes of the change. The last profile is listed first.
    """

    table_share = 0.5
    hints = ("tab tables", "v full size")

    def __init__(self, verdicts: Sequence[Verdict], labels: Sequence[str]) -> None:
        super().__init__("Verdict")
        self._rows: list[tuple[str, Verdict]] = []
        for label, verdict in reversed(list(zip(labels, verdicts, strict=True))):
            prefix = f"{label}: " if len(labels) > 1 else ""
            self._rows.append((prefix + verdict.sentence, verdict))
            self._rows += [(cause.text, verdict) for cause in verdict.causes]

    def sheet(self, metric: str | None) -> Sheet:
        return Sheet("verdict and causes", [text for text, _ in self._rows], shortens=False)

    def pane(self, key: int, metric: str | None) -> Pane:
        text, verdict = self._rows[key]
        facts: list[StyledText] = [(text, BOLD), *((doubt, PLAIN) for doubt in verdict.doubts)]
        return Pane("Evidence", facts=[*facts, (" ".join(verdict.basis), DIM)])
