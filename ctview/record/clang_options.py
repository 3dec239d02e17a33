"""Has Clang 16 and later write traces into a folder of ctview's while the build runs.

`CCC_OVERRIDE_OPTIONS` makes Clang load a configuration file that asks for the trace. Options from
such a file never count as unused, so they cause no diagnostic.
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
    """A folder with Clang's configuration, which one recording owns for its length.

    It is reused but never removed, because a compile fails without its configuration, and one may
    start long after ctview has gone. A shell switches tracing off however ctview ends.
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
        self._keeper = subprocess.Popen(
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
        """Whether every command of the build was read beforehand."""
        return self._loading is Loading.BY_PATH

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Returns the variable that puts the options first, where no `--` makes files of them."""
        edits = self._loading.value.format(home=self._home)
        return {OVERRIDE: f"{inherited.get(OVERRIDE) or '#'} {edits}"}

    def start_guard(self) -> None:
        """Watches the free space from now on, in a thread."""
        if self._guard.ident is None:
            self._guard.start()

    def close(self) -> None:
        """Switches tracing off, and removes the traces."""
        self._is_over.set()
        if self._guard.is_alive():
            self._guard.join()
        if self._keeper.returncode is None:
            self._keeper.communicate()


def trace_folder(
    command: Sequence[str], environment: Mapping[str, str], *, is_forced: bool
) -> TraceFolder | None:
    """Returns a folder if the option is known to be harmless to the command, or is forced."""
    state = user_state_path("ctview") / "clang"
    if not re.fullmatch(r"/[\w/.@+-]*", str(state)):  # a blank would split the option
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
