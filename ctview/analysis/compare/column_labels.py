"""Makes short column headings from the file names of the profiles that are compared."""

import re
from collections.abc import Sequence

from ctview.analysis.compare.match_files import common_prefix_length

_WORD = re.compile(r"[^\W_]+|[\W_]")
_LONGEST = 10


def labels(inputs: Sequence[str]) -> list[str]:
    """Returns a short label for each compared file, made of the words in which the names differ.

    `run-O0.ctv` and `run-O2.ctv` give `O0` and `O2`. If those words are too long or not unique, the
    labels are `old` and `new`, or numbers.
    """
    names = [_WORD.findall(name.rstrip("/")) for name in inputs]
    start = min(common_prefix_length(names[0], words) for words in names)
    endings = [words[start:][::-1] for words in names]
    end = min(common_prefix_length(endings[0], words) for words in endings)
    short = ["".join(words[start : len(words) - end]).strip("-_./ ") for words in names]
    if len(set(short)) == len(short) and all(0 < len(label) <= _LONGEST for label in short):
        return short
    return ["old", "new"] if len(inputs) == 2 else [f"#{n + 1}" for n in range(len(inputs))]
