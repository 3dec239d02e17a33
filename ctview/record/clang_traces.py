"""Collects a -ftime-trace file for each Clang compile, and adds the traces to a build's profile."""

from __future__ import annotations

import io
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, TYPE_CHECKING

from ctview.live.build.build import Build
from ctview.live.build.jobs import RecordedJob
from ctview.model.costs import Costs
from ctview.model.display import as_text, counted
from ctview.model.errors import CtviewError
from ctview.model.profile import NOTE, Profile, Unit
from ctview.record.clang_options import TraceFolder
from ctview.toolchain.compile import CLANG, Compile
from ctview.toolchain.languages import ASSEMBLY, suffix_of

if TYPE_CHECKING:
    from ctview.experiment.runner import Runner
    from ctview.model.merge import Merger

_SCALED = (
    f"{NOTE}Clang's -ftime-trace measures only wall time. For rows that come from it, the cpu "
    "column is an estimate: wall time minus the time spent waiting for a core"
)
_UNTRACED = "(start-up and driver)"
_PID = re.compile(rb'"pid": ?(\d+)')


class ClangTraces:
    """Collects the -ftime-trace files of a build's Clang jobs, and merges them into its profile.

    `collect` is quick, and runs on the sampling thread. `read` does the slow parsing.
    """

    def __init__(self, build: Build, folder: TraceFolder | None) -> None:
        self._build, self._folder = build, folder
        # Each job with its trace's path or content, and whether ctview should delete that file.
        self._ready: deque[tuple[RecordedJob, str | bytes, bool]] = deque()
        self._repeated: set[RecordedJob] = set()
        self._traced: set[RecordedJob] = set()
        self._merger: Merger | None = None
        self._units: list[int] = []  # the build's unit for each merged trace
        self.problems: list[str] = []

    def collect(self, job: RecordedJob) -> None:
        """Finds the -ftime-trace file of a compile that has just ended, and queues it for `read`.

        A file in ctview's trace folder is renamed, so that a later compile with the same base name
        cannot overwrite it.
        """
        if not (compile_ := _traceable(job)):
            return
        name = os.path.splitext(os.path.basename(compile_.output or compile_.source))[0] + ".json"
        if self._folder and _was_written_by(path := str(self._folder.traces / name), job):
            with suppress(OSError):
                os.rename(path, renamed := f"{path}.{job.unit}")
                self._ready.append((job, renamed, True))
        for path in _user_trace_paths(compile_, name):
            if _was_written_by(path, job):
                self._ready.append((job, path, False))

    def untraced(self) -> list[RecordedJob]:
        """Returns the Clang compiles that have no trace and did not fail, slowest first.

        Call `read` first, because a trace counts only once it has been parsed.
        """
        jobs = [job for job in self._build.jobs if _traceable(job) and job not in self._traced]
        jobs = [job for job in jobs if not job.has_ended_badly]
        return sorted(jobs, key=lambda job: -job.used.cpu)

    def trace_again(self, runner: Runner, job: RecordedJob, compile_: Compile) -> None:
        """Reruns a job's compile in a scratch folder with -ftime-trace, and queues the trace."""
        from ctview.record.traced_compile import run_traced

        outcome, traces = run_traced(runner, compile_)
        if outcome.ok:
            self._repeated.add(job)
            self._ready.extend((job, trace, False) for trace in traces)
        else:
            self.problems.append(f"{job.command.name}: {outcome.problem}")

    def read(self) -> None:
        """Parses the queued traces, and adds their rows to the build's profile builder."""
        while self._ready:
            job, trace, is_ours = self._ready.popleft()
            # Two compiles of the same name may have written it at once.
            with suppress(CtviewError, OSError):
                if job not in self._traced:
                    self._add(job, trace)
            if is_ours:
                with suppress(OSError):
                    os.unlink(trace)

    def warning(self, cause: str) -> str | None:
        """Returns a warning that says how many Clang compiles have no -ftime-trace file, and why.

        Returns None if no trace is missing. The warning gives the first reason in `self.problems`,
        or `cause` if there is none.
        """
        if not (missing := self.untraced()):
            return None
        return as_text(
            "The times of headers, templates and functions are incomplete: there is no trace file "
            f"for {counted(len(missing), 'Clang compile')} ({next(iter(self.problems), cause)})"
        )

    def note(self) -> str | None:
        """Returns a tip that suggests --trace-during, to avoid rerunning compiles for their traces.

        Returns None if no compile was rerun, or if ctview already traced Clang during the build.
        """
        if self._folder or not self._repeated:
            return None
        compiles = counted(len(self._repeated), "Clang compile")
        return (
            f"{NOTE}ctview repeated {compiles} after the build to get -ftime-trace data. To save "
            "that time, pass --trace-during (Clang 16 and later) or build with -ftime-trace"
        )

    def added_to(self, profile: Profile) -> Profile:
        """Returns the build's profile merged with the traces that have been read so far."""
        if self._merger is None:
            return profile
        import numpy as np

        from ctview.model.arrays import to_ints
        from ctview.record.mixed_compilers import joined

        profile.warnings.append(_SCALED)
        whole = joined(profile, self._merger.result())
        units = np.array([*range(len(profile.units)), *self._units])
        whole.units = whole.units[: len(profile.units)]
        whole.shares.right = to_ints(units[np.asarray(whole.shares.right)])
        whole.stacks.unit = to_ints(units[np.asarray(whole.stacks.unit)])
        return whole

    def _add(self, job: RecordedJob, trace: str | bytes) -> None:
        from ctview.model.merge import Merger
        from ctview.parsers.input import Input
        from ctview.parsers.time_trace import parse

        command, builder = job.command, self._build.builder
        part = parse(Input(command.name, lambda: _opened(trace)), command.folder)
        if not part.units or (row := part.units[0].row) is None:
            return
        wall, entries = part.units[0].total["wall"], part.entries
        _make_absolute(part, as_text(command.folder))
        entries.name[row], entries.file[row], entries.copy[row] = command.name, command.file, 0
        _keep_wall_only(part, row)
        for first in range(0, len(entries), 2000):
            with self._build.lock:
                for index in range(first, min(first + 2000, len(entries))):
                    view, name, file = entries.view[index], entries.name[index], entries.file[index]
                    builder.entry(
                        view, name, file=file, line=entries.line[index], copy=entries.copy[index]
                    )
        if wall:
            _add_cpu(part, min(1, job.used.cpu / wall))
        if (rest := job.used.cpu - wall) > 0:  # loading Clang can take longer than a small compile
            with self._build.lock:
                stack = [builder.entry(view, _UNTRACED) for view in ("phases", "passes")]
                file_row = builder.entry("files", command.name, file=command.file)
                builder.add_stack([file_row, *stack], job.unit, {"cpu": rest})
        self._merger = self._merger or Merger()
        self._merger.add(part)
        self._units.append(job.unit)
        self._traced.add(job)


