"""Joins each trace of Clang to its job, and adds the traces to a build's profile."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ctview.live.build.clang import Trace, Traces
from ctview.live.build.commands import Kind, source_command
from ctview.model.costs import Costs
from ctview.model.errors import CtviewError
from ctview.model.facts import COMPILER
from ctview.model.profile import NOTE, Profile, Unit

if TYPE_CHECKING:
    from ctview.live.build.build import Build, RecordedJob
    from ctview.model.merge import Merger

_SCALED = (
    NOTE + "Clang's traces hold wall time: its rows' cpu is that, scaled to each job's CPU time"
)
_UNSEEN = (
    "Some Clang compiles were too short to be seen: "
    "their rows have wall time only, and their CPU time is in (other)"
)
_PERIOD = 0.25
_SLACK = 2.0  # seconds that a compile may go unseen


class ClangTraces:
    """The sampling thread gathers. Whoever takes a snapshot does the reading, which is slow."""

    def __init__(self, traces: Traces, build: Build, epoch: float) -> None:
        self._traces, self._build, self._epoch = traces, build, epoch  # the clock's zero
        self._jobs: dict[int, RecordedJob] = {}  # by pid, until the trace comes
        self._found: list[tuple[Trace, RecordedJob | None]] = []  # whose job may still be running
        self._ready: deque[tuple[Trace, RecordedJob | None]] = deque()
        self._due = 0.0
        self._merger: Merger | None = None
        self._units: list[int] = []  # the build's unit for each merged trace
        self._warnings: dict[str, None] = {}
        build.on_clang = self._note

    def step(self, now: float) -> None:
        self._traces.listen()
        if now >= self._due:
            self._due = now + _PERIOD
            running = (job.process.start for job in self._jobs.values() if not job.process.ended)
            oldest = self._epoch + min(running, default=now) - _SLACK
            self._pair(self._traces.collect(int(oldest * 1e9)), is_last=False)

    def close(self) -> None:
        self._pair(self._traces.collect_last(), is_last=True)

    def read(self) -> None:
        """Gives the entries of new traces their ids."""
        while self._ready:
            trace, job = self._ready.popleft()
            try:
                self._add(trace, job)
            except CtviewError as error:
                self._warnings[f"a trace of Clang could not be read: {error}"] = None
            finally:
                os.unlink(trace.path)

    def added_to(self, profile: Profile) -> Profile:
        profile.warnings += self._warnings
        if self._merger is None:
            return profile
        import numpy as np

        from ctview.model.arrays import to_ints
        from ctview.record.mixed_compilers import joined

        whole = joined(profile, self._merger.result())
        units = np.array([*range(len(profile.units)), *self._units])
        whole.units = whole.units[: len(profile.units)]
        whole.shares.right = to_ints(units[np.asarray(whole.shares.right)])
        whole.stacks.unit = to_ints(units[np.asarray(whole.stacks.unit)])
        return whole

    def _note(self, job: RecordedJob) -> None:
        command, is_new = job.command, self._jobs.get(job.process.stat.pid) is not job
        self._jobs[job.process.stat.pid] = job
        if is_new and command.file and any(word.startswith("-MJ") for word in command.arguments):
            began = time.time_ns() - int(1e9 * (job.process.seen - job.process.start))
            self._traces.expect(command.file, command.folder, command.arguments, began)
        if job.process.ended:
            self._due = 0.0  # the build may be about to use or remove the folder

    def _pair(self, traces: Iterable[Trace], *, is_last: bool) -> None:
        found = self._found + [(trace, self._jobs.pop(trace.pid, None)) for trace in traces]
        self._found = []
        for trace, job in found:
            is_settled = is_last or job is None or job.process.ended
            (self._ready if is_settled else self._found).append((trace, job))
        self._build.has_compiled |= bool(found)

    def _add(self, trace: Trace, job: RecordedJob | None) -> None:
        from ctview.model.merge import Merger
        from ctview.parsers.input import Input
        from ctview.parsers.time_trace import parse

        command = job.command if job else source_command(Kind.CLANG, trace.source, trace.folder)
        part = parse(Input(command.name, lambda: open(trace.path, "rb")))  # noqa: SIM115
        if not part.units or (row := part.units[0].row) is None:
            return
        wall, entries, builder = part.units[0].total["wall"], part.entries, self._build.builder
        _make_absolute(part, trace.folder)
        entries.name[row], entries.file[row], entries.copy[row] = command.name, command.file, 0
        _keep_wall_only(part, row)
        with self._build.lock:
            number = job.unit if job else self._build.add_unit(command)
            unit = builder.unit(number)
            if job is None:
                unit.start = max(0.0, trace.began - self._epoch)
                unit.end, unit.total = unit.start + wall, {"wall": wall}
            unit.facts[COMPILER], cpu = "clang", unit.total.get("cpu")
        for first in range(0, len(entries), 2000):
            with self._build.lock:
                for each in range(first, min(first + 2000, len(entries))):
                    view, name, file = entries.view[each], entries.name[each], entries.file[each]
                    builder.entry(
                        view, name, file=file, line=entries.line[each], copy=entries.copy[each]
                    )
        if cpu is not None and wall:
            _add_cpu(part, cpu / wall)
        self._warnings[_UNSEEN if cpu is None else _SCALED] = None
        self._merger = self._merger or Merger()
        self._merger.add(part)
        self._units.append(number)


def _make_absolute(part: Profile, folder: str) -> None:
    """A trace's paths start from the compiler's working folder, which only this run knows."""
    files = part.entries.file
    paths = {
        file: os.path.normpath(os.path.join(folder, file))
        for file in set(files)
        if file and not file.startswith("<")
    }
    files[:] = [paths.get(file, file) if file else None for file in files]
    # GCC's rows go by the whole path too, and so do Clang's from other folders.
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
    """The file's own figures come from its job."""
    part.units, part.formats, part.metrics = [Unit(None, {})], [], {"wall": "seconds"}
    for costs in _all_costs(part):
        costs.own = {metric: column for metric, column in costs.own.items() if metric == "wall"}
        costs.total = {metric: column for metric, column in costs.total.items() if metric == "wall"}
    shares = [at for at, entry in enumerate(part.shares.left) if entry == row]
    for costs, places in ((part.entries.costs, [row]), (part.shares.costs, shares)):
        for at in places:
            costs.own["wall"][at] = costs.total["wall"][at] = float("nan")


def _add_cpu(part: Profile, scale: float) -> None:
    import numpy as np

    from ctview.model.arrays import to_floats

    part.metrics["cpu"] = "seconds"
    tables = [columns for costs in _all_costs(part) for columns in (costs.own, costs.total)]
    for columns in (*tables, part.stacks.own):
        if "wall" in columns:
            columns["cpu"] = to_floats(np.asarray(columns["wall"]) * scale)
