"""Builds a mix of flags and tests it. What it learns is kept, so that a search can resume."""

from __future__ import annotations

import hashlib
import json
import marshal
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from ctview.bisect.hook import hooked_environment
from ctview.bisect.kept_compiles import LOG, OBJECTS, WANTED
from ctview.model.display import printable
from ctview.model.errors import CtviewError
from ctview.model.saving import write_atomically
from ctview.toolchain.languages import HEADERS, INCLUDED_PARTS, UNITS, suffix_of

PASSES, FAILS, UNCLEAR = "passes", "fails", "cannot tell"
_CANNOT_TELL = 125  # as for `git bisect run`
_TAIL_LINES = 8
Flags = tuple[str, ...]


class Request(NamedTuple):
    """What the user asked for. The two commands are shell lines."""

    good: Flags
    bad: Flags
    build: str
    test: str
    timeout: float | None


@dataclass(frozen=True)
class Compiled:
    """The last compile of one object."""

    file: str
    output: str | None
    spelt: str | None  # the output, as its rule names it
    flags: list[str]
    compiler: str
    options: list[str]
    included: list[str]  # the folders of -I
    digest: str


class Session:
    """The builds and tests of one search. `tell` gets a line for each."""

    def __init__(self, request: Request, scratch: Path, tell: Callable[[str], None]) -> None:
        self.request, self._tell = request, tell
        name = hashlib.sha256(repr((os.getcwd(), request)).encode()).hexdigest()[:16]
        self._state, self._output = user_cache_path("ctview") / "bisect" / name, scratch / "output"
        self.compiled: dict[tuple[str, str | None], Compiled] = {}
        self.is_built = False  # the tree holds the last mix that was asked for
        self._verdicts: dict[str, list[str]] = {}  # by the objects' digests
        self._mixes: dict[str, str] = {}  # the digest of each mix of flags
        self._sources: dict[str, str] = {}
        self._slowest = 0.0
        self._resume()
        (self._state / OBJECTS).mkdir(parents=True, exist_ok=True)
        self._environment = hooked_environment(scratch, self._state)

    @property
    def steps(self) -> int:
        """How often the test has run."""
        return sum(map(len, self._verdicts.values()))

    @property
    def last_output(self) -> str:
        """The end of what the last build or test printed, on one line."""
        lines = (
            self._output.read_text(errors="replace").splitlines() if self._output.exists() else []
        )
        return printable(" | ".join(filter(None, map(str.strip, lines[-_TAIL_LINES:]))))[-600:]

    def verdict(self, others: Flags, files: Mapping[str, Flags], what: str, runs: int = 1) -> str:
        """Returns what the test says of a mix. The same objects are tested only `runs` times.

        It raises CtviewError if those runs disagree.
        """
        mix = json.dumps({"others": others, "files": dict(sorted(files.items()))})
        if len(self._verdicts.get(self._mixes.get(mix, ""), ())) < runs and not self.build(mix):
            self._tell(f"{what}: the build fails")
            return UNCLEAR
        seen = self._verdicts.setdefault(self._mixes[mix], [])
        while len(seen) < runs:
            seen.append(self._test())
            self._save()
            self._tell(f"step {self.steps}, {what}: the test {seen[-1]}")
        if {PASSES, FAILS} <= {*seen}:
            raise CtviewError(
                f"the test is flaky: with the same objects ({what}) it {' and then '.join(seen)}. "
                "Make it repeatable, or have it run several times and fail if any run does"
            )
        return next((each for each in seen if each != UNCLEAR), UNCLEAR)

    def build(self, mix: str) -> bool:
        """Builds the mix, and says whether that succeeded."""
        wanted = json.loads(mix)

        def is_outdated(each: Compiled) -> bool:
            return each.flags != list(wanted["files"].get(each.file, wanted["others"]))

        for key, each in list(self.compiled.items()):
            if is_outdated(each) and each.output:  # so that a build without `clean` remakes it
                Path(each.output).unlink(missing_ok=True)
                self.compiled[key] = replace(each, flags=["(removed)"])
        (self._state / WANTED).write_bytes(marshal.dumps((wanted["others"], wanted["files"])))
        (self._state / LOG).write_bytes(b"")
        self.is_built = False
        try:
            status = self._run(self.request.build, self._environment, None)
        finally:
            # A configure script removes its probes, and may name them anew each time.
            self.compiled = {k: v for k, v in self.compiled.items() if os.path.exists(v.file)}
            self.compiled |= {(each.file, each.output): each for each in self._logged()}
            self._save()
        if status:
            return False
        self._sources = self._sources or _digests(self.request.test, self.compiled.values())
        if not self.compiled:
            raise CtviewError(
                "no compile passed through ctview. Let the build command compile everything, as "
                "`make clean && make` does, with a compiler that runs on this machine, is "
                "dynamically linked and keeps its environment"
            )
        if stale := next(filter(is_outdated, self.compiled.values()), None):
            raise CtviewError(f"the build did not compile {stale.file} again; let it clean first")
        digests = sorted((each.file, each.digest) for each in self.compiled.values())
        self._mixes[mix], self.is_built = hashlib.sha256(repr(digests).encode()).hexdigest(), True
        return True

    def forget(self) -> None:
        """Removes what was kept for resuming."""
        shutil.rmtree(self._state, ignore_errors=True)

    def _logged(self) -> list[Compiled]:
        lines = (self._state / LOG).read_bytes().splitlines()
        return [Compiled(**json.loads(line)) for line in lines]

    def _test(self) -> str:
        # Code that optimization has broken often loops for ever.
        limit = self.request.timeout or (60 + 10 * self._slowest if self._slowest else None)
        began = time.monotonic()
        status = self._run(self.request.test, os.environ, limit)
        if status is None:
            self._tell(f"the test ran past {limit:.0f} s, and was stopped")
        elif status == 0:
            self._slowest = max(self._slowest, time.monotonic() - began)
        return PASSES if status == 0 else UNCLEAR if status == _CANNOT_TELL else FAILS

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
                _end_group(process)

    def _save(self) -> None:
        compiled = list(map(asdict, self.compiled.values()))
        parts = self._verdicts, self._mixes, self._sources, self._slowest, compiled
        write_atomically(self._state / "state.json", [json.dumps(parts).encode()], durable=False)

    def _resume(self) -> None:
        """Takes up an interrupted search, unless a source or the test has been edited since."""
        with suppress(OSError, ValueError, TypeError):
            verdicts, mixes, sources, slowest, compiled = json.loads(
                (self._state / "state.json").read_bytes()
            )
            # The tree may have been built by hand since, so no object is taken for what it was.
            for each in (*(Compiled(**fields) for fields in compiled), *self._logged()):
                self.compiled[each.file, each.output] = replace(each, flags=["(unknown)"])
            now = _digests(self.request.test, self.compiled.values())
            if sources and all(now.get(path, old) == old for path, old in sources.items()):
                self._verdicts, self._mixes, self._sources, self._slowest = (
                    verdicts,
                    mixes,
                    sources,
                    slowest,
                )
                self._tell(f"resuming after step {self.steps}")
                return
        self.forget()


def _end_group(process: subprocess.Popen[bytes]) -> None:
    """Asks first, so that make and ninja can remove what they had half written."""
    for number in (signal.SIGINT, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)


def _digests(test: str, compiled: Iterable[Compiled]) -> dict[str, str]:
    """Returns digests of the test's scripts, and of the sources and build files.

    Those are looked for below here, beside each source and below each folder of -I.
    """
    paths: set[str] = set()
    compiled = list(compiled)
    tops = {os.getcwd(), *(folder for each in compiled for folder in each.included)}
    for top in tops | {os.path.dirname(each.file) for each in compiled}:
        for folder, inner, names in os.walk(top):
            inner[:] = [n for n in inner if top in tops and n[0] != "." and n != "CMakeFiles"]
            paths.update(os.path.join(folder, name) for name in names if _is_input(name))
    scripts = [each for each in test.split() if each.endswith((".sh", ".py"))]
    found = {}
    for path in filter(os.path.isfile, (*paths, *scripts)):
        with suppress(OSError):
            found[path] = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return found


def _is_input(name: str) -> bool:
    return suffix_of(name) in (*UNITS, *HEADERS, *INCLUDED_PARTS) or name in (
        "Makefile",
        "CMakeLists.txt",
    )
