"""Compares the compiler's optimization remarks between profiles, for `ctview diff`."""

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
    from ctview.tui.tabs.comparison import Comparison


class RemarkDiff:
    """The optimization decisions, such as inlining, that changed between profiles."""

    def __init__(self, paths: Sequence[str], profiles: Sequence[Profile], options: Options) -> None:
        self._paths, self._top = paths, options.row_limit
        self._indexes = [
            RemarkIndex(profile, SourceFinder(options.for_sources(), profile.inputs))
            for profile in profiles
        ]
        self._changes = [
            change for change in changes(self._indexes) if _matches(change, options.pattern)
        ]
        self._headline = [" → ".join(labels(paths)), tally(self._changes)]
        self._warnings = warnings_of(paths, profiles)

    def report(self, costs: Report | None) -> Report:
        """Returns the diff's report: `costs`, if given, followed by the changed optimizations."""
        costs = costs or no_costs_report(self._headline, self._paths, self._warnings)
        return with_changes(costs, self._changes, self._paths, self._top)

    def comparison(self, costs: Comparison | None) -> Comparison:
        """Returns the diff's screen, with an added tab that lists the changed optimizations.

        `costs` holds the tabs that compare costs. It is None if only remarks are compared.
        """
        from ctview.tui.tabs.comparison import Comparison
        from ctview.tui.tabs.remarks import ChangeTab

        costs = costs or Comparison(lambda metric: self._headline, [], [], self._warnings)
        tab = ChangeTab(change_grid(self._changes, self._paths), self._indexes)
        return replace(costs, extras=[tab, *costs.extras])


def _matches(change: Change, pattern: re.Pattern[str] | None) -> bool:
    texts = (str(change), change.function or "", change.remark.file or "")
    return not pattern or any(map(pattern.search, texts))
