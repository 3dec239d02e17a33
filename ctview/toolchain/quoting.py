"""Spells text so that CMake or make takes it as it is."""

import re


def for_cmake(text: str) -> str:
    """Returns the text as one quoted argument."""
    return '"' + re.sub(r'[\\"$;@]', r"\\\g<0>", text).replace("\n", "\\n") + '"'


def for_make(path: str) -> str:
    """Returns a file's name as a rule's target or prerequisite."""
    return re.sub(r"[ #:%;*?\[]", r"\\\g<0>", path).replace("$", "$$")
