"""Converts numpy's arrays to the columns that a profile stores, and slices long ones."""

from array import array
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ctview.model.costs import Floats, Ints

Nodes: TypeAlias = NDArray[Any]
CHUNK = 1 << 16  # items


def to_ints(values: Nodes) -> Ints:
    """Returns a numpy array as a column of 32-bit integers."""
    return array("i", values.astype(np.int32, copy=False).tobytes())


def to_floats(values: Nodes) -> Floats:
    """Returns a numpy array as a column of floats."""
    return array("d", values.astype(np.float64, copy=False).tobytes())


def chunks(length: int) -> list[slice]:
    """Returns slices that divide `length` items into chunks.

    Working on a long column chunk by chunk keeps numpy's temporary copies small.
    """
    return [slice(start, start + CHUNK) for start in range(0, length, CHUNK)]
