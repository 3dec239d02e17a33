"""Builds a mix of flags, runs the test, and remembers which mix is built."""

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
    """What the user asked for. The two commands are shell lines."""

    good: Flags
    bad: Flags
    build: str
    test: str
    timeout: float | None


@dataclass(frozen=True)
class Mix:
    """The flags of each source in one build."""

    others: Flags
    by_file: Mapping[str, Flags]
    label: str  # for progress lines

    @property
    def key(self) -> str:
        """A name that is the same for the same flags."""
        return digest(repr((self.others, sorted(self.by_file.items()))).encode())


class Session(HookedBuild):
    """The builds and tests of one search. `tell` prints a progress line."""

    def __init__(self, request: Request, scratch: Path, tell: Callable[[str], None]) -> None:
        name = digest(repr((os.getcwd(), request)).encode())
        super().__init__(request.build, user_cache_path("ctview") / "bisect" / name, scratch)
        self.request, self.tell = request, tell
        self._built: tuple[str, str] | None = None  # the mix in the tree, and its objects' digest
        self._slowest = 0.0

    @property
    def last_output(self) -> str:
        """The end of what the last build or test printed, on one line."""
        return end_of(self.output)

    def build(self, mix: Mix) -> str | None:
        """Builds the mix, and returns a digest of all its objects, or None if the build fails."""
        if self._built and self._built[0] == mix.key:
            return self._built[1]
        self._built = None
        if self.run(mix.others, mix.by_file):
            return None
        objects = sorted({(entry.file, entry.digest) for entry in self.compiled})
        self._built = mix.key, digest(repr(objects).encode())
        return self._built[1]

    def build_with_markers(self, mix: Mix, targets: Iterable[str]) -> list[Compiled]:
        """Builds with a marker in the flag variables of these make targets. Returns the compiles.

        The list is empty if that build fails.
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
        """Runs the test once, and returns its verdict."""
        # Code that optimization has broken often loops for ever.
        limit = self.request.timeout or (60 + 10 * self._slowest if self._slowest else None)
        began = time.monotonic()
        status = run_in_session(in_shell(self.request.test), os.environ, self.output, limit)
        if status is None:
            self.tell(f"the test ran past {limit:.0f} s, and was stopped")
        elif status == 0:
            self._slowest = max(self._slowest, time.monotonic() - began)
        return PASSES if status == 0 else UNCLEAR if status == _CANNOT_TELL else FAILS
