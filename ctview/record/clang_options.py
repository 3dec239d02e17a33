"""Has Clang 16 and later write traces into a folder of ctview's while the build runs.

Clang loads a configuration file that `CCC_OVERRIDE_OPTIONS` names. Up to version 15 the name
`ctview` means the empty `ctview.cfg`, and from 16 on the file `ctview`, which asks for the trace.
Options from such a file never count as unused, so they cause no diagnostic.
"""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import subprocess
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

from platformdirs import user_config_path, user_state_path

from ctview.live.build.commands import MAKES, NINJAS
from ctview.toolchain.compile import CLANG, family_of
from ctview.toolchain.shell import program_of, simple_commands

OVERRIDE = "CCC_OVERRIDE_OPTIONS"
# With one of these, Clang prints the added options, puts them in an output, or refuses them.
_NOTICING_WORDS = (
    *(b"record-command-line", b"record-gcc-switches", b"-gcodeview", b"windows-msvc", b"-MJ"),
    *(b"-gen-cdb-fragment", b"-ftime-trace", b"clang-cl", b"driver-mode=cl", b"CCC_OVERRIDE_"),
)
NOTICES_OPTIONS = re.compile(
    b"|".join(_NOTICING_WORDS) + rb"|--config(?:=|-user|-system"
    rb"| +(?!\S*(?:\.cmake\b|\$\(CONFIG|Release|Debug|RelWith|MinSize)))"
    rb"|(?:CC|CXX|FLAGS|COMPILER|CLANG|clang[\w+.-]*)[)} ] *(?:[:+?]?= *)?"
    rb"(?:--version|-v|-###)(?!\S)"
)
_BUILD_FILE = re.compile(
    r"(?:GNU)?[Mm]akefile.*|[Mm]ake\..*|.*\.(?:mk|mak|make|ninja|rsp)|clang(?:\+\+)?(?:-\d+)?"
)
_BUILDING = {"cmake": "--build", "meson": "compile"}
_SEARCH_SECONDS = 5.0
_LEAST_FREE = 1 << 30  # bytes; a trace that finds no room would fail its compile
_SLOTS = 64


class TraceFolder:
    """A folder with Clang's configuration, which one recording owns for its length.

    It is reused but never removed, because a compile fails without its configuration, and one may
    start long after ctview has gone. A shell switches tracing off however ctview ends.
    """

    def __init__(self, home: Path, lock: int) -> None:
        self.traces, self._home = home / "traces", home
        self.traces.mkdir(exist_ok=True)
        (home / "ctview.cfg").touch()
        self._keeper = subprocess.Popen(
            ["/bin/sh", "-c", "read _; : >ctview; rm -rf traces/*"],
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )
        (home / "ctview").write_text(f"-ftime-trace={self.traces}/\n")

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Returns the variable that puts the options first, where no `--` makes files of them."""
        edits = f"^ctview ^--config ^--config-user-dir={self._home}"
        return {OVERRIDE: f"{inherited.get(OVERRIDE) or '#'} {edits}"}

    def check_room(self) -> None:
        """Switches tracing off before the disk is full."""
        with suppress(OSError):
            if shutil.disk_usage(self._home).free < _LEAST_FREE / 2:
                os.truncate(self._home / "ctview", 0)

    def close(self) -> None:
        """Switches tracing off, and removes the traces."""
        if self._keeper.returncode is None:
            self._keeper.communicate()


def trace_folder(
    command: Sequence[str], environment: Mapping[str, str], *, is_forced: bool
) -> TraceFolder | None:
    """Returns a folder, unless the command could tell that options were added."""
    state = user_state_path("ctview") / "clang"
    is_plain_path = re.fullmatch(r"/[\w/.@+-]*", str(state))  # a blank would split the option
    if (
        not is_plain_path
        or user_config_path("clang").exists()
        or (not is_forced and could_notice(command, environment))
    ):
        return None
    for slot in range(_SLOTS):
        try:
            (home := state / str(slot)).mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(home).free < _LEAST_FREE:
                break
            with open(home / "lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return TraceFolder(home, lock.fileno())
        except BlockingIOError:
            continue
        except OSError:
            break
    return None


def could_notice(command: Sequence[str], environment: Mapping[str, str]) -> bool:
    """Says whether it may do more than build, as a script or a configure step may."""
    is_line = len(command) == 3 and re.fullmatch(r"(.*/)?(ba|da|z)?sh -e?c", " ".join(command[:2]))
    commands = list(simple_commands(command[2])) if is_line else [list(command)]
    flags = (f"{name} {value}" for name, value in environment.items() if name != OVERRIDE)
    if "--config" in environment.get(OVERRIDE, "") or any(map(_notices, flags)):
        return True
    if any(map(_has_noticing_options, _clangs_named(command, environment))):
        return True
    folders, here, needs_search = [], ".", False
    for words in commands:
        program, arguments = program_of(words)
        if _notices(" ".join(words)) or (family_of(program) and {"-v", "--version"} & {*words}):
            return True
        paths = [os.path.join(here, re.sub("^(-C|--directory=)", "", each)) for each in arguments]
        if program == "cd" and paths:
            here = paths[-1]
        elif program in MAKES | NINJAS or _BUILDING.get(program) in arguments[:1]:
            # A bare -C leads to the folder that is left, from which only a makefile would include.
            is_kept = (each != "-C" or program in MAKES for each in arguments)
            named = list(filter(os.path.exists, compress(paths, is_kept)))
            is_elsewhere = program == "cmake" or any(each.startswith("-C") for each in arguments)
            folders += named if is_elsewhere and named else [here, *named]
            needs_search = True
        elif family_of(program) != CLANG or any(each.startswith("@") for each in arguments):
            return True
    return needs_search and any(map(_has_noticing_options, _build_files(folders)))


def _notices(text: str) -> bool:
    return bool(NOTICES_OPTIONS.search(os.fsencode(text)))


def _clangs_named(command: Sequence[str], environment: Mapping[str, str]) -> Iterator[str]:
    """Yields the programs that the build may call as Clang. Each could be a wrapper script."""
    text = " ".join(
        [*command, environment.get("CC", ""), environment.get("CXX", ""), "clang clang++"]
    )
    names = {word for word in re.split(r"[\s=;&]", text) if family_of(word) == CLANG}
    return filter(None, (shutil.which(name, path=environment.get("PATH")) for name in names))


def _has_noticing_options(path: str | None) -> bool:
    try:
        with open(path or "", "rb") as file:
            content = b"" if file.peek().startswith(b"\x7fELF") else file.read()
    except OSError:
        return path is None
    # The pattern is slow on a manifest of many megabytes, so plain searches come first.
    for hint in (*_NOTICING_WORDS, b"--config", b"-v", b"-#"):
        for found in re.finditer(re.escape(hint), content):
            if NOTICES_OPTIONS.search(content, max(0, found.start() - 60), found.end() + 200):
                return True
    return False


def _build_files(places: list[str]) -> Iterator[str | None]:
    """Yields the makefiles, ninja files and Clangs in and below these, or None after too long."""
    deadline = time.monotonic() + _SEARCH_SECONDS
    waiting = deque(dict.fromkeys(map(os.path.abspath, places)))
    yield from filter(os.path.isfile, list(waiting))
    while waiting and time.monotonic() < deadline:
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                    waiting.append(entry.path)
                elif _BUILD_FILE.fullmatch(entry.name) and entry.is_file():
                    yield entry.path
    if waiting:
        yield None
