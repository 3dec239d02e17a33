"""Saves what a recording writes, so that nothing of the user's is lost."""

from __future__ import annotations

import shutil
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctview.model.ctv_magic import MAGIC
from ctview.model.errors import CtviewError
from ctview.model.facts import COMPILER
from ctview.model.profile import Profile
from ctview.model.saving import check_writable, is_special, save, write_atomically
from ctview.toolchain.database import check_replaceable, write_database

if TYPE_CHECKING:
    from ctview.record.command_session import Recording

_LARGEST_EMPTY = 1 << 20  # bytes
_BRIEF = 0.5  # seconds of work after a build, for which one save at its end is soon enough
_UNFINISHED = (
    "This was saved before the work after the build had ended, so it lacks the include graph, "
    "the critical path and any traces that were still to come"
)


class Saver:
    """Saves a recording as soon as its command has ended, and again after any later work."""

    def __init__(self, recording: Recording, path: Path, database: Path | None) -> None:
        self.profile: Profile | None = None  # the complete one
        self.problem: str | None = "the profile could not be saved"
        self.is_naming = False
        self._recording, self._path, self._database = recording, path, database
        self._has_saved = False
        self._thread = threading.Thread(target=self._run, name="ctview saver", daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> bool:
        """Says whether the last save is over. `problem` then has its error, if any."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _run(self) -> None:
        recording = self._recording
        recording.wait_for_status()
        is_pipe = any(is_special(path) for path in (self._path, self._database) if path)
        if not (is_pipe or recording.wait_for_exit(_BRIEF)):
            early = recording.snapshot()
            with suppress(CtviewError):
                self._save(replace(early, warnings=[*early.warnings, _UNFINISHED]))
        recording.wait_for_exit()
        profile = recording.snapshot(patience=2)
        self.is_naming = recording.is_naming
        self.profile = recording.snapshot() if self.is_naming else profile
        try:
            self._save(self.profile)
            self.problem = None
        except CtviewError as error:
            self.problem = str(error)

    def _save(self, profile: Profile) -> None:
        if self._has_saved:
            save(profile, self._path)
        else:
            save_recording(profile, self._path)
            self._has_saved = True
        if self._database:
            write_database(self._database, self._recording.compiles)


def check_outputs(profile: Path | None, database: Path | None) -> None:
    """Refuses, before the command runs, to write over a file of another kind."""
    if profile:
        _check_is_profile(profile)
    if database:
        if profile and profile.resolve() == database.resolve():
            raise CtviewError("-o and --compile-commands name the same file")
        check_writable(database)
        check_replaceable(database)


def save_recording(profile: Profile, path: Path) -> None:
    """Saves the profile, and keeps the one that was there with `.old` after its name.

    An empty recording, as of a build that was up to date, never displaces that older one.
    """
    _check_is_profile(path)  # the command may have made it since
    old = path.with_name(f"{path.name}.old")
    is_free = not old.exists() or (_is_profile(old) and not _is_empty(path))
    if path.is_file() and path.stat().st_size and is_free:
        earlier = path.read_bytes()
        save(profile, path)
        write_atomically(old, [earlier])
        shutil.copymode(path, old)
    else:
        save(profile, path)


def _is_profile(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return MAGIC.startswith(file.read(len(MAGIC)))
    return False


def _check_is_profile(path: Path) -> None:
    if path.is_file() and path.suffix != ".ctv" and not _is_profile(path):
        raise CtviewError(f"-o {path} would replace a file that is no profile; choose another name")


def _is_empty(path: Path) -> bool:
    from ctview.model.ctv_format import decode

    with suppress(OSError, CtviewError):
        if path.stat().st_size < _LARGEST_EMPTY:
            earlier = decode(path.read_bytes(), path.name)
            has_compiled = any(COMPILER in unit.facts for unit in earlier.units)
            return not has_compiled and (
                "files" in earlier.views or earlier.total.get("cpu", 0) < 0.1
            )
    return False
