"""Small time traces, written as LLVM writes them."""

import json


def span(name, start, duration, detail=None, tid=1, **more):
    event = {"pid": 1, "tid": tid, "ph": "X", "ts": start, "dur": duration, "name": name}
    return event if detail is None else event | {"args": {"detail": detail, **more}}


def trace(*events, **more):
    return json.dumps({"traceEvents": events, **more}, separators=(",", ":")).encode()
