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
    """Returns the names, without folder or suffix, of the .o files that a build did not rebuild.

    These are the files that are older than `began`, the Unix time at which the build started.
    `written` lists the object files that the build did write. Their folders are searched, and so is
    the tree under `build_folder`.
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
