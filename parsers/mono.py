"""Parses the listings of Mono's profilers: mprof-report and the older mprof-decoder."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.facts import CALLS
from ctview.model.profile import Profile
from ctview.parsers.call_cycles import find_cycles
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import DistinctEntries, Warn, warner
from ctview.parsers.text_helpers import decimal
from ctview.source.demangle import demangle

REPORT = "mprof-report"
DECODER = "mprof-decoder"

_COUNT = r"([0-9]{1,20})"
_PERCENT = r"([0-9]{1,3}[.,][0-9]{2})"
_NAME = r"(?: (?P<name>.+))?$"

_CALL_ROW = re.compile(rf"{_COUNT} {_COUNT} {_COUNT}{_NAME}")
_SAMPLE_ROW = re.compile(rf"{_COUNT} {_PERCENT}{_NAME}")
_TRACE = re.compile(rf"{_COUNT} calls from:$")
_TOTAL_CALLS = re.compile(rf"Total calls: {_COUNT}$")
_UNRESOLVED = re.compile(rf"Unresolved hits: {_COUNT} \( ?([0-9]{{1,3}}[.,][0-9])%")
_HITS = re.compile(rf"(?:Unmanaged|Managed) hits: {_COUNT} \(")
_CALLS_HEADING = re.compile(r"Method call summary$|Total\(ms\) Self\(ms\) Calls\b")
_SAMPLES_HEADING = re.compile(r"Statistical samples summary$|Hits % Method name$")
_OTHER_HEADING = re.compile(r"(?:[A-Z]\w+(?: \w+)? summary|Counters:)$")
_BANNER = "Mono log profiler data"

_DECODER_ROW = re.compile(rf"{_PERCENT}% \(([0-9]{{1,12}}[.,][0-9]{{6}})s\){_NAME}")
_DECODER_SAMPLE_ROW = re.compile(rf"{_PERCENT}% \({_COUNT}\){_NAME}")
_DECODER_CALL = re.compile(rf"{_COUNT} calls (from|to){_NAME}")
_DECODER_HEADING = re.compile(
    r"Reporting (?:(?P<time>execution time \()"
    r"|statistical hits \((?P<hits>[0-9]{1,20}) "
    r"|execution time by|allocation|jit time|monitor stat|GC stat|heap data)"
)

_ROWS = (_CALL_ROW, _SAMPLE_ROW, _DECODER_ROW, _DECODER_SAMPLE_ROW, _DECODER_CALL)
_ROW_START = re.compile(r"[0-9]++(?: |[.,][0-9]{2}%)|Total calls:")
_WRAPPER = re.compile(r"\(wrapper [\w-]++\) ")
_MAX_PIECES = 24

_NO_ROWS = (
    "the Mono report has no method times or samples: it is cut short, "
    "or was not recorded with --profile=log:calls or log:sample"
)

_COUNTED_AGAIN = (
    "Mono counts a recursive method's time once per level of recursion, so the total is too high."
)
_IN_CYCLE = f"This method is in a cycle of calls. {_COUNTED_AGAIN}"
_EXCEEDS = f"This method's total time exceeds that of the whole run. {_COUNTED_AGAIN}"
_NO_ROW = "The report names this method as a caller, but has no row for it."
_SAME_NAME = (
    "Several methods have this name, and the report does not tell them apart as callers. "
    "The calls that they make are all shown under the first of them."
)


_Notes = defaultdict[int, list[str]]


@dataclass
class Method:
    """A timed method in a Mono profile.

    mprof-decoder prints no self time or call count, and mprof-report prints no percentage.
    """

    name: str
    total: float
    own: float | None = None
    calls: int | None = None
    percent: float = 0
    callers: Counter[str] = field(default_factory=Counter)  # calls


@dataclass
class Sampled:
    name: str
    hits: int
    percent: float
    library: str | None = None
    callers: Counter[str] = field(default_factory=Counter)  # hits


@dataclass
class Listing:
    format: str
    line: int
    methods: list[Method] = field(default_factory=list)
    total_calls: int | None = None
    sampled: list[Sampled] = field(default_factory=list)
    total_hits: int = 0
    unresolved: float = 0  # the percentage of the hits that has no row


def _is_signature(name: str) -> bool:
    """Returns whether a name is a complete `Class:Method (arguments)` or `Class.Method (…)`."""
    if not name.endswith(")"):
        return False
    wrapper = _WRAPPER.match(name)
    words = name[wrapper.end() if wrapper else 0 :].replace(", ", ",").split(" ")
    return len(words) == 2 and words[1][0] == "(" and ("." in words[0] or ":" in words[0])


def _is_native(name: str) -> bool:
    """Returns whether the name can be a complete C or C++ symbol."""
    return ":" not in name.replace("::", "") and name.count("(") == name.count(")")


def _is_frame(text: str) -> bool:
    """Returns whether the text can be a frame of a Mono call trace.

    Unlike `is_signature`, this allows spaces in the name, as F# does.
    """
    return (text.endswith(")") and ":" in text) or text.startswith("unknown method ")


def _unwrapped(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str, bool]]:
    """Yields the non-blank lines of a Mono report, rejoined where a mail client wrapped them.

    Each item is (line number, text, is_last). `is_last` is true for the report's last row and any
    lines after it. Those lines may be truncated.
    """
    held: list[tuple[int, str]] = []
    for number, raw in lines:
        if not (text := " ".join(raw.split())):
            continue
        starts_row = _ROW_START.match(text)
        while held and (starts_row or len(held) == _MAX_PIECES):
            yield *_pop_joined_line(held), False
        held.append((number, text))
    while held:
        yield *_pop_joined_line(held), True


def _pop_joined_line(held: list[tuple[int, str]]) -> tuple[int, str]:
    """Removes one logical line from the front of `held`, undoing line wrapping in a Mono report.

    `held` is a buffer of (line number, text). If the first line ends inside a method name, the
    lines with the rest of that name are removed too and joined to it. Returns (line number, text).
    """
    number, first = held[0]
    row = next(filter(None, (shape.match(first) for shape in _ROWS)), None)
    name = (row["name"] or "") if row else first
    length = 1 if name else 2
    if not _is_signature(name):
        for pieces, (_, piece) in enumerate(held[1:], 2):
            name = f"{name} {piece}".lstrip()
            if _is_signature(name) or (row and _is_symbol_in_library(name)):
                length = pieces
                break
            if name.count(" ") - name.count(", ") > 3:
                break
    text = " ".join(piece for _, piece in held[:length])
    del held[:length]
    return number, text


def _is_symbol_in_library(name: str) -> bool:
    return name.count(" ") == 2 and " in /" in name


def read_listings(source: Input, warn: Warn) -> list[Listing]:
    reader = _Reader(warn)
    for number, text, at_end in _unwrapped(source.lines()):
        reader.read(number, text, at_end)
    reader.end_trace(whole=False)
    listings = [listing for listing in reader.listings if listing.methods or listing.sampled]
    for listing in reader.listings:
        if not listings:
            raise ParseError(source.name, _NO_ROWS, listing.line)
        if not (listing.methods or listing.sampled):
            warn(listing.line, _NO_ROWS)
    return listings


class _Reader:
    def __init__(self, warn: Warn) -> None:
        self.listings: list[Listing] = []
        self._warn = warn
        self._line_number, self._at_end = 0, False
        self._section: str | None = None  # calls, samples, or other; None where there is no heading
        self._names: set[str] = set()  # of the latest listing's methods
        self._row: Method | Sampled | None = None  # whose callers are being read
        self._trace_calls: int | None = None
        self._trace_end = ""

    def read(self, number: int, text: str, at_end: bool) -> None:
        self._line_number, self._at_end = number, at_end
        if match := _TRACE.match(text):
            self.end_trace(whole=True)
            self._trace_calls = int(match[1]) if self._has_row() else None
        elif match := _CALL_ROW.match(text):
            self.end_trace(whole=True)
            self._add_call_row(match)
        elif match := _TOTAL_CALLS.match(text):
            self.end_trace(whole=True)
            if self.listings and self.listings[-1].methods:
                self.listings[-1].total_calls = int(match[1])
            self._section = self._row = None
        elif match := _DECODER_ROW.match(text):
            if name := self._name(match):
                method = Method(name, decimal(match[2]), percent=decimal(match[1]))
                self._add_method(DECODER, method)
        elif match := _DECODER_CALL.match(text):
            if match[2] == "from" and self._has_row() and (name := self._name(match)) and self._row:
                self._row.callers[name] += int(match[1])
        elif self._read_heading(text) or (self._section == "samples" and self._read_sample(text)):
            pass
        elif self._trace_calls is not None and _is_frame(text):
            self._trace_end = text
        else:
            self.end_trace(whole=False)
            if self._row and any(map(str.isalpha, text)):
                self._section = None
            self._row = None

    def end_trace(self, *, whole: bool) -> None:
        """Ends a Mono call trace, and counts its last frame as the method's direct caller.

        Pass `whole=False` if the trace may be truncated. It is then skipped with a warning.
        """
        if self._trace_calls is not None and self._row:
            if whole and self._trace_end:
                self._row.callers[self._trace_end] += self._trace_calls
            else:
                self._warn(self._line_number, "skipped a Mono call trace that may be cut short")
        self._trace_calls, self._trace_end = None, ""

    def _has_row(self) -> bool:
        if self._row is None and self.listings and self._section != "other":
            self._warn(self._line_number, "skipped Mono callers whose method is missing")
        return self._row is not None

    def _read_heading(self, text: str) -> bool:
        if text == _BANNER:
            self._start(REPORT)
            section = "other"
        elif _CALLS_HEADING.match(text):
            section = self._open(REPORT, "calls")
        elif _SAMPLES_HEADING.match(text):
            section = self._open(REPORT, "samples")
        elif match := _DECODER_HEADING.match(text):
            kind = "calls" if match["time"] else "samples" if match["hits"] else "other"
            section = self._open(DECODER, kind)
            if match["hits"]:
                self.listings[-1].total_hits = int(match["hits"])
        elif _OTHER_HEADING.match(text):
            section = "other"
        else:
            return False
        self.end_trace(whole=False)
        self._section, self._row = section, None
        return True

    def _start(self, format: str) -> None:
        self.listings.append(Listing(format, self._line_number))
        self._names = set()

    def _open(self, format: str, section: str) -> str:
        """Handles a section heading in a Mono report, and returns `section` unchanged.

        The heading starts a new report (`Listing`) in two cases: the current report already has
        this section, or its format differs from `format`.
        """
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
        if name and self._at_end and not _is_signature(name):
            name = name if self._section == "samples" and _is_native(name) else None
        if not name:
            self._warn(self._line_number, "skipped a Mono row that is cut short")
            self._row = None
        return name

    def _add_call_row(self, match: re.Match[str]) -> None:
        # Allocations and heap shots have three integers too, but then the name of a type.
        name = match["name"] or ""
        if self._section != "calls" and not (":" in name and _is_signature(name)):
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
        """Returns whether the row `method` starts a new Mono report, in a text that has several.

        That is so if the row cannot continue the current report: for example, it repeats a method
        or breaks the sort order.
        """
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
        if match := _UNRESOLVED.match(text):
            listing.unresolved = decimal(match[2])
        if match := _HITS.match(text):
            listing.total_hits += int(match[1])
            return True
        if match := _SAMPLE_ROW.match(text):
            hits, percent = match[1], match[2]
        elif match := _DECODER_SAMPLE_ROW.match(text):
            hits, percent = match[2], match[1]
        else:
            return False
        if name := self._name(match):
            name, _, library = name.partition(" in ")
            self._row = Sampled(name, int(hits), decimal(percent), library or None)
            listing.sampled.append(self._row)
        return True


def parse(source: Input) -> Profile:
    builder = ProfileBuilder()
    warn = warner(builder, source.name)
    notes: _Notes = defaultdict(list)
    for listing in read_listings(source, warn):
        _add_listing(builder, listing, notes, warn)
        _warn_if_cut(listing, warn)
    for entry, sentences in notes.items():
        builder.note(entry, " ".join(dict.fromkeys(sentences)))
    return builder.build()


def _add_listing(builder: ProfileBuilder, listing: Listing, notes: _Notes, warn: Warn) -> None:
    builder.add_format(listing.format)
    total = _total(listing)
    unit = builder.add_unit(None, total, facts=_facts(listing))
    methods = dict(zip(_entries(builder, listing.methods), listing.methods, strict=True))
    sampled = dict(zip(_entries(builder, listing.sampled), listing.sampled, strict=True))
    known = {*methods, *sampled}

    def caller_entry(name: str) -> int:
        entry = builder.entry("functions", demangle(name))
        if entry not in known:
            known.add(entry)
            builder.add(entry, unit)
            notes[entry].append(_NO_ROW)
        return entry

    edges = []
    name_counts = Counter(method.name for method in listing.methods)
    has_callers = any(method.callers for method in listing.methods)
    for entry, method in methods.items():
        own = {} if method.own is None else {"wall": method.own}
        calls = method.calls or method.callers.total() or None
        builder.add(entry, unit, own=own, total={"wall": method.total}, count=calls)
        for name, count in method.callers.items():
            edges.append((caller_entry(name), entry))
            builder.link(*edges[-1], count=count)
        if has_callers and name_counts[method.name] > 1:
            notes[entry].append(_SAME_NAME)
    for entry, row in sampled.items():
        builder.add(entry, unit, own={"samples": row.hits})
        for name, hits in row.callers.items():
            builder.link(caller_entry(name), entry, total={"samples": hits})
        if row.library:
            notes[entry].append(f"In {row.library}.")

    inflated = _inflated(methods, set(find_cycles(edges, self_calls=True)), total.get("wall"))
    for entry, note in inflated.items():
        notes[entry].insert(0, note)
    if inflated:
        cause = "Mono counts a recursive method's time once per level of recursion"
        warn(
            listing.line,
            f"{cause}; this may inflate the total times of {len(inflated)} of {len(methods)} "
            "methods",
        )


def _entries(builder: ProfileBuilder, rows: Sequence[Method | Sampled]) -> list[int]:
    entries = DistinctEntries(builder)
    return [entries.add(demangle(row.name)) for row in rows]


def _total(listing: Listing) -> dict[str, float]:
    total: dict[str, float] = {}
    if listing.format == REPORT:
        # Self times are cut to whole milliseconds and small rows left out, so their sum falls
        # short. A method called once has not recursed: the run is at least as long as its total.
        own = round(sum(method.own or 0 for method in listing.methods), 3)
        if wall := max([own, *(method.total for method in listing.methods if method.calls == 1)]):
            total["wall"] = wall
    if listing.sampled:
        total["samples"] = max(listing.total_hits, sum(row.hits for row in listing.sampled))
    return total


def _facts(listing: Listing) -> dict[str, str]:
    listed = sum(method.calls or 0 for method in listing.methods)
    if listing.total_calls is None or listing.total_calls < listed:  # cut inside the number
        return {}
    return {CALLS: str(listing.total_calls)}


def _inflated(methods: dict[int, Method], cyclic: set[int], whole: float | None) -> dict[int, str]:
    notes = {}
    for entry, method in methods.items():
        if method.calls == 1:
            continue
        if entry in cyclic:
            notes[entry] = _IN_CYCLE
        elif whole is not None and method.total > whole:
            notes[entry] = _EXCEEDS
    return notes


def _warn_if_cut(listing: Listing, warn: Warn) -> None:
    if listing.format == REPORT and listing.methods and not _facts(listing):
        warn(listing.line, "the method call summary is cut short: no complete `Total calls` line")
    timed = listing.methods if listing.format == DECODER else []
    for rows, what, rowless in (
        (timed, "time", 0),
        (listing.sampled, "samples", listing.unresolved),
    ):
        percent = sum(row.percent for row in rows)
        if rows and percent + rowless + 0.005 * len(rows) < 99:
            cause = f"its rows account for only {percent:.0f}% of the {what}"
            warn(listing.line, f"the Mono report is incomplete: {cause}")
