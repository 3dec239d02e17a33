"""Works out why each job of an incremental build ran, for the profile's `causes` table.

A job's input counts as changed if it is newer than the job's output from the previous build. If
another job of this build wrote that input, the search continues with that job's inputs. For
example, a link is traced back to a rebuilt object file, and from there to an edited header.
"""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ctview.live.build.build import Build
from ctview.live.build.commands import Kind, name_from_here
from ctview.live.build.jobs import RecordedJob
from ctview.model.causes import CANNOT_TELL, CAUSES, CHANGED_COMMAND, NO_EARLIER_OUTPUT, REWRITTEN
from ctview.model.display import as_text
from ctview.model.facts import KIND
from ctview.model.include_graph import IncludeGraph
from ctview.record.earlier_state import EarlierState, modified_at
from ctview.record.job_order import files_named, needs_by_files, outputs_of
from ctview.source.system_paths import is_installed
from ctview.toolchain.build_rules import declared_inputs, has_rules, holds_a_command
from ctview.toolchain.depfile import listed_inputs
from ctview.toolchain.languages import INCLUDED_PARTS, OBJECTS, is_compiler_input, suffix_of
from ctview.toolchain.ninja import read_deps_log, read_log

_BINARIES = (*OBJECTS, ".a", ".gch", ".pch")
_NOTES = {
    CHANGED_COMMAND: "These jobs ran because their command line has changed in the build files.",
    NO_EARLIER_OUTPUT: (
        "These jobs ran because their output file was missing: it was never built, or was deleted, "
        "or its last build failed."
    ),
    CANNOT_TELL: (
        "ctview cannot tell why these jobs ran: no input that it knows of is newer than their "
        "previous output."
    ),
}


class Cause(NamedTuple):
    """One reason for a rebuild: a changed file, or a label such as `(changed command)`."""

    name: str
    file: str | None = None


_COMMAND, _NEW, _UNKNOWN = Cause(CHANGED_COMMAND), Cause(NO_EARLIER_OUTPUT), Cause(CANNOT_TELL)


def add_causes(
    build: Build, earlier: EarlierState, graph: IncludeGraph, steps: Mapping[int, str], epoch: float
) -> None:
    """Fills the `causes` table, which attributes each job's time to the changes that made it run.

    This does nothing unless the build replaced an existing object file or program. `steps` maps
    each job's index in `Profile.units` to the job's output path in ninja's log.

    A job can have several causes. The job's time is added to the total cost of each cause. The time
    is added to a cause's self cost only if the job has no other cause.
    """
    files = _BuildFiles(earlier)
    outputs = {unit: [files.path(output)] for unit, output in steps.items()}
    compiled = {job.command.output for job in build.jobs}
    for job in build.jobs:
        if job.unit not in outputs:
            outputs[job.unit] = list(
                map(files.path, _lasting_outputs(job, compiled, earlier, epoch))
            )
    replaced = []
    for unit, paths in outputs.items():
        if build.builder.unit(unit).facts.get(KIND) != Kind.TOOL.value:
            replaced += [path for path in paths if earlier.time_of(path) is not None]
    if not replaced:
        return
    made = {path for paths in outputs.values() for path in paths}
    files.read_rules(made)
    files.add_jobs(build.jobs, outputs, graph, epoch)
    by_output = files.causes(made)
    builder = build.builder
    for unit, paths in outputs.items():
        causes = {cause for path in paths for cause in by_output[path]} or {_UNKNOWN}
        total = builder.unit(unit).total
        times = {metric: value for metric, value in total.items() if metric in ("cpu", "wall")}
        own = times if len(causes) == 1 else dict.fromkeys(times, 0.0)
        for cause in sorted(causes, key=lambda cause: cause.name):
            entry = builder.entry(CAUSES, cause.name, file=cause.file)
            builder.add(entry, unit, own=own, total=times, count=1)
            if cause.file is None:
                builder.note(entry, _NOTES[cause.name])


def _lasting_outputs(
    job: RecordedJob, compiled: set[str | None], earlier: EarlierState, epoch: float
) -> list[str]:
    """Returns a job's output files, other than temporary ones.

    `compiled` holds the outputs of all the build's compiles and links.
    """
    if job.command.kind is Kind.TOOL:
        # ranlib rewrites an archive after ar, and a log of the build is not any job's output.
        archives = [path for path in files_named(job) if path.endswith(".a")]
        is_archiver = "".join(job.command.words[:1]).endswith(("ar", "ranlib"))
        if is_archiver and archives:
            return archives[:1]
        written = [path for path in outputs_of(job, epoch) if modified_at(path) > earlier.taken_at]
        return [path for path in written if path not in compiled and not _is_our_output(path)]
    driver = job.members[0].parent
    if driver and driver.command and driver.kind is Kind.DRIVER and driver.command.output:
        return [driver.command.output]  # as in `cc a.c b.c -o program`, which keeps no object
    output = job.command.output
    return [output] if output and (os.path.exists(output) or job.has_ended_badly) else []


def _is_our_output(path: str) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(os.stat(path), os.fstat(stream)) for stream in (1, 2))
    return False


