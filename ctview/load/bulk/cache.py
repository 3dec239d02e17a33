"""Keeps what was parsed in the user's cache folder. docs/reference/saved-files.md describes it.

Nothing here fails: an entry that cannot be read or written is merely absent. Entries appear by
rename and are never changed in place, so several ctviews need no lock.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from importlib.util import find_spec
from typing import BinaryIO, NamedTuple

import ctview
from ctview.load.bulk.cache_codec import Damaged, pack, unpack
from ctview.load.detect import Reading
from ctview.load.inputs import InputFile, stamp_at, stamp_of
from ctview.parsers.registry import BUILT_IN, ENTRY_POINT_GROUP, registry

LIMIT_VARIABLE = "CTVIEW_CACHE_MIB"
_DEFAULT_LIMIT = 4 << 30
_OWN_PACKAGES = ("analysis/build", "load", "model", "parsers", "source", "toolchain")
_LIBRARIES = ("charset_normalizer", "msgspec", "numpy", "pycxxfilt")


class Slot(NamedTuple):
    """The place of one cache entry. A rebuilt file's new entry replaces its old one."""

    path: str
    seal: bytes  # a digest of all that the content depends on; the entry starts with it

    def is_filled(self) -> bool:
        with suppress(OSError), open(self.path, "rb", buffering=0) as file:
            return file.read(len(self.seal)) == self.seal
        return False

    def get(self) -> Reading | None:
        with suppress(OSError, Damaged), open(self.path, "rb") as file:
            if file.read(len(self.seal)) == self.seal:
                with suppress(OSError):
                    os.utime(self.path)
                reading = unpack(file)
                if all(stamp_at(path) == stamp for path, stamp in reading.stamps.items()):
                    return reading
        return None

    def put(self, reading: Reading) -> BinaryIO | None:
        """Writes the entry, and returns it open for `unpack`, even if it is deleted meanwhile."""
        draft, file = f"{self.path}.{os.urandom(4).hex()}.part", None
        try:
            file = open(draft, "x+b")  # noqa: SIM115
            file.write(self.seal)
            pack(reading, file)
            _remove(self.path)  # ext4 would write the data out before renaming over a file
            os.replace(draft, self.path)
            file.seek(len(self.seal))
            return file
        except (OSError, ValueError, TypeError, OverflowError):  # or a plug-in's odd values
            with suppress(OSError):
                if file:
                    file.close()
            _remove(draft)
            return None

    def keep(self, reading: Reading) -> None:
        if reading.lasting and (file := self.put(reading)):
            file.close()


class Cache:
    """The cache folder, with a slot for each input file and for each merged set of them."""

    def __init__(self, settings: object) -> None:
        """Opens the cache. `settings` are the options that change how a file is read."""
        from platformdirs import user_cache_dir

        self._folder = os.path.join(user_cache_dir("ctview"), "parsed")
        self._settings, self._code = settings, _digest(list(_code_stamps()))
        wanted = os.environ.get(LIMIT_VARIABLE, "")
        self._limit = int(wanted) << 20 if wanted.isdecimal() else _DEFAULT_LIMIT
        with suppress(OSError):
            os.makedirs(self._folder, mode=0o700, exist_ok=True)

    def slots(self, sources: Sequence[InputFile]) -> list[Slot | None]:
        """Returns a slot for each file while they fit. More would push out the earlier ones."""
        room, slots = self._limit * 2 // 3, []
        for source in sources:
            fits = source.size <= room
            room -= source.size * fits
            slots.append(self._slot(_identity(source), [source]) if fits else None)
        return slots

    def merged_slot(self, names: Sequence[str], sources: Sequence[InputFile]) -> Slot | None:
        return self._slot([(name, _absolute(name)) for name in names], sources)

    def trim(self) -> None:
        """Drops the entries used longest ago, until the rest fit."""
        entries = []
        with suppress(OSError), os.scandir(self._folder) as listing:
            for entry in listing:
                with suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    entries.append((status.st_mtime_ns, max(status.st_size, 4096), entry.path))
        room = self._limit
        for _, size, path in sorted(entries, reverse=True):
            if size <= self._limit:
                room -= size
            if room < 0 or size > self._limit:
                _remove(path)

    def _slot(self, identity: object, sources: Sequence[InputFile]) -> Slot | None:
        if not all(source.settled for source in sources):
            return None
        name = _digest((identity, self._settings)).hex()
        states = [(source.path, source.named, source.stamp) for source in sources]
        return Slot(os.path.join(self._folder, name), _digest((name, self._code, states)))


def _identity(source: InputFile) -> tuple[str, str, bool]:
    """Returns what identifies a file's entry. That includes its name, which warnings quote."""
    return source.path, _absolute(source.path), source.named


def _absolute(path: str) -> str:
    try:
        return os.path.abspath(path)
    except OSError:  # the working folder is gone
        return path


def _digest(value: object) -> bytes:
    return blake2b(ascii(value).encode(), digest_size=16).digest()


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _code_stamps() -> Iterator[object]:
    """Yields values that change whenever the parsing code does, even within one version."""
    yield sys.version, sys.byteorder, [parser.name for parser in registry().parsers]
    trees = [os.path.join(ctview.__path__[0], package) for package in _OWN_PACKAGES]
    files = [spec.origin for spec in map(find_spec, _LIBRARIES) if spec]
    if len(registry().parsers) > len(BUILT_IN):
        from importlib.metadata import entry_points

        for point in entry_points(group=ENTRY_POINT_GROUP):
            yield point.value, point.dist and point.dist.version
            package = sys.modules.get(point.module.partition(".")[0])
            trees += getattr(package, "__path__", [])
            files.append(getattr(package, "__file__", None))
    for tree in trees:
        for folder, subfolders, names in os.walk(tree):
            subfolders[:] = set(subfolders) - {"__pycache__"}
            files += [os.path.join(folder, name) for name in names]
    for path in sorted(filter(None, files)):
        with suppress(OSError):
            yield path, stamp_of(os.stat(path))
