"""Decides which sources of a static library must not be merged into unity files.

A unity file becomes one archive member. A linker that needs one symbol of a member takes the whole
member. So merging can bring code into programs that did not link it before, including programs
outside the build.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from ctview.model.errors import CtviewError
from ctview.source.demangle import demangle
from ctview.tune.checks.assembly import Unit
from ctview.tune.checks.symbols import symbols_in
from ctview.tune.project import Source

# The C and C++ libraries let a program replace these.
_REPLACEABLE = re.compile(
    r"main|_Z[nd][wal].*|(?:m|c|re|v|aligned_)alloc|free|(?:posix_)?memalign|__[a-z]+san_.*"
)


class ArchiveRules:
    """Decides from a build's symbols whether a static library member may join a unity group."""

    def __init__(self, sources: Iterable[Source]) -> None:
        # By symbol: the sources that define it or refer to it weakly.
        self._rivals: dict[str, set[str]] = {}
        for source in sources:
            path = source.compile.output_path
            if not (path and os.path.isfile(path)):
                continue
            with suppress(CtviewError):
                for symbols in symbols_in(path).values():
                    for name in symbols.strong | symbols.overridable | symbols.optional:
                        self._rivals.setdefault(name, set()).add(source.name)

    def obstacle(self, source: Source, unit: Unit) -> str | None:
        """Returns why a static library's source cannot join a unity group, or None if it can.

        `unit` is the source's parsed assembly.
        """
        if unit.side_effect:
            return f"it is in a static library, and its static initializer uses {unit.side_effect}"
        if unit.sections:
            return (
                "it is in a static library, and puts code or data in the section "
                f"{min(unit.sections)}"
            )
        if unit.overridable:
            name = demangle(min(unit.overridable))
            return f"it is in a static library, and defines the weak symbol `{name}`"
        for name in sorted(unit.definitions.keys() - unit.weak):
            rivals = self._rivals.get(name, set()) - {source.name}
            if rivals or _REPLACEABLE.fullmatch(name):
                other = f"that of {min(rivals)}" if rivals else "another definition"
                shown = demangle(name)
                return (
                    f"it is in a static library, and its `{shown}` could replace {other} at link "
                    "time"
                )
        return None
