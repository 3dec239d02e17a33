"""Saves what a recording writes, so that nothing of the user's is lost."""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path

from ctview.model.ctv_magic import MAGIC
from ctview.model.errors import CtviewError
from ctview.model.facts import COMPILER
from ctview.model.profile import Profile
from ctview.model.saving import check_writable, save, write_atomically
from ctview.toolchain.database import check_replaceable

_LARGEST_EMPTY = 1 << 20  # bytes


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
