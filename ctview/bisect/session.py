"""Builds a mix of flags, runs the test, and cleans up after both."""

from __future__ import annotations

import json
import marshal
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil
from platformdirs import user_cache_path

from ctview.bisect.hook import hooked_environment
from ctview.bisect.kept_compiles import LOG, OBJECTS, WANTED, digest
from ctview.bisect.make_probe import probe_makefile
from ctview.bisect.products import mark_as_changed, ninja_outputs, remove_products
from ctview.model.display import printable
from ctview.model.errors import CtviewError

PASSES, FAILS, UNCLEAR = "passes", "fails", "cannot tell"
_CANNOT_TELL = 125  # as for `git bisect run`
_TAIL_LINES = 8
_SECONDS_TO_END = 2
Flags = tuple[str, ...]


class Request(NamedTuple):
    """What the user asked for. The two commands are shell lines."""

    good: Flags
    bad: Flags
    build: str
    test: str
    timeout: float | None


@dataclass(frozen=True)
class Mix:
    """The flags of each source in one build."""

    others: Flags
    by_file: Mapping[str, Flags]
    label: str  # for progress lines

    @property
    def key(self) -> str:
        """A name that is the same for the same flags."""
        return digest(repr((self.others, sorted(self.by_file.items()))).encode())


@dataclass(frozen=True)
class Compiled:
    """The compile of one object."""

    file: str
    output: str | None
    folder: str  # the compiler's working directory
    compiler: str
    options: list[str]
    digest: str
    kept_object: str = ""  # where a copy of the output may be
    make_folder: str = ""  # these two are empty unless GNU make ran the compile
    make_target: str = ""
    options_after: dict[str, list[str]] = field(default_factory=dict)  # by marked make variable
    uses_precompiled_header: bool = False
    makes_assembly: bool = False


