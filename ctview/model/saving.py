"""Writes files atomically, so that a failed write leaves the previous file intact."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ctview.model.errors import CtviewError
from ctview.model.profile import Profile

DEFAULT_FILE = "ctview.ctv"


def save(profile: Profile, path: Path) -> None:
    """Writes a profile to a `.ctv` file, with the paths of its inputs made absolute."""
    from ctview.model.ctv_format import encode  # msgspec and numpy

    inputs = [os.path.abspath(name) if os.path.exists(name) else name for name in profile.inputs]
    write_atomically(path, encode(replace(profile, inputs=inputs)))


def check_writable(path: Path) -> None:
    """Raises `CtviewError` if the path cannot be written, so that a long run fails early."""
    try:
        with suppress(FileNotFoundError):
            path.stat()  # a name that is too long, or a loop of links
        folder = path.resolve().parent
    except OSError as error:
        raise CtviewError(f"cannot write {path}: {error.strerror}") from error
    if path.is_dir():
        raise CtviewError(f"cannot write {path}: it is a folder")
    if not is_special(path) and not os.access(folder, os.W_OK | os.X_OK):
        raise CtviewError(f"cannot write {path}: its folder is missing or not writable")


def write_atomically(path: Path, pieces: Iterable[bytes], *, durable: bool = True) -> None:
    """Replaces a file atomically. With `durable`, it waits until the data is on the disk."""
    try:
        if is_special(path):
            with suppress(BrokenPipeError), path.open("wb") as file:  # `| head` is no error
                file.writelines(pieces)
        else:
            _replace(Path(os.path.realpath(path)), pieces, durable)
    except OSError as error:
        raise CtviewError(f"cannot write {path}: {error.strerror}") from error


def is_special(path: Path) -> bool:
    """Returns whether the path is something like a device or pipe, which must not be replaced."""
    return path.exists() and not path.is_file()


def _replace(target: Path, pieces: Iterable[bytes], durable: bool) -> None:
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.part")
    try:
        with draft.open("xb") as file:
            file.writelines(pieces)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
