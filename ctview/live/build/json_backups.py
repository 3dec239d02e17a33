"""Protects the user's JSON files: Clang writes the trace of config.o over any config.json."""

from __future__ import annotations

import os
import shutil
import time
from collections import deque
from contextlib import suppress
from math import inf
from stat import S_ISREG

TRACE_HEAD = b'{"traceEvents":'
_SKIPPED = frozenset({".git", ".hg", "node_modules", "site-packages", "proc", "sys"})
_SEARCH_SECONDS = 0.25
_SMALL = 1 << 20  # a larger trace comes of a compile that lasts long enough to be seen


class Keepsakes:
    def __init__(self, store: str) -> None:
        self._store = store
        self.began = inf  # in nanoseconds, once `search` is over
        self._copies: dict[str, str | None] = {}  # by real path; None if it was only noticed

    def search(self, folders: list[str]) -> None:
        """Before the build: a short compile may be over before anybody hears of it."""
        deadline = time.monotonic() + _SEARCH_SECONDS
        waiting, stems, found = deque(dict.fromkeys(map(os.path.realpath, folders))), {"", "-"}, []
        while waiting and time.monotonic() < deadline:
            with suppress(OSError), os.scandir(waiting.popleft()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        waiting += [] if entry.name in _SKIPPED else [entry.path]
                    elif entry.name.endswith(".json"):
                        found.append(entry)
                    else:
                        stems.update((entry.name, entry.name.rpartition(".")[0]))
        for entry in found:
            stem = entry.name.removesuffix(".json")
            with suppress(OSError):
                is_at_risk = stem in stems or stem.rpartition("-")[2] in stems
                is_cheap = entry.stat().st_size < _SMALL and time.monotonic() < deadline + 1
                path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
                self._copies.setdefault(path, None)
                if is_at_risk and is_cheap:
                    self.keep(path)
        self.began = time.time_ns()

    def keep(self, path: str) -> None:
        """Copies the file as it is now, unless that is Clang's work already."""
        try:
            now, copy = os.stat(path), self._copies.get(path)
            if not S_ISREG(now.st_mode) or (copy and os.stat(copy).st_mtime_ns == now.st_mtime_ns):
                return
            if now.st_ctime_ns >= self.began:
                with open(path, "rb") as file:
                    if TRACE_HEAD.startswith(file.read(len(TRACE_HEAD))):
                        return
            self._copies.setdefault(path, None)
            copy = shutil.copy2(path, os.path.join(self._store, f"kept-{os.urandom(8).hex()}"))
            if os.stat(path).st_mtime_ns == now.st_mtime_ns:
                self._copies[path] = copy
        except FileNotFoundError:
            self._copies.pop(path, None)  # the build itself has removed it
        except OSError:
            pass

    def undo(self, path: str) -> bool:
        """Leaves the path as it was before Clang wrote there. False if that cannot be done."""
        if path not in self._copies:
            os.unlink(path)
        elif copy := self._copies[path]:
            shutil.copy2(copy, path)
        else:
            return False
        return True
