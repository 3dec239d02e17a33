"""Sums up a loop's optimization remarks, such as whether it was vectorized and why not.

The compiler may have made several copies of the loop, each with remarks of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ctview.model.remark import Remark

VECTORIZED, PARTLY, NOT_VECTORIZED = "vectorized", "partly vectorized", "not vectorized"
REPLACED = "replaced by a library call"
_SIDE_COPY = re.compile(r"remainder|peel|epilog|versioned(?: v[2-9]|$)|alternate", re.IGNORECASE)
_INNER_WAS = re.compile(r"inner loop was (?:already )?vectorized", re.IGNORECASE)
_WIDTH = re.compile(r"(\d{1,5} byte vectors)|vectorization (width: [\w ]{1,20})")
_DONE = {
    "unroll": "unrolled",
    "jam": "unrolled and jammed",
    "interleave": "interleaved",
    "interchange": "interchanged",
    "distribute": "distributed",
    "unswitch": "unswitched",
    "parallelize": "parallelized",
    "delete": "deleted",
    "idiom": REPLACED,
}


class LoopVerdict(NamedTuple):
    """Whether a loop was vectorized, why not, and which other optimizations were applied to it."""

    state: str  # of vectorization; empty if no remark is about that
    details: tuple[str, ...]
    reasons: tuple[str, ...]
    representative: Remark  # the remark to show for the loop

    @property
    def is_missed(self) -> bool:
        return self.state in (PARTLY, NOT_VECTORIZED)

    @property
    def outcome(self) -> str:
        return ", ".join(filter(None, [self.state, *self.details])) or "no verdict"

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.outcome, "; ".join(self.reasons)]))


def is_secondary(remark: Remark) -> bool:
    """Returns whether an optimization remark is about something other than the main loop itself.

    Two kinds of remark are secondary. The first kind is about an extra copy of the loop: a
    remainder, a peeled copy or an alternative version. The second kind merely notes that an inner
    loop was vectorized.
    """
    return bool(_SIDE_COPY.search(remark.copy or "") or _INNER_WAS.search(remark.message))


def stable_words(reason: str) -> str:
    """Removes every word that contains a digit from the reason for a missed optimization.

    Those words, such as line numbers, change whenever the source is edited. They would make equal
    reasons look different.
    """
    words = reason.partition("; allow reordering")[0].split()  # a hint that records leave out
    return " ".join(word for word in words if not any(map(str.isdigit, word)))


def verdict(remarks: Sequence[Remark]) -> LoopVerdict:
    """Combines all the remarks about one loop into whether it was vectorized, and why not."""
    main = [remark for remark in remarks if not is_secondary(remark)]
    passed, missed = (
        [remark for remark in main if (remark.kind, remark.topic) == (kind, "vectorize")]
        for kind in ("passed", "missed")
    )
    state = VECTORIZED if passed else ""
    if missed:
        state = PARTLY if passed else NOT_VECTORIZED
    widths = (_WIDTH.search(remark.message) for remark in passed)
    details = sorted(match[1] or match[2] for match in widths if match)
    details += _secondary_details(remarks, vectorized=bool(passed))
    details += sorted(
        ("completely " if "completely" in remark.message else "") + _DONE[remark.topic]
        for remark in main
        if remark.kind == "passed" and remark.topic in _DONE
    )
    reasons = {stable_words(remark.reason): remark.reason for remark in missed if remark.reason}
    representative = min(missed or passed or remarks, key=lambda remark: remark.line != remark.loop)
    return LoopVerdict(
        state, tuple(dict.fromkeys(details)), tuple(reasons.values()), representative
    )


def _secondary_details(remarks: Iterable[Remark], *, vectorized: bool) -> Iterable[str]:
    for remark in remarks:
        if _INNER_WAS.search(remark.message):
            yield "its inner loop is vectorized"
        elif (remark.kind, remark.topic) != ("passed", "vectorize"):
            continue
        elif "aliasing" in remark.message:
            yield "behind a run-time test for overlap"
        elif not vectorized and "remainder" in (remark.copy or "").lower():
            yield "only its remainder is vectorized"
