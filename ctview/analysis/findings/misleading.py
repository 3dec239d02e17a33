"""Run-time profiles whose numbers are not what they seem."""

from __future__ import annotations

import re

from ctview.model.profile import Profile

_THREADS = re.compile(r"_{0,2}(?:GOMP_|gomp_|omp_|kmpc?_|pthread_|thrd_create)|std::j?thread::")


def has_thread_symbols(profile: Profile) -> bool:
    """Whether a gprof profile has OpenMP or thread functions, so that it may leave threads out."""
    names = profile.entries.name
    functions = profile.views.get("functions", ()) if "gprof" in profile.formats else ()
    return any(_THREADS.match(names[entry]) for entry in functions)
