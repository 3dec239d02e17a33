"""Asks a build tool or a compiler a question, in a way that changes no file."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

from ctview.toolchain.write_limit import limit_writes_to

_TIMEOUT = 20.0  # seconds


class Answer(NamedTuple):
    """What a tool printed."""

    ok: bool
    output: str
    errors: str


class ToolQueries:
    """Runs tools that, where the kernel has Landlock, can write only to `scratch`."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self._folder = tempfile.TemporaryDirectory(prefix="ctview-")
        self.scratch = os.path.realpath(self._folder.name)
        self._thread = ThreadPoolExecutor(1, initializer=limit_writes_to, initargs=(self.scratch,))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self._folder.cleanup()

    def ask(self, words: Sequence[str], folder: str = ".") -> Answer:
        """Runs the command. One that cannot start or does not end gives an empty answer."""
        environment = {**self.environment, "TMPDIR": self.scratch}
        environment.pop("MAKEFLAGS", None)  # a question must take no token from a jobserver

        def run() -> subprocess.CompletedProcess[bytes]:
            return subprocess.run(
                words,
                cwd=folder,
                env=environment,
                input=b"",
                capture_output=True,
                timeout=_TIMEOUT,
                check=False,
            )

        try:
            result = self._thread.submit(run).result()
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return Answer(False, "", "")
        output, errors = os.fsdecode(result.stdout), os.fsdecode(result.stderr)
        return Answer(result.returncode == 0, output, errors)
