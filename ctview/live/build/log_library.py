"""Builds job_log.c into an LD_PRELOAD library, in a folder that remains after ctview exits.

Processes that outlive ctview still try to load the library, so it is never removed.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path, user_state_path

from ctview.model.errors import CtviewError
from ctview.toolchain.preload import PRELOAD, build_library, is_preloadable

VARIABLE = "CTVIEW_JOB_LOG"
# AddressSanitizer aborts unless the first library's name contains "libasan.so". Its static runtime
# aborts if a mapped file's name does. A symbolic link with this name satisfies both.
_LINK = "ctview-before-libasan.so"
_IN_PRELOAD = re.compile(rf"[: ]?[^: ]*/{re.escape(_LINK)}")
_OPTIONS = ("-O1", "-nostdlib", "-fno-builtin", "-fno-stack-protector", "-Wl,-z,now")
_AT_PLATFORM = 15


def library_folders() -> Iterator[Path]:
    """Yields the folders in which the LD_PRELOAD library may be installed, most permanent first."""
    temporary = Path(tempfile.gettempdir(), f"ctview-{os.geteuid()}")
    for folder in (user_state_path("ctview"), user_cache_path("ctview"), temporary):
        if is_preloadable(folder) and "$" not in str(folder):
            yield folder.absolute()


def installed_library(folder: Path) -> Path:
    """Builds ctview's LD_PRELOAD library (job_log.c) in `folder`, unless it is already there.

    Returns the path to put in LD_PRELOAD. The path contains $PLATFORM, which the dynamic loader
    expands. A 32-bit program therefore loads an empty 32-bit library, instead of printing an error
    about the 64-bit one.
    """
    source, platform = Path(__file__).with_name("job_log.c").read_text(), _platform()
    digest = hashlib.sha256(f"{source}{_OPTIONS}{platform}".encode()).hexdigest()[:12]
    home = folder / f"job-log-{digest}"
    folder.mkdir(0o755, parents=True, exist_ok=True)
    if {folder.lstat().st_uid, folder.stat().st_uid} != {os.geteuid()}:
        raise CtviewError(f"cannot install ctview's library: {folder} belongs to another user")
    if not home.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _build(source, platform, Path(scratch, "new"))
            with suppress(OSError):  # another recording has installed it meanwhile
                Path(scratch, "new").rename(home)
    return home / "$PLATFORM" / _LINK


def without_library(variables: dict[str, str]) -> dict[str, str]:
    """Returns environment variables without those settings that load ctview's job_log.c library.

    The settings are CTVIEW_JOB_LOG and the library's entry in LD_PRELOAD.
    """
    cleaned = {name: value for name, value in variables.items() if name != VARIABLE}
    preloaded = cleaned.get(PRELOAD, "")
    if _LINK in preloaded:
        cleaned[PRELOAD] = _IN_PRELOAD.sub("", preloaded)
        if not cleaned[PRELOAD] and not preloaded.startswith(":"):
            del cleaned[PRELOAD]
    return cleaned


def _build(source: str, platform: str, home: Path) -> None:
    home.mkdir(0o755)
    build_library(source, home / "log.so", *_OPTIONS)
    # If the path is expanded again, a shell turns $PLATFORM into "", and make into "LATFORM".
    libraries = dict.fromkeys((platform, "", "LATFORM"), "log.so")
    if platform == "x86_64":
        libraries |= dict.fromkeys(("haswell", "xeon_phi"), "log.so")  # glibc's names for it
        with suppress(CtviewError):
            build_library("", home / "empty32.so", "-m32", "-nostdlib")
            libraries |= dict.fromkeys(("i586", "i686"), "empty32.so")
    for name, library in libraries.items():
        (home / name).mkdir(0o755, exist_ok=True)
        (home / name / _LINK).symlink_to(os.path.relpath(home / library, home / name))


def _platform() -> str:
    getauxval = ctypes.CDLL(None).getauxval
    getauxval.restype = ctypes.c_char_p
    return os.fsdecode(getauxval(ctypes.c_ulong(_AT_PLATFORM)) or b"")
