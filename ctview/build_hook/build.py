"""Runs a build under the hook, and undoes what it made."""

from __future__ import annotations

import json
import marshal
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ctview.build_hook.hook import hooked_environment
from ctview.build_hook.kept_compiles import LOG, OBJECTS, WANTED
from ctview.build_hook.make_probe import probe_makefile
from ctview.build_hook.products import mark_as_changed, ninja_outputs, remove_products
from ctview.build_hook.shell_line import in_shell, run_in_session
from ctview.model.errors import CtviewError


@dataclass(frozen=True)
class Compiled:
    """The compile of one object."""

    file: str
    output: str | None
    folder: str  # the compiler's working directory
    compiler: str
    options: list[str]
    digest: str
    kept_object: str = ""  # where a copy of the output may be
    make_folder: str = ""  # these two are empty unless GNU make ran the compile
    make_target: str = ""
    options_after: dict[str, list[str]] = field(default_factory=dict)  # by marked make variable
    uses_precompiled_header: bool = False
    makes_assembly: bool = False
    program: str = ""  # the compiler's path


class HookedBuild:
    """The user's build command. `state` is a folder that outlives a ctview that is killed."""

    def __init__(self, command: str, state: Path, scratch: Path) -> None:
        self.command, self.state, self.output = command, state, scratch / "output"
        self.compiled: list[Compiled] = []  # by the last build that succeeded
        self.has_compiled = False
        self._environment = hooked_environment(scratch, state)
        self._makefile = scratch / "probe.mk"
        self.mark_make_targets([])
        makefiles = [*os.environ.get("MAKEFILES", "").split(), str(self._makefile)]
        self._environment["MAKEFILES"] = " ".join(makefiles)
        self.clean_up()  # after a ctview that was killed
        (state / OBJECTS).mkdir(parents=True)

    def run(
        self,
        flags: Sequence[str],
        by_file: Mapping[str, Sequence[str]] | None = None,
        limit: float | None = None,
    ) -> int | None:
        """Builds, and returns the exit status, or None if the build ran past the limit.

        With `by_file`, each source gets its own flags or else `flags`, and its object is reused by
        later builds. Without it, `flags` are appended to every compile and link.
        """
        # Every compile then passes through ctview, even if the build's own dependencies have gaps.
        if left := self._remove_products():
            raise CtviewError(f"cannot remove {left[0]} to have it built with other flags")
        wanted: tuple[Any, ...] = flags, None if by_file is None else dict(by_file)
        (self.state / WANTED).write_bytes(marshal.dumps(wanted))
        status = run_in_session(in_shell(self.command), self._environment, self.output, limit)
        if status != 0:
            return status
        # A configure script removes its probes, and may name them anew each time.
        compiled = [entry for entry in self._logged() if os.path.exists(entry.file)]
        skipped = {entry.file for entry in self.compiled} - {entry.file for entry in compiled}
        if stale := sorted(filter(os.path.exists, skipped)):
            mark_as_changed(stale)
            raise CtviewError(f"the build did not compile {stale[0]} again; let it clean first")
        if not compiled:
            raise CtviewError(
                "no compile passed through ctview. Let the build command compile everything, as "
                "`make clean && make` does, with a compiler that has its usual name, runs on this "
                "machine, is dynamically linked, keeps its environment and reads its source from "
                "a file"
            )
        self.compiled = compiled
        return 0

    def mark_make_targets(self, targets: Iterable[str]) -> None:
        """Has later builds put a marker in the flag variables of these make targets."""
        self._makefile.write_bytes(os.fsencode(probe_makefile(targets)))

    def clean_up(self) -> list[str]:
        """Removes the kept objects and what the builds made. Returns the files that remain."""
        left = self._remove_products()
        shutil.rmtree(self.state / OBJECTS, ignore_errors=True)
        return left

    def forget(self) -> None:
        """Removes the state folder."""
        shutil.rmtree(self.state, ignore_errors=True)

    def _remove_products(self) -> list[str]:
        logged = self._logged()
        self.has_compiled |= bool(logged)
        mark_as_changed(_sources_with_untracked_products(logged))
        (self.state / LOG).unlink(missing_ok=True)
        return remove_products(str(self.state))

    def _logged(self) -> list[Compiled]:
        logged = []
        with suppress(FileNotFoundError):
            for line in (self.state / LOG).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # its writer was killed
                    logged.append(Compiled(**json.loads(line)))
        return logged


def _sources_with_untracked_products(logged: list[Compiled]) -> Iterator[str]:
    """Yields the sources that the build may not compile again just because the output is gone."""
    ninja_logs = {folder: ninja_outputs(folder) for folder in {entry.folder for entry in logged}}
    for entry in logged:
        known_to_ninja = ninja_logs[entry.folder]
        if entry.makes_assembly or not os.path.exists(entry.output or ""):
            # The build has assembled, renamed or deleted the output, or made it only for a link.
            yield entry.file
        elif known_to_ninja is not None and entry.output not in known_to_ninja:
            yield entry.file  # the rule's output is another file, such as a stamp
