"""Parses Clang's -ftime-trace and lld's --time-trace."""

import gc

from ctview.model.profile import Profile
from ctview.parsers.input import Input
from ctview.parsers.time_trace.build import profile_of
from ctview.parsers.time_trace.events import read_trace
from ctview.parsers.time_trace.spans import Spans


def parse(source: Input) -> Profile:
    """Returns the profile of one time trace."""
    collecting = gc.isenabled()
    gc.disable()  # nothing here makes cycles, and each collection would walk the long lists
    try:
        warnings: list[str] = []
        trace = read_trace(source, warnings)
        return profile_of(Spans(trace, warnings), source.name, warnings)
    finally:
        if collecting:
            gc.enable()
