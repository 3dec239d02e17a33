"""Caches parsed inputs in the user's cache folder. See docs/reference/saved-files.md.

Each folder of inputs has one append-only cache file. That file's header points to its newest index.
The index says where the parse result of each input file is stored. A result that cannot be read or
written is treated as a cache miss.
"""

from __future__ import annotations

import os
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from importlib.util import find_spec
from typing import NamedTuple

import msgspec

import ctview
from ctview.load.bulk.archive import Archive
from ctview.load.bulk.cache_codec import Damaged, Record, pack, unpack
from ctview.load.inputs import InputFile, stamp_at, stamp_of
from ctview.parsers.registry import BUILT_IN, ENTRY_POINT_GROUP, registry

LIMIT_VARIABLE = "CTVIEW_CACHE_MIB"
_DEFAULT_LIMIT = 4 << 30
_OWN_PACKAGES = ("analysis/build", "load", "model", "parsers", "source", "toolchain")
_LIBRARIES = ("charset_normalizer", "msgspec", "numpy", "pycxxfilt")
_HEADER = struct.Struct("<QQ16s")  # the index's start and size, and a digest of it and the code


class _Place(NamedTuple):
    start: int
    size: int  # with the packed traces that came with the record


class Cache:
    """The cached parse results of one set of inputs, keyed by each file's path, size and times."""

    def __init__(self, names: Sequence[str], settings: object) -> None:
        """Opens the cache for the input paths `names`.

        `settings` are the options that change how a file is parsed.
        """
        from platformdirs import user_cache_dir

        self._folder = os.path.join(user_cache_dir("ctview"), "parsed")
        identity = _location_of(names), len(names) > 1, settings
        self._path = os.path.join(self._folder, _digest(ascii(identity).encode()).hex())
        self._code = _digest(ascii(list(_code_stamps())).encode())
        wanted = os.environ.get(LIMIT_VARIABLE, "")
        self._limit = int(wanted) << 20 if wanted.isdecimal() else _DEFAULT_LIMIT
        self._old, self._old_index = self._open()
        self._new_index: dict[bytes, _Place] = {}
        self._archive = self._old
        self._is_changed = False

    def has(self, sources: Sequence[InputFile]) -> bool:
        return _key(sources) in self._old_index

    def get(self, sources: Sequence[InputFile]) -> Record | None:
        """Returns the cached parse result for these files, or None if there is no valid one.

        A result becomes invalid when an input file changes. It also becomes invalid when any other
        file used to compute it changes, such as a scanned header.
        """
        if not self._old or not (place := self._old_index.get(key := _key(sources))):
            return None
        with suppress(OSError, Damaged), self._old.opened(place.start) as file:
            record = unpack(file)
            for trace in record.traces:
                trace.archive = self._old
            is_current = all(stamp_at(path) == at for path, at in record.reading.stamps.items())
            if is_current and all(trace.is_sound() for trace in record.traces):
                if self._archive is self._old:
                    self._new_index[key] = place
                else:
                    self.keep(sources, record)
                return record
        return None

    def keep(self, sources: Sequence[InputFile], record: Record) -> None:
        """Stores `record`, the result of parsing `sources`, in the cache.

        The bytes of its packed Clang traces are stored too. Nothing is stored if parsing again
        might give another result, or if the cache would exceed its size limit.
        """
        if not (record.reading.lasting and all(source.settled for source in sources)):
            return
        archive = self._archive = self._archive or self._create()
        new = [trace for trace in record.traces if trace.archive is not archive]
        size = sum(trace.edges[-1] for trace in new)
        if not archive or archive.size + size > self._limit:
            return
        if all(trace.move_to(archive) for trace in new) and (
            extent := archive.add(lambda file: pack(record, file))
        ):
            self._new_index[_key(sources)] = _Place(extent.start, extent.size + size)
            self._is_changed = True

    def begin_update(self) -> None:
        """Prepares to store parse results.

        If over half of the cache file is outdated, a new file is started.
        """
        if self._old and self._old.size > 2 * sum(place.size for place in self._old_index.values()):
            self._archive = None

    def close(self, sources: Sequence[InputFile]) -> None:
        """Writes the cache file's new index, if any results were stored.

        Then deletes the least recently used cache files until the rest fit the size limit.
        """
        if not (self._archive and self._is_changed):
            return
        if self._archive is self._old:  # a cancelled load has not looked up every file
            keys = (_key([source]) for source in sources)
            self._new_index = {
                key: self._old_index[key] for key in keys if key in self._old_index
            } | self._new_index
        index = msgspec.msgpack.encode(self._new_index)
        with suppress(OSError):
            if extent := self._archive.add(lambda file: file.write(index)):
                self._archive.overwrite(0, _HEADER.pack(*extent, _digest(self._code + index)))
        self._trim()

    def _open(self) -> tuple[Archive | None, dict[bytes, _Place]]:
        with suppress(OSError, struct.error):
            archive = Archive(os.open(self._path, os.O_RDWR))
            start, size, digest = _HEADER.unpack(archive.read(0, _HEADER.size))
            index = archive.read(start, size) if start + size <= archive.size else b""
            if digest == _digest(self._code + index):
                os.utime(self._path)
                return archive, msgspec.msgpack.decode(index, type=dict[bytes, _Place])
        return None, {}

    def _create(self) -> Archive | None:
        """Replaces the cache file with an empty one, and returns it, or None on failure.

        Processes that have the old file open are unaffected.
        """
        with suppress(OSError):
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            _remove(self._path)
            archive = Archive(os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
            if archive.add(lambda file: file.write(bytes(_HEADER.size))):
                return archive
        return None

    def _trim(self) -> None:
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


def _key(sources: Sequence[InputFile]) -> bytes:
    """Returns the cache key of some input files.

    The key includes the files' paths, because the cached warnings mention those paths.
    """
    return _digest(ascii([(file.path, file.named, file.stamp) for file in sources]).encode())


def _location_of(names: Sequence[str]) -> object:
    """Returns a value that identifies the inputs' location. It determines the cache file's name.

    The value is a pair: the common absolute path of the input paths `names`, and the first input's
    folder as the user typed it. If the working directory no longer exists, `names` is returned
    instead.
    """
    try:
        return os.path.commonpath(list(map(os.path.abspath, names))), os.path.dirname(names[0])
    except OSError:  # the working folder is gone
        return names


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _code_stamps() -> Iterator[object]:
    """Yields values that change whenever ctview's parsing code is edited.

    They invalidate the cache even if ctview's version number stays the same.
    """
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
