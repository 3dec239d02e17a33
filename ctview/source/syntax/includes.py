"""Finds the `#include` line that brings a header in."""

import posixpath
import re
from collections.abc import Sequence

_INCLUDE = re.compile(r'\s*+#\s*+(?:include_next|include|import)\s*+[<"]([^>"]++)')


def include_line(lines: Sequence[str], header: str) -> int | None:
    """Returns the first `#include` line that spells out the most of a header's path, if any."""
    wanted = "/" + header.replace("\\", "/")
    best, longest = None, 0
    for number, line in enumerate(lines, 1):
        if match := _INCLUDE.match(line):
            spelled = posixpath.normpath("/" + match[1].replace("\\", "/").lstrip("/"))
            if wanted.endswith(spelled) and len(spelled) > longest:
                best, longest = number, len(spelled)
    return best
