"""Guesses, checks and formats the problem sizes that `ctview growth` fits curves to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise
from math import isclose
from pathlib import PurePath

from ctview.model.errors import CtviewError

_NUMBER = re.compile(r"(?<!\d)(\d{1,15}+)(?!\d)([kKM](?![A-Za-z]))?")
_SCALES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6}
_EXAMPLE = "give one problem size per input, as in --sizes 100,200,400"


def guess_sizes(paths: Sequence[str]) -> tuple[list[float], str]:
    """Guesses each profile's problem size from a number in its file name.

    The number used is the one that differs between the names: `n10.json` and `n20.json` give 10 and
    20. Returns (the sizes, a message that tells the user how they were chosen). If no number
    differs, the sizes are 1, 2, 3 and so on. Raises CtviewError if several numbers differ.
    """
    for names in ([PurePath(path).name for path in paths], paths):
        numbers = [[int(n) * _SCALES[k] for n, k in _NUMBER.findall(name)] for name in names]
        if len(set(map(tuple, numbers))) == 1:
            continue
        columns = {column for column in zip(*numbers, strict=False) if len(set(column)) > 1}
        if len(set(map(len, numbers))) > 1 or len(columns) > 1:
            raise CtviewError(f"cannot work out the sizes from the file names; {_EXAMPLE}")
        sizes = [float(size) for size in columns.pop()]
        return sizes, f"the sizes {sizes_text(sorted(sizes))} are taken from the file names"
    sizes = [float(step + 1) for step in range(len(paths))]
    return sizes, f"the sizes are assumed to be {sizes_text(sizes)}, in the order given; {_EXAMPLE}"


def check_sizes(sizes: Sequence[float], inputs: int) -> None:
    """Checks that there is one problem size per input profile, and that the sizes all differ.

    `inputs` is the number of profiles. Raises CtviewError if either check fails.
    """
    if len(sizes) != inputs:
        raise CtviewError(f"there are {inputs} inputs but {len(sizes)} sizes")
    if len(set(sizes)) < inputs:
        raise CtviewError(
            f"each input needs a different size, but the sizes are {sizes_text(sizes)}"
        )


def next_size(sizes: Sequence[float]) -> float:
    """Returns the problem size at which to forecast costs, by continuing the series `sizes`.

    A geometric series is multiplied once more: 1, 2, 4 gives 8. For any other series, the last
    difference is added again: 1, 2, 5 gives 8.
    """
    ratios = [after / before for before, after in pairwise(sizes) if before]
    if sizes[0] and all(isclose(ratio, ratios[0], rel_tol=0.01) for ratio in ratios):
        gaps = [after - before for before, after in pairwise(sizes)]
        if not isclose(gaps[0], gaps[-1]):
            return sizes[-1] * ratios[-1]
    return 2 * sizes[-1] - sizes[-2]


def size_text(size: float) -> str:
    """Formats a size without needless decimals."""
    return f"{size:.10g}"


def sizes_text(sizes: Sequence[float]) -> str:
    return ", ".join(map(size_text, sizes))