class _BuildFiles:
    """The dependency graph of a build's files, used to trace each rebuilt output to its causes."""

    def __init__(self, earlier: EarlierState) -> None:
        self._earlier, self._now = earlier, time.time_ns()
        self._inputs: defaultdict[str, set[str]] = defaultdict(set)
        self._declared: set[str] = set()  # the outputs whose rule was read
        self._listed: set[str] = set()  # the outputs whose headers are in .ninja_deps
        self._linked: set[str] = set()
        self._logged_times: dict[str, int] = {}
        self._changed_commands: set[str] = set()
        self._time_of, self.path = cache(modified_at), cache(self._plain_path)
        self._real_folder = cache(os.path.realpath)

    def read_rules(self, outputs: set[str]) -> None:
        """Loads the dependencies that ninja or CMake's Makefiles declare for these output files.

        Build files and ninja's logs are looked for in every ancestor folder of an output.
        """
        folders: set[str] = set()
        for path in outputs:
            while (path := os.path.dirname(path)) not in folders:
                folders.add(path)
        for folder in filter(has_rules, sorted(folders)):
            for output, inputs in declared_inputs(folder).items():
                self._declared.add(self._add(folder, output, inputs))
            for output, inputs in read_deps_log(folder).items():
                if self.path(os.path.join(folder, output)) in outputs:
                    self._listed.add(self._add(folder, output, inputs))
            log = read_log(folder)
            for output, before in self._earlier.ninja_logs.get(folder, {}).items():
                path = self.path(os.path.join(folder, output))
                if before.time:  # for a restat rule, ninja compares inputs with this time
                    self._logged_times[path] = before.time
                if log.get(output, before).command_hash != before.command_hash:
                    self._changed_commands.add(path)

    def add_jobs(
        self,
        jobs: list[RecordedJob],
        outputs: Mapping[int, list[str]],
        graph: IncludeGraph,
        epoch: float,
    ) -> None:
        """Adds to the dependency graph the input files that each job was seen to use.

        This supplies the dependencies that the build files do not declare.
        """
        directives = {unit.unit: unit.directives for unit in graph.units}
        needs = cache(lambda: needs_by_files(jobs, epoch, graph))
        for job in jobs:
            if job.command.kind is Kind.LINK:
                self._linked.update(outputs[job.unit])
            for output in outputs[job.unit]:
                if output in self._listed:
                    continue
                listed = listed_inputs(job.compile) if job.compile else []
                headers = [graph.header[directive] for directive in directives.get(job.unit, ())]
                inputs = [graph.files[header] for header in headers]
                if output not in self._declared:
                    inputs += files_named(job)
                    for maker in needs()[str(job.unit)]:  # such as that of a Fortran module
                        inputs += outputs[int(maker)]
                # A build tool checks system files only if a dependency file lists them.
                project_files = [path for path in inputs if not is_installed(path)]
                paths = set(map(self.path, (*project_files, *listed))).difference(outputs[job.unit])
                self._inputs[output] |= paths

    def causes(self, outputs: Iterable[str]) -> dict[str, set[Cause]]:
        """Returns {file: the reasons why it was rebuilt}.

        The map covers `outputs`, and also the rebuilt files that those outputs depend on.
        """
        changed: dict[str, set[str]] = {}
        waiting = list(outputs)
        while waiting:
            output = waiting.pop()
            if output not in changed:
                changed[output] = self._changed_inputs(output)
                waiting += filter(self._is_rewritten, changed[output])
        try:
            order = list(TopologicalSorter(changed).static_order())
        except CycleError:  # as when two tools name each other's output
            order = sorted(changed, key=self._time_of)
        by_output: dict[str, set[Cause]] = {}
        for output in order:
            if output in changed:
                by_output[output] = self._causes_of(output, changed[output], by_output)
        return by_output

    def _causes_of(
        self, output: str, changed: set[str], by_output: Mapping[str, set[Cause]]
    ) -> set[Cause]:
        if self._earlier.lacked(output):
            return {_NEW}
        causes = {_COMMAND} if output in self._changed_commands else set()
        for path in changed:
            if holds_a_command(path):
                causes.add(_COMMAND)
            elif not self._is_rewritten(path):
                causes.add(_file_cause(path))
            elif by_output.get(path, set()) - {_NEW, _UNKNOWN}:
                causes |= by_output[path]
            elif _is_source_text(path):
                causes.add(_file_cause(path, REWRITTEN))
            elif path in self._declared or path in self._linked or suffix_of(path) in _BINARIES:
                causes |= by_output.get(path, {_UNKNOWN})
            # Any other file may be a side output that the command names, such as that of -MF.
        return causes or {_UNKNOWN}

    def _changed_inputs(self, output: str) -> set[str]:
        """Returns the input files that changed after `output` was previously built."""
        if output not in self._inputs and os.path.islink(output):
            return {os.path.realpath(output)}
        built = self._earlier.time_of(output)
        if built is None:
            return set()
        built = self._logged_times.get(output, built)
        changed, seen, waiting = set(), {output}, [output]
        while waiting:
            for path in self._inputs.get(waiting.pop(), set()) - seen:
                seen.add(path)
                if self._time_of(path) > built:
                    changed.add(path)
                elif not self._time_of(path):  # an alias for other files, or a deleted file
                    waiting.append(path)
        return changed

    def _is_rewritten(self, path: str) -> bool:
        return self._earlier.taken_at < self._time_of(path) <= self._now

    def _add(self, folder: str, output: str, inputs: Iterable[str]) -> str:
        path = self.path(os.path.join(folder, output))
        self._inputs[path].update(self.path(os.path.join(folder, name)) for name in inputs)
        return path

    def _plain_path(self, path: str) -> str:
        """Resolves symbolic links in the path's directory, but not in its last component.

        A symbolic link to a library is a build output in its own right.
        """
        folder, name = os.path.split(path.replace("\0", ""))
        return os.path.join(self._real_folder(folder), name)


def _file_cause(path: str, remark: str = "") -> Cause:
    return Cause(name_from_here(path) + remark, as_text(path))


def _is_source_text(path: str) -> bool:
    return is_compiler_input(path) or suffix_of(path) in INCLUDED_PARTS
