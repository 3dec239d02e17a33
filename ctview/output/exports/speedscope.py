"""Writes speedscope's format: one sampled profile, with a weighted sample for each stack."""

import json
from array import array
from collections.abc import Iterable, Iterator

from ctview.output.exports.frames import NO_ENTRY, Frames
from ctview.output.json_fields import number

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def write(frames: Frames) -> Iterator[str]:
    """Yields the file as pieces of JSON."""
    numbers: dict[tuple[str, int], int] = {}
    weights = array("d")

    def samples() -> Iterator[str]:
        stack: list[str] = []
        for depth, name, entry, own in frames.under_units():
            stack[depth:] = [str(numbers.setdefault((name, entry), len(numbers)))]
            if own:
                weights.append(own)
                yield f"[{','.join(stack)}]"

    unit = frames.unit if frames.unit in ("seconds", "bytes") else "none"
    yield f'{{"$schema":"{_SCHEMA}","exporter":"ctview","profiles":[{{"type":"sampled",'
    yield f'"name":{json.dumps(frames.metric)},"unit":"{unit}","samples":'
    yield from json_list(samples())
    yield ',"weights":'
    yield from json_list(str(number(weight)) for weight in weights)
    yield f',"startValue":0,"endValue":{number(sum(weights))}}}],"shared":{{"frames":'
    yield from json_list(_frame(frames, *key) for key in numbers)
    yield "}}\n"


def json_list(items: Iterable[str]) -> Iterator[str]:
    """Yields a JSON array of items that are already encoded."""
    yield "["
    for place, item in enumerate(items):
        yield f",\n{item}" if place else item
    yield "]"


def _frame(frames: Frames, name: str, entry: int) -> str:
    entries = frames.profile.entries
    place = {} if entry == NO_ENTRY else {"file": entries.file[entry], "line": entries.line[entry]}
    return json.dumps({"name": name, **{key: value for key, value in place.items() if value}})
