"""Keeps Clang's traces from filling the disk, as a compile fails if its trace cannot be written."""

from __future__ import annotations

import os
import re
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

_FREE_TO_START, _FREE_TO_GO_ON = 2 << 30, 1 << 30  # bytes
_FREE_INODES = 10_000
_INTERVAL = 0.05  # seconds between checks of the free space
_CHECKS_PER_MEASUREMENT = 40  # measuring the traces' size is slower, so it is done less often
# On other file systems, such as NFS, a quota can run out before the free space does.
_LOCAL_FILE_SYSTEMS = frozenset(("ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "tmpfs", "overlay"))
_QUOTA_OPTION = re.compile(r"(^|,)(usr|grp)?j?quota")


def has_room(folder: Path) -> bool:
    """Returns whether the folder has enough free disk space to start writing traces."""
    return _free_bytes(folder) >= _FREE_TO_START


def shows_its_free_space(folder: Path) -> bool:
    """Returns whether the folder's reported free space is reliable: a local disk without quotas."""
    path, longest, is_plain = Path(os.path.realpath(folder)), 0, False
    with suppress(OSError):
        for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).split("\n")[:-1]:
            _, mount_point, kind, options, *_ = line.split(" ")
            if path.is_relative_to(mount_point) and len(mount_point) >= longest:
                longest = len(mount_point)
                is_plain = kind in _LOCAL_FILE_SYSTEMS and not _QUOTA_OPTION.search(options)
    return is_plain


def guard_space(traces: Path, configuration: Path, is_over: threading.Event) -> None:
    """Monitors free disk space during a build, until `is_over` is set.

    It turns tracing off, by emptying Clang's `configuration` file, when the traces exceed a tenth
    of the free space. It also deletes the traces if space is nearly exhausted.
    """
    traces_size = 0
    for check in count():
        with suppress(OSError):
            if check % _CHECKS_PER_MEASUREMENT == 0:
                traces_size = _size_of(traces)
            free = _free_bytes(traces)
            is_short = free < max(_FREE_TO_GO_ON, 2 * traces_size)
            if is_short or free < 10 * traces_size:
                os.truncate(configuration, 0)
            if is_short:
                for trace in traces.iterdir():
                    trace.unlink(missing_ok=True)
        if is_over.wait(_INTERVAL):
            return


def _free_bytes(folder: Path) -> int:
    status = os.statvfs(folder)
    if status.f_files and status.f_favail < _FREE_INODES:  # btrfs reports no inode count
        return 0
    return status.f_bavail * status.f_frsize


def _size_of(folder: Path) -> int:
    size = 0
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                size += entry.stat().st_size
    return size
