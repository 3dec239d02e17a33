"""Parses Clang's -ftime-trace and lld's --time-trace."""

import gc

from ctview.model.profile import Profile
from ctview.parsers.input import Input
from ctview.parsers.time_trace.build import profile_of
from ctview.parsers.time_trace.events import read_trace
from ctview.parsers.time_trace.spans import Spans


def parse(source: Input, folder: str | None = None) -> Profile:
    """Returns the profile of one time trace. `folder` is where the compiler ran, if known."""
    collecting = gc.isenabled()
    gc.disable()  # nothing here makes cycles, and each collection would walk the long lists
    try:
        warnings: list[str] = []
        spans = Spans(read_trace(source, warnings), warnings)
        notes = []
        if not spans.has_paired_events:
            from ctview.parsers.time_trace.late_headers import repair_headers  # it reads sources

            notes = repair_headers(spans, source.name, folder)
        profile = profile_of(spans, source.name, warnings)
        profile.warnings += notes
        return profile
    finally:
        if collecting:
            gc.enable()
