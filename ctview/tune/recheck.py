"""Keeps what a CMake result was verified against, and verifies it again after edits."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import msgspec

from ctview.model.display import counted
from ctview.model.errors import CtviewError
from ctview.toolchain.compile import compiles_of
from ctview.tune.checks.archives import ArchiveRules
from ctview.tune.checks.same_code import CodeVerifier, NotCompiled
from ctview.tune.generated_text import MARK
from ctview.tune.plan import Plan, PrecompiledHeader, Step
from ctview.tune.project import CMAKE, Project, Source
from ctview.tune.real_build import flags_of
from ctview.tune.scratch_build import Configuration, ScratchBuild
from ctview.tune.trials import Stage, Trials
from ctview.tune.writers.cmake import file_digest, result_key

FILE = "verified.json"


@dataclass
class _StoredStep:
    target: str
    sources: list[str]
    headers: list[str]
    reads: list[int]  # places in the result's `files`
    flags: str  # a few bits of their hash, as they may hold a secret


@dataclass
class _StoredResult:
    toolchain: str
    options: dict[str, bool]
    settings: dict[str, str]  # by target
    files: dict[str, str]  # the digest of each
    steps: list[_StoredStep]


@dataclass
class _Stored:
    written_by: str = MARK
    results: dict[str, _StoredResult] = field(default_factory=dict)


@dataclass
class Recheck:
    """What `tune --check` found."""

    verified: int = 0  # compiles that were verified again
    edited: list[str] = field(default_factory=list)  # sources that are compiled plainly by now
    faults: list[str] = field(default_factory=list)

    @property
    def sentence(self) -> str:
        if self.faults:
            return "The result no longer holds. Turn it off, or tune the build again."
        if self.verified:
            return f"The result holds: {counted(self.verified, 'compile')} verified again."
        return "The result holds: nothing that it depends on has changed."


def with_result(project: Project, plan: Plan, configuration: Configuration, folder: Path) -> str:
    """Returns the text of verified.json, with this result beside those of other configurations."""
    numbers: dict[str, int] = {}
    read_for: dict[PrecompiledHeader, set[str]] = {}
    for source, header in plan.pch.items():
        read_for.setdefault(header, set()).update(each.header for each in source.directives)
    steps = []
    for step in plan.steps(project.sources):
        if not step.shares_work:
            continue
        paths = [source.compile.path for source in step.sources]
        read = {*paths, *(each.header for source in step.sources for each in source.directives)}
        if step.pch:
            read |= read_for[step.pch]
        reads = [
            numbers.setdefault(path, len(numbers)) for path in sorted(map(os.path.normpath, read))
        ]
        headers = [_portable(project, name) for name in step.pch.headers] if step.pch else []
        names = [_portable(project, path) for path in paths]
        flags = _flags_mark(project, step.sources[0])
        steps.append(_StoredStep(step.sources[0].target, names, headers, reads, flags))
    stored = _read(folder) if (folder / FILE).exists() else _Stored()
    stored.results[result_key(configuration)] = _StoredResult(
        configuration.toolchain,
        configuration.options,
        {step.target: configuration.targets[step.target].settings for step in steps},
        {_portable(project, path): file_digest(path) for path in numbers},
        steps,
    )
    return json.dumps(msgspec.to_builtins(stored), separators=(",", ":")) + "\n"


def recheck(trials: Trials, folder: Path) -> Recheck:
    """Verifies the compiles that read a changed file. Raises CtviewError if it cannot tell."""
    project = trials.project
    if project.tool != CMAKE:
        raise CtviewError("--check needs a CMake build; tune a make or Meson build again instead")
    stored, scratch = _read(folder), ScratchBuild(trials)
    configuration = scratch.probe()
    result = next((r for r in stored.results.values() if _is_for(r, configuration)), None)
    if result is None:
        raise CtviewError(f"{folder} has no result for this compiler and configuration")
    found, today = Recheck(), cache(lambda name: file_digest(_local(project, name)))
    changed = {n for n, (name, digest) in enumerate(result.files.items()) if today(name) != digest}
    sources = {(s.target, s.compile.path): s for s in _plain_sources(scratch)}
    stale = {
        target
        for target, settings in result.settings.items()
        if target in configuration.targets and configuration.targets[target].settings != settings
    }
    found.faults += [
        f"{target} is not tuned, as its flags have changed" for target in sorted(stale)
    ]
    headers: dict[object, PrecompiledHeader] = {}
    steps = []
    for step in result.steps:
        members = [sources.get((step.target, _local(project, name))) for name in step.sources]
        has_other_flags = members[0] and _flags_mark(project, members[0]) != step.flags
        if step.target in stale or (changed.isdisjoint(step.reads) and not has_other_flags):
            continue
        start: list[Source] = []
        for place, (name, source) in enumerate(zip(step.sources, members, strict=True)):
            if source and today(name) != result.files[name]:
                found.edited.append(source.name)
            elif source and len(start) == place:  # as in ctview.cmake, a group ends at an edit
                start.append(source)
        included = tuple(_local(project, name) for name in step.headers)
        if start and included:
            new = PrecompiledHeader(included, start[0])
            steps.append(Step(tuple(start), headers.setdefault((step.target, included), new)))
        elif len(start) > 1:
            steps.append(Step(tuple(start)))
    verifier = CodeVerifier(trials)

    def faults_of(step: Step) -> list[str]:
        kind = configuration.targets[step.sources[0].target].kind
        return list(_faults(verifier, step, is_archived=kind.startswith(("STATIC", "OBJECT"))))

    for _, faults in trials.each(Stage("", "comparing unoptimized code"), faults_of, steps):
        found.faults += faults
    found.verified = len(steps)
    return found


def _faults(verifier: CodeVerifier, step: Step, *, is_archived: bool) -> Iterator[str]:
    for source in step.sources:
        try:
            unit = verifier.plain(source)
        except NotCompiled as problem:
            raise CtviewError(
                f"cannot tell, as {source.name} does not compile: {problem}"
            ) from problem
        why = ArchiveRules(()).obstacle(source, unit)
        if why and is_archived and len(step.sources) > 1:
            yield f"{source.name}: {why}"
    for source, why in verifier.changed(step).items():
        yield f"{source.name}: {why}"


def _plain_sources(scratch: ScratchBuild) -> Iterator[Source]:
    """Yields the untuned compiles, as they read the generated headers of the user's build."""
    for source in scratch.project().sources:
        given = source.compile
        words = [scratch.as_the_users(word) for word in given.words()]
        for compile_ in compiles_of(words, scratch.as_the_users(given.folder), given.family):
            yield replace(source, compile=compile_)


