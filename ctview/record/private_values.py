"""Keeps the string values of `-D` options, which may be secret, out of a profile.

Such a string can appear in the name of a template instantiation, as a template argument.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from ctview.model.profile import NAMED_CODE, Profile
from ctview.toolchain.command import values_of
from ctview.toolchain.compile import Compile

_QUOTED_VALUE = re.compile(r'\w+="(.{4,})"')  # a shorter value would also match other names


def hide_macro_strings(profile: Profile, compiles: Iterable[Compile]) -> None:
    """Replaces the string values of `-DNAME="value"` options with `...` in the profile's row names.

    This includes strings that a template argument spells out character by character.
    """
    definitions = {macro for compile_ in compiles for macro in values_of("-D", compile_.options)}
    values = {match[1] for match in map(_QUOTED_VALUE.fullmatch, definitions) if match}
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
