"""Finds the parsers that claim an input, and runs them."""

from collections.abc import Sequence

from ctview.load.near_miss import no_report, refuse_known_binary
from ctview.model.errors import Cancelled, CtviewError, NoReportError, ParseError
from ctview.model.profile import Profile
from ctview.model.saved_mark import MAGIC
from ctview.parsers.input import Input
from ctview.parsers.parser import Parser
from ctview.parsers.registry import BUILT_IN, registry
from ctview.source.encoding import decode_head


def parser_named(name: str) -> Parser:
    parsers = {parser.name: parser for parser in registry().parsers}
    if name not in parsers:
        raise CtviewError(f"unknown format {name}; the formats are {', '.join(sorted(parsers))}")
    return parsers[name]


def read(source: Input, format_name: str | None = None, *, named: bool = True) -> list[Profile]:
    """A profile for each kind of report in the input. A broken kind does not stop the others."""
    if source.head.startswith(MAGIC):
        if not named:  # its numbers are most likely those of the reports beside it
            raise NoReportError(source.name, "a saved profile in a folder")
        from ctview.model.saved import decode  # msgspec and numpy

        return [decode(source.data(), source.name)]
    refuse_known_binary(source)
    parsers = [parser_named(format_name)] if format_name else _claimants(source)
    profiles, errors = [], []
    for parser in parsers:
        try:
            profiles.append(_parse(parser, source))
        except ParseError as error:
            errors.append(error)
    profiles = [profile for profile in profiles if not profile.is_empty or profile.warnings]
    if not profiles:
        if errors:
            raise errors[0]
        if format_name:
            raise NoReportError(source.name, f"no {format_name} report found")
        raise no_report(source)
    profiles[0].warnings += [*map(str, errors), *source.warnings]
    return profiles


def _claimants(source: Input) -> Sequence[Parser]:
    head = decode_head(source.head)
    for parser in registry().parsers:
        if parser.whole_file and head and _detect(parser, head.text, source):
            return [parser]
    parsers = [parser for parser in registry().parsers if not parser.whole_file]
    claimed: dict[object, Parser] = {}
    for _, block in source.blocks():
        for parser in parsers:
            if parser.parse not in claimed and _detect(parser, block, source):
                claimed[parser.parse] = parser
    return sorted(claimed.values(), key=parsers.index)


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
