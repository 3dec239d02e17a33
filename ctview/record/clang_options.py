"""Makes Clang 16 and later write -ftime-trace files into ctview's state folder during a build.

`CCC_OVERRIDE_OPTIONS` makes Clang load a configuration file that holds the option. Clang never
reports options from such a file as unused, so they cause no diagnostic.
"""

from __future__ import annotations

import fcntl
import os
import re
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from platformdirs import user_state_path

from ctview.record.forced_tracing import Loading, safest_loading
from ctview.record.plain_build import reason_to_trace_after

OVERRIDE = "CCC_OVERRIDE_OPTIONS"
_SLOTS = 64
_FREE_TO_START, _FREE_TO_GO_ON = 2 << 30, 1 << 30  # bytes
_FREE_INODES = 10_000
_INTERVAL = 0.05  # seconds between checks of the free space
_CHECKS_PER_MEASUREMENT = 40  # measuring the traces' size is slower, so it is done less often
# On other file systems, such as NFS, a quota can run out before the free space does.
_LOCAL_FILE_SYSTEMS = frozenset(("ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "tmpfs", "overlay"))
_QUOTA_OPTION = re.compile(r"(^|,)(usr|grp)?j?quota")


class TraceFolder:
    """A folder for Clang's -ftime-trace files, and for the configuration file that enables them.

    A recording locks the folder, so that no other recording can use it at the same time.

    When ctview exits or is killed, a background shell empties the configuration file and deletes
    the traces. The folder itself is never removed. A compile may start long after ctview has
    exited, and would fail if the configuration file were missing.
    """

    def __init__(self, home: Path, lock: int, loading: Loading) -> None:
        self.traces, self._home, self._loading = home / "traces", home, loading
        self._is_over = threading.Event()
        self._guard = threading.Thread(
            target=guard_space, args=(self.traces, home / "ctview", self._is_over), daemon=True
        )
        self.traces.mkdir(exist_ok=True)
        (home / "ctview.cfg").touch()
        (home / "default").mkdir(exist_ok=True)
        for name in ("clang.cfg", "clang++.cfg"):
            if not (link := home / "default" / name).is_symlink():
                link.symlink_to("../ctview")
        self._cleanup_shell = subprocess.Popen(
            ["/bin/sh", "-c", "read _; : >ctview; rm -rf traces/* traces/.[!.]*"],
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )
        (home / "ctview").write_text(f"-ftime-trace={self.traces}/\n")

    @property
    def is_known_harmless(self) -> bool:
        """Whether ctview verified beforehand that -ftime-trace cannot affect the build."""
        return self._loading is Loading.BY_PATH

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Returns {"CCC_OVERRIDE_OPTIONS": value}, which makes Clang write -ftime-trace files.

        The value adds options that load ctview's Clang configuration file. If the environment
        `inherited` already sets the variable, that setting is kept too. The added options go first
        on Clang's command line, where a `--` cannot turn them into file names.
        """
        edits = self._loading.value.format(home=self._home)
        return {OVERRIDE: f"{inherited.get(OVERRIDE) or '#'} {edits}"}

    def start_guard(self) -> None:
        """Starts a thread that turns Clang's -ftime-trace off if disk space runs low."""
        if self._guard.ident is None:
            self._guard.start()

    def close(self) -> None:
        """Turns Clang's -ftime-trace off, and deletes the trace files in this folder."""
        self._is_over.set()
        if self._guard.is_alive():
            self._guard.join()
        if self._cleanup_shell.returncode is None:
            self._cleanup_shell.communicate()


def trace_folder(
    command: Sequence[str], environment: Mapping[str, str], *, is_forced: bool
) -> TraceFolder | None:
    """Prepares to add -ftime-trace to a build's Clang compiles, and returns the traces' folder.

    Returns None if no folder is usable. Unless `is_forced` is set, it also returns None if
    -ftime-trace might affect the build. After a None, ctview gets the traces by rerunning the
    compiles when the build has ended.
    """
    state = user_state_path("ctview") / "clang"
    if not re.fullmatch(r"/[\w/.@+-]*", str(state)):  # a space would split the option
        return None
    if reason_to_trace_after(command, environment) is None:
        if is_forced or shows_its_free_space(state):
            return _unused_folder(state, Loading.BY_PATH)
    elif is_forced and (loading := safest_loading(command, environment)):
        return _unused_folder(state, loading)
    return None


def _unused_folder(state: Path, loading: Loading) -> TraceFolder | None:
    for slot in range(_SLOTS):
        try:
            (home := state / str(slot)).mkdir(parents=True, exist_ok=True)
            if not has_room(home):
                break
            with open(home / "lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return TraceFolder(home, lock.fileno(), loading)
        except BlockingIOError:
            continue
        except OSError:
            break
    return None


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
    """Keeps Clang's -ftime-trace files from filling the disk. Runs until `is_over` is set.

    If the files in `traces` exceed a tenth of the free space, this empties Clang's `configuration`
    file, which turns tracing off. If the disk is nearly full, this also deletes the traces.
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
