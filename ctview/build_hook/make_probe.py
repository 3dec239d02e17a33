"""Generates a makefile that GNU make reads first, which tells each compile its make target."""

from __future__ import annotations

from collections.abc import Iterable

from ctview.build_hook.kept_compiles import MAKE_FOLDER, MAKE_TARGET
from ctview.toolchain.compile import Compile
from ctview.toolchain.quoting import for_make

FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "FFLAGS", "FCFLAGS", "CPPFLAGS")
_MARKER = "-DCTVIEW_BISECT_"


def probe_makefile(marked_targets: Iterable[str]) -> str:
    """Returns a makefile that exports `make`'s directory and current target to every recipe.

    For the targets in `marked_targets`, the makefile also appends a marker to CFLAGS and similar
    variables. Each variable gets a different -D option as its marker. A compile command then shows
    which variables reach the compiler.
    """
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
    """Returns a makefile line that appends flags to a variable, for one target only."""
    return f"{for_make(target)}: private override {variable} += {flags}"


def options_after_markers(compile_: Compile) -> dict[str, list[str]]:
    """Maps each make variable, such as CFLAGS, to the options after it in a compile command.

    A variable's position is known from the -D option that `probe_makefile` appended to it.
    """
    words = compile_.option_words
    following = {}
    for position, word in enumerate(words):
        if word.startswith(_MARKER):
            following[word.removeprefix(_MARKER)] = words[position + 1 :]
    return following
