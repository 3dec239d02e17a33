"""Turns one listing into a unit, its rows and its edges."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ctview.model.builder import ProfileBuilder
from ctview.model.facts import CALLS
from ctview.parsers.call_cycles import find_cycles
from ctview.parsers.mono.records import DECODER, REPORT, Listing, Method, Sampled, Warn
from ctview.source.demangle import demangle

_IN_CYCLE = "In a cycle of calls. Mono counts its total again at each level of recursion."
_EXCEEDS = "Its total exceeds the whole run. Mono counts it again at each level of recursion."
_NO_ROW = "A listing names it as a caller but has no row for it."
_NAMESAKE = "Several methods have this name. Calls from any of them are shown on the first."


_Notes = defaultdict[int, list[str]]


def add_listings(builder: ProfileBuilder, listings: list[Listing], warn: Warn) -> None:
    notes: _Notes = defaultdict(list)
    for listing in listings:
        _add_listing(builder, listing, notes, warn)
        _warn_if_cut(listing, warn)
    for entry, sentences in notes.items():
        builder.note(entry, " ".join(dict.fromkeys(sentences)))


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
    namesakes = Counter(method.name for method in listing.methods)
    has_callers = any(method.callers for method in listing.methods)
    for entry, method in methods.items():
        own = {} if method.own is None else {"wall": method.own}
        calls = method.calls or method.callers.total() or None
        builder.add(entry, unit, own=own, total={"wall": method.total}, count=calls)
        for name, count in method.callers.items():
            edges.append((caller_entry(name), entry))
            builder.link(*edges[-1], count=count)
        if has_callers and namesakes[method.name] > 1:
            notes[entry].append(_NAMESAKE)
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
        cause = "Mono counts a total again at each level of recursion"
        warn(listing.line, f"{cause}; this may inflate {len(inflated)} of {len(methods)} methods")


def _entries(builder: ProfileBuilder, rows: Sequence[Method | Sampled]) -> list[int]:
    copies: Counter[str] = Counter()
    entries = []
    for row in rows:
        name = demangle(row.name)
        entries.append(builder.entry("functions", name, copy=copies[name]))
        copies[name] += 1
    return entries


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
        warn(listing.line, "the method call summary is cut short: no whole `Total calls` line")
    timed = listing.methods if listing.format == DECODER else []
    for rows, what, rowless in (
        (timed, "time", 0),
        (listing.sampled, "samples", listing.unresolved),
    ):
        percent = sum(row.percent for row in rows)
        if rows and percent + rowless + 0.005 * len(rows) < 99:
            warn(
                listing.line,
                f"the listing is incomplete: its rows hold {percent:.0f}% of the {what}",
            )
