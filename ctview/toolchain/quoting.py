"""Escapes text so that CMake or make reads it literally."""

import re


def for_cmake(text: str) -> str:
    """Returns the text as one quoted CMake argument, with special characters escaped."""
    return '"' + re.sub(r'[\\"$;@]', r"\\\g<0>", text).replace("\n", "\\n") + '"'


def for_make(path: str, *, is_rule: bool = True) -> str:
    """Escapes a file name for a make rule or, if `is_rule` is false, for an `include` line."""
    special = r"[ #:%;*?\[]" if is_rule else r"[ #*?\[]"
    return re.sub(special, r"\\\g<0>", path).replace("$", "$$")
