"""Implements `tune --check`, which verifies a tuned CMake build again after files are edited.

The digests of the files and flags that were verified are stored in verified.json.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import msgspec

from ctview.model.display import counted
from ctview.model.errors import CtviewError
from ctview.toolchain.command import values_of
from ctview.toolchain.compile import compiles_of
from ctview.tune.checks.archives import ArchiveRules
from ctview.tune.checks.same_code import CodeVerifier, NotCompiled
from ctview.tune.compile_flags import flags_of
from ctview.tune.configuration import Configuration
from ctview.tune.generated_text import MARK
from ctview.tune.plan import Group, Plan, PrecompiledHeader, Step
from ctview.tune.project import CMAKE, Project, Source
from ctview.tune.remedies.precompiled_header import header_without_macros
from ctview.tune.scratch_build import ScratchBuild
from ctview.tune.trials import Stage, Trials
from ctview.tune.writers.cmake import (
    files_digest,
    include_checksums,
    local_path,
    portable_name,
    result_key,
)

FILE = "verified.json"


@dataclass
class _StoredHeader:
    includes: list[str]
    model: tuple[str, str]  # the target and the source whose flags it has
    without: list[str]
    own: int  # how many of the last includes are the project's
    own_files: list[str]
    own_digest: str


@dataclass
class _StoredStep:
    target: str
    sources: list[str]
    header: int | None  # an index into the result's `headers`
    # By source: the index of its precompiled header outside a unity group, and its checksum.
    alone: dict[str, tuple[int, str]]
    reads: list[int]  # indexes into the result's `files`
    flags: str  # only a few bits of their hash, because flags may contain a secret


@dataclass
class _StoredResult:
    toolchain: str
    options: dict[str, bool]
    settings: dict[str, str]  # by target
    files: dict[str, str]  # the digest of each
    headers: list[_StoredHeader]
    steps: list[_StoredStep]
    borrowing: list[tuple[str, str, str]]  # target, source and flags of both sides of a reuse


@dataclass
class _Stored:
    written_by: str = MARK
    results: dict[str, _StoredResult] = field(default_factory=dict)


@dataclass
class Recheck:
    """The result of `tune --check`: what was verified again, and what no longer holds."""

    verified: int = 0  # compiles that were verified again
    edited: list[str] = field(default_factory=list)  # sources that have left their groups
    faults: list[str] = field(default_factory=list)

    @property
    def sentence(self) -> str:
        if self.faults:
            return "The tuned build is no longer verified. Turn tuning off, or tune it again."
        if self.verified:
            return f"The tuned build is still valid: {counted(self.verified, 'compile')} verified."
        return "The tuned build is still valid: nothing that it depends on has changed."


def with_result(project: Project, plan: Plan, configuration: Configuration, folder: Path) -> str:
    """Returns the new text of verified.json, which `tune --check` reads later.

    It stores the tuning plan for this CMake configuration. The plans that `folder` already has for
    other configurations are kept.
    """
    name_of = partial(portable_name, project)
    numbers: dict[str, int] = {}
    read_for: dict[PrecompiledHeader, set[str]] = {}
    for source, header in plan.pch.items():
        read_for.setdefault(header, set()).update(source.included)
    headers, header_alone = [*read_for], plan.headers_alone()
    checksums = include_checksums([*header_alone])
    steps = []
    for step in plan.steps(project.sources):
        if not step.shares_work:
            continue
        paths = [source.compile.path for source in step.sources]
        read = set(paths).union(*(source.included for source in step.sources))
        alone = {}
        for source, path in zip(step.sources, paths, strict=True):
            if pch := header_alone.get(source):
                alone[name_of(path)] = headers.index(pch), checksums[source]
                read |= read_for[pch]
        if step.pch:
            read |= read_for[step.pch]
        files = sorted(map(os.path.normpath, read))
        reads = [numbers.setdefault(path, len(numbers)) for path in files]
        first, number = step.sources[0], headers.index(step.pch) if step.pch else None
        names, flags = list(map(name_of, paths)), _flags_hash(project, first)
        steps.append(_StoredStep(first.target, names, number, alone, reads, flags))
    stored = _read(folder) if (folder / FILE).exists() else _Stored()
    sides = {source.target: source for source in (*plan.borrowed, *plan.borrowed.values())}
    targets = [*sides, *(step.target for step in steps)]
    stored.results[result_key(configuration)] = _StoredResult(
        configuration.toolchain,
        configuration.options,
        {target: configuration.targets[target].settings for target in targets},
        {name_of(path): files_digest(path) for path in numbers},
        [
            _StoredHeader(
                list(map(name_of, header.headers)),
                (header.model.target, name_of(header.model.compile.path)),
                list(header.without),
                len(header.own),
                list(map(name_of, header.own_files)),
                files_digest(*header.own_files),
            )
            for header in headers
        ],
        steps,
        [(s.target, name_of(s.compile.path), _flags_hash(project, s)) for s in sides.values()],
    )
    return json.dumps(msgspec.to_builtins(stored), separators=(",", ":")) + "\n"


def earlier_groups(project: Project, configuration: Configuration, folder: Path) -> list[Group]:
    """Returns the unity groups that an earlier tune run stored for this configuration.

    Sources that are no longer in the project are left out.
    """
    result = _result_for(_read(folder), configuration) if (folder / FILE).exists() else None
    sources = _by_stored_name(project, project.sources)
    groups = []
    for step in result.steps if result else ():
        members = (sources.get((step.target, name)) for name in step.sources)
        groups.append(tuple(filter(None, members)))
    return [group for group in groups if len(group) > 1]


def recheck(trials: Trials, folder: Path) -> Recheck:
    """Verifies again each tuned compile that reads a changed file or has changed flags.

    Raises CtviewError if the check cannot be made.
    """
    project = trials.project
    if project.tool != CMAKE:
        raise CtviewError("--check needs a CMake build; tune a make or Meson build again instead")
    stored, scratch = _read(folder), ScratchBuild(trials)
    configuration = scratch.probe()
    result = _result_for(stored, configuration)
    if result is None:
        raise CtviewError(f"{folder} has no tuning result for this compiler and configuration")
    report = Recheck()
    stale = {
        target
        for target, settings in result.settings.items()
        if target in configuration.targets and configuration.targets[target].settings != settings
    }
    for target in sorted(stale):
        report.faults.append(
            f"{target} is not tuned, because its flags have changed since tune ran"
        )
    sources = _by_stored_name(project, _plain_sources(scratch))
    for target, name, flags in result.borrowing:
        source = sources.get((target, name))
        if source and target not in stale and _flags_hash(project, source) != flags:
            report.faults.append(
                f"{target} shares object files with another target, but its flags have changed "
                "since tune ran"
            )
    steps = list(_changed_steps(project, result, sources, stale, report.edited))
    verifier = CodeVerifier(trials)

    def faults_of(step: Step) -> list[str]:
        kind = configuration.targets[step.sources[0].target].kind
        return list(_faults(verifier, step, is_archived=kind.startswith(("STATIC", "OBJECT"))))

    for _, faults in trials.run_stage(Stage("", "comparing unoptimized code"), faults_of, steps):
        report.faults += faults
    report.verified, report.edited = len(steps), list(dict.fromkeys(report.edited))
    return report


def _by_stored_name(project: Project, sources: Iterable[Source]) -> dict[tuple[str, str], Source]:
    return {(s.target, portable_name(project, s.compile.path)): s for s in sources}


def _changed_steps(
    project: Project,
    result: _StoredResult,
    sources: Mapping[tuple[str, str], Source],
    stale: set[str],
    edited: list[str],
) -> Iterator[Step]:
    """Yields the tuned compiles that need verifying again because their files or flags changed.

    `result` is the plan stored in verified.json. `sources` is keyed by (target, file name). Each
    compile is yielded in the form that ctview.cmake would generate now. The names of edited sources
    are appended to `edited`. The targets named in `stale` are skipped.
    """
    today = cache(lambda name: files_digest(local_path(project, name)))
    changed = {n for n, (name, digest) in enumerate(result.files.items()) if today(name) != digest}
    headers = [_header_of(project, header, sources) for header in result.headers]
    paths = [local_path(project, name) for name in result.files]
    may_be_shadowed = cache(_may_be_shadowed)
    for step in result.steps:
        members = [sources.get((step.target, name)) for name in step.sources]
        has_other_flags = members[0] and _flags_hash(project, members[0]) != step.flags
        is_changed = has_other_flags or not changed.isdisjoint(step.reads)
        numbers = {step.header, *(number for number, _ in step.alone.values())}
        models = [pch.model for number, pch in enumerate(headers) if pch and number in numbers]
        for reader in filter(None, (members[0], *models)):  # each has its own include path
            folders = _include_folders(reader)
            is_changed = is_changed or any(may_be_shadowed(paths[n], folders) for n in step.reads)
        if step.target in stale or not is_changed:
            continue
        start: list[Source] = []
        for place, (name, source) in enumerate(zip(step.sources, members, strict=True)):
            if source and today(name) != result.files[name]:
                edited.append(source.name)
            elif source and len(start) == place:  # as in ctview.cmake, a group ends at an edit
                start.append(source)
        if len(start) > 1:
            yield Step(tuple(start), None if step.header is None else headers[step.header])
        for name, source in zip(step.sources, members, strict=True):
            if source and name in step.alone and (len(start) < 2 or source not in start):
                number, checksum = step.alone[name]
                if headers[number] and include_checksums([source])[source] == checksum:
                    yield Step((source,), headers[number])


def _include_folders(source: Source) -> tuple[str, ...]:
    folders = [os.path.dirname(source.compile.path)]
    for option in ("-I", "-iquote", "-isystem"):
        for folder in values_of(option, source.compile.options):
            folders.append(os.path.normpath(os.path.join(source.compile.folder, folder)))
    return tuple(folders)


def _may_be_shadowed(path: str, folders: tuple[str, ...]) -> bool:
    """Returns whether another include folder has a file that could shadow the header at `path`."""
    for folder in folders:
        if path.startswith(os.path.join(folder, "")):
            others = {os.path.join(other, path[len(folder) + 1 :]) for other in folders} - {path}
            if any(map(os.path.isfile, others)):
                return True
    return False


def _header_of(
    project: Project, header: _StoredHeader, sources: Mapping[tuple[str, str], Source]
) -> PrecompiledHeader | None:
    """Updates a precompiled header from verified.json to match what ctview.cmake would build now.

    A precompiled header is a list of headers. If any project header in the list has been edited,
    all project headers are dropped from the list. Returns None if the list is then empty. Also
    returns None if the target no longer has a source to take the compiler flags from.
    """
    others = (s for (target, _), s in sources.items() if target == header.model[0] and s.language)
    model = sources.get(header.model) or next(others, None)
    includes = tuple(local_path(project, name) for name in header.includes)
    if files_digest(*(local_path(project, name) for name in header.own_files)) != header.own_digest:
        includes = includes[: len(includes) - header.own]
    return header_without_macros(includes, model, header.without) if model and includes else None


def _faults(verifier: CodeVerifier, step: Step, *, is_archived: bool) -> Iterator[str]:
    for source in step.sources:
        try:
            unit = verifier.plain(source)
        except NotCompiled as problem:
            cause = f"{source.name} does not compile even without tuning: {problem}"
            raise CtviewError(f"cannot check the tuned build, because {cause}") from problem
        why = ArchiveRules(()).obstacle(source, unit)
        if why and is_archived and len(step.sources) > 1:
            yield f"{source.name}: {why}"
    for source, why in verifier.changed(step).items():
        yield f"{source.name}: {why}"


def _plain_sources(scratch: ScratchBuild) -> Iterator[Source]:
    """Yields the scratch build's untuned sources, with their compile commands' paths rewritten.

    The paths point to the user's build folder instead of the scratch folder. The commands can then
    find the headers that the user's build has generated.
    """
    for source in scratch.project().sources:
        given = source.compile
        words = [scratch.with_user_paths(word) for word in given.words()]
        for compile_ in compiles_of(words, scratch.with_user_paths(given.folder), given.family):
            yield replace(source, compile=compile_)


def _flags_hash(project: Project, source: Source) -> str:
    text = "\0".join(flags_of(source))
    for place in sorted((project.folder, project.root), key=len, reverse=True):
        text = text.replace(place, "")
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:3]


def _result_for(stored: _Stored, configuration: Configuration) -> _StoredResult | None:
    for result in stored.results.values():
        same = (configuration.options.get(name, on) == on for name, on in result.options.items())
        if result.toolchain == configuration.toolchain and all(same):
            return result
    return None


def _read(folder: Path) -> _Stored:
    try:
        return msgspec.convert(json.loads((folder / FILE).read_bytes()), _Stored)
    except OSError as error:
        raise CtviewError(f"cannot read {folder / FILE}: {error.strerror}") from error
    except (ValueError, msgspec.MsgspecError) as error:
        raise CtviewError(f"{folder / FILE} is damaged; delete it, and tune again") from error
