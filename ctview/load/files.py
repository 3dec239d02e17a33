"""Loads files, folders and pipes into one profile."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import BinaryIO

from ctview.load.detect import ONLY_TOTALS, Reading, combined, parser_named, read_source, with_graph
from ctview.load.external_tools import converted, is_raw
from ctview.load.inputs import InputFile, InputFinder, ReadMeter
from ctview.load.options import LoadOptions
from ctview.load.progress import Progress
from ctview.model.errors import CtviewError, ParseError
from ctview.model.facts import COMPILER, NINJA_LOG, TRACE
from ctview.model.profile import Profile
from ctview.model.totals import TOTALS
from ctview.parsers.input import Input
from ctview.parsers.registry import registry

BULK_BYTES = 2 << 20  # less is parsed in about the time that the cache's imports take
_EMPTY_FOLDER = (
    "no reports in this folder; compile with -ftime-trace (Clang), "
    "or with -ftime-report (GCC, Clang) and keep the build's output"
)
_MADE_FROM = {
    "clang-build-analyzer": "clang-time-trace",
    "valgrind-annotate": "callgrind",
    "nvcc-time": "nvcc-time-trace",
}
_SUMS_UP_OTHERS = (
    "left out, as it is a summary that may repeat the costs of the other files; "
    "to open it, name it on the command line"
)

_CLOCKS = ("wall", "user", "system", "memory")


class NothingLoaded(CtviewError):
    """Raised when no input gave a profile. Each argument is one line for the user."""


def load(
    names: Sequence[str], options: LoadOptions | None = None, progress: Progress | None = None
) -> Profile:
    """Returns one profile of all the named files, folders and pipes.

    An unreadable file only adds a warning. If no input can be read, raises `NothingLoaded`.
    """
    options, progress = options or LoadOptions(), progress or Progress()
    if options.format:
        parser_named(options.format)
    with ExitStack() as cleanup:
        found = list(InputFinder(options.stdin, options.max_bytes, progress, cleanup).expand(names))
        problems = [str(result) for result in found if isinstance(result, ParseError)]
        sources = [result for result in found if isinstance(result, InputFile)]
        raw = list(filter(is_raw, sources))
        reports = [source for source in sources if source not in raw]
        reading = _read_all(names, reports, options, progress)
        if summaries := _summaries_of_others(reading, reports):
            reports = [source for source in reports if source not in summaries]
            reading = _read_all(names, reports, options, progress)
            problems += [f"{source.name}: {_SUMS_UP_OTHERS}" for source in summaries]
        if raw:
            reading = combined([*(converted(s, options.binary, progress) for s in raw), reading])
        if not reading.profiles:
            reading = _with_totals(reading, reports, options)
    problems += reading.problems
    if not reading.profiles:
        folders = [] if any(source.named for source in sources) else filter(os.path.isdir, names)
        raise NothingLoaded(*problems, *(f"{name}: {_EMPTY_FOLDER}" for name in folders))
    profile = reading.profiles[0]
    on_disk = {source.name for source in reports if source.stamp}  # a pipe has no folder
    if any(NINJA_LOG in unit.facts for unit in profile.units):
        from ctview.load.ninja_dependencies import add_dependencies

        # This follows the cache, which knows nothing of build.ninja.
        add_dependencies(profile, on_disk)
    if (graph := profile.includes) and any(
        unit.facts.get(TRACE) in on_disk for unit in profile.units
    ):
        from ctview.source.git_changes import recent_changes

        graph.changes |= recent_changes(graph.files)  # nor does the cache know of commits
    warnings = [*profile.warnings, *problems, *registry().warnings, *_partial_metrics(profile)]
    profile.warnings = list(dict.fromkeys(warnings))
    return profile


def _read_all(
    names: Sequence[str], sources: list[InputFile], options: LoadOptions, progress: Progress
) -> Reading:
    if sum(source.size for source in sources) < BULK_BYTES:
        return with_graph(combined(_read_each(sources, options, progress)), sources, progress, {})
    from ctview.load.bulk.read import read_in_bulk

    return read_in_bulk(names, sources, options, progress)


def _summaries_of_others(reading: Reading, sources: list[InputFile]) -> list[InputFile]:
    """Returns the input files that are mere summaries of other loaded inputs.

    For example, ClangBuildAnalyzer's report is returned if Clang's traces were loaded too. A file
    is never returned if the user named it.
    """
    formats = {name for profile in reading.profiles for name in profile.formats}
    parsers = [parser_named(text) for text, raw in _MADE_FROM.items() if {text, raw} <= formats]
    summaries = []
    for source in sources:
        if parsers and not source.named:
            with suppress(ParseError):
                head = Input(source.name, partial(_open_binary, source)).text_head
                if head and any(parser.detect(head.text) for parser in parsers):
                    summaries.append(source)
    return summaries


def _open_binary(source: InputFile) -> BinaryIO:
    return open(source.path, "rb")


def _read_each(
    sources: list[InputFile], options: LoadOptions, progress: Progress
) -> Iterator[Reading]:
    meter = ReadMeter(sources, progress)
    for source in sources:
        meter.turn_to(source)
        yield read_source(source, options.format, options.max_bytes, meter.show)


def _with_totals(failed: Reading, sources: list[InputFile], options: LoadOptions) -> Reading:
    """Retries a load that found no profile, now accepting inputs that have only a run's totals.

    Such inputs come from `perf stat`, for example. `failed` is the result of the first attempt.
    """
    from ctview.parsers.totals.build import EVERY_RUN

    problems, wanted = dict.fromkeys(failed.problems), []
    for source in sources:
        refusal = str(ParseError(source.name, ONLY_TOTALS))
        if refusal in problems or (not source.named and source.size < BULK_BYTES):
            problems.pop(refusal, None)
            wanted.append(source)
    run = EVERY_RUN if options.averages_runs else None
    reading = combined(
        read_source(source, options.format, options.max_bytes, run=run, with_totals=True)
        for source in wanted
    )
    reading.problems = list(dict.fromkeys([*problems, *reading.problems]))
    return reading


def _partial_metrics(profile: Profile) -> Iterator[str]:
    """Yields a warning if a summed metric is missing from some of the reports or runs."""
    are_runs = TOTALS in profile.views
    units = [unit for unit in profile.units if unit.total and (are_runs or COMPILER in unit.facts)]
    given = Counter(metric for unit in units for metric in unit.total)
    lacking = [
        f"{metric} ({count})"
        for metric, count in given.items()
        if count < len(units) and (are_runs or metric in _CLOCKS)
    ]
    if lacking:
        yield (
            f"some metrics are missing from some of the {len(units)} reports, so their sums are "
            "incomplete; each is listed with the number of reports that have it: "
            f"{', '.join(lacking)}"
        )
