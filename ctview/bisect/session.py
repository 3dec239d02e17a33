"""Builds the project with a given choice of flags for each file, and runs the user's test."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from ctview.build_hook.build import Compiled, HookedBuild
from ctview.build_hook.kept_compiles import digest
from ctview.build_hook.shell_line import end_of, in_shell, run_in_session
from ctview.model.errors import CtviewError

PASSES, FAILS, UNCLEAR = "passes", "fails", "cannot tell"
_CANNOT_TELL = 125  # as for `git bisect run`
Flags = tuple[str, ...]


class Request(NamedTuple):
    """The options of `ctview bisect`. `build` and `test` are shell command lines."""

    good: Flags
    bad: Flags
    build: str
    test: str
    timeout: float | None


@dataclass(frozen=True)
class Mix:
    """The flags for one build: `by_file` for the sources listed there, `others` for the rest."""

    others: Flags
    by_file: Mapping[str, Flags]
    label: str  # for progress lines

    @property
    def key(self) -> str:
        """A digest that identifies this choice of flags."""
        return digest(repr((self.others, sorted(self.by_file.items()))).encode())


class Session(HookedBuild):
    """Runs the builds and tests of one bisect search. `tell` prints a progress line."""

    def __init__(self, request: Request, scratch: Path, tell: Callable[[str], None]) -> None:
        name = digest(repr((os.getcwd(), request)).encode())
        super().__init__(request.build, user_cache_path("ctview") / "bisect" / name, scratch)
        self.request, self.tell = request, tell
        # The key of the mix that is currently built, and the digest of its objects.
        self._built: tuple[str, str] | None = None
        self._slowest = 0.0

    @property
    def last_output(self) -> str:
        """The last lines that the latest build or test printed, joined into one line."""
        return end_of(self.output)

    def build(self, mix: Mix) -> str | None:
        """Builds with these flags. Returns a digest of all object files, or None on failure."""
        if self._built and self._built[0] == mix.key:
            return self._built[1]
        self._built = None
        if self.run(mix.others, mix.by_file):
            return None
        objects = sorted({(entry.file, entry.digest) for entry in self.compiled})
        self._built = mix.key, digest(repr(objects).encode())
        return self._built[1]

    def build_with_markers(self, mix: Mix, targets: Iterable[str]) -> list[Compiled]:
        """Runs a build to find out which make variables, such as CFLAGS, reach the compiler.

        Each variable gets its own -D option as a marker, but only for the make targets `targets`.
        Returns the logged compiles, which show where the markers ended up. Returns [] if the build
        fails.
        """
        self.mark_make_targets(targets)
        self._built = None
        try:
            return self.compiled if self.build(mix) else []
        except CtviewError:
            return []
        finally:
            self._built = None
            self.mark_make_targets([])

    def test(self) -> str:
        """Runs the test once, and returns PASSES, FAILS or UNCLEAR. A timeout counts as FAILS."""
        # Code that optimization has broken often loops for ever.
        limit = self.request.timeout or (60 + 10 * self._slowest if self._slowest else None)
        began = time.monotonic()
        status = run_in_session(in_shell(self.request.test), os.environ, self.output, limit)
        if status is None:
            self.tell(f"the test timed out after {limit:.0f} s, and was stopped")
        elif status == 0:
            self._slowest = max(self._slowest, time.monotonic() - began)
        return PASSES if status == 0 else UNCLEAR if status == _CANNOT_TELL else FAILS
