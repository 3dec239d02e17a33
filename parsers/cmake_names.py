"""Works out source paths from the names of files in a CMake build tree."""

import re

from ctview.toolchain.languages import UNITS, suffix_of

_TARGET_FOLDER = re.compile(r"(?:^|/)CMakeFiles/[^/]++(?<=\.dir)/")
_CONFIGURATION = re.compile(r"^(?:Debug|Release|RelWithDebInfo|MinSizeRel)/")


def is_source(path: str) -> bool:
    """Returns whether the path has the suffix of a translation unit, such as `.cpp`."""
    return suffix_of(path) in UNITS


def split_at_target(stem: str) -> tuple[str, str] | None:
    """Splits the path of an object file built by CMake into (build folder, source path).

    `stem` is the path without `.o`: `lib/CMakeFiles/t.dir/src/x.cpp` gives `lib` and `src/x.cpp`.
    Any other kind of path gives None.
    """
    *before, source = _TARGET_FOLDER.split(stem.replace("\\", "/"))
    if not before or not is_source(source):
        return None
    steps = _CONFIGURATION.sub("", source).split("/")
    return before[-1], "/".join(".." if step == "__" else step for step in steps)
