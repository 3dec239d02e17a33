"""Finds object files that a recorded build did not rebuild, which show that it was incremental."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from ctview.model.facts import stem_of
from ctview.record.job_status import FILE_TIME_LAG

_MOST_FOLDERS, _MOST_NAMES = 2000, 2000


def old_objects(written: Iterable[str], build_folder: str, began: float) -> list[str]:
    """Returns the base names, without suffixes, of the .o files older than the Unix time `began`.

    It searches below `build_folder`, and in the folders of the object files in `written`, which are
    those that the build wrote.
    """
    listings = list(islice(os.walk(build_folder), _MOST_FOLDERS))
    for folder in {os.path.dirname(path) for path in written}:
        listings += islice(os.walk(folder), 1)
    stems, earliest = set(), began - FILE_TIME_LAG
    for folder, _, names in listings:
        for name in names:
            with suppress(OSError):
                is_object = name.endswith(".o")
                if is_object and os.stat(os.path.join(folder, name)).st_mtime < earliest:
                    stems.add(stem_of(name))
    return sorted(stems)[:_MOST_NAMES]
