"""Decodes a trace's JSON, and saves what it can of a damaged one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import msgspec

from ctview.model.errors import ParseError
from ctview.parsers.input import Input
from ctview.source.encoding import decode_head

_NEXT_EVENT = re.compile(rb'\}\s{0,99}+(?:,\s{0,99}+(?:\{\s{0,99}+(?:"|\Z)|\Z)|\]|\Z)')
_FAULT = re.compile(r"\(byte (\d+)\)")
_ATTEMPTS = 4  # each decodes the whole file


class Arguments(msgspec.Struct, gc=False, frozen=True):
    detail: str = ""
    file: str = ""
    line: int = 0


class Event(msgspec.Struct, gc=False):
    """The decoder is quickest with the fields in the order of the file, none left out."""

    pid: int = 0
    tid: int = 0
    ts: float = -1.0
    ph: str = ""
    dur: float = -1.0
    name: str = ""
    args: Arguments = Arguments()


class Trace(msgspec.Struct, rename={"events": "traceEvents", "began": "beginningOfTime"}):
    events: list[Event]
    began: float = 0.0  # microseconds since the epoch


class CutTrace(Trace):
    """The events that end last are missing, and those are the outermost."""


class _RawTrace(msgspec.Struct, rename={"events": "traceEvents", "began": "beginningOfTime"}):
    events: list[msgspec.Raw]
    began: object = None


_TRACE, _EVENT = msgspec.json.Decoder(Trace), msgspec.json.Decoder(Event)


def read_trace(source: Input, warnings: list[str]) -> Trace:
    data = source.data()
    try:
        with suppress(msgspec.DecodeError, UnicodeError):
            return _TRACE.decode(data)
        head = decode_head(source.head)
        data = data.decode(head.encoding if head else "utf-8", "replace").encode(errors="replace")
        return _salvage(data.removeprefix(b"\xef\xbb\xbf"), source.name, warnings)
    except RecursionError:
        raise ParseError(source.name, "its JSON is nested too deeply") from None


def _salvage(data: bytes, name: str, warnings: list[str]) -> Trace:
    try:
        return _decode(data, warnings)
    except msgspec.ValidationError as error:
        raise ParseError(name, f"not a time trace ({error})") from None
    except msgspec.DecodeError as error:
        fault, trailing = _FAULT.search(str(error)), "trailing characters" in str(error)
    end = int(fault[1]) if fault else len(data)
    if trailing:
        with suppress(msgspec.DecodeError):
            trace = _decode(data[: end - 1], warnings)
            warnings.append("skipped what follows the end of the trace")
            return trace
    cause = f"is damaged at byte {end}" if fault else "is cut short or still being written"
    for cut in islice(_event_ends(data, end), _ATTEMPTS):
        with suppress(msgspec.DecodeError):
            events = _decode(b"".join((memoryview(data)[:cut], b"]}")), warnings).events
            warnings.append(f"the trace {cause}; times are of the {len(events)} events before that")
            return CutTrace(events)
    raise ParseError(name, f"the trace {cause}, before its first whole event")


def _event_ends(data: bytes, end: int) -> Iterator[int]:
    """Where events seem to end, last first. A name can look the same."""
    brace = end
    while (brace := data.rfind(b"}", 0, brace)) >= 0:
        if _NEXT_EVENT.match(data, brace, end):
            yield brace + 1


def _decode(data: bytes, warnings: list[str]) -> Trace:
    with suppress(msgspec.ValidationError):
        return _TRACE.decode(data)
    raw, events = msgspec.json.decode(data, type=_RawTrace), []
    for event in raw.events:
        with suppress(msgspec.ValidationError):
            events.append(_EVENT.decode(event))
    if len(events) < len(raw.events):
        warnings.append(f"skipped events of an unknown form: {len(raw.events) - len(events)}")
    began = raw.began if isinstance(raw.began, int) and 0 < raw.began < 2**63 else 0
    return Trace(events, began)
