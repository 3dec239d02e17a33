"""The part of `diff` that compares optimizer remarks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ctview.analysis.compare.column_labels import labels
from ctview.analysis.compare.side_by_side import warnings_of
from ctview.analysis.remarks.changes import change_grid, changes, tally
from ctview.analysis.remarks.index import RemarkIndex
from ctview.cli.options import Options
from ctview.model.display import printable
from ctview.model.profile import Profile
from ctview.output.json_report import SCHEMA
from ctview.output.remarks import change_fields, change_records, grid_lines
from ctview.output.tables import escaped
from ctview.source.lookup.finder import SourceFinder

if TYPE_CHECKING:
    from ctview.tui.tabs.comparison import Study


class RemarkDiff:
    """Each method adds to the comparison of costs or, given none, stands alone."""

    def __init__(self, paths: Sequence[str], profiles: Sequence[Profile], options: Options) -> None:
        self._paths, self._markdown = paths, options.markdown
        self._surveys = [
            RemarkIndex(p, SourceFinder(options.for_sources(), p.inputs)) for p in profiles
        ]
        self._changes = [
            each
            for each in changes(self._surveys)
            if not options.pattern
            or any(
                map(
                    options.pattern.search, (str(each), each.function or "", each.remark.file or "")
                )
            )
        ]
        self._headline = [" → ".join(labels(paths)), tally(self._changes)]
        self._grid = change_grid(self._changes, paths)
        self.warnings = warnings_of(paths, profiles)

    def document(self, costs: dict[str, Any], top: int) -> dict[str, Any]:
        costs = costs or {
            "schema": SCHEMA,
            "inputs": list(self._paths),
            "metric": None,
            "totals": [None] * len(self._paths),
            "views": {},
            "findings": [],
            "warnings": self.warnings,
        }
        listed = [change_fields(each, self._paths) for each in self._changes[: top or None]]
        return {**costs, "remarks": listed}

    def records(self, top: int) -> Iterator[list[str | float | None]]:
        return change_records(self._changes[: top or None], self._paths)

    def lines(self, costs: Iterator[str] | None, top: int) -> Iterator[str]:
        if costs:
            yield from costs
        elif self._markdown:
            yield f"**{escaped(' · '.join(self._headline))}**"
        else:
            yield printable(", ".join(self._headline))
        yield from grid_lines("Remarks", self._grid, top, markdown=self._markdown)

    def study(self, costs: Study | None) -> Study:
        from dataclasses import replace

        from ctview.tui.tabs.comparison import Study
        from ctview.tui.tabs.remarks import ChangeTab

        costs = costs or Study(lambda metric: self._headline, [], [], self.warnings)
        return replace(costs, extras=[ChangeTab(self._grid, self._surveys), *costs.extras])
