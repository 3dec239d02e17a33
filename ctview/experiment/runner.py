"""Runs compiles and links again in scratch, and measures them."""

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

from ctview.experiment.gcc_modules import USES_MODULES, is_module_error
from ctview.experiment.redirect import cannot_be_redirected, environment_for, redirected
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
    """What one run gave. Its files stay until `discard`, or the runner's end."""

    status: int
    diagnostics: str
    output: str = ""  # the object's path
    cpu: float = 0.0
    wall: float = 0.0
    peak: int = 0  # bytes; never less than ctview's own, which a child starts from

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def problem(self) -> str:
        """The first error, in one line."""
        found = _ERROR.search(self.diagnostics)
        last = self.diagnostics.strip().rpartition("\n")[2]
        return (found[0] if found else last or f"it ended with status {self.status}")[:300]

    def discard(self) -> None:
        """Removes its files."""
        if self.output:
            shutil.rmtree(os.path.dirname(self.output), ignore_errors=True)


class Runner:
    """Owns a scratch folder, and runs commands that can write nowhere else. Thread-safe.

    Known outputs are sent to scratch. Where the kernel has Landlock, any other write fails,
    and `is_confined` is true.
    """

    def __init__(self, jobs: int | None = None) -> None:
        self.jobs = jobs or usable_cores()
        self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="ctview-"))
        self.spent = 0.0  # CPU seconds of all runs
        self._starter = ThreadPoolExecutor(1)  # all runs inherit this one thread's limit
        self.is_confined = self._starter.submit(limit_writes_to, self.scratch).result()
        self._lock, self._is_cancelled = threading.RLock(), False
        # All runs join this shell's process group. It ends them, and tidies, if ctview is killed.
        self._keeper = subprocess.Popen(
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
        self._keeper.communicate()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def folder(self) -> str:
        """Returns a new folder in scratch."""
        return tempfile.mkdtemp(dir=self.scratch)

    def run(self, compile_: Compile, *more: str) -> Outcome:
        """Runs the compile. `more` are last options, which may write beside the object."""
        if reason := cannot_be_redirected(compile_):
            return Outcome(_NOT_RUN, reason)
        moved = redirected(compile_, self.folder()).plus(*more)
        outcome = self.run_words(moved.words(), moved.folder, moved.environment, moved.output or "")
        if not outcome.ok and is_module_error(outcome.diagnostics):
            return replace(outcome, diagnostics=USES_MODULES)
        return outcome

    def run_words(
        self, words: Sequence[str], folder: str, environment: Mapping[str, str] | None, output: str
    ) -> Outcome:
        """Runs a command whose `output` is in a folder of scratch already."""
        home = os.path.dirname(output)
        settings = environment_for(os.environ if environment is None else environment, home)
        with tempfile.TemporaryFile(dir=home) as log:

            def start() -> subprocess.Popen[bytes]:
                return subprocess.Popen(
                    words,
                    cwd=folder,
                    env=settings,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=self._keeper.pid,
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
        if process.returncode and os.strerror(errno.ENOSPC) in text:  # no fault of the command's
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return Outcome(process.returncode, text, output, cpu, wall, 1024 * usage.ru_maxrss)

    def each(
        self, work: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Iterator[tuple[_Item, _Result]]:
        """Works on the items in order, `jobs` at once, and yields results as they come."""
        pool = ThreadPoolExecutor(self.jobs)
        try:
            futures = {pool.submit(work, item): item for item in items}
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def cancel(self) -> None:
        """Ends what runs. Every run raises Cancelled from here on."""
        with self._lock:
            if not self._is_cancelled:
                self._is_cancelled = True
                os.killpg(self._keeper.pid, signal.SIGKILL)

    def check_cancelled(self) -> None:
        """Raises Cancelled after `cancel`."""
        if self._is_cancelled:
            raise Cancelled
