"""Interprets Intel's loop remarks. Their numbers differ between releases, so the words decide."""

import re
from dataclasses import dataclass, field, replace

from ctview.model.remark import Kind, Remark
from ctview.parsers.remarks.common import Place, readable

_NUMBER = re.compile(r"#[0-9]{1,9}: ?")
# The copy that runs when a test at run time fails is scalar by design.
_FALL_BACK = "fall-back loop for multiversioning|loop instance from multiversioning"
_RULES: tuple[tuple[str, Kind, str], ...] = (
    (_FALL_BACK, "analysis", "vectorize"),
    (r"^(?:\w+ ){0,3}loop was not (?:auto-)?vectorized|^loop skipped", "missed", "vectorize"),
    (r"^(?:\w+ ){0,3}(?:loop|block|function) was vectorized|^SLP vectoriz", "passed", "vectorize"),
    (r"^vector(?:ization support| dependence)", "analysis", "vectorize"),
    (r"not (?:be )?unrolled", "missed", "unroll"),
    (r"unrolled and jammed", "passed", "jam"),
    (r"\bunrolled\b", "passed", "unroll"),
    (r"was not parallelized", "missed", "parallelize"),
    (r"was (?:auto-)?parallelized", "passed", "parallelize"),
    (r"interchange not done", "missed", "interchange"),
    (r"loopnest interchanged", "passed", "interchange"),
    (r"^(?:loop )?(?:fused loops|loops have been fused|lost in fusion)", "passed", "fuse"),
    (r"^loop distributed", "passed", "distribute"),
    (r"^(?:loop )?blocked by", "passed", "block"),
    (r"^(?:loop )?multiversioned", "passed", "version"),
    (r"^mem(?:set|cpy|copy) generated", "passed", "idiom"),
    (r"hoisted out", "passed", "hoist"),
    (r"^register allocation", "analysis", "registers"),
    (r"vector|stride|speedup|scalar (?:loop )?cost|in remainder", "analysis", "vectorize"),
)
_MEANINGS = tuple((re.compile(rule, re.IGNORECASE), kind, topic) for rule, kind, topic in _RULES)
_NOT_OF_THE_LOOP = re.compile(r"SLP |(?:block|function) was", re.IGNORECASE)
_NOISE = re.compile(
    r"--- (?:begin|end) |REGISTER ALLOCATION|No loop optimizations reported|Estimate of max trip"
    r"|Number of Array Refs|.* has aligned access|.*normalized vectorization overhead"
)
_CAUSE = re.compile(r"vector dependence: |vectorization support: .*cannot be vectorized")
_POINTER = re.compile(r"\.? (?:First dependence is shown below|Use level 5 report).*")
_VERSION = re.compile(r"multiversioned v([0-9]{1,4})")
_MAX_CAUSES = 3


@dataclass
class Loop:
    """The part of a report from `LOOP BEGIN` to `LOOP END`."""

    place: Place
    heading: str
    outer_copy: str | None
    tags: str = ""
    messages: list[str] = field(default_factory=list)

    @property
    def copy(self) -> str | None:
        """Names this copy of the loop. Version 1 is the main one; the others are fall-backs."""
        tags = self.tags.lower()
        for word in ("remainder", "peel"):
            if word in tags:
                return "peeled" if word == "peel" else word
        version = _VERSION.search(tags)
        return "versioned" if version and version[1] != "1" else self.outer_copy

    def remarks(self, function: str | None) -> list[Remark]:
        copy = self.copy
        heading = f"{self.heading}{self.tags}"
        begin = Remark("analysis", "loop", heading, *self.place, function, bookkeeping=True)
        said = [intel_remark(each, self.place, function, copy) for each in self.messages]
        texts = dict.fromkeys(_NUMBER.sub("", each.message, 1) for each in said)
        causes = [text for text in texts if _CAUSE.match(text)][:_MAX_CAUSES]
        return [
            replace(begin, loop=self.place.line, copy=copy),
            *(
                replace(each, reason="; ".join([each.reason, *causes]))
                if each.reason and each.topic == "vectorize"
                else each
                for each in said
            ),
        ]


def intel_remark(
    message: str, place: Place, function: str | None, copy: str | None, *, in_loop: bool = True
) -> Remark:
    message = readable(message)
    text = _NUMBER.sub("", message, 1)
    kind: Kind = "analysis"
    topic = "other"
    for rule, its_kind, its_topic in _MEANINGS:
        if rule.search(text):
            kind, topic = its_kind, its_topic
            break
    opening = text.lower().partition(" loop was")[0]
    copy = {"remainder": "remainder", "peel": "peeled", "peeled": "peeled"}.get(opening, copy)
    if re.search(_FALL_BACK, text):
        copy = copy or "versioned"
    cause = text if text.startswith("outer loop") else text.partition(": ")[2] or text
    reason = _POINTER.sub("", cause) if kind == "missed" else None
    in_loop = in_loop and not _NOT_OF_THE_LOOP.match(text)
    return Remark(
        kind,
        topic,
        message,
        *place,
        function=function,
        reason=reason,
        loop=place.line if in_loop else None,
        copy=copy if in_loop else None,
        bookkeeping=bool(_NOISE.match(text)),
    )
