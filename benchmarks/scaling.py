"""Each parser on ten times the input, and on long lines that nearly match.

python -m benchmarks.scaling [FORMAT...]
"""

import json
import re
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from benchmarks.measure import verdict
from benchmarks.seeds import SAVED, seeds
from ctview.load.detect import read
from ctview.model.errors import ParseError
from ctview.parsers.input import Input

_USUAL = 100_000  # bytes
_LONG = 5_000  # repeats of a token
_NOTICEABLE = 0.02  # seconds; below this a ratio is noise
_TOKEN = re.compile(rb"\d+|[^\W\d]+|[ \t]+|.")


def seconds(content: bytes) -> float:
    start = time.process_time()
    with suppress(ParseError):
        read(Input.of(content))
    return time.process_time() - start


def peak(content: bytes) -> int:
    tracemalloc.start()
    seconds(content)
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size


def repeated(name: str, sample: bytes, times: int) -> bytes:
    if name == "clang-time-trace":
        events = json.loads(sample)["traceEvents"]
        later = [{**e, "ts": e["ts"] + n * 10**8} for n in range(times) for e in events]
        return json.dumps({"traceEvents": later}).encode()
    if name == "gcc-opt-record":
        heading, passes, records = json.loads(sample)
        return json.dumps([heading, passes, records * times]).encode()
    return sample * times


def stretched(sample: bytes) -> Iterator[Callable[[int], bytes]]:
    """For each shape of line, the sample with one token of that line repeated."""
    lines = sample[:20_000].splitlines(keepends=True)
    shapes = {re.sub(rb"\w+|\s+", b"", line)[:12]: number for number, line in enumerate(lines)}
    for number in list(shapes.values())[:12]:
        before, after = b"".join(lines[:number][-25:]), b"".join(lines[number + 1 :][:5])
        tokens = _TOKEN.findall(lines[number][:200].rstrip())
        for at in range(0, len(tokens), max(1, len(tokens) // 6)):
            start, end = before + b"".join(tokens[:at]), b"".join(tokens[at:]) + b"!\n" + after
            for piece in (tokens[at][:2], b"".join(tokens[at : at + 2])[-4:]):
                yield partial(lambda s, p, e, times: s + p * times + e, start, piece, end)


def growth(make: Callable[[int], bytes]) -> float:
    if (long := seconds(make(10 * _LONG))) < _NOTICEABLE:
        return 0
    long = min(long, seconds(make(10 * _LONG)))
    return long / max(seconds(make(_LONG)), _NOTICEABLE / 10)


if __name__ == "__main__":
    for name, samples in seeds().items():
        if name != SAVED and name in (sys.argv[1:] or [name]):
            times = max(1, _USUAL // len(samples[-1]))
            usual, large = (repeated(name, samples[-1], times * n) for n in (1, 10))
            ratio = min(map(seconds, [large] * 2)) / min(map(seconds, [usual] * 3))
            # Quadratic work would give 100.
            verdict(f"{name}, time", ratio, "x", most=15)
            verdict(f"{name}, memory", peak(large) / peak(usual), "x", most=15)
            verdict(
                f"{name}, worst long line", max(map(growth, stretched(samples[-1]))), "x", most=25
            )
