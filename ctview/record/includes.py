"""Gets the include graph of a recorded build, by preprocessing each compile again."""

from __future__ import annotations

import hashlib
import os
import threading
from contextlib import suppress
from functools import cache
from math import inf

from ctview.experiment.preprocess import NotPreprocessed, has_includes, preprocess
from ctview.experiment.runner import Runner
from ctview.live.build.commands import Kind
from ctview.live.build.jobs import RecordedJob
from ctview.model.display import as_text, counted
from ctview.model.fingerprint import Fingerprint
from ctview.model.include_graph import IncludeGraph, IncludeGraphBuilder
from ctview.record.fingerprints import FileMarks, Fingerprinter, fingerprint, link_fingerprint
from ctview.record.fortran_inputs import FortranInputs
from ctview.record.repeated_compiles import repeated_sources, text_digest
from ctview.toolchain.compile import Compile
from ctview.toolchain.languages import is_fortran

_SLACK = 0.005  # seconds of uncertainty in a job's start time


class RecordedIncludes:
    """Collects the include graph of a finished build, and hashes the inputs of each job.

    The hashes, called fingerprints, show `ctview diff` which jobs changed. `epoch` is the build's
    start as a Unix time.
    """

    def __init__(self, jobs: list[RecordedJob], epoch: float) -> None:
        self.jobs = [job for job in jobs if _reads_headers(job)]
        self._epoch, self._builder, self._lock = epoch, IncludeGraphBuilder(), threading.Lock()
        self._problems: list[str] = []
        self._outdated: dict[RecordedJob, str] = {}  # why each job's inputs no longer match
        self._changed_at = cache(_changed_at)
        self._fingerprinter = Fingerprinter()
        self._compiles = {job: job.compile for job in jobs if job.compile}
        self._links = [job for job in jobs if job.command.kind is Kind.LINK]
        self._fingerprints: dict[int, Fingerprint] = {}
        self._repeated = {job for compiles in repeated_sources(jobs) for job in compiles}
        # By unit, for sources that were compiled more than once.
        self.text_digests: dict[int, bytes] = {}

    def read(self, runner: Runner, job: RecordedJob, compile_: Compile) -> None:
        """Preprocesses a job's source file, and stores its includes and the hashes of its inputs.

        The job is left out of the include graph if preprocessing fails, or if an input has changed
        since the job ran. The reason is then stored, for a later warning.
        """
        try:
            self._check([compile_.path], job)
            unit = preprocess(runner, compile_)
            self._check(unit.files, job)
        except NotPreprocessed as problem:
            is_known = job.has_ended_badly and job.status != "killed"  # the build showed its error
            self._problems.append(f"{job.command.name}: {'it failed' if is_known else problem}")
        else:
            self._fingerprints[job.unit] = self._fingerprinter.of(compile_, unit)
            if job in self._repeated:
                self.text_digests[job.unit] = text_digest(unit.text)
            with self._lock:
                self._builder.add(job.unit, compile_.path, unit.directives)

    def why_outdated(self, job: RecordedJob, compile_: Compile) -> str | None:
        """Returns a message such as `a.h is gone` if an input has changed since the job ran.

        Returns None if no such change is known.
        """
        with suppress(NotPreprocessed):
            self._check([compile_.path], job)
        return self._outdated.get(job)

    def graph(self) -> IncludeGraph:
        """Returns the include graph. Call it after `read` has been called for every job."""
        graph = self._builder.graph
        graph.units.sort(key=lambda unit: unit.unit)
        graph.missing_units = len(self.jobs) - len(graph.units)
        return graph

    def fingerprints(self) -> dict[int, Fingerprint]:
        """Returns the hashes of each compile's and link's inputs, by its index in `Profile.units`.

        Call it after `read` has been called for every job.
        """
        fortran = {
            job: compile_ for job, compile_ in self._compiles.items() if is_fortran(compile_.source)
        }
        inputs, program = FortranInputs(fortran.values()), cache(_digest_of_program)
        by_unit = {job.unit: fingerprint(compile_) for job, compile_ in self._compiles.items()}
        for job in self._links:
            by_unit[job.unit] = link_fingerprint(job.command.words, job.command.folder)
        for job, compile_ in fortran.items():
            with suppress(OSError, NotPreprocessed):
                files = inputs.of(compile_)
                self._check(list(files), job)
                by_unit[job.unit] = fingerprint(
                    compile_, [*files.values(), program(compile_.program)]
                )
        return by_unit | self._fingerprints

    def warning(self, cause: str) -> str | None:
        """Returns a warning that says how many compiles the include graph lacks, and why.

        Returns None if no compile is missing. The warning gives a reason that `read` stored, or
        `cause` if `read` stored none.
        """
        if not (missing := len(self.jobs) - len(self._builder.graph.units)):
            return None
        return as_text(
            f"The include graph is partial: it lacks {counted(missing, 'compile')} of "
            f"{len(self.jobs):,} ({min(self._problems, default=cause)})"
        )

    def _check(self, paths: list[str], job: RecordedJob) -> None:
        for path in paths:
            if (changed := self._changed_at(path)) > self._epoch + job.start + _SLACK:
                cause = "is gone" if changed == inf else "has changed since it was compiled"
                self._outdated[job] = f"{os.path.basename(path)} {cause}"
                raise NotPreprocessed(self._outdated[job])


def _reads_headers(job: RecordedJob) -> bool:
    """Returns whether the job is a compile that belongs in the include graph.

    The result does not depend on whether the compile succeeded.
    """
    compiles = job.command.compiles
    return bool(job.command.file) and compiles[0].makes_code and has_includes(compiles[0])


def _digest_of_program(path: str) -> FileMarks:
    with open(path, "rb") as file:
        return FileMarks(hashlib.file_digest(file, "sha256").digest())


def _changed_at(path: str) -> float:
    try:
        return os.stat(path).st_ctime
    except OSError:
        return inf
