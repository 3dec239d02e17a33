"""Compares the optimizer's remarks for `ctview diff`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ctview.analysis.compare.column_labels import labels
from ctview.analysis.compare.side_by_side import warnings_of
from ctview.analysis.remarks.changes import Change, change_grid, changes, tally
from ctview.analysis.remarks.index import RemarkIndex
from ctview.cli.options import Options
from ctview.model.profile import Profile
from ctview.output.contents.remark_changes import no_costs_report, with_changes
from ctview.output.report import Report
from ctview.source.lookup.finder import SourceFinder

if TYPE_CHECKING:
    from ctview.tui.tabs.comparison import Study


class RemarkDiff:
    """The optimizer's decisions that changed between profiles, for print or the screen."""

    def __init__(self, paths: Sequence[str], profiles: Sequence[Profile], options: Options) -> None:
        self._paths, self._top = paths, options.row_limit
        self._indexes = [
            RemarkIndex(p, SourceFinder(options.for_sources(), p.inputs)) for p in profiles
        ]
        self._changes = [each for each in changes(self._indexes) if _matches(each, options.pattern)]
        self._headline = [" → ".join(labels(paths)), tally(self._changes)]
        self._warnings = warnings_of(paths, profiles)

    def report(self, costs: Report | None) -> Report:
        """Returns the report of the costs, if any, with the changed decisions after it."""
        costs = costs or no_costs_report(self._headline, self._paths, self._warnings)
        return with_changes(costs, self._changes, self._paths, self._top)

    def study(self, costs: Study | None) -> Study:
        """Returns the tabs of the costs, if any, with a tab of the changed decisions."""
        from ctview.tui.tabs.comparison import Study
        from ctview.tui.tabs.remarks import ChangeTab

        costs = costs or Study(lambda metric: self._headline, [], [], self._warnings)
        tab = ChangeTab(change_grid(self._changes, self._paths), self._indexes)
        return replace(costs, extras=[tab, *costs.extras])


def _matches(change: Change, pattern: re.Pattern[str] | None) -> bool:
    texts = (str(change), change.function or "", change.remark.file or "")
    return not pattern or any(map(pattern.search, texts))
