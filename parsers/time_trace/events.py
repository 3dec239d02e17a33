"""Decodes a time trace's JSON, and recovers the complete events of a damaged one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import msgspec

from ctview.model.errors import ParseError
from ctview.parsers.input import Input
from ctview.parsers.time_trace.event_table import EventTable
from ctview.parsers.time_trace.schema import Event, RawTrace, Trace
from ctview.source.encoding import decode_head

_NEXT_EVENT = re.compile(rb'\}\s{0,99}+(?:,\s{0,99}+(?:\{\s{0,99}+(?:"|\Z)|\Z)|\]|\Z)')
_FAULT = re.compile(r"\(byte (\d+)\)")
_ATTEMPTS = 4  # each may decode the whole file
_OPENING, _BETWEEN = b'{"traceEvents":[', b'},{"pid":'
_SLICE = 96 << 10
_TRACE, _EVENT = msgspec.json.Decoder(Trace), msgspec.json.Decoder(Event)
_EVENTS = msgspec.json.Decoder(list[Event])


def read_trace(source: Input, warnings: list[str]) -> EventTable:
    data, table = source.data(), EventTable()
    try:
        rest = _take_slices(data, table)
        with suppress(msgspec.DecodeError, UnicodeError):
            return _finished(table, _TRACE.decode(rest))
        skipped = len(data) - len(rest)
        head = decode_head(source.head)
        text = rest.decode(head.encoding if head else "utf-8", "replace").removeprefix("\ufeff")
        trace, table.is_cut = _salvage(
            text.encode(errors="replace"), skipped, source.name, warnings
        )
        return _finished(table, trace)
    except RecursionError:
        raise ParseError(source.name, "its JSON is nested too deeply") from None


def _take_slices(data: bytes, table: EventTable) -> bytes:
    """Decodes most of a trace's events into `table`, in chunks that fit the CPU's cache.

    This works only on JSON that is formatted exactly as LLVM writes it. Returns the JSON that is
    left to decode.
    """
    if not data.startswith(_OPENING):
        return data
    view, start = memoryview(data), len(_OPENING)
    with suppress(msgspec.DecodeError, UnicodeError):
        while (end := data.find(_BETWEEN, start + _SLICE) + 1) > 0:
            events = _EVENTS.decode(b"".join((b"[", view[start:end], b"]")))
            # LLVM writes one thread after another.
            table.add(
                events, one_thread=len({event.tid for event in (*events[::50], events[-1])}) == 1
            )
            start = end + 1
    return b"".join((_OPENING, view[start:]))


def _finished(table: EventTable, trace: Trace) -> EventTable:
    table.add(trace.events)
    table.began = trace.began
    return table


def _salvage(data: bytes, skipped: int, name: str, warnings: list[str]) -> tuple[Trace, bool]:
    """Decodes as much as possible of a damaged trace's JSON, `data`.

    Returns the decoded trace, and whether the end of the trace is missing. `skipped` is the number
    of bytes that were already decoded and removed from `data`.
    """
    try:
        return _decode(data, warnings), False
    except msgspec.ValidationError as error:
        raise ParseError(name, f"not a time trace ({error})") from None
    except msgspec.DecodeError as error:
        fault, trailing = _FAULT.search(str(error)), "trailing characters" in str(error)
    end = int(fault[1]) if fault else len(data)
    if trailing:
        with suppress(msgspec.DecodeError):
            trace = _decode(data[: end - 1], warnings)
            warnings.append("skipped what follows the end of the trace")
            return trace, False
    cause = (
        f"is damaged at byte {skipped + end}" if fault else "is cut short or still being written"
    )
    events: list[Event] = []
    for cut in islice(_event_ends(data, end), _ATTEMPTS):
        with suppress(msgspec.DecodeError):
            events = _decode(b"".join((memoryview(data)[:cut], b"]}")), warnings).events
            break
    if not events and not skipped:
        raise ParseError(name, f"the trace {cause}, before its first whole event")
    warnings.append(f"the trace {cause}; times cover only the part before that point")
    return Trace(events), True


def _event_ends(data: bytes, end: int) -> Iterator[int]:
    """Yields the byte offsets before `end` at which an event's JSON may end, last first.

    Some may be false matches inside a string, so the caller must try to decode each.
    """
    brace = end
    while (brace := data.rfind(b"}", 0, brace)) >= 0:
        if _NEXT_EVENT.match(data, brace, end):
            yield brace + 1


def _decode(data: bytes, warnings: list[str]) -> Trace:
    with suppress(msgspec.ValidationError):
        return _TRACE.decode(data)
    raw, events = msgspec.json.decode(data, type=RawTrace), []
    for event in raw.events:
        with suppress(msgspec.ValidationError):
            events.append(_EVENT.decode(event))
    if len(events) < len(raw.events):
        warnings.append(
            f"skipped trace events with invalid fields: {len(raw.events) - len(events)}"
        )
    began = raw.began if isinstance(raw.began, int) and 0 < raw.began < 2**63 else 0
    return Trace(events, began)
