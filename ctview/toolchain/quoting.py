"""Spells text so that CMake or make takes it as it is."""

import re


def for_cmake(text: str) -> str:
    """Returns the text as one quoted argument."""
    return '"' + re.sub(r'[\\"$;@]', r"\\\g<0>", text).replace("\n", "\\n") + '"'


def for_make(path: str, *, is_rule: bool = True) -> str:
    """Returns a file's name as make reads it in a rule, or in an `include` line."""
    special = r"[ #:%;*?\[]" if is_rule else r"[ #*?\[]"
    return re.sub(special, r"\\\g<0>", path).replace("$", "$$")
