"""Declares the parts of a trace's JSON that are read."""

import msgspec


class Arguments(msgspec.Struct, gc=False, frozen=True):
    detail: str = ""
    file: str = ""
    line: int = 0


class Event(msgspec.Struct, gc=False):
    """One event of a time trace.

    msgspec decodes it fastest if all the JSON's fields are declared, in the order of the file.
    """

    pid: int = 0
    tid: float = 0.0
    ts: float = -1.0
    ph: str = ""
    dur: float = -1.0
    name: str = ""
    args: Arguments = Arguments()


class Trace(msgspec.Struct, rename={"events": "traceEvents", "began": "beginningOfTime"}):
    events: list[Event]
    began: float = 0.0  # microseconds since the epoch


class RawTrace(msgspec.Struct, rename={"events": "traceEvents", "began": "beginningOfTime"}):
    events: list[msgspec.Raw]
    began: object = None
