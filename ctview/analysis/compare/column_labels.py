"""Makes short column headings from the names of the inputs."""

import re
from collections.abc import Sequence
from itertools import takewhile

_WORD = re.compile(r"[^\W_]+|[\W_]")
_LONGEST = 10


def labels(inputs: Sequence[str]) -> list[str]:
    """Returns the words in which the names differ, such as `O0` and `O2`.

    Where those are long or not distinct, it returns `old` and `new`, or numbers.
    """
    words = [_WORD.findall(name.rstrip("/")) for name in inputs]
    start = _shared(words)
    end = _shared([each[start:][::-1] for each in words])
    short = ["".join(each[start : len(each) - end]).strip("-_./ ") for each in words]
    if len(set(short)) == len(short) and all(0 < len(each) <= _LONGEST for each in short):
        return short
    return ["old", "new"] if len(inputs) == 2 else [f"#{n + 1}" for n in range(len(inputs))]


def _shared(names: Sequence[Sequence[str]]) -> int:
    """Counts the words that all names begin with."""
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))))
