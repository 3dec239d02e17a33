"""Keeps the quoted values of `-D` options out of row names, where a template can put them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ctview.model.profile import NAMED_CODE, Profile
from ctview.toolchain.command import values_of
from ctview.toolchain.compile import Compile

_QUOTED_VALUE = re.compile(r'\w+="(.{4,200})"')


def hide_macro_strings(profile: Profile, compiles: Iterable[Compile]) -> None:
    """Replaces each such string by `...`, also where it is spelled character by character."""
    definitions = {each for compile_ in compiles for each in values_of("-D", compile_.options)}
    values = {found[1] for found in map(_QUOTED_VALUE.fullmatch, definitions) if found}
    if not values:
        return
    spellings = re.compile("|".join(map(_spellings, sorted(values, key=len, reverse=True))))
    names = profile.entries.name
    for view in NAMED_CODE:
        for row in profile.views.get(view, ()):
            name = names[row]
            if '"' in name or "'" in name or "(char)" in name or "Lc" in name:
                names[row] = spellings.sub("...", name)


def _spellings(value: str) -> str:
    characters = [
        rf"(?:'{re.escape(character)}'|\(char\){ord(character)}|Lc{ord(character)}E)"
        for character in value
    ]
    return f'(?<="){re.escape(value)}(?=")|' + "(?:, ?)?".join(characters)
