"""Converts numpy's arrays to the columns that a profile stores."""

from array import array
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ctview.model.costs import Floats, Ints

Nodes: TypeAlias = NDArray[Any]


def to_ints(values: Nodes) -> Ints:
    """Returns a numpy array as a column of 32-bit integers."""
    return array("i", values.astype(np.int32, copy=False).tobytes())


def to_floats(values: Nodes) -> Floats:
    """Returns a numpy array as a column of floats."""
    return array("d", values.astype(np.float64, copy=False).tobytes())
