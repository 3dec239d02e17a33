"""Makes Clang 16 and later write -ftime-trace files into ctview's state folder during a build.

`CCC_OVERRIDE_OPTIONS` makes Clang load a configuration file that holds the option. Clang never
reports options from such a file as unused, so they cause no diagnostic.
"""

from __future__ import annotations

import fcntl
import re
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from platformdirs import user_state_path

from ctview.record.forced_tracing import Loading, safest_loading
from ctview.record.plain_build import reason_to_trace_after
from ctview.record.trace_space import guard_space, has_room, shows_its_free_space

OVERRIDE = "CCC_OVERRIDE_OPTIONS"
_SLOTS = 64


class TraceFolder:
    """A folder with Clang's configuration file and the traces, locked by one recording at a time.

    The folder is reused but never removed, because a compile fails without its configuration file,
    and may start long after ctview has exited. A background shell empties that file and deletes the
    traces when ctview exits, even if ctview is killed.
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
        """Whether all the build's commands were found beforehand to be unaffected by tracing."""
        return self._loading is Loading.BY_PATH

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Returns the CCC_OVERRIDE_OPTIONS setting that makes Clang load the configuration file.

        The options are put first, where a `--` cannot turn them into file names.
        """
        edits = self._loading.value.format(home=self._home)
        return {OVERRIDE: f"{inherited.get(OVERRIDE) or '#'} {edits}"}

    def start_guard(self) -> None:
        """Starts the thread that stops tracing if disk space runs low."""
        if self._guard.ident is None:
            self._guard.start()

    def close(self) -> None:
        """Switches tracing off, and removes the traces."""
        self._is_over.set()
        if self._guard.is_alive():
            self._guard.join()
        if self._cleanup_shell.returncode is None:
            self._cleanup_shell.communicate()


def trace_folder(
    command: Sequence[str], environment: Mapping[str, str], *, is_forced: bool
) -> TraceFolder | None:
    """Sets up Clang tracing during the build, and returns the folder for the traces.

    Returns None, so that compiles are traced after the build, unless tracing is known not to affect
    the command or `is_forced` is set. It also returns None if no folder is usable.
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