def _opened(trace: str | bytes) -> IO[bytes]:
    return io.BytesIO(trace) if isinstance(trace, bytes) else open(trace, "rb")


def _traceable(job: RecordedJob) -> Compile | None:
    compile_ = job.compile
    if compile_ and compile_.family == CLANG and suffix_of(compile_.source) not in ASSEMBLY:
        return compile_
    return None


def _was_written_by(path: str, job: RecordedJob) -> bool:
    """Returns whether the PID stored in the trace file belongs to one of the job's processes."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                pid = _PID.search(file.read(256))
            return pid is not None and int(pid[1]) in {member.stat.pid for member in job.members}
    return False


def _user_trace_paths(compile_: Compile, name: str) -> Iterator[str]:
    """Yields the paths at which a -ftime-trace in the user's own flags may have put the trace."""
    for option, _, _ in compile_.options:
        if option == "-ftime-trace":
            yield os.path.join(os.path.dirname(compile_.output_path or ""), name)
        elif option.startswith("-ftime-trace="):
            target = os.path.join(compile_.folder, option.partition("=")[2])
            yield from (target, os.path.join(target, name))


def _make_absolute(part: Profile, folder: str) -> None:
    """Makes the file paths in a trace's profile absolute, using the compiler's directory."""
    files = part.entries.file
    paths = {
        file: os.path.normpath(os.path.join(folder, file))
        for file in set(files)
        if file and not file.startswith("<")
    }
    files[:] = [paths.get(file, file) if file else None for file in files]
    # Name header rows by their full path, to match GCC's rows and traces from other folders.
    names, headers = part.entries.name, part.views.get("headers", ())
    taken = {names[row] for row in headers}
    for row in headers:
        if (file := files[row]) and file not in taken:
            names[row] = file
            taken.add(file)


def _all_costs(part: Profile) -> list[Costs]:
    tables = part.entries.costs, part.shares.costs, part.edges.costs
    return list({id(costs): costs for costs in tables}.values())


def _keep_wall_only(part: Profile, row: int) -> None:
    """Removes all metrics but wall time from `part`, the profile of one Clang trace.

    `row` is the index of the compiled source file's row. This clears even the wall time of that
    row, because ctview's own measurement of the compile supplies the row's values.
    """
    part.units, part.formats, part.metrics = [Unit(None, {})], [], {"wall": "seconds"}
    for costs in _all_costs(part):
        costs.own = {metric: column for metric, column in costs.own.items() if metric == "wall"}
        costs.total = {metric: column for metric, column in costs.total.items() if metric == "wall"}
    shares = [index for index, entry in enumerate(part.shares.left) if entry == row]
    for costs, places in ((part.entries.costs, [row]), (part.shares.costs, shares)):
        for index in places:
            costs.own["wall"][index] = costs.total["wall"][index] = float("nan")


def _add_cpu(part: Profile, scale: float) -> None:
    import numpy as np

    from ctview.model.arrays import to_floats

    part.metrics["cpu"] = "seconds"
    tables = [columns for costs in _all_costs(part) for columns in (costs.own, costs.total)]
    for columns in (*tables, part.stacks.own):
        if "wall" in columns:
            columns["cpu"] = to_floats(np.asarray(columns["wall"]) * scale)
