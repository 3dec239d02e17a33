"""Reads the git history to find which files are edited often, and what a typical commit edits."""

from __future__ import annotations

from collections import Counter

from ctview.experiment.preprocess import real_path
from ctview.source.git_changes import latest_edits
from ctview.tune.project import Project, files_read_by

_READ_COMMITS, _KEPT_EDITS = 400, 100
_FEWEST_EDITS = 10  # a shorter history is not representative
_MOST_FILES = 10  # a commit that changes more files is a bulk change, such as reformatting
_OFTEN, _FEWEST_OFTEN = 0.08, 3  # as a fraction of the commits, and as a count


class History:
    """The latest git commits that changed a source or header of the build.

    Create it only after `survey.survey` has run, since that finds the headers of each source.
    """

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
        count = self._counts[real_path(path)]
        return f"it is edited often, in {count} of the last {len(self.edits)} commits"
