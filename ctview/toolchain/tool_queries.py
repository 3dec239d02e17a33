"""Runs queries such as `cc --version` or `ninja -t commands` without letting them change files."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Self

from ctview.toolchain.compile import Compile, family_in_version
from ctview.toolchain.write_limit import limit_writes_to

_TIMEOUT = 20.0  # seconds


class Answer(NamedTuple):
    """The result of running a tool: whether it exited with 0, and its stdout and stderr."""

    ok: bool
    output: str
    errors: str


class ToolQueries:
    """Runs queries such as `cc --version`, and captures their output. Use it in a `with` block.

    If the kernel supports Landlock sandboxing, the tools can write only to the temporary folder
    `self.scratch`.
    """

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
        """Runs a command in `folder`, and returns its output.

        If the command cannot start or times out, the result is empty and not `ok`.
        """
        environment = {**self.environment, "TMPDIR": self.scratch}
        # A query must not take a token from make's jobserver.
        environment.pop("MAKEFLAGS", None)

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


def with_known_family(compile_: Compile) -> Compile:
    """Returns the compile with its `family` set to GCC or CLANG, if the compiler is one of them.

    For a name such as `c++` or `mpif90`, this runs the compiler with `--version`. Do not call this
    function during a build, because the build may be writing the compiler's executable.
    """
    if compile_.family:
        return compile_
    return replace(compile_, family=family_in_version(version_text(compile_)))


def version_text(compile_: Compile) -> str:
    """Returns the output of the compiler's `--version`, or "" if that fails. Results are cached."""
    program = compile_.program
    if "/" in program:
        program = os.path.join(compile_.folder, program)
    environment = compile_.environment or os.environ
    # A wrapper needs these to find and start the compiler behind it.
    search_path = environment.get("PATH", os.defpath)
    return _ask_version(program, search_path, environment.get("LD_LIBRARY_PATH", ""))


@lru_cache(maxsize=256)
def _ask_version(program: str, search_path: str, library_path: str) -> str:
    environment = {**os.environ, "PATH": search_path, "LD_LIBRARY_PATH": library_path}
    with ToolQueries(environment | {"LC_ALL": "C", "CCACHE_DISABLE": "1"}) as queries:
        answer = queries.ask([program, "--version"], queries.scratch)
    return answer.output if answer.ok else ""
