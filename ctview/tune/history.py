"""Tells from git's history which files people edit, and what a typical edit changes."""

from __future__ import annotations

from collections import Counter

from ctview.experiment.preprocess import real_path
from ctview.source.git_changes import latest_edits
from ctview.tune.project import Project, Source

_READ_COMMITS, _KEPT_EDITS = 400, 100
_FEWEST_EDITS = 10  # in a shorter history, nothing is typical
_MOST_FILES = 10  # a commit that changes more is a sweep, such as a reformatting
_OFTEN, _FEWEST_OFTEN = 0.08, 3  # as a share of the edits, and as a count


class History:
    """The latest commits that changed files which the build reads. Make it after the survey."""

    def __init__(self, project: Project) -> None:
        read = set[str]().union(*map(files_read_by, project.sources))
        changes = (commit & read for commit in latest_edits(project.root, _READ_COMMITS))
        self.edits = [files for files in changes if 0 < len(files) <= _MOST_FILES][:_KEPT_EDITS]
        if len(self.edits) < _FEWEST_EDITS:
            self.edits = []
        self._counts = Counter(file for files in self.edits for file in files)

    def is_often_edited(self, path: str) -> bool:
        return self._counts[real_path(path)] >= max(_FEWEST_OFTEN, _OFTEN * len(self.edits))

    def how_often(self, path: str) -> str:
        return f"{self._counts[real_path(path)]} of the last {len(self.edits)} commits edited it"


def files_read_by(source: Source) -> set[str]:
    """Returns the real paths of the source and its headers."""
    headers = (directive.header for directive in source.directives)
    return set(map(real_path, (source.compile.path, *headers)))
