"""Analyzes a recorded build after it has ended, when that can no longer disturb its timings."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from ctview.live.build.build import Build
from ctview.live.build.commands import with_known_compiler
from ctview.model.display import as_text
from ctview.model.errors import Cancelled
from ctview.model.facts import OLD_OBJECTS, REPEATS
from ctview.model.include_graph import IncludeGraph
from ctview.model.profile import Profile
from ctview.record.clang_options import OVERRIDE, TraceFolder
from ctview.record.clang_traces import ClangTraces
from ctview.record.earlier_state import EarlierState
from ctview.record.forced_tracing import side_effects
from ctview.record.job_order import complete_jobs
from ctview.record.job_status import statuses_by_output
from ctview.record.machine_speed import MachineSpeed
from ctview.record.old_objects import old_objects
from ctview.record.private_values import hide_macro_strings
from ctview.toolchain.compile import Compile

if TYPE_CHECKING:
    from ctview.experiment.runner import Runner
    from ctview.live.build.jobs import RecordedJob
    from ctview.record.includes import RecordedIncludes

_Item = TypeVar("_Item")
_AFTER_A_SIGNAL = 3.0  # seconds that this work may still take after an interrupt


class Finisher:
    """Adds Clang's traces, the include graph and job dependencies to a recorded build's profile."""

    def __init__(
        self,
        folder: TraceFolder | None,
        earlier: EarlierState | None,
        *,
        trace_clang: bool,
        read_includes: bool,
    ) -> None:
        self.activity = ""
        self._folder, self._trace_clang = folder, trace_clang
        self._earlier, self._read_includes = earlier, read_includes
        self._build: Build | None = None
        self._graph: IncludeGraph | None = None
        self._runner: Runner | None = None
        self._hurried = threading.Event()
        self._reading = threading.Lock()
        self._speed = MachineSpeed()

    def follow(self, build: Build, epoch: float) -> None:
        """Starts to collect Clang's traces and to measure the machine's speed during a build.

        `epoch` is the build's start as a Unix time.
        """
        self._build, self._epoch = build, epoch
        self._traces = ClangTraces(build, self._folder)
        if self._trace_clang:
            build.on_end = self._traces.collect
        if self._folder:
            self._folder.start_guard()
        # `diff` needs the machine's speed only if there are fingerprints
        if self._read_includes:
            self._speed.start()

    def compiles(self) -> list[Compile]:
        """Returns the build's compiles, without the environment variables that ctview added."""
        jobs = self._build.jobs if self._build else []
        return [self._as_the_user_ran(job.compile) for job in jobs if job.compile]

    def completed(self, snapshot: Callable[[], Profile]) -> Profile:
        """Returns the build's profile, extended with the analysis results that are ready so far.

        This calls `snapshot` to get the profile, and adds Clang's -ftime-trace data. It also adds
        the include graph if the graph is ready.
        """
        graph = self._graph  # once the graph is set, the build's profile has all its entries
        with self._reading:
            self._traces.read()
            profile = self._traces.added_to(snapshot())
        hide_macro_strings(profile, self.compiles())
        profile.reference_times = self._speed.reference_times()
        if graph is None:
            return profile
        from ctview.analysis.build.include_rows import with_includes  # numpy

        return with_includes(profile, graph)

    def hurry(self) -> None:
        """Limits the post-build analysis to a few seconds. A second call cancels the analysis.

        Call this on a signal such as Ctrl-C, whether or not the analysis has begun.
        """
        if self._hurried.is_set() and (runner := self._runner):
            runner.cancel()
        self._hurried.set()

    def finish(self, has_failed: bool, tell: Callable[[], None]) -> None:
        """Analyzes the finished build, and adds the results to its profile.

        It finds the include graph, the critical path and why each job ran. It also reruns Clang
        compiles that have no -ftime-trace file. The callback `tell` is called whenever the profile
        or the progress text in `self.activity` has changed.
        """
        from ctview.experiment.runner import Runner
        from ctview.record.includes import RecordedIncludes
        from ctview.record.rebuild_causes import add_causes
        from ctview.record.repeated_compiles import repeats
        from ctview.source.git_changes import recent_changes

        build, cause, self._tell = self._build, "the compile could not be rerun", tell
        assert build
        self._speed.stop()
        for job, status in statuses_by_output(build.jobs, self._epoch, has_failed).items():
            job.inferred_status = status
        if self._read_includes or self._trace_clang:
            for job in build.jobs:
                job.command = with_known_compiler(job.command)
        includes = RecordedIncludes(build.jobs if self._read_includes else [], self._epoch)
        try:
            self._read_traces()
            with Runner() as self._runner:
                timer = threading.Timer(_AFTER_A_SIGNAL, self._cancel_when_hurried)
                timer.daemon = True
                timer.start()
                self._run_again(self._runner, includes)
        except Cancelled:
            cause = "interrupted"
        except OSError as error:
            cause = f"error in ctview's temporary folder: {error.strerror}"
        self.activity = ""
        self._hurried.set()  # which lets the timer's thread end
        graph = includes.graph()
        graph.changes = recent_changes(graph.files)
        fingerprints = includes.fingerprints()
        changes = self._side_effects(build)
        old_stems = self._old_objects()
        repeated = repeats(build.jobs, includes.text_digests)
        with build.lock:
            if old_stems:
                build.builder.unit(build.other).facts[OLD_OBJECTS] = as_text("/".join(old_stems))
            for unit, fingerprint in fingerprints.items():
                build.builder.unit(unit).fingerprint = fingerprint
            for unit, kind in repeated.items():
                build.builder.unit(unit).facts[REPEATS] = kind.value
            steps = complete_jobs(build, self._epoch, has_failed, graph, self._earlier)
            if self._earlier:
                add_causes(build, self._earlier, graph, steps, self._epoch)
            if includes.jobs:
                graph.missing_units += build.has_missed_jobs
                self._graph = graph
            traces = self._traces.warning(cause) if self._trace_clang else None
            for warning in (traces, includes.warning(cause), *changes, self._traces.note()):
                if warning:
                    build.builder.warn(warning)

    def close(self) -> None:
        """Reads the remaining Clang traces, turns tracing off, and releases the trace folder."""
        self._speed.stop()
        if self._folder:
            if self._build:
                self._read_traces()
            self._folder.close()

    def _old_objects(self) -> list[str]:
        compiles = self.compiles() if self._read_includes else []
        if not compiles:
            return []
        written = [compile_.output_path for compile_ in compiles if compile_.output_path]
        folder = os.path.commonpath([compile_.folder or "/" for compile_ in compiles])
        return old_objects(written, folder, self._epoch)

    def _cancel_when_hurried(self) -> None:
        if self._hurried.wait() and self._runner:
            self._runner.cancel()

    def _run_again(self, runner: Runner, includes: RecordedIncludes) -> None:
        def read(job: RecordedJob) -> None:
            if job.compile:
                includes.read(runner, job, self._as_the_user_ran(job.compile))

        def trace(job: RecordedJob) -> None:
            if job.compile and (cause := includes.why_outdated(job, job.compile)):
                self._traces.problems.append(f"{job.command.name}: {cause}")
            elif job.compile:
                self._traces.trace_again(runner, job, self._as_the_user_ran(job.compile))

        untraced = self._traces.untraced() if self._trace_clang else []
        try:
            self._each(runner, "reading the includes", read, includes.jobs)
            self._each(runner, "recompiling with -ftime-trace", trace, untraced)
        finally:
            self._read_traces()

    def _each(
        self, runner: Runner, doing: str, work: Callable[[_Item], None], items: Sequence[_Item]
    ) -> None:
        self.activity = f"{doing}: 0 of {len(items)}" if items else ""
        self._tell()
        for done, _ in enumerate(runner.each(work, items), 1):
            self.activity = f"{doing}: {done} of {len(items)}"
            self._read_traces()
            self._tell()

    def _read_traces(self) -> None:
        with self._reading:
            self._traces.read()

    def _as_the_user_ran(self, compile_: Compile) -> Compile:
        environment = compile_.environment
        if not self._folder or not environment or OVERRIDE not in environment:
            return compile_
        original = {name: value for name, value in environment.items() if name != OVERRIDE}
        if OVERRIDE in os.environ:
            original[OVERRIDE] = os.environ[OVERRIDE]
        return replace(compile_, environment=original)

    def _side_effects(self, build: Build) -> list[str]:
        if not self._folder or self._folder.is_known_harmless:
            return []
        recorded = [job.compile for job in build.jobs if job.compile]
        original = [self._as_the_user_ran(compile_) for compile_ in recorded]
        return [as_text(warning) for warning in side_effects(recorded, original)]
