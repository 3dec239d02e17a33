"""What the names in a CMake build tree say about the sources."""

import re

from ctview.toolchain.languages import UNITS, suffix_of

_TARGET_FOLDER = re.compile(r"(?:^|/)CMakeFiles/[^/]++(?<=\.dir)/")
_CONFIGURATION = re.compile(r"^(?:Debug|Release|RelWithDebInfo|MinSizeRel)/")


def is_source(path: str) -> bool:
    return suffix_of(path) in UNITS


def split_at_target(stem: str) -> tuple[str, str] | None:
    """`lib/CMakeFiles/t.dir/src/x.cpp` is the source `src/x.cpp` of the folder `lib`."""
    *before, source = _TARGET_FOLDER.split(stem.replace("\\", "/"))
    if not before or not is_source(source):
        return None
    steps = _CONFIGURATION.sub("", source).split("/")
    return before[-1], "/".join(".." if step == "__" else step for step in steps)
