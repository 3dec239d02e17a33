"""Detects an input's formats, and runs their parsers."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

from ctview.load.inputs import InputFile
from ctview.load.progress import Progress
from ctview.load.wrong_file_hints import no_report, refuse_known_binary
from ctview.model.ctv_magic import MAGIC
from ctview.model.errors import Cancelled, CtviewError, NoReportError, ParseError
from ctview.model.facts import TRACE
from ctview.model.profile import Profile
from ctview.parsers import detectors
from ctview.parsers.input import Input
from ctview.parsers.parser import Parser
from ctview.parsers.pieces import Piece, each_piece
from ctview.parsers.registry import BUILT_IN, registry
from ctview.source.syntax.includes import Scans

ONLY_TOTALS = (
    "it has only the totals of a run, as from perf stat or time, "
    "and those cannot be added to the other reports"
)
_JSON_NAME = re.compile(r"\.jsonl?(?:\.gz)?$")
_JSON_START = re.compile(r'\s*+(?:\{|\[\s*+[\[{"])')
_JSON_SEARCHED = 1 << 20  # LLVM's timers follow its statistics, which are far shorter
_ORDER_SEARCHED = 1 << 18  # characters in which the order of a post's reports is sought


class _Parsed(NamedTuple):
    parser: Parser
    profile: Profile
    runs: int
    shown_run: int | None
    run_names: tuple[str, ...]


@dataclass
class Reading:
    """The result of reading one or more files: their profiles, and messages about what failed."""

    profiles: list[Profile] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    lasting: bool = True  # it is worth caching, and parsing again would give the same
    # of the other files that it depends on
    stamps: dict[bytes, tuple[int, ...]] = field(default_factory=dict)
    runs: int = 1  # in the one file that was read, of which the profiles are one
    is_merged: bool = False
    run_names: tuple[str, ...] = ()  # if the text names its runs


def read_source(
    source: InputFile,
    format_name: str | None,
    max_bytes: int,
    on_read: Callable[[float], None] = lambda fraction: None,
    run: int | None = None,
    *,
    with_totals: bool = False,
) -> Reading:
    """Parses one file. An error is not raised, but added to the `problems` of the result."""

    def opener() -> BinaryIO:
        return open(source.path, "rb")

    opened = Input(source.name, opener, max_bytes=max_bytes, on_read=on_read, run=run)
    reading = Reading()
    try:
        reading.profiles = read(opened, format_name, named=source.named, with_totals=with_totals)
    except ParseError as error:
        if source.named or not isinstance(error, NoReportError):
            reading.problems.append(str(error))
    for profile in reading.profiles:
        profile.inputs.append(source.name)
    reading.runs, reading.run_names = opened.runs, opened.run_names
    reading.lasting = not opened.had_io_error and source.is_unchanged()
    if reading.profiles and opened.head.startswith(MAGIC):
        reading.lasting = False  # a saved profile opens as quickly as the cache
    return reading


def combined(readings: Iterable[Reading]) -> Reading:
    """Merges the results of reading several files into one, which has at most one profile.

    In that profile, each Clang trace is combined with the ninja job that wrote it.
    """
    return with_jobs(added_up(readings))


def added_up(readings: Iterable[Reading]) -> Reading:
    """Merges the results of reading several files into one, which has at most one profile.

    Each input profile is freed as soon as it has been merged.
    """
    whole = Reading()

    def profiles() -> Iterator[Profile]:
        for reading in readings:
            whole.problems += reading.problems
            whole.lasting &= reading.lasting
            yield from reading.profiles

    parts = profiles()
    first_two = list(islice(parts, 2))
    if len(first_two) < 2:
        whole.profiles = first_two
    else:
        from ctview.model.merge import merge  # numpy is slow to import, and one report needs none

        whole.profiles = [merge(chain((first_two.pop(0) for _ in range(2)), parts))]
        whole.is_merged = True
    return whole


def with_jobs(reading: Reading) -> Reading:
    """Combines each Clang trace in `reading` with the ninja job that wrote the trace.

    Changes `reading` in place and returns it. Does nothing unless `reading` was merged from several
    profiles.
    """
    if reading.is_merged:
        from ctview.load.join_ninja_jobs import join_traces_to_jobs

        reading.profiles = [join_traces_to_jobs(reading.profiles[0])]
    return reading


def with_graph(
    reading: Reading, sources: Sequence[InputFile], progress: Progress, scans: Scans
) -> Reading:
    """Adds the `#include` graph to the profile in `reading`, and returns `reading`.

    This happens only if several files were read and some of them are Clang time traces.
    """
    if len(sources) > 1 and reading.profiles and not reading.profiles[0].includes:
        names = {source.name for source in sources if source.stamp}
        units = reading.profiles[0].units
        if traced := [n for n, unit in enumerate(units) if unit.facts.get(TRACE) in names]:
            from ctview.load.includes.graph import TracedIncludes  # numpy

            includes = TracedIncludes(progress, scans)
            reading.profiles = [includes.added_to(reading.profiles[0], traced)]
            reading.stamps = includes.stamps
            reading.lasting &= includes.is_lasting
    return reading


def parser_named(name: str) -> Parser:
    """Returns the parser with this name, or raises an error that lists the names."""
    parsers = {parser.name: parser for parser in registry().parsers}
    if name not in parsers:
        raise CtviewError(f"unknown format {name}; the formats are {', '.join(sorted(parsers))}")
    return parsers[name]


def read(
    source: Input, format_name: str | None = None, *, named: bool = True, with_totals: bool = True
) -> list[Profile]:
    """Detects the formats of an input, and returns a profile for each report to be shown.

    If one report is broken but another can be read, the error becomes a warning.

    Some reports, such as that of `perf stat`, have only the totals of a run. Such a report is used
    only if `with_totals` is set and the input has no other report.

    `named` is true if the user named the file, and false if a folder search found the file.
    """
    if source.head.startswith(MAGIC):
        if not named:  # its numbers are most likely those of the reports beside it
            raise NoReportError(source.name, "a saved profile in a folder")
        from ctview.model.ctv_format import decode  # msgspec and numpy

        return [decode(source.data(), source.name, source.max_bytes)]
    refuse_known_binary(source)
    parsers = [parser_named(format_name)] if format_name else _parsers_for(source, named)
    if not (parsers or named):
        raise NoReportError(source.name, "not a report")  # nobody will be told why
    of_totals = [parser for parser in parsers if parser.name in detectors.TOTALS_FORMATS]
    found, errors = _parse_all([parser for parser in parsers if parser not in of_totals], source)
    if not (found or errors) and (named or with_totals):
        found, errors = _parse_all(of_totals, source)
        if found and not with_totals:
            raise NoReportError(source.name, ONLY_TOTALS)
    if not found:
        if errors:
            raise errors[0]
        if format_name:
            raise NoReportError(source.name, f"no {format_name} report found")
        raise no_report(source)
    found = _compatible_reports(found, source)
    source.runs = max(parsed.runs for parsed in found)
    source.run_names = found[0].run_names
    for parsed in found:
        if parsed.shown_run is not None:
            parsed.profile.warnings.append(
                f"{source.name}: it holds {parsed.runs} runs, and only run {parsed.shown_run + 1} "
                "is shown; to compare the runs, give only this input to ctview diff"
            )
    found[0].profile.warnings += [*map(str, errors), *source.warnings]
    return [parsed.profile for parsed in found]


def _parse_all(parsers: list[Parser], source: Input) -> tuple[list[_Parsed], list[ParseError]]:
    found, errors = [], []
    for parser in parsers:
        source.runs, source.shown_run, source.run_names = 1, None, ()
        try:
            profile = _parse(parser, source)
        except ParseError as error:
            errors.append(error)
            continue
        if not profile.is_empty or profile.warnings:
            found.append(_Parsed(parser, profile, source.runs, source.shown_run, source.run_names))
    return found, errors


def _compatible_reports(found: list[_Parsed], source: Input) -> list[_Parsed]:
    """Returns the reports of one input that can be shown together, and warns about the rest.

    If the reports' costs cannot be added together (GCC's and gprof's, for example), only the first
    report is kept. Several compile-time reports can be kept together. Optimizer remarks and
    timelines never conflict with another report.

    There is one exception: `source.run` may select one run of a report with several runs. If the
    input has such reports, only the first of them is returned.
    """
    rivals = [parsed for parsed in found if parsed.profile.units]
    if len(rivals) > 1:
        lines = source.opening(_ORDER_SEARCHED).splitlines(keepends=True)
        rivals.sort(key=lambda parsed: _first_line(parsed.parser, lines, source))
    if source.run is not None and (repeated := [parsed for parsed in rivals if parsed.runs > 1]):
        return repeated[:1]
    left_out = [
        other for other in rivals[1:] if not (_is_compile(other) and _is_compile(rivals[0]))
    ]
    for other in left_out:
        rivals[0].profile.warnings.append(
            f"{source.name}: it also has a report of another kind, which is left out; "
            f"--format {other.parser.name} shows that other report instead"
        )
    return [parsed for parsed in found if not any(parsed is other for other in left_out)]


def _is_compile(parsed: _Parsed) -> bool:
    return not parsed.profile.views.keys().isdisjoint(("phases", "passes", "headers"))


def _first_line(parser: Parser, lines: list[str], source: Input) -> int:
    """Returns roughly the line number at which the report of `parser` begins in `lines`.

    The result is the smallest `n` for which `parser` recognises its report in `lines[:n]`.
    """
    return bisect_left(
        range(len(lines)), True, key=lambda count: _detect(parser, "".join(lines[:count]), source)
    )


def _parsers_for(source: Input, named: bool) -> Sequence[Parser]:
    if detectors.pprof(source.head):
        return [parser_named(detectors.PPROF)]
    head = source.text_head
    for parser in registry().parsers:
        if parser.whole_file and head and _detect(parser, head.text, source):
            return [parser]
    parsers = [parser for parser in registry().parsers if not parser.whole_file]
    if not named and head and _is_other_json(source, head.text, parsers):
        return []
    claimed: dict[object, Parser] = {}
    # In a folder, a long line is worth a warning only if the file holds a report.
    for numbers in each_piece(_detect_in_piece, source, split_long_lines=not named):
        for parser in (registry().parsers[number] for number in numbers):
            claimed.setdefault(parser.parse, parser)
    return sorted(claimed.values(), key=parsers.index)


def _detect_in_piece(piece: Piece) -> list[int]:
    """Returns the indexes of the parsers that recognise a report in one chunk of a large input.

    The indexes refer to `registry().parsers`.
    """
    parsers = [(n, parser, parser in BUILT_IN) for n, parser in enumerate(registry().parsers)]
    claimed: dict[object, int] = {}
    for block, without_rows in piece.digests():
        rest = without_rows if BUILT_IN[0].parse in claimed else block  # of time reports
        for number, parser, is_built_in in parsers:
            is_open = not (parser.whole_file or parser.parse in claimed)
            if is_open and _detect(parser, rest if is_built_in else block, piece):
                claimed[parser.parse] = number
    return list(claimed.values())


def _is_other_json(source: Input, head: str, parsers: Sequence[Parser]) -> bool:
    """Returns whether the input is a JSON file that holds no report.

    `head` is the start of the input. Only the first part of the file is offered to `parsers`. The
    result is always False for a SARIF diagnostics file, because a time report would be at the end
    of that file.
    """
    if not (_JSON_NAME.search(source.name) and _JSON_START.match(head)) or "sarif" in head:
        return False
    start = source.opening(_JSON_SEARCHED)
    return not any(_detect(parser, start, source) for parser in parsers)


def _detect(parser: Parser, block: str, source: Input) -> bool:
    try:
        return parser.detect(block)
    except Exception as error:
        if parser in BUILT_IN:
            raise
        source.warnings[f"{source.name}: the parser {parser.name} failed: {error!r}"] = None
        return False


def _parse(parser: Parser, source: Input) -> Profile:
    try:
        return parser.parse(source)
    except (CtviewError, Cancelled):
        raise
    except Exception as error:
        if parser in BUILT_IN:
            raise
        raise ParseError(source.name, f"the parser {parser.name} failed: {error!r}") from error
