"""Finds the listings of mprof-report and mprof-decoder in a text."""

import re

from ctview.model.errors import ParseError
from ctview.parsers.input import Input
from ctview.parsers.mono import syntax
from ctview.parsers.mono.records import DECODER, REPORT, Listing, Method, Sampled, Warn

_NO_ROWS = (
    "the Mono report has no method times or samples: it is cut short, "
    "or was not recorded with --profile=log:calls or log:sample"
)


def read_listings(source: Input, warn: Warn) -> list[Listing]:
    reader = _Reader(warn)
    for number, text, at_end in syntax.unwrapped(source.lines()):
        reader.read(number, text, at_end)
    reader.end_trace(whole=False)
    listings = [each for each in reader.listings if each.methods or each.sampled]
    for empty in (each for each in reader.listings if not (each.methods or each.sampled)):
        if not listings:
            raise ParseError(source.name, _NO_ROWS, empty.line)
        warn(empty.line, _NO_ROWS)
    return listings


def _number(text: str) -> float:
    return float(text.replace(",", "."))


class _Reader:
    def __init__(self, warn: Warn) -> None:
        self.listings: list[Listing] = []
        self._warn = warn
        self._number, self._at_end = 0, False
        self._section: str | None = None  # calls, samples, or other; None where there is no heading
        self._names: set[str] = set()  # of the latest listing's methods
        self._row: Method | Sampled | None = None  # whose callers are being read
        self._trace_calls: int | None = None
        self._trace_end = ""

    def read(self, number: int, text: str, at_end: bool) -> None:
        self._number, self._at_end = number, at_end
        if match := syntax.TRACE.match(text):
            self.end_trace(whole=True)
            self._trace_calls = int(match[1]) if self._has_row() else None
        elif match := syntax.CALL_ROW.match(text):
            self.end_trace(whole=True)
            self._add_call_row(match)
        elif match := syntax.TOTAL_CALLS.match(text):
            self.end_trace(whole=True)
            if self.listings and self.listings[-1].methods:
                self.listings[-1].total_calls = int(match[1])
            self._section = self._row = None
        elif match := syntax.DECODER_ROW.match(text):
            if name := self._name(match):
                self._add_method(
                    DECODER, Method(name, _number(match[2]), percent=_number(match[1]))
                )
        elif match := syntax.DECODER_CALL.match(text):
            if match[2] == "from" and self._has_row() and (name := self._name(match)) and self._row:
                self._row.callers[name] += int(match[1])
        elif self._read_heading(text) or (self._section == "samples" and self._read_sample(text)):
            pass
        elif self._trace_calls is not None and syntax.is_frame(text):
            self._trace_end = text
        else:
            self.end_trace(whole=False)
            if self._row and any(map(str.isalpha, text)):
                self._section = None
            self._row = None

    def end_trace(self, *, whole: bool) -> None:
        """Ends a trace, whose last frame is the direct caller unless it breaks off."""
        if self._trace_calls is not None and self._row:
            if whole and self._trace_end:
                self._row.callers[self._trace_end] += self._trace_calls
            else:
                self._warn(self._number, "skipped a Mono call trace that may be cut short")
        self._trace_calls, self._trace_end = None, ""

    def _has_row(self) -> bool:
        if self._row is None and self.listings and self._section != "other":
            self._warn(self._number, "skipped Mono callers whose method is missing")
        return self._row is not None

    def _read_heading(self, text: str) -> bool:
        if text == syntax.BANNER:
            self._start(REPORT)
            section = "other"
        elif syntax.CALLS_HEADING.match(text):
            section = self._open(REPORT, "calls")
        elif syntax.SAMPLES_HEADING.match(text):
            section = self._open(REPORT, "samples")
        elif match := syntax.DECODER_HEADING.match(text):
            kind = "calls" if match["time"] else "samples" if match["hits"] else "other"
            section = self._open(DECODER, kind)
            if match["hits"]:
                self.listings[-1].total_hits = int(match["hits"])
        elif syntax.OTHER_HEADING.match(text):
            section = "other"
        else:
            return False
        self.end_trace(whole=False)
        self._section, self._row = section, None
        return True

    def _start(self, format: str) -> None:
        self.listings.append(Listing(format, self._number))
        self._names = set()

    def _open(self, format: str, section: str) -> str:
        """Starts a section, and a new listing if the present one already has that section."""
        last = self.listings[-1] if self.listings else None
        if (
            last is None
            or last.format != format
            or (section == "calls" and last.methods)
            or (section == "samples" and last.sampled)
        ):
            self._start(format)
        return section

    def _name(self, match: re.Match[str]) -> str | None:
        name: str | None = match["name"]
        if name and self._at_end and not syntax.is_signature(name):
            name = name if self._section == "samples" and syntax.is_native(name) else None
        if not name:
            self._warn(self._number, "skipped a Mono row that is cut short")
            self._row = None
        return name

    def _add_call_row(self, match: re.Match[str]) -> None:
        # Allocations and heap shots have three integers too, but then the name of a type.
        name = match["name"] or ""
        if self._section != "calls" and not (":" in name and syntax.is_signature(name)):
            self._row = None
        elif self._name(match):
            total, own, calls = map(int, match.groups()[:3])
            self._add_method(REPORT, Method(name, total / 1000, own / 1000, calls))

    def _add_method(self, format: str, method: Method) -> None:
        if self._starts_another(format, method):
            self._start(format)
        self.listings[-1].methods.append(method)
        self._names.add(method.name)
        self._section, self._row = "calls", method

    def _starts_another(self, format: str, method: Method) -> bool:
        """Says whether a method starts a second run, by coming again or out of order."""
        last = self.listings[-1] if self.listings else None
        if last is None or last.format != format or last.total_calls is not None:
            return True
        if not last.methods:
            return False
        if format == DECODER and method.total > last.methods[-1].total:
            return True
        return self._section != "calls" and method.name in self._names

    def _read_sample(self, text: str) -> bool:
        listing = self.listings[-1]
        if match := syntax.UNRESOLVED.match(text):
            listing.unresolved = _number(match[2])
        if match := syntax.HITS.match(text):
            listing.total_hits += int(match[1])
            return True
        if match := syntax.SAMPLE_ROW.match(text):
            hits, percent = match[1], match[2]
        elif match := syntax.DECODER_SAMPLE_ROW.match(text):
            hits, percent = match[2], match[1]
        else:
            return False
        if name := self._name(match):
            name, _, library = name.partition(" in ")
            self._row = Sampled(name, int(hits), _number(percent), library or None)
            listing.sampled.append(self._row)
        return True
