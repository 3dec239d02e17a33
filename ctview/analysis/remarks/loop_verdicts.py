"""Combines the remarks on all copies of a loop into one verdict."""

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


class Verdict(NamedTuple):
    """Whether a loop was vectorized, what else was done to it, and why."""

    state: str  # of vectorization; empty if nothing was said of that
    details: tuple[str, ...]
    reasons: tuple[str, ...]
    representative: Remark  # the one to show for it

    @property
    def is_missed(self) -> bool:
        return self.state in (PARTLY, NOT_VECTORIZED)

    @property
    def outcome(self) -> str:
        return ", ".join(filter(None, [self.state, *self.details])) or "no verdict"

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.outcome, "; ".join(self.reasons)]))


def is_secondary(remark: Remark) -> bool:
    """Says whether a remark is about a minor copy of a loop, such as its remainder, or harmless."""
    return bool(_SIDE_COPY.search(remark.copy or "") or _INNER_WAS.search(remark.message))


def stable_words(reason: str) -> str:
    """Returns a reason without what an edit elsewhere changes: positions and numbered names."""
    words = reason.partition("; allow reordering")[0].split()  # a hint that records leave out
    return " ".join(word for word in words if not any(map(str.isdigit, word)))


def verdict(remarks: Sequence[Remark]) -> Verdict:
    """Returns the verdict on a loop from all of its remarks."""
    main = [each for each in remarks if not is_secondary(each)]
    passed, missed = (
        [each for each in main if (each.kind, each.topic) == (kind, "vectorize")]
        for kind in ("passed", "missed")
    )
    state = PARTLY if passed and missed else VECTORIZED if passed else NOT_VECTORIZED * bool(missed)
    widths = (match[1] or match[2] for each in passed if (match := _WIDTH.search(each.message)))
    details = [*sorted(widths), *_secondary_details(remarks, vectorized=bool(passed))]
    details += sorted(
        ("completely " if "completely" in each.message else "") + _DONE[each.topic]
        for each in main
        if each.kind == "passed" and each.topic in _DONE
    )
    reasons = {stable_words(each.reason): each.reason for each in missed if each.reason}
    representative = min(missed or passed or remarks, key=lambda each: each.line != each.loop)
    return Verdict(state, tuple(dict.fromkeys(details)), tuple(reasons.values()), representative)


def _secondary_details(remarks: Iterable[Remark], *, vectorized: bool) -> Iterable[str]:
    for each in remarks:
        if _INNER_WAS.search(each.message):
            yield "its inner loop is vectorized"
        elif (each.kind, each.topic) != ("passed", "vectorize"):
            continue
        elif "aliasing" in each.message:
            yield "behind a run-time test for overlap"
        elif not vectorized and "remainder" in (each.copy or "").lower():
            yield "only its remainder is vectorized"