class Session:
    """The builds and tests of one search. `tell` prints a progress line."""

    def __init__(self, request: Request, scratch: Path, tell: Callable[[str], None]) -> None:
        self.request, self.tell = request, tell
        name = digest(repr((os.getcwd(), request)).encode())
        self.state, self._output = user_cache_path("ctview") / "bisect" / name, scratch / "output"
        self.compiled: list[Compiled] = []  # by the last build that succeeded
        self.has_compiled = False
        self._built: tuple[str, str] | None = None  # the mix in the tree, and its objects' digest
        self._slowest = 0.0
        self._environment = hooked_environment(scratch, self.state)
        self._makefile = scratch / "probe.mk"
        self._makefile.write_text(probe_makefile([]))
        makefiles = [*os.environ.get("MAKEFILES", "").split(), str(self._makefile)]
        self._environment["MAKEFILES"] = " ".join(makefiles)
        self.clean_up()  # after a search that was killed
        (self.state / OBJECTS).mkdir(parents=True)

    @property
    def last_output(self) -> str:
        """The end of what the last build or test printed, on one line."""
        lines = (
            self._output.read_text(errors="replace").splitlines() if self._output.exists() else []
        )
        return printable(" | ".join(filter(None, map(str.strip, lines[-_TAIL_LINES:]))))[-600:]

    def build(self, mix: Mix) -> str | None:
        """Builds the mix, and returns a digest of all its objects, or None if the build fails."""
        if self._built and self._built[0] == mix.key:
            return self._built[1]
        # Every compile then passes through ctview, even if the build's own dependencies have gaps.
        if left := self._remove_products():
            raise CtviewError(f"cannot remove {left[0]} to have it built with other flags")
        (self.state / WANTED).write_bytes(marshal.dumps((mix.others, dict(mix.by_file))))
        if self._run(self.request.build, self._environment, None):
            return None
        # A configure script removes its probes, and may name them anew each time.
        compiled = [entry for entry in self._logged() if os.path.exists(entry.file)]
        skipped = {entry.file for entry in self.compiled} - {entry.file for entry in compiled}
        if stale := sorted(filter(os.path.exists, skipped)):
            mark_as_changed(stale)
            raise CtviewError(f"the build did not compile {stale[0]} again; let it clean first")
        if not compiled:
            raise CtviewError(
                "no compile passed through ctview. Let the build command compile everything, as "
                "`make clean && make` does, with a compiler that has its usual name, runs on this "
                "machine, is dynamically linked, keeps its environment and reads its source from "
                "a file"
            )
        self.compiled = compiled
        objects = digest(repr(sorted({(entry.file, entry.digest) for entry in compiled})).encode())
        self._built = mix.key, objects
        return objects

    def build_with_markers(self, mix: Mix, targets: Iterable[str]) -> list[Compiled]:
        """Builds with a marker in the flag variables of these make targets. Returns the compiles.

        The list is empty if that build fails.
        """
        self._makefile.write_bytes(os.fsencode(probe_makefile(targets)))
        self._built = None
        try:
            return self.compiled if self.build(mix) else []
        except CtviewError:
            return []
        finally:
            self._built = None
            self._makefile.write_text(probe_makefile([]))

    def test(self) -> str:
        """Runs the test once, and returns its verdict."""
        # Code that optimization has broken often loops for ever.
        limit = self.request.timeout or (60 + 10 * self._slowest if self._slowest else None)
        began = time.monotonic()
        status = self._run(self.request.test, os.environ, limit)
        if status is None:
            self.tell(f"the test ran past {limit:.0f} s, and was stopped")
        elif status == 0:
            self._slowest = max(self._slowest, time.monotonic() - began)
        return PASSES if status == 0 else UNCLEAR if status == _CANNOT_TELL else FAILS

    def clean_up(self) -> list[str]:
        """Removes the kept objects and what the builds made. Returns the files that remain."""
        left = self._remove_products()
        shutil.rmtree(self.state / OBJECTS, ignore_errors=True)
        return left

    def forget(self) -> None:
        """Removes what was kept for resuming."""
        shutil.rmtree(self.state, ignore_errors=True)

    def _remove_products(self) -> list[str]:
        self._built = None
        logged = self._logged()
        self.has_compiled |= bool(logged)
        mark_as_changed(_sources_with_untracked_products(logged))
        (self.state / LOG).unlink(missing_ok=True)
        return remove_products(str(self.state))

    def _logged(self) -> list[Compiled]:
        logged = []
        with suppress(FileNotFoundError):
            for line in (self.state / LOG).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # its writer was killed
                    logged.append(Compiled(**json.loads(line)))
        return logged

    def _run(self, line: str, environment: Mapping[str, str], limit: float | None) -> int | None:
        with self._output.open("wb") as output:
            process = subprocess.Popen(
                ["/bin/sh", "-c", line],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            return process.wait(limit)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if process.returncode is None:
                _end_command(process)


def _sources_with_untracked_products(logged: list[Compiled]) -> Iterator[str]:
    """Yields the sources that the build may not compile again just because the output is gone."""
    ninja_logs = {folder: ninja_outputs(folder) for folder in {entry.folder for entry in logged}}
    for entry in logged:
        known_to_ninja = ninja_logs[entry.folder]
        if entry.makes_assembly or not os.path.exists(entry.output or ""):
            # The build has assembled, renamed or deleted the output, or made it only for a link.
            yield entry.file
        elif known_to_ninja is not None and entry.output not in known_to_ninja:
            yield entry.file  # the rule's output is another file, such as a stamp


def _end_command(process: subprocess.Popen[bytes]) -> None:
    """Ends the command and all that it started, so that nothing writes an object afterwards.

    It asks first, so that make and ninja can remove what they had half written.
    """
    try:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
        deadline = time.monotonic() + _SECONDS_TO_END
        while _processes_in_session(process.pid) and time.monotonic() < deadline:
            time.sleep(0.02)
    finally:
        deadline = time.monotonic() + _SECONDS_TO_END
        while (running := _processes_in_session(process.pid)) and time.monotonic() < deadline:
            for pid in running:  # ninja gives each job a process group of its own
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)
        process.poll()


def _processes_in_session(leader: int) -> list[int]:
    running = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == leader and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                running.append(pid)
    return running
