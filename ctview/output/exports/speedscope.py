"""Writes speedscope's format: one sampled profile, with a weighted sample for each stack."""

import json
from array import array
from collections.abc import Iterable, Iterator
from itertools import islice

from ctview.output.exports.frames import NO_ENTRY, Frames
from ctview.output.json_fields import number
from ctview.output.json_report import figure_text, json_array

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def write(frames: Frames) -> Iterator[str]:
    """Yields the profile in speedscope's format, as strings that concatenate to one JSON file."""
    numbers: dict[tuple[str, int], int] = {}
    weights = array("d")

    def frame_number(name: str, entry: int) -> str:
        return str(numbers.setdefault((name, entry), len(numbers)))

    def samples() -> Iterator[str]:
        paths = ["["]  # the stack down to each depth, ending in a separator
        for depth, label, _, own in frames.under_units(frame_number):
            path = paths[depth] + label
            paths[depth + 1 :] = [path + ","]
            if own:
                weights.append(own)
                yield path + "]"

    unit = frames.unit if frames.unit in ("seconds", "bytes") else "none"
    yield f'{{"$schema":"{_SCHEMA}","exporter":"ctview","profiles":[{{"type":"sampled",'
    yield f'"name":{json.dumps(frames.metric)},"unit":"{unit}","samples":'
    yield from json_list(samples())
    yield ',"weights":'
    yield from json_list(map(figure_text, weights))
    yield f',"startValue":0,"endValue":{number(sum(weights))}}}],"shared":{{"frames":'
    yield from json_list(_frame(frames, *key) for key in numbers)
    yield "}}\n"


def json_list(items: Iterable[str]) -> Iterator[str]:
    """Yields a JSON array in pieces, given items that are already encoded as JSON."""
    rest = iter(items)
    return json_array(iter(lambda: list(islice(rest, 1000)), []), ",\n")


def _frame(frames: Frames, name: str, entry: int) -> str:
    entries = frames.profile.entries
    place = {} if entry == NO_ENTRY else {"file": entries.file[entry], "line": entries.line[entry]}
    return json.dumps({"name": name, **{key: value for key, value in place.items() if value}})
