"""Builds the user's program once for each set of flags, and switches between the binaries."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from platformdirs import user_cache_path

from ctview.build_hook.build import HookedBuild
from ctview.build_hook.compilers import ask
from ctview.build_hook.kept_compiles import LINKED, PRODUCTS, content, digest
from ctview.build_hook.products import LONG_AGO, take_list
from ctview.build_hook.shell_line import end_of, in_shell, run_in_session
from ctview.model.errors import CtviewError
from ctview.toolchain.compile import CLANG
from ctview.toolchain.programs import is_elf
from ctview.tune.program.setting import (
    PLAIN,
    Setting,
    TrialFailed,
    merge_command,
    trained_flags,
    training_flags,
)


class Builds:
    """Runs the user's build with added flags, and keeps a scratch copy of each build's binaries."""

    def __init__(self, command: str, scratch: Path, environment: dict[str, str]) -> None:
        state = user_cache_path("ctview") / "tune" / digest(repr((os.getcwd(), command)).encode())
        self._hooked = HookedBuild(command, state, scratch)
        self._scratch, self._environment = scratch, environment
        self._files: list[str] = []  # the programs and libraries that differ between builds
        self._copies: dict[Setting, Path] = {}  # the folder with each build's files, by number
        self._digests: dict[Setting, list[str]] = {}
        self._in_place = PLAIN
        self._began = 0  # nanoseconds, by the clock of the file system
        self.seconds = 0.0  # of the plain build
        self.warnings: list[str] = []

    def build_plain(self, limit: float | None) -> None:
        """Makes the baseline build, with no added flags, and records its compile commands."""
        self._began, began = self._hooked.state.stat().st_mtime_ns, time.monotonic()
        status = self._hooked.run((), limit=limit)
        if status is None:
            raise CtviewError("the build takes longer than --budget")
        if status:
            raise CtviewError(f"the build failed: {end_of(self._hooked.output)}")
        self.seconds, self.compiled = time.monotonic() - began, self._hooked.compiled
        for path in sorted(take_list(str(self._hooked.state), LINKED)):
            is_own = path.endswith((".o", ".a")) and Path(path).is_relative_to(Path.cwd())
            if is_own and os.path.isfile(path) and not self._is_new(path):
                self.warnings.append(
                    f"{os.path.relpath(path)} was linked but not built by --build, so it never "
                    "gets the trial flags. If it is part of the build, make the --build command "
                    "clean first"
                )
                break

    def keep_plain(self, loaded: Collection[str]) -> None:
        """Saves copies of the untuned binaries, before builds with other flags overwrite them.

        The binaries are the programs and libraries that the build linked. `loaded` has the files
        that the user's command maps into memory. An ELF file in `loaded` is also saved if it was
        written after the build began. An installed copy of a library is an example.
        """
        listed = content(str(self._hooked.state / PRODUCTS)).split(b"\0")[:-1]
        products = {os.path.realpath(os.fsdecode(path)) for path in listed}
        objects = {os.path.realpath(entry.output) for entry in self.compiled if entry.output}
        new = filter(self._is_new, {*loaded, *(products - objects)})
        self._files = sorted(filter(is_elf, new))
        if set(self._files).isdisjoint(loaded):
            raise CtviewError("the command runs no program or library that --build makes")
        self._keep(PLAIN)

    @property
    def is_clang(self) -> bool:
        return all(entry.compiler == CLANG for entry in self.compiled)

    @property
    def profile_merger(self) -> str:
        """The path of the llvm-profdata that matches the build's Clang, or "" if it is missing."""
        named = ask([self.compiled[0].program, "-print-prog-name=llvm-profdata"]) or b""
        return shutil.which(os.fsdecode(named).strip()) or ""

    def has(self, setting: Setting) -> bool:
        return setting.build in self._copies

    def is_same_code(self, first: Setting, second: Setting) -> bool:
        return self._digests[first.build] == self._digests[second.build]

    def make(self, setting: Setting, train: Callable[[], None], left: Callable[[], float]) -> None:
        """Builds the program with a setting's flags, and saves its binaries.

        For a profile-guided build, `train` runs the instrumented program. `left` returns the
        seconds of budget that remain.
        """
        flags = setting.flags
        if setting.is_trained:
            folder = mkdtemp(dir=self._scratch)
            self._build((*flags, *training_flags(folder)), left())
            train()
            self._merge_profiles(Path(folder))
            flags += trained_flags(folder, is_clang=self.is_clang)
        self._build(flags, left())
        self._keep(setting.build)

    def put_in_place(self, setting: Setting) -> None:
        """Copies the saved binaries that were built with `setting` into the user's build folder."""
        if setting.build != self._in_place:
            self._in_place = _UNKNOWN
            for number, path in enumerate(self._files):
                Path(path).unlink(missing_ok=True)  # it may be read-only, or still running
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self._copies[setting.build] / str(number), path)
                os.utime(path, LONG_AGO)  # so that the build tool makes it again
            self._in_place = setting.build

    def date_as_new(self) -> None:
        """Sets the built binaries' modification time to now.

        ctview's analysis of source lines ignores a binary that is older than its sources.
        """
        for path in self._files:
            os.utime(path)

    def remove_trials(self) -> None:
        """Restores the untuned binaries, and deletes every file built with tune's added flags."""
        if PLAIN in self._copies:
            self.put_in_place(PLAIN)
        if left := self._hooked.clean_up():
            raise CtviewError(
                f"{left[0]} was built with trial flags that tune added; clean before you build"
            )
        self._hooked.forget()

    def rebuild_as_user(self, show: Callable[[str], None]) -> None:
        """Runs the user's build command once more, without ctview's compiler wrapper."""
        if not self._hooked.has_compiled:
            return
        with suppress(OSError):  # the terminal may be gone
            show("building the untuned program again")
        if run_in_session(in_shell(self._hooked.command), self._environment, self._hooked.output):
            raise CtviewError(f"the final, untuned build failed: {end_of(self._hooked.output)}")

    def _build(self, flags: tuple[str, ...], limit: float) -> None:
        self.put_in_place(PLAIN)
        self._in_place = _UNKNOWN
        for path in self._files:
            os.utime(path, LONG_AGO)
        status = self._hooked.run(flags, limit=limit)
        if status is None:
            raise TrialFailed("its build ran past the budget")
        if status:
            raise TrialFailed(f"the build fails: {end_of(self._hooked.output)[-200:]}")

    def _merge_profiles(self, folder: Path) -> None:
        written = [path for path in folder.rglob("*") if path.is_file() and path.stat().st_size]
        if not written:
            raise TrialFailed(
                "the PGO run wrote no profile data; it must call exit or return from main"
            )
        if self.is_clang:
            command = merge_command(self.profile_merger, str(folder))
            if subprocess.run(command, capture_output=True).returncode:
                raise TrialFailed("llvm-profdata cannot merge the PGO profiles")

    def _keep(self, build: Setting) -> None:
        folder = Path(mkdtemp(dir=self._scratch))
        for number, path in enumerate(self._files):
            if not self._is_new(path):
                raise TrialFailed(
                    f"the build did not make {os.path.relpath(path)} again with the added flags"
                )
            shutil.copy(path, folder / str(number))
        self._copies[build] = folder
        self._digests[build] = [digest(content(path)) for path in self._files]
        self._in_place = _UNKNOWN  # a fresh copy is timed, as it is for every other setting

    def _is_new(self, path: str) -> bool:
        return os.path.isfile(path) and os.stat(path).st_mtime_ns >= self._began


_UNKNOWN = Setting(flags=("?",))  # what is in place during a build, or after a failed one
