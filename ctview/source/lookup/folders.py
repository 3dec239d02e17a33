"""Chooses the folders to search for source files, and lists their files up to a limit."""

from __future__ import annotations

import os
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

MAX_ENTRIES = 100_000
_PARENTS_TRIED = 3
_NOT_SOURCE = {"node_modules", "__pycache__", "site-packages", "CMakeFiles"}
_BUILD_MARKS = ("CMakeCache.txt", "build.ninja", "config.status")


class SourceTree:
    """The files under some folders, shallowest first. The folders are scanned on first use."""

    def __init__(self, roots: Iterable[Path], *, asked_for: bool = False) -> None:
        self.roots = list(dict.fromkeys(roots))
        self.cut_short = False
        self._asked_for = asked_for
        self._lock = threading.Lock()
        self._by_name: dict[str, list[str]] | None = None

    def named(self, name: str) -> list[Path]:
        """Returns the files whose base name is `name`, ignoring case."""
        return [Path(path) for path in self._listing().get(name.lower(), ())]

    def with_suffix(self, suffixes: tuple[str, ...]) -> list[Path]:
        listing = self._listing().items()
        return [Path(path) for name, paths in listing if name.endswith(suffixes) for path in paths]

    def _listing(self) -> dict[str, list[str]]:
        with self._lock:
            if self._by_name is None:
                self._by_name = self._walk()
            return self._by_name

    def _walk(self) -> dict[str, list[str]]:
        by_name: dict[str, list[str]] = {}
        queue, seen, budget = deque(self.roots), set(), MAX_ENTRIES
        shared = _shared_folders()
        while queue:
            folder = real(queue.popleft())
            if folder in seen:
                continue
            seen.add(folder)
            descend = folder not in shared or (self._asked_for and folder in self.roots)
            entries: list[os.DirEntry[str]] = []
            with suppress(OSError, ValueError), os.scandir(folder) as scan:
                entries.extend(entry for _, entry in zip(range(budget + 1), scan, strict=False))
            for entry in sorted(entries, key=lambda entry: entry.name):
                with suppress(OSError):
                    if entry.is_file():
                        by_name.setdefault(entry.name.lower(), []).append(entry.path)
                    elif descend and entry.is_dir() and _may_hold_source(entry):
                        queue.append(Path(entry.path))
            budget -= len(entries)
            if budget < 0:
                self.cut_short = True
                break
        return by_name


class SearchFolders:
    """The folders to search for source files.

    In order of priority: those given with --source, those that hold the opened profiles or reports,
    and the working directory.
    """

    def __init__(self, folders: Sequence[Path], reports: Sequence[str]) -> None:
        self.given = [real(folder) for folder in folders]
        # A report read from a pipe has a name but no folder.
        paths = [os.path.abspath(report) for report in reports if os.path.exists(report)]
        homes = dict.fromkeys(
            path if os.path.isdir(path) else os.path.dirname(path) for path in paths
        )
        beside = [real(Path(home)) for home in homes]
        working = [real(Path())] if os.path.isdir(".") else []
        self.nearby = list(dict.fromkeys(beside + working))
        shared = _shared_folders()
        above = (up for home in beside for up in home.parents[:_PARENTS_TRIED] if up not in shared)
        self.above = list(dict.fromkeys(above))
        projects = [home.parent for home in beside if _is_build_folder(home)]
        self.trees = [SourceTree(self.given, asked_for=True), SourceTree(beside + projects)]
        self.trees.append(SourceTree(folder for folder in working if folder not in beside))

    def advice(self, otherwise: str) -> str:
        """Returns advice to show when a source file was not found.

        The advice reports an invalid --source folder, or a search that stopped at its file limit.
        If neither problem occurred, this returns the text `otherwise`.
        """
        for folder in self.given:
            if not os.path.isdir(folder):
                return f"--source {folder} is not a folder."
        if any(tree.cut_short for tree in self.trees):
            return f"The search stopped after {MAX_ENTRIES:,} files: pass a narrower --source DIR."
        return otherwise


def real(path: Path) -> Path:
    """Resolves symbolic links, or returns the path unchanged if it cannot."""
    try:
        return Path(os.path.realpath(path))
    except (OSError, ValueError):
        return path


def _shared_folders() -> set[Path]:
    """Returns folders such as /tmp and the home folder, which hold many unrelated projects.

    The search for source files does not enter their subfolders, unless --source names such a
    folder.
    """
    home = Path(os.path.expanduser("~"))
    names = ("/", "/home", "/Users", "/usr", "/opt", "/var", "/mnt", "/tmp", tempfile.gettempdir())
    return {real(folder) for folder in (home, home / "Downloads", *map(Path, names))}


def _may_hold_source(folder: os.DirEntry[str]) -> bool:
    hidden = folder.name.startswith(".") or folder.name in _NOT_SOURCE
    return not hidden and folder.path not in ("/proc", "/sys", "/dev")


def _is_build_folder(folder: Path) -> bool:
    named_so = "build" in folder.name.lower() or folder.name in ("bin", "obj", "out")
    return named_so or any(os.path.exists(folder / mark) for mark in _BUILD_MARKS)