def _flags_mark(project: Project, source: Source) -> str:
    text = "\0".join(flags_of(source))
    for place, name in _places(project):
        text = text.replace(place.rstrip("/"), name)
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:3]


def _is_for(result: _StoredResult, configuration: Configuration) -> bool:
    same = (configuration.options.get(name, on) == on for name, on in result.options.items())
    return result.toolchain == configuration.toolchain and all(same)


def _read(folder: Path) -> _Stored:
    try:
        return msgspec.convert(json.loads((folder / FILE).read_bytes()), _Stored)
    except OSError as error:
        raise CtviewError(f"cannot read {folder / FILE}: {error.strerror}") from error
    except (ValueError, msgspec.MsgspecError) as error:
        raise CtviewError(f"{folder / FILE} is damaged; delete it, and tune again") from error


def _places(project: Project) -> list[tuple[str, str]]:
    places = [
        (os.path.join(project.folder, ""), "$build/"),
        (os.path.join(project.root, ""), "$source/"),
    ]
    return sorted(places, key=lambda place: -len(place[0]))


def _portable(project: Project, path: str) -> str:
    """Returns a name that holds in another checkout too."""
    for place, name in _places(project):
        if path.startswith(place):
            return name + path.removeprefix(place)
    return path


def _local(project: Project, name: str) -> str:
    for place, prefix in _places(project):
        if name.startswith(prefix):
            return place + name.removeprefix(prefix)
    return name
