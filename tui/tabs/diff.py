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
from ctview.tui.panes.base import Pane, Paragraph
from ctview.tui.panes.entry import best_place, show_source
from ctview.tui.tabs.base import Page, Tab
from ctview.tui.tabs.comparison import AlignedTab, Study, bars
from ctview.tui.tabs.verdict import VerdictTab
from ctview.tui.widgets.picture import BOLD, DIM, PLAIN
from ctview.tui.widgets.table import Arranged, Arrangement

_MEMBERS_NAMED = 6


def diff_study(
    lineup: ComparedProfiles,
    sources: SourceOptions,
    pattern: re.Pattern[str] | None,
    verdicts: Sequence[Verdict] = (),
) -> Study:
    """Returns the screen that compares the profiles of a lineup."""
    finder = SourceFinder(sources, lineup.profiles[-1].inputs)
    tables, found = map(lineup.table, lineup.useful_views), comparison_pitfalls(lineup)

    def title(metric: str | None) -> list[str]:
        totals = headline(lineup, metric if metric and metric in lineup.metrics else lineup.metric)
        return [verdicts[-1].sentence, *totals[:2]] if verdicts else totals

    return Study(
        title,
        [DiffTab(table, finder, pattern) for table in tables if table.metrics],
        found,
        lineup.warnings,
        [_CautionTab(found)] if found else [],
        [VerdictTab(verdicts, lineup.labels[1:])] if verdicts else [],
    )


class DiffTab(AlignedTab):
    """One view's differences. Its keys are matched rows, the same for every metric."""

    def __init__(
        self, aligned: ComparedTable, finder: SourceFinder, pattern: re.Pattern[str] | None = None
    ) -> None:
        super().__init__(aligned, aligned.compared.metric, has_bar=True)
        self._lineup, self._finder, self._pattern = aligned.compared, finder, pattern
        self._tables: dict[str, Changes | None] = {}

    def sheet(self, metric: str | None) -> Sheet:
        table = self._changes(metric)
        if table is None:
            return Sheet("", ())
        sheet = change_sheet(table, self._lineup.labels, style_of(self.aligned.view).noun)
        return replace(sheet, keys=table.measured.rows.tolist())

    def arrange(self, sheet: Sheet, arrangement: Arrangement) -> Arranged:
        shown, pattern = super().arrange(sheet, arrangement), self._pattern
        if pattern is None:
            return shown
        return shown._replace(order=[n for n in shown.order if pattern.search(sheet.names[n])])

    def pane(self, key: int, metric: str | None) -> Pane:
        table = self._changes(metric)
        if table is None or key not in table.measured.rows:
            return Pane()
        place = int(np.searchsorted(table.measured.rows, key))
        counts, noun = table.measured.counts[:, place], style_of(self.aligned.view).counts
        plot = bars(
            [
                (
                    label,
                    table.values[side, place],
                    table.value_text(side, place)
                    + (f", {noun}: {quantity(counts[side], 'count')}" if counts[side] >= 0 else ""),
                )
                for side, label in enumerate(self._lineup.labels)
            ]
        )
        facts = [*self._verdict(table, place), *plot, *self._members(key, table.names[place])]
        pane = Pane(table.names[place], facts=facts, facts_first=True)
        self._add_source(pane, key, self.metric(metric))
        return pane

    def _add_source(self, pane: Pane, row: int, metric: str) -> None:
        """Shows the last input's source, as files on disk seldom fit an earlier one."""
        profile, finder = self._lineup.profiles[-1], self._finder
        for entry in self._lineup.matching.members(self.aligned.view, row)[-1][:1]:
            found = best_place(profile, entry, drill(profile, entry), metric, finder)
            if isinstance(found, Found):
                show_source(pane, profile, entry, found, metric, finder)
                pane.aside = pane.aside or f"costs in {self._lineup.labels[-1]}"

    def open(self, key: int) -> Page | None:
        tables = self._lineup.inside(self.aligned.view, key)
        tabs: list[Tab] = [DiffTab(table, self._finder) for table in tables if table.metrics]
        (name,) = self._lineup.matching.names(np.array([key]))
        return Page(name, lambda: tabs) if tabs else None

    def _changes(self, wanted: str | None) -> Changes | None:
        metric = self.metric(wanted)
        if metric not in self._tables:
            self._tables[metric] = changes(self.aligned, metric)
        return self._tables[metric]

    def _verdict(self, table: Changes, place: int) -> Iterator[Paragraph]:
        noise = "±" + quantity(float(f"{table.noise[place]:.2g}"), table.unit_at(place))
        if table.is_real[place]:
            beyond = f", where noise is {noise}" if table.noise[place] > 1e-6 else ""
            yield f"{table.change_text(place)} {table.measure}{beyond}.", BOLD
        else:
            within = f"Within {table.reason}: {noise} here."
            if table.machine is not None and table.measured.rows[place] in self._lineup.unchanged:
                within = "Its inputs did not change, so the difference is the machine's."
            yield within if table.change[place] else "No change.", PLAIN
        for side, label in enumerate(self._lineup.labels):
            precision = table.precisions[side]
            if np.isnan(table.values[side, place]) and precision.dropped:
                yield f"It is not in {label}, whose report leaves out rows so small.", DIM
            elif np.isnan(table.values[side, place]) and (precision.span or precision.sample):
                yield f"In {label} it is absent, or too short to have been recorded.", DIM

    def _members(self, row: int, name: str) -> Iterator[Paragraph]:
        """Lists what was matched or added up, where that is not plain from the name."""
        lineup = self._lineup
        members = lineup.matching.members(self.aligned.view, row)
        for label, profile, entries in zip(lineup.labels, lineup.profiles, members, strict=True):
            names = [profile.entries.name[entry] for entry in entries]
            if names not in ([], [name]):
                sum_of = f" the sum of {len(names)} rows:" if names[1:] else ""
                yield f"In {label} it is{sum_of} {'; '.join(names[:_MEMBERS_NAMED])}", DIM


class _CautionTab(Tab):
    table_share = 0.3
    hints = ("v full size",)

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__("Findings")
        self._findings = findings

    def sheet(self, metric: str | None) -> Sheet:
        return Sheet("finding", [each.title for each in self._findings], shortens=False)

    def pane(self, key: int, metric: str | None) -> Pane:
        found = self._findings[key]
        return Pane(found.id, facts=[(found.evidence, PLAIN), (f"Next: {found.advice}", PLAIN)])
