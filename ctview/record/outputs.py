"""Saves a recording's profile and compilation database, without overwriting unrelated files."""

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
_BRIEF = 0.5  # seconds; if the work after a build takes longer, an early copy is saved first
_UNFINISHED = (
    "This profile was saved before ctview had finished analyzing the build, so it lacks the "
    "include graph, the critical path and possibly some Clang traces"
)


class Saver:
    """Saves a recording's profile on a background thread.

    If the analysis after a build takes a while, the profile is saved twice: soon after the command
    exits, and again when the analysis is complete.
    """

    def __init__(self, recording: Recording, path: Path, database: Path | None) -> None:
        self.profile: Profile | None = None  # the complete one
        self.problem: str | None = "the profile could not be saved"
        self.is_symbolizing = False
        self._recording, self._path, self._database = recording, path, database
        self._has_saved = False
        self._thread = threading.Thread(target=self._run, name="ctview saver", daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> bool:
        """Waits up to `seconds`, and returns whether the final attempt to save the profile is over.

        After a True result, `problem` holds the error message, or None if the profile was saved.
        """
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
        self.is_symbolizing = recording.is_symbolizing
        self.profile = recording.snapshot() if self.is_symbolizing else profile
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
    """Raises CtviewError if an output of `ctview record` would overwrite an unrelated file.

    The outputs are the profile and the compilation database. Call this before the command runs.
    """
    if profile:
        _check_is_profile(profile)
    if database:
        if profile and profile.resolve() == database.resolve():
            raise CtviewError("-o and --compile-commands name the same file")
        check_writable(database)
        check_replaceable(database)


def save_recording(profile: Profile, path: Path) -> None:
    """Saves the profile to `path`. If `path` already holds a profile, that moves to `PATH.old`.

    An empty profile never replaces an existing `PATH.old`. A profile is empty if, for example, its
    build had nothing to do.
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
        raise CtviewError(
            f"-o {path} would overwrite a file that is not a profile; choose another name"
        )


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
