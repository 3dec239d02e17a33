"""Finds the dependencies between a recorded build's jobs, and matches the jobs with ninja's log."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from ctview.analysis.build.critical_path import mark_critical_path
from ctview.live.build.build import Build
from ctview.live.build.commands import MAKES, NINJAS, Command, Kind
from ctview.live.build.jobs import RecordedJob
from ctview.live.build.process import Process
from ctview.model.display import as_text
from ctview.model.errors import CtviewError
from ctview.model.facts import BAD_ENDS, JOB_LIMIT, KIND, OUTPUT, STATUS
from ctview.model.include_graph import IncludeGraph
from ctview.model.profile import Unit
from ctview.record.earlier_state import EarlierState, modified_at
from ctview.record.job_status import (
    FILE_TIME_LAG,
    NEAR,
    distance,
    has_exited,
    statuses_by_log,
)
from ctview.toolchain.command import read_arguments, values_of
from ctview.toolchain.fortran_modules import modules_of
from ctview.toolchain.languages import is_fortran
from ctview.toolchain.ninja import read_dependencies

_JOBS_OPTION = re.compile(r"(?:^|\s)(?:-[a-zA-Z]*?j ?|--jobs[= ]?)(\d*)")


def complete_jobs(
    build: Build, epoch: float, has_failed: bool, graph: IncludeGraph, earlier: EarlierState | None
) -> dict[int, str]:
    """Adds a finished build's critical path, `-j` limit and inferred exit statuses to its profile.

    For a ninja build, returns {job's index in `Profile.units`: output path in ninja's log}. For any
    other build tool, returns an empty dict. `epoch` is the build's start as a Unix time.
    """
    units = {job: build.builder.unit(job.unit) for job in build.jobs}
    for job, unit in units.items():
        if job.inferred_status:
            unit.facts[STATUS] = job.inferred_status
    tools = [command for _, command in build.commands if command.kind is Kind.BUILD_TOOL]
    if tools and (limit := _job_limit(tools[0])):
        build.builder.unit(build.other).facts[JOB_LIMIT] = limit
    ninjas = {job.ninja for job in build.jobs}
    ninja = ninjas.pop() if len(ninjas) == 1 else None
    outputs = _follow_ninja(build, ninja, epoch, earlier, has_failed) if ninja else {}
    if not outputs:
        needs = needs_by_files(build.jobs, epoch, graph)
        mark_critical_path({str(job.unit): unit for job, unit in units.items()}, needs, "files")
    unknown = [job for job, unit in units.items() if STATUS not in unit.facts and has_exited(job)]
    if has_failed and unknown:
        build.builder.warn(
            f"The exit status of {len(unknown):,} of {len(units):,} jobs is unknown, so more may "
            "have failed than are marked. Their processes were reaped before ctview could read the "
            "status, as is common before Linux 6.15"
        )
    return outputs


def _job_limit(tool: Command) -> str | None:
    make_flags = os.environ.get("MAKEFLAGS", "") if tool.name in MAKES else ""
    options = " ".join([make_flags, *tool.words[1:]])
    given = _JOBS_OPTION.findall(options)
    if given or tool.name in NINJAS or "jobserver" in options:
        return "".join(given[-1:]).lstrip("0") or None
    return "1"


def _follow_ninja(
    build: Build, ninja: Process, epoch: float, earlier: EarlierState | None, has_failed: bool
) -> dict[int, str]:
    """Marks the critical path using ninja's dependency graph, and adds steps that ctview missed.

    Returns a map from each step's index in `Profile.units` to its output path. The map is empty if
    ninja's files cannot be read.
    """
    words = ninja.command.words[1:] if ninja.command else ()
    folder = ninja.folder
    manifest = "".join(re.findall(r"(?:^|\0)-f\0?([^\0]+)", "\0".join(words))[-1:])
    logged = _logged_steps(folder, epoch + ninja.start)
    if earlier:  # the log alone cannot always tell this build from one just before it
        for output in earlier.steps_not_run(folder):
            logged.pop(output, None)
    manifest = os.path.normpath(manifest or "build.ninja")
    logged.pop(manifest, None)  # ninja restarts its clock after that step
    needs = read_dependencies(folder, logged, manifest)
    if not needs or not logged:
        return {}
    steps = _matched(build.jobs, logged, folder)
    numbers = {output: job.unit for output, job in steps.items() if isinstance(job, RecordedJob)}
    has_missed = False
    for output, step in logged.items():
        if output not in steps:
            has_missed, number = True, build.add_unit(as_text(output))
            numbers[output] = number
            unit = steps[output] = build.builder.unit(number)
            unit.start, unit.end, unit.total = step.start, step.end, step.total
            unit.facts = {STATUS: "ok", KIND: step.facts.get(KIND, "tool")}
    units = {
        output: step if isinstance(step, Unit) else build.builder.unit(step.unit)
        for output, step in steps.items()
    }
    paired = {output: job for output, job in steps.items() if isinstance(job, RecordedJob)}
    for job, status in statuses_by_log(build.jobs, logged, paired, has_failed).items():
        job.inferred_status = build.builder.unit(job.unit).facts[STATUS] = status
    build.is_list_whole, build.processes.has_missed = True, has_missed
    if has_missed:
        build.builder.warn(
            "Some build steps ended before ctview saw them. Their rows show only the wall time "
            "from ninja's log. Their CPU time is counted in the row named (other)"
        )
    for job in build.jobs:
        unit = build.builder.unit(job.unit)
        if unit.facts.get(STATUS) in BAD_ENDS and job.command.output:
            units.setdefault(os.path.relpath(job.command.output, folder), unit)
    mark_critical_path(units, needs, "ninja")
    generated = _time_of(os.path.join(folder, manifest)) - epoch
    first = min(build.jobs, key=lambda job: job.start)
    if first.unit not in numbers.values() and first.start <= generated <= first.end + FILE_TIME_LAG:
        numbers[manifest] = first.unit
    return {number: os.path.join(folder, output) for output, number in numbers.items()}


def _logged_steps(folder: str, began: float) -> dict[str, Unit]:
    """Returns the steps of the last build in a folder's .ninja_log, by output path.

    The result is empty if the log was last written before the Unix time `began`.
    """
    from ctview.parsers import ninja_log
    from ctview.parsers.input import Input

    path = os.path.join(folder, ".ninja_log")
    if _time_of(path) >= began - FILE_TIME_LAG:
        with suppress(CtviewError, OSError):
            log = ninja_log.parse(Input(".ninja_log", lambda: open(path, "rb")))  # noqa: SIM115
            return {
                os.path.normpath(unit.facts[OUTPUT]): unit
                for unit in log.units
                if unit.start is not None
            }
    return {}


def _matched(
    jobs: list[RecordedJob], logged: dict[str, Unit], folder: str
) -> dict[str, RecordedJob | Unit]:
    """Pairs the steps in ninja's log with the jobs that ctview saw, and returns {output: job}.

    A step is paired with the job that has the same output file, or else with a job that started and
    ended at about the same times. As a side effect, the times of the steps in `logged` are changed
    to count from the start of the recording.
    """
    made = {os.path.relpath(job.command.output, folder): job for job in jobs if job.command.output}
    steps: dict[str, RecordedJob | Unit] = {
        output: made[output] for output in logged if output in made
    }
    lags = sorted(made[output].start - (logged[output].start or 0) for output in steps)
    first = min(job.start for job in jobs) - min(step.start or 0 for step in logged.values())
    lag = lags[len(lags) // 2] if lags else first
    paired = {made[output] for output in steps}
    rest = [job for job in jobs if job not in paired and job.status in ("ok", None)]
    for output, step in logged.items():
        step.start, step.end = (max(0.0, (moment or 0) + lag) for moment in (step.start, step.end))
        nearest = None if output in steps else min(rest, key=partial(distance, step), default=None)
        if nearest and distance(step, nearest) < NEAR:
            steps[output] = nearest
            rest.remove(nearest)
    return steps


def needs_by_files(
    jobs: list[RecordedJob], epoch: float, graph: IncludeGraph
) -> dict[str, list[str]]:
    """Infers the dependencies between a build's jobs from the files that they write and use.

    Returns {job: the earlier jobs that it depends on}. Each job is given as its index in
    `Profile.units`, converted to a string. Job B depends on job A if B uses a file that A wrote.
    The file may be on B's command line, or be an included header or a Fortran module.
    """
    named = {job: set(files_named(job)) for job in jobs}
    makers: dict[str, list[RecordedJob]] = {}
    for job in jobs:
        for path in outputs_of(job, epoch):
            makers.setdefault(path, []).append(job)
    for job in jobs:
        if job.compile and is_fortran(job.compile.source):
            defined, used = modules_of(job.compile.path)
            named[job] |= used
            for module in defined:
                makers.setdefault(module, []).append(job)
    generated = {
        directive: graph.files[file]
        for directive, file in enumerate(graph.header)
        if graph.files[file] in makers
    }
    by_unit = {job.unit: job for job in jobs}
    for unit in graph.units if generated else ():
        for directive in generated.keys() & unit.directives:
            named[by_unit[unit.unit]].add(generated[directive])
    needs = {}
    for job in jobs:
        earlier = [maker for path in named[job] for maker in makers.get(path, ())]
        earlier += [job.previous] if job.previous else []
        needs[str(job.unit)] = [str(maker.unit) for maker in earlier if maker.start < job.start]
    return needs


def outputs_of(job: RecordedJob, epoch: float) -> list[str]:
    """Returns a job's output files. `epoch` is the build's start as a Unix time.

    The outputs of a tool other than a compiler or linker are guessed. A file counts if the tool's
    command line names it and it changed during the job.
    """
    if job.command.kind is not Kind.TOOL:
        return [job.command.output] if job.command.output else []
    start, end = epoch + job.start - FILE_TIME_LAG, epoch + job.end + FILE_TIME_LAG
    return [path for path in set(files_named(job)) if start <= _time_of(path) <= end]


def files_named(job: RecordedJob) -> Iterator[str]:
    """Yields the absolute paths of the files that a job's command might refer to.

    Every word of the command is treated as a path, whether or not such a file exists. The possible
    paths of `-l` libraries are yielded too, and so is the job's output.
    """
    for command in filter(None, (job.command, *(process.command for process in job.members[:1]))):
        arguments = list(read_arguments(command.words[1:]))
        words = [*command.words, *(word.partition("=")[2] for word in command.words)]
        for folder in values_of("-L", arguments):
            for library in values_of("-l", arguments):
                words += (f"{folder}/lib{library}.a", f"{folder}/lib{library}.so")
        yield from (os.path.normpath(os.path.join(command.folder, word)) for word in words if word)
        yield from filter(None, [command.output])


def _time_of(path: str) -> float:
    """Returns a regular file's modification time in seconds, or 0 if there is no such file."""
    return modified_at(path) / 1e9
