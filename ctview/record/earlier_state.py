"""Records file modification times and ninja's log before a build, to explain what it rebuilds."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from ctview.live.build.commands import MAKES, NINJAS
from ctview.toolchain.ninja import LoggedOutput, read_log

_BUILD_TOOLS = NINJAS | MAKES | {"ninja-build", "cmake", "meson"}
_FOLDER_OPTIONS = ("-C", "--directory", "--build")
_CLEANING = frozenset({"clean", "distclean", "--clean", "--clean-first", "--always-make"})
_SKIPPED_FOLDERS = (".git", ".hg", ".svn")
_LONGEST_SEARCH = 1.0  # seconds by which the listing may delay the build


class EarlierState:
    """A snapshot of file modification times and .ninja_log files, taken before a build starts.

    The constructor scans the given folders and their subfolders for at most one second. The
    snapshot lacks any folder that the scan did not reach.
    """

    def __init__(self, folders: Sequence[str]) -> None:
        self.ninja_logs: dict[str, dict[str, LoggedOutput]] = {}  # by folder
        self._listings: dict[str, dict[str, int | None]] = {}  # a subfolder has no time
        waiting = deque(os.path.realpath(folder) for folder in folders)
        deadline = time.monotonic() + _LONGEST_SEARCH
        while waiting and time.monotonic() < deadline:
            with suppress(OSError):
                waiting.extend(self._list(waiting.popleft()))
        self.taken_at = time.time_ns()

    def time_of(self, path: str) -> int | None:
        """Returns a file's mtime before the build in nanoseconds, or None if unknown."""
        folder, name = os.path.split(path)
        return self._listings.get(folder, {}).get(name)

    def lacked(self, path: str) -> bool:
        """Returns whether the path is known not to have existed before the build."""
        folder, name = os.path.split(path)
        if folder in self._listings:
            return name not in self._listings[folder]
        return bool(name) and self.lacked(folder)

    def steps_not_run(self, folder: str) -> set[str]:
        """Returns the outputs that the ninja build in `folder` did not rebuild.

        The folder's current .ninja_log is compared with the copy that was read before the build.
        """
        folder, unchanged = os.path.realpath(folder), set()
        log = read_log(folder)
        for output, before in self.ninja_logs.get(folder, {}).items():
            # A changed mtime in the log does not prove a run, because CMake makes ninja refresh it.
            is_same_entry = log.get(output, before).span == before.span
            if is_same_entry and modified_at(os.path.join(folder, output)) <= self.taken_at:
                unchanged.add(os.path.normpath(output))
        return unchanged

    def _list(self, folder: str) -> list[str]:
        """Records the modification times of a folder's files, and returns its subfolders."""
        listing: dict[str, int | None] = {}
        subfolders = []
        with os.scandir(folder) as entries:
            for entry in entries:
                listing[entry.name] = None
                if not entry.is_dir(follow_symlinks=False):
                    with suppress(OSError):
                        listing[entry.name] = entry.stat().st_mtime_ns
                elif entry.name not in _SKIPPED_FOLDERS:
                    subfolders.append(entry.path)
        self._listings[folder] = listing
        if ".ninja_log" in listing:
            self.ninja_logs[folder] = read_log(folder)
        return subfolders


def state_before(command: Sequence[str]) -> EarlierState | None:
    """Returns a snapshot of file modification times in a command's build folders.

    Call this before the command runs. Returns None if the command runs no known build tool. Also
    returns None if the command asks for a clean or a full rebuild.
    """
    words = list(command)
    if os.path.basename(words[0]).endswith("sh"):  # as in `sh -c LINE`
        words = " ".join(words).replace(";", " ").split()
    tools = _BUILD_TOOLS.intersection(map(os.path.basename, words))
    if not tools or _CLEANING.intersection(words) or (tools <= MAKES and "-B" in words):
        return None
    folders = []
    for word, following in pairwise([*words, ""]):
        if word in _FOLDER_OPTIONS:
            folders.append(following)
        elif word.startswith(("-C", "--directory=")):
            folders.append(word.removeprefix("-C").removeprefix("--directory="))
    try:
        return EarlierState(list(filter(os.path.isdir, folders)) or ["."])
    except OSError:  # the working folder is gone
        return None


def modified_at(path: str) -> int:
    """Returns a regular file's modification time in nanoseconds, and 0 for anything else."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            return os.stat(path).st_mtime_ns
    return 0
