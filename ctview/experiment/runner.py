"""Reruns compiles and links in a scratch folder, and measures their time and memory."""

from __future__ import annotations

import errno
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from ctview.experiment import redirect
from ctview.model.cores import usable_cores
from ctview.model.errors import Cancelled
from ctview.toolchain.compile import Compile
from ctview.toolchain.write_limit import limit_writes_to

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_ERROR = re.compile(r"^.*(?:\berror\b|undefined reference).*$", re.MULTILINE)
_LONGEST_DIAGNOSTICS = 1 << 20
_NOT_RUN = 127


@dataclass(frozen=True)
class Outcome:
    """The exit status, diagnostics and resource use of one command.

    Its output files remain until `discard` is called or the runner exits.
    """

    status: int
    diagnostics: str
    output: str = ""  # the object's path
    cpu: float = 0.0
    wall: float = 0.0
    # Peak RSS in bytes. It is never below ctview's own, which a child process inherits.
    peak: int = 0

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def problem(self) -> str:
        """The first error in the diagnostics, or else their last line, for use in a message."""
        error = _ERROR.search(self.diagnostics)
        last = self.diagnostics.strip().rpartition("\n")[2]
        return (error[0] if error else last or f"it exited with status {self.status}")[:300]

    def discard(self) -> None:
        """Removes the scratch folder that holds the command's output files."""
        if self.output:
            shutil.rmtree(os.path.dirname(self.output), ignore_errors=True)


class Runner:
    """Runs commands so that they write only to a temporary scratch folder. Thread-safe.

    A compile's known outputs are redirected there. If the kernel supports Landlock, any other write
    fails, and `is_confined` is true.
    """

    def __init__(self, jobs: int | None = None) -> None:
        self.jobs = jobs or usable_cores()
        self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="ctview-"))
        self.spent = 0.0  # CPU seconds of all runs
        # Landlock applies per thread, so this one thread starts every command.
        self._starter = ThreadPoolExecutor(1)
        self.is_confined = self._starter.submit(limit_writes_to, self.scratch).result()
        self._lock, self._is_cancelled = threading.RLock(), False
        # All commands join this shell's process group. If ctview is killed, the shell removes the
        # scratch folder and kills them.
        self._cleanup_shell = subprocess.Popen(
            ["/bin/sh", "-c", 'read _; rm -rf "$0"; kill -9 0', self.scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        self._starter.shutdown()
        self._cleanup_shell.communicate()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def folder(self) -> str:
        """Creates a new folder inside the scratch folder, and returns its path."""
        return tempfile.mkdtemp(dir=self.scratch)

    def run(self, compile_: Compile, *more: str) -> Outcome:
        """Runs the compile with its outputs redirected to a new scratch folder.

        `more` are extra compiler options, which are appended unchanged. They may make the compiler
        write more files beside the object file.
        """
        if reason := redirect.cannot_be_redirected(compile_):
            return Outcome(_NOT_RUN, reason)
        moved = redirect.redirected(compile_, self.folder()).plus(*more)
        outcome = self.run_words(moved.words(), moved.folder, moved.environment, moved.output or "")
        if outcome.ok:
            return outcome
        return replace(outcome, diagnostics=redirect.explain_module_error(outcome.diagnostics))

    def run_words(
        self, words: Sequence[str], folder: str, environment: Mapping[str, str] | None, output: str
    ) -> Outcome:
        """Runs and measures the command `words`, in the working directory `folder`.

        `output` is the path of the file that the command writes. The command is not redirected, so
        that path must already be in a scratch folder created by `self.folder()`.
        """
        home = os.path.dirname(output)
        settings = redirect.environment_for(
            os.environ if environment is None else environment, home
        )
        with tempfile.TemporaryFile(dir=home) as log:

            def start() -> subprocess.Popen[bytes]:
                return subprocess.Popen(
                    words,
                    cwd=folder,
                    env=settings,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=self._cleanup_shell.pid,
                )

            with self._lock:
                self.check_cancelled()
                began = time.monotonic()
                try:
                    process = self._starter.submit(start).result()
                except (OSError, ValueError) as error:
                    return Outcome(_NOT_RUN, f"cannot run {words[0]}: {error}", output)
            _, status, usage = os.wait4(process.pid, 0)
            wall, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
            process.returncode = os.waitstatus_to_exitcode(status)
            with self._lock:
                self.spent += cpu
            self.check_cancelled()
            text = os.pread(log.fileno(), _LONGEST_DIAGNOSTICS, 0).decode(errors="replace")
        # A full disk is not the command's fault.
        if process.returncode and os.strerror(errno.ENOSPC) in text:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return Outcome(process.returncode, text, output, cpu, wall, 1024 * usage.ru_maxrss)

    def each(
        self, work: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Iterator[tuple[_Item, _Result]]:
        """Calls `work` on each item, on `jobs` threads. Yields (item, result) as each finishes."""
        pool = ThreadPoolExecutor(self.jobs)
        try:
            futures = {pool.submit(work, item): item for item in items}
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def cancel(self) -> None:
        """Kills the running commands.

        Every call that is waiting for a command raises Cancelled. So does any later attempt to run
        one.
        """
        with self._lock:
            if not self._is_cancelled:
                self._is_cancelled = True
                os.killpg(self._cleanup_shell.pid, signal.SIGKILL)

    def check_cancelled(self) -> None:
        """Raises Cancelled if `cancel` has been called."""
        if self._is_cancelled:
            raise Cancelled
