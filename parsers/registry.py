"""The parsers that come with ctview, and those that other packages add."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import entry_points
from typing import NamedTuple

from ctview.parsers import compile_log, gprof, mono, pidstat
from ctview.parsers.parser import Parser

ENTRY_POINT_GROUP = "ctview.parsers"
BUILT_IN = (*compile_log.PARSERS, *gprof.PARSERS, *mono.PARSERS, *pidstat.PARSERS)


class Registry(NamedTuple):
    parsers: tuple[Parser, ...]
    warnings: tuple[str, ...]


@cache
def registry() -> Registry:
    found = list(_plugins())
    return Registry(
        (*BUILT_IN, *(each for each in found if isinstance(each, Parser))),
        tuple(each for each in found if isinstance(each, str)),
    )


def _plugins() -> Iterator[Parser | str]:
    for point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            parser = point.load()
        except Exception as error:  # a broken plug-in must not take the other formats with it
            yield f"the parser plug-in {point.name} did not load: {error!r}"
        else:
            is_parser = isinstance(parser, Parser)
            yield parser if is_parser else f"the plug-in {point.name} is not a ctview Parser"
