"""The inputs of `diff` and `growth`: loading them side by side, and printing the result."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from os.path import getsize, isfile
from typing import TYPE_CHECKING, Any

import click

from ctview.analysis.tables.views import REMARKS
from ctview.cli.options import Options
from ctview.cli.printing import write_lines
from ctview.cli.screen import run_app
from ctview.cli.terminal import is_interactive, screen_and_keyboard, warn
from ctview.load.files import load
from ctview.load.inputs import STDIN
from ctview.load.progress import Progress
from ctview.load.task import LoadTask
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile

if TYPE_CHECKING:
    from ctview.analysis.compare.side_by_side import ComparedProfiles
    from ctview.cli.diff_remarks import RemarkDiff
    from ctview.output.comparison import Choice
    from ctview.output.worded import Article
    from ctview.tui.tabs.comparison import Study

_ROWS_FOR_PEOPLE = 20


class Inputs:
    lineup: ComparedProfiles  # once loaded

    def __init__(
        self, paths: Sequence[str], options: Options, *, with_remarks: bool = False
    ) -> None:
        if paths.count(STDIN) > 1:
            raise click.UsageError("only one profile can come from standard input")
        self.paths, self.options = paths, options
        self._with_remarks, self.has_costs = with_remarks, True
        self.remarks: RemarkDiff | None = None
        self.wants_screen = not options.prints and is_interactive()

    def load(self, progress: Progress, stdin: int = 0) -> Profile:
        from ctview.analysis.compare.side_by_side import COUNT, ComparedProfiles

        options = self.options
        profiles = self._read(progress, stdin)
        if self._with_remarks and all(each.remarks or each.is_empty for each in profiles):
            from ctview.cli.diff_remarks import RemarkDiff

            self.remarks = RemarkDiff(self.paths, profiles, options)
            self.has_costs = all(each.metrics for each in profiles) and options.views != (REMARKS,)
            options = self.options = replace(
                options, views=tuple(view for view in options.views if view != REMARKS)
            )
            if not (self.has_costs or options.views or options.metric):
                return profiles[0]
        if options.own:
            from ctview.analysis.hide_library_code import own_code

            profiles = [own_code(profile) for profile in profiles]
        self.lineup = lineup = ComparedProfiles(self.paths, profiles)
        for kind, wanted, shared in (
            ("view", options.views, lineup.views),
            ("metric", filter(None, [options.metric]), [*lineup.metrics, COUNT]),
        ):
            if lacking := next((name for name in wanted if name not in shared), None):
                have = ", ".join(shared) or "none"
                raise CtviewError(f"not every input has the {kind} {lacking}; all have: {have}")
        return profiles[0]

    def _read(self, progress: Progress, stdin: int) -> list[Profile]:
        """A compiler that has nothing to remark on writes an empty report."""
        settings = self.options.for_loading(stdin)
        empty = [p for p in self.paths if self._with_remarks and isfile(p) and not getsize(p)]
        read = {p: load([p], settings, progress) for p in self.paths if p not in empty}
        if any(each.remarks and not each.metrics for each in read.values()):
            read |= {p: Profile(warnings=[f"{p} is empty, so it has no remarks"]) for p in empty}
        return [read.get(path) or load([path], settings, progress) for path in self.paths]

    @property
    def top(self) -> int:
        top = 0 if self.options.json or self.options.csv else _ROWS_FOR_PEOPLE
        return top if self.options.top is None else self.options.top

    def browse(self, study: Callable[[], Study]) -> None:
        with screen_and_keyboard() as stdin:
            task = LoadTask(lambda progress: self.load(progress, stdin))
            try:
                run_app(self.options, task=task, study=study)
            finally:
                task.stop()

    def choice(self, metric: str) -> Choice:
        from ctview.output.comparison import Choice

        options, lineup = self.options, self.lineup
        views = list(dict.fromkeys(options.views)) or lineup.useful_views
        return Choice(options.metric or metric, views, options.pattern, self.top)

    def print(
        self,
        warnings: Sequence[str],
        document: Callable[[], dict[str, Any]] = dict,
        records: Callable[[], Iterable[list[str | float | None]]] | None = None,
        article: Callable[[], Article] | None = None,
    ) -> None:
        from ctview.output.worded import csv_lines

        for warning in warnings:
            warn(warning)
        remarks, top = self.remarks, self.top
        if self.options.json:
            write_lines([json.dumps(remarks.document(document(), top) if remarks else document())])
        elif self.options.csv:
            write_lines(
                csv_lines(records() if records else remarks.records(top) if remarks else ())
            )
        else:
            lines = None
            if article:
                lines = article().as_markdown() if self.options.markdown else article().as_text()
            write_lines(remarks.lines(lines, top) if remarks else lines or ())
