"""Loads the inputs of `ctview diff` and `ctview growth`, each as a separate profile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from os.path import getsize, isfile
from typing import TYPE_CHECKING

import click

from ctview.analysis.tables.views import REMARKS
from ctview.cli.narrowing import check_names, regrouped
from ctview.cli.options import Options
from ctview.cli.terminal import is_interactive
from ctview.load.files import load
from ctview.load.inputs import STDIN
from ctview.load.progress import Progress
from ctview.model.profile import Profile
from ctview.output.selection import Selection

if TYPE_CHECKING:
    from ctview.analysis.compare.side_by_side import ComparedProfiles
    from ctview.analysis.compare.verdict import Verdict
    from ctview.cli.diff_remarks import RemarkDiff


class ComparedInputs:
    """The profiles that `ctview diff` or `ctview growth` compares.

    `load` sets `compared` (the profiles with their rows matched), `remarks` (the changes in
    optimization remarks, or None) and `has_costs` (False if only remarks are compared).
    """

    compared: ComparedProfiles  # once loaded

    def __init__(
        self,
        paths: Sequence[str],
        options: Options,
        *,
        with_remarks: bool = False,
        old_runs: int = 0,
        limit: float | None = None,
    ) -> None:
        """Stores the paths of the profiles to compare, without loading them yet.

        If `old_runs` is not 0, the first `old_runs` paths are the --old runs, and the rest are the
        --new runs. `limit` is the slowdown that --fail-above allows, such as 0.1 for 10%.
        """
        if paths.count(STDIN) > 1:
            raise click.UsageError("only one profile can come from standard input")
        self.paths, self.options = paths, options
        self._old_runs, self._limit = old_runs, limit
        self._with_remarks, self.has_costs = with_remarks, True
        self.remarks: RemarkDiff | None = None
        self.wants_screen = not options.prints and is_interactive()

    def load(self, progress: Progress, stdin: int = 0) -> Profile:
        """Loads the profiles to compare, matches their rows, and returns the first profile.

        With --old and --new, the median old run is compared with the median new run. Raises an
        error if --view or --metric names something that an input lacks.
        """
        from ctview.analysis.compare.side_by_side import COUNT, ComparedProfiles

        options = self.options
        profiles = self._read(progress, stdin)
        if count := self._old_runs:
            self._runs = runs = ComparedProfiles(self.paths, profiles)
            totals = runs.totals(options.metric or runs.metric)
            sides = (range(count), range(count, len(profiles)))
            middle = [sorted(side, key=totals.__getitem__)[(len(side) - 1) // 2] for side in sides]
            self.paths = [self.paths[run] for run in middle]
            profiles = [profiles[run] for run in middle]
        if self._with_remarks and all(profile.remarks or profile.is_empty for profile in profiles):
            from ctview.cli.diff_remarks import RemarkDiff

            self.remarks = RemarkDiff(self.paths, profiles, options)
            only_remarks = options.views == (REMARKS,)
            self.has_costs = not only_remarks and all(profile.metrics for profile in profiles)
            options = self.options = replace(
                options, views=tuple(view for view in options.views if view != REMARKS)
            )
            if not (self.has_costs or options.views or options.metric):
                return profiles[0]
        profiles = [regrouped(profile, options) for profile in profiles]
        self.compared = compared = ComparedProfiles(self.paths, profiles)
        error = "not every input has the {}; all have: {}"
        check_names(options, list(compared.views), [*compared.metrics, COUNT], error)
        return profiles[0]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The verdicts on whether each later profile is faster or slower than the first profile.

        With --old and --new there is only one verdict, which compares the new runs with the old.
        The list is empty if even one profile cannot be judged.
        """
        from ctview.analysis.compare.side_by_side import ComparedProfiles
        from ctview.analysis.compare.verdict import has_fingerprints, judge

        compared, metric = self.compared, self.options.metric or self.compared.metric
        if self._old_runs:
            verdicts = [judge(self._runs, self._old_runs, compared, metric, self._limit)]
        elif len(compared.profiles) == 2:
            verdicts = [judge(compared, 1, compared, metric, self._limit)]
        elif all(map(has_fingerprints, compared.profiles)):
            first, *later = zip(compared.inputs, compared.profiles, strict=True)
            pairs = (
                ComparedProfiles((first[0], name), (first[1], profile)) for name, profile in later
            )
            verdicts = [judge(pair, 1, pair, metric, self._limit) for pair in pairs]
        else:
            verdicts = []
        return [verdict for verdict in verdicts if verdict] if all(verdicts) else []

    def _read(self, progress: Progress, stdin: int) -> list[Profile]:
        """Loads each path as a profile.

        If the inputs are optimization remarks, an empty file counts as a compile with no remarks.
        """
        settings = self.options.for_loading(stdin)
        if len(self.paths) == 1:
            from ctview.load.runs import load_runs

            runs = load_runs(self.paths[0], settings, progress)
            self.paths = [f"{self.paths[0]} ({name})" for name in runs]
            return list(runs.values())
        settings = replace(settings, averages_runs=True)
        empty = [
            path for path in self.paths if self._with_remarks and isfile(path) and not getsize(path)
        ]
        read = {path: load([path], settings, progress) for path in self.paths if path not in empty}
        if any(profile.remarks and not profile.metrics for profile in read.values()):
            for path in empty:
                read[path] = Profile(warnings=[f"{path} is empty, so it has no remarks"])
        return [read.get(path) or load([path], settings, progress) for path in self.paths]

    def selection(self, metric: str) -> Selection:
        """Returns the tables and rows to print. `metric` is used unless the user gave --metric."""
        options = self.options
        views = list(dict.fromkeys(options.views)) or self.compared.useful_views
        return Selection(options.metric or metric, views, options.pattern, options.row_limit)
