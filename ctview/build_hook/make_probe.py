"""A makefile that GNU make reads before the build's own, so that each compile knows its rule."""

from __future__ import annotations

from collections.abc import Iterable

from ctview.build_hook.kept_compiles import MAKE_FOLDER, MAKE_TARGET
from ctview.toolchain.compile import Compile
from ctview.toolchain.quoting import for_make

FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "FFLAGS", "FCFLAGS", "CPPFLAGS")
_MARKER = "-DCTVIEW_BISECT_"


def probe_makefile(marked_targets: Iterable[str]) -> str:
    """Returns the makefile's text. For these targets, it appends a marker to each flag variable."""
    lines = [
        # Builds find their own folder from the first word of this list.
        "MAKEFILE_LIST := $(filter-out $(lastword $(MAKEFILE_LIST)),$(MAKEFILE_LIST))",
        f"override {MAKE_FOLDER} = $(CURDIR)",
        f"override {MAKE_TARGET} = $@",
        f"export {MAKE_FOLDER} {MAKE_TARGET}",
    ]
    for target in marked_targets:
        for variable in FLAG_VARIABLES:
            lines.append(appending_line(target, variable, _MARKER + variable))
    return "\n".join(lines) + "\n"


def appending_line(target: str, variable: str, flags: str) -> str:
    """Returns the line that appends flags to a variable, for the recipe of one target."""
    return f"{for_make(target)}: private override {variable} += {flags}"


def options_after_markers(compile_: Compile) -> dict[str, list[str]]:
    """Returns, for each variable whose marker is on the command, the words that follow it."""
    words = [word for option in compile_.options for word in option.words]
    following = {}
    for position, word in enumerate(words):
        if word.startswith(_MARKER):
            following[word.removeprefix(_MARKER)] = words[position + 1 :]
    return following
