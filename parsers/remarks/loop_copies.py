"""Tells which copy of a loop a remark is about, where the compiler does not say."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ctview.model.remark import Remark

# The vectorizer leaves two loops at one position, and the unroller names neither.
AFTER_VECTORIZING = "vector or remainder"


def with_unrolled_copies(remarks: Iterable[Remark]) -> Iterator[Remark]:
    """Marks `completely unrolled` as said of a remainder, where it is not of the whole loop."""
    vectorized: set[tuple[object, ...]] = set()
    unrolling = False
    for remark in remarks:
        if remark.loop is not None:
            key = (remark.function, remark.file, remark.line, remark.column)
            if remark.topic == "vectorize":
                if unrolling:  # the vectorizer runs first, so this is the next function
                    vectorized.clear()
                    unrolling = False
                if remark.kind == "passed":
                    vectorized.add(key)
            elif remark.topic == "unroll":
                unrolling = True
                if key in vectorized:
                    is_named = "epilogue" in remark.message
                    remark = replace(remark, copy="remainder" if is_named else AFTER_VECTORIZING)
        elif remark.topic == "inline":
            vectorized.clear()
        yield remark
