"""Keeps Clang's traces from using up the disk. A trace that finds no room fails its compile."""

from __future__ import annotations

import os
import re
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

_FREE_TO_START, _FREE_TO_GO_ON = 2 << 30, 1 << 30  # bytes
_FREE_INODES = 10_000
_INTERVAL = 0.05  # seconds between looks at the free space
_LOOKS_PER_MEASUREMENT = 40  # of the traces' size, which takes longer
# On others, such as NFS, a quota can end before the free space does.
_LOCAL_FILE_SYSTEMS = frozenset(("ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "tmpfs", "overlay"))
_QUOTA_OPTION = re.compile(r"(^|,)(usr|grp)?j?quota")


def has_room(folder: Path) -> bool:
    """Says whether there is enough free space to begin tracing."""
    return _free_bytes(folder) >= _FREE_TO_START


def shows_its_free_space(folder: Path) -> bool:
    """Says whether the folder's file system is local, and is mounted without quotas."""
    path, longest, is_plain = Path(os.path.realpath(folder)), 0, False
    with suppress(OSError):
        for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).split("\n")[:-1]:
            _, mount_point, kind, options, *_ = line.split(" ")
            if path.is_relative_to(mount_point) and len(mount_point) >= longest:
                longest = len(mount_point)
                is_plain = kind in _LOCAL_FILE_SYSTEMS and not _QUOTA_OPTION.search(options)
    return is_plain


def guard_space(traces: Path, configuration: Path, is_over: threading.Event) -> None:
    """Stops tracing at a tenth of the free space, and deletes the traces if space runs out."""
    held = 0
    for look in count():
        with suppress(OSError):
            if look % _LOOKS_PER_MEASUREMENT == 0:
                held = _size_of(traces)
            free = _free_bytes(traces)
            is_short = free < max(_FREE_TO_GO_ON, 2 * held)
            if is_short or free < 10 * held:
                os.truncate(configuration, 0)
            if is_short:
                for trace in traces.iterdir():
                    trace.unlink(missing_ok=True)
        if is_over.wait(_INTERVAL):
            return


def _free_bytes(folder: Path) -> int:
    status = os.statvfs(folder)
    if status.f_files and status.f_favail < _FREE_INODES:  # btrfs counts none
        return 0
    return status.f_bavail * status.f_frsize


def _size_of(folder: Path) -> int:
    size = 0
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                size += entry.stat().st_size
    return size
