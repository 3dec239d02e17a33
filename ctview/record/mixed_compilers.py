"""Gives a template or function of a mixed build one row, though only GCC says where it is."""

from __future__ import annotations

from array import array
from dataclasses import replace
from math import isnan, nan

from ctview.model.facts import COMPILER
from ctview.model.merge import merge
from ctview.model.profile import NAMED_CODE, Profile

_PARTIAL = (
    "In a row that both compilers worked on, cpu covers both, samples only GCC, and wall only Clang"
)


def joined(sampled: Profile, traced: Profile) -> Profile:
    """Merges GCC's samples with Clang's traces.

    `sampled` has an entry for each of `traced`. Its ids last, and neither input is changed.
    """
    if "samples" not in sampled.entries.costs.total:
        return merge([sampled, traced])
    defined, entries = _definitions(sampled), traced.entries.copied()
    moved = set()
    for row, key in enumerate(zip(entries.view, entries.name, strict=True)):
        place = defined.get(key)
        if place is not None and not entries.file[row] and not entries.copy[row]:
            entries.file[row], entries.line[row] = place
            moved.add(key)
    old = sampled.entries

    def is_shown(row: int) -> bool:
        return bool(old.file[row] or old.copy[row]) or (old.view[row], old.name[row]) not in moved

    views = {view: array("i", filter(is_shown, rows)) for view, rows in sampled.views.items()}
    whole = merge([replace(sampled, views=views), replace(traced, entries=entries)])
    for row, samples in enumerate(old.costs.total["samples"]):
        if not isnan(samples):  # Clang's count alone would give a wrong mean
            whole.entries.costs.count[row] = nan
    whole.warnings.append(_PARTIAL)
    return whole


def _definitions(profile: Profile) -> dict[tuple[str, str], tuple[str, int] | None]:
    """Returns where GCC found each name, or None if Clang's namesake may be something else."""
    entries, samples = profile.entries, profile.entries.costs.total["samples"]
    sources = [(u.facts.get(COMPILER), entries.file[u.row or 0]) for u in profile.units]
    # What a source file defines is its own: a static function, say, or `main`.
    private = {file for _, file in sources} - {file for by, file in sources if by == "clang"}
    found: dict[tuple[str, str], tuple[str, int] | None] = {}
    for view in NAMED_CODE:
        for row in profile.views.get(view, ()):
            if (file := entries.file[row]) and not isnan(samples[row]):
                key = view, entries.name[row]
                found[key] = None if key in found or file in private else (file, entries.line[row])
    return found
