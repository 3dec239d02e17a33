"""Merges GCC's and Clang's rows for the same template or function, in a mixed-compiler build.

Only GCC's rows have a source location, so Clang's rows are matched by name.
"""

from __future__ import annotations

from array import array
from dataclasses import replace
from math import isnan, nan

from ctview.model.facts import COMPILER
from ctview.model.merge import merge
from ctview.model.profile import NAMED_CODE, Profile

_PARTIAL = (
    "In rows that combine work by GCC and Clang, the cpu column covers both compilers, the samples "
    "column covers only GCC, and the wall column covers only Clang"
)


def joined(sampled: Profile, traced: Profile) -> Profile:
    """Returns a new profile that merges GCC's stack samples with Clang's -ftime-trace data.

    `sampled` is the profile with GCC's samples, and `traced` is the one with Clang's data. Neither
    is changed. `sampled` must already have a row for each row of `traced`. The rows of `sampled`
    keep their ids in the result.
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
    """Returns the file and line of each function and template that GCC's samples name.

    Each key is (table name, row name), such as ("templates", "std::vector"). The value is None if
    the name is ambiguous: it has several definitions, or its definition may be local to one source
    file. Clang's row of that name must then not be merged with GCC's.
    """
    entries, samples = profile.entries, profile.entries.costs.total["samples"]
    sources = [(unit.facts.get(COMPILER), entries.file[unit.row or 0]) for unit in profile.units]
    # Definitions in a source file may be local to it, such as a static function or `main`.
    clang_sources = {file for compiler, file in sources if compiler == "clang"}
    private = {file for _, file in sources} - clang_sources
    locations: dict[tuple[str, str], tuple[str, int] | None] = {}
    for view in NAMED_CODE:
        for row in profile.views.get(view, ()):
            if (file := entries.file[row]) and not isnan(samples[row]):
                key = view, entries.name[row]
                is_ambiguous = key in locations or file in private
                locations[key] = None if is_ambiguous else (file, entries.line[row])
    return locations
