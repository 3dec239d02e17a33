"""Listings of Mono's profilers: mprof-report and the older mprof-decoder."""

import re

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.parsers.input import Input
from ctview.parsers.mono.build import add_listings
from ctview.parsers.mono.reader import read_listings
from ctview.parsers.mono.records import DECODER, REPORT
from ctview.parsers.parser import Parser

_REPORT_MARKS = (
    "Method call summary",
    "Self(ms)",
    "Mono log profiler data",
    "Statistical samples summary",
)
_REPORT_ROW = re.compile(
    r"\n[ \t]*+(?:[0-9]++[ \t]++){2}[0-9]++\s++(?:\(wrapper\s|[^\s:]++:[^\s:]++\s++\()"
)
_DECODER_HEADING = re.compile(r"Reporting (?:execution time|statistical hits|allocations) \(")
_DECODER_ROW = re.compile(r"%[ \t]++\([0-9]++[.,][0-9]{6}s\)")


def _is_report(text: str) -> bool:
    if any(mark in text for mark in _REPORT_MARKS):
        return True
    return _REPORT_ROW.search("\n" + text) is not None


def _is_decoder(text: str) -> bool:
    return bool(_DECODER_HEADING.search(text) or ("s)" in text and _DECODER_ROW.search(text)))


def parse(source: Input) -> Profile:
    builder = ProfileBuilder()

    def warn(line: int, text: str) -> None:
        builder.warn(f"{source.name}:{line}: {text}")

    add_listings(builder, read_listings(source, warn), warn)
    return builder.build()


PARSERS: tuple[Parser, ...] = (
    Parser(REPORT, _is_report, parse),
    Parser(DECODER, _is_decoder, parse),
)
