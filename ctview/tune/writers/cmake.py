"""Writes a tuning plan as `ctview.cmake`, which applies it without edits to the project."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path

from ctview.toolchain.quoting import for_cmake
from ctview.tune.checks.unit_text import is_toolchain
from ctview.tune.compile_flags import flags_of
from ctview.tune.configuration import Configuration
from ctview.tune.containers import grouped_by
from ctview.tune.plan import Plan, PrecompiledHeader
from ctview.tune.project import Project, Source
from ctview.tune.scratch_build import HOOK, OTHER_HOOKS, SWITCH, users_hooks
from ctview.tune.writers.cmake_rules import HOOK_FILE, LAUNCHER_FILE, rule_files, text_of
from ctview.tune.writers.handover import Handover, shell_path

_RESULT = re.compile(r"\n# Result (\w+),.*?\n# End of the result\.\n", re.DOTALL)
_LANGUAGES = {"c": "C", "c++": "CXX"}
_IN_BUILD_FOLDER = "%build%/"
_PLAIN_WORD = re.compile(r"[\w./+<>=%-]+", re.ASCII)
_WIDTH = 100


def write(
    project: Project, plan: Plan, configuration: Configuration, folder: str, cores: int
) -> Handover:
    """Returns the CMake files that apply a tuning plan, and the commands to use them.

    The results that `folder` already has for other configurations are kept.
    """
    path, files = os.path.join(folder, HOOK_FILE), result_files(project, plan, configuration)
    with suppress(FileNotFoundError):
        for earlier in _RESULT.finditer(os.fsdecode(Path(path).read_bytes())):
            if earlier[1] != result_key(configuration):
                files[HOOK_FILE] += earlier[0]
    settings = [f"-D{HOOK}={path}"]
    if others := users_hooks(project):
        settings.append(f"-D{OTHER_HOOKS}={others}")
    if SWITCH in project.cache:
        settings.append(f"-D{SWITCH}=ON")
    build = shell_path(project.folder)
    again = shlex.join(project.command) or f"cmake --build {build} -j {cores}"
    notes = [
        f"To undo the tuning: cmake -D{SWITCH}=OFF {build}",
        f"After edits, verify the tuning again with: ctview tune {build} --check",
    ]
    if project.owns(path):
        line = f"include({_word(project.name_of(path))})"
        notes.append(f"To share the tuning, commit its folder, and add after project(): {line}")
    return Handover(files, notes, [], [f"cmake {shlex.join(settings)} {build}", again])


def result_key(configuration: Configuration) -> str:
    """Returns a short hash that identifies the project, toolchain and options of a CMake build."""
    identity = configuration.project, configuration.toolchain, sorted(configuration.options.items())
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]


def files_digest(*paths: str) -> str:
    """Returns the digest of files' contents, computed as rules.cmake does to detect an edit."""
    digests = ""
    for path in paths:
        with suppress(OSError):
            digests += hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return hashlib.sha256(digests.encode()).hexdigest()[:12]


def portable_name(project: Project, path: str) -> str:
    """Returns a path relative to the source or build folder, so it is valid in any checkout."""
    places = [(project.root, ""), (project.folder, _IN_BUILD_FOLDER)]
    for place, start in sorted(places, key=lambda pair: -len(pair[0])):
        if path.startswith(os.path.join(place, "")):
            return start + path.removeprefix(os.path.join(place, ""))
    return path


def local_path(project: Project, name: str) -> str:
    """Converts a name from `portable_name` back to a path in this checkout."""
    if name.startswith(_IN_BUILD_FOLDER):
        return os.path.join(project.folder, name.removeprefix(_IN_BUILD_FOLDER))
    return name if name.startswith("<") else os.path.join(project.root, name)


def result_files(project: Project, plan: Plan, configuration: Configuration) -> dict[str, str]:
    """Returns {file name: text} for ctview.cmake and its helper files.

    This ctview.cmake holds only the given plan, and none for other configurations.
    """
    description = re.sub(r"[^\w .+-]", "?", configuration.description)
    lines = [
        f"# Result {result_key(configuration)}, for {description}.",
        *_ResultWriter(project, plan, configuration).lines(),
        "# End of the result.",
    ]
    return {HOOK_FILE: "\n".join([text_of(HOOK_FILE), *lines, ""]), **rule_files()}


class _ResultWriter:
    def __init__(self, project: Project, plan: Plan, configuration: Configuration) -> None:
        self._project, self._plan, self._configuration = project, plan, configuration
        self._numbers = {pch: n for n, pch in enumerate(dict.fromkeys(plan.pch.values()), 1)}
        self._alone_with_header = plan.headers_alone()
        self._checksums = include_checksums([*self._alone_with_header])
        by_key = {source.key: source for source in project.sources}
        in_order = (by_key[key] for key in configuration.sources if key in by_key)
        self._sources = grouped_by(in_order, lambda source: source.target)

    def lines(self) -> Iterator[str]:
        configuration, plan = self._configuration, self._plan
        yield f"ctview_result({result_key(configuration)} PROJECT {_word(configuration.project)}"
        yield f"  TOOLCHAIN {configuration.toolchain} LANGUAGES {' '.join(configuration.languages)}"
        yield from _list("ON", [name for name, is_on in configuration.options.items() if is_on])
        yield from _list("OFF", [name for name, on in configuration.options.items() if not on])
        yield ")"
        for header, number in self._numbers.items():
            yield from self._header_lines(header, number)
        owners: dict[str, list[str]] = {target: [] for target in self._sources}
        for source, owner in plan.borrowed.items():
            owners[source.target].append(owner.target)
        for target in TopologicalSorter(owners).static_order():
            yield from self._target_lines(target)

    def _header_lines(self, header: PrecompiledHeader, number: int) -> Iterator[str]:
        line = f"ctview_header({number} LANGUAGE {_LANGUAGES[header.model.language or '']}"
        # A target builds its own precompiled header only if no helper target can copy its flags,
        # because `$<TARGET_OBJECTS>` would then list the header among the objects.
        copy = self._configuration.copies.get(header.model.target)
        if copy and not copy.differences:
            line += f" LIKE {header.model.target}"
        yield line
        yield from _list("WITHOUT", header.without)
        libraries = header.headers[: len(header.headers) - len(header.own)]
        yield from _list("INCLUDES", map(self._name, libraries))
        yield from _list("OWN", map(self._name, header.own))
        yield from self._watched(header.own_files)
        yield ")"

    def _target_lines(self, name: str) -> Iterator[str]:
        plan, sources = self._plan, self._sources[name]
        target = self._configuration.targets[name]
        headers = (plan.pch.get(s) or self._alone_with_header.get(s) for s in sources)
        header = next(filter(None, headers), None)
        borrowers = [source for source in sources if source in plan.borrowed]
        is_grouped = any(group[0].target == name for group in plan.groups)
        is_owner = any(owner.target == name for owner in plan.borrowed.values())
        is_model = any(used.model.target == name for used in self._numbers)

        arguments = [f"  HEADER {self._numbers[header]}"] if header else []
        if borrowers and plan.movable.issuperset(borrowers):
            arguments.append("  ANY_ORDER")
        arguments += self._read_lines([s for s in borrowers if not self._has_owners_flags(s)])
        arguments += self._option_lines(sources)
        if plan.link_options and target.is_linked:
            arguments.append(f"  LINKER {plan.link_options[0].removeprefix('-fuse-ld=')}")
        if header or borrowers or is_grouped or is_model:
            arguments += self._copy_lines(name)
        if header or borrowers or is_grouped or is_owner:
            arguments += ["  SOURCES", *self._source_lines(sources)]
        if arguments or is_model:
            yield from (f"ctview_target({name} SETTINGS {target.settings}", *arguments, ")")

    def _read_lines(self, borrowers: Sequence[Source]) -> Iterator[str]:
        """Returns the lines of the `READS` argument in ctview.cmake, which lists headers to watch.

        Each source in `borrowers` reuses an object file from a target with different flags. That
        reuse was verified only for the current text of the source's headers. So ctview.cmake must
        notice an edit to any non-system header of these sources.
        """
        read = {os.path.normpath(path) for source in borrowers for path in source.included}
        own = (path for path in read if not is_toolchain(os.path.realpath(path)))
        return self._watched(sorted(own))

    def _watched(self, paths: Sequence[str]) -> Iterator[str]:
        return _list(f"READS {files_digest(*paths)}", map(self._name, paths))

    def _option_lines(self, sources: Sequence[Source]) -> Iterator[str]:
        common = self._plan.common_options(sources)
        yield from _list("OPTIONS", common)
        pairs = []
        for source in sources:
            for option in self._plan.options.get(source, ())[len(common) :]:
                pairs += [self._name(source.compile.path), option]
        yield from _list("SOURCE_OPTIONS", pairs)

    def _copy_lines(self, target: str) -> Iterator[str]:
        if (copy := self._configuration.copies.get(target)) is None:
            return
        for language, flags in copy.missing.items():
            yield from _list(f"{_LANGUAGES[language]}_FLAGS", flags)
        yield from _list("SYSTEM", copy.system)
        compiled = [source for source in self._project.sources if source.target == target]
        are_listed = len(compiled) == len(self._sources[target])
        are_ordinary = are_listed and all(s.language and not s.problem for s in compiled)
        if are_ordinary and not (copy.differences or self._project.has_modules):
            yield "  ALL_ENTRIES"

    def _source_lines(self, sources: Sequence[Source]) -> Iterator[str]:
        plan, marks = self._plan, dict[Source, str]()
        groups = [group for group in plan.groups if group[0].target == sources[0].target]
        groups.sort(key=lambda group: sources.index(group[0]))
        for number, group in enumerate(groups, 1):
            marks |= dict.fromkeys(group, f"{number}h" if group[0] in plan.pch else str(number))
        for source in sources:
            owner, digest = "-", "-"
            if source in plan.borrowed:
                sign = "=" if self._has_owners_flags(source) else "~"
                owner = sign + plan.borrowed[source].target
            if source in marks or owner.startswith("~"):
                digest = files_digest(source.compile.path)
            columns = marks.get(source, "0"), owner, digest, self._checksums.get(source, "-")
            yield "    " + for_cmake(" ".join([self._name(source.compile.path), *columns]))

    def _has_owners_flags(self, source: Source) -> bool:
        return flags_of(source) == flags_of(self._plan.borrowed[source])

    def _name(self, path: str) -> str:
        return portable_name(self._project, path)


def include_checksums(sources: Sequence[Source]) -> dict[Source, str]:
    """Returns the checksum of each source's text, from the start to the last `#include`.

    The script check-includes.sh computes the checksums here, because the same script checks them in
    every build.
    """
    command = ["/bin/sh", "-c", text_of(LAUNCHER_FILE), "sh", "--checksums"]
    paths = [source.compile.path for source in sources]
    printed = subprocess.run([*command, *paths], capture_output=True, text=True).stdout
    return dict(zip(sources, (line.split()[0] for line in printed.splitlines()), strict=True))


def _word(text: str) -> str:
    return text if _PLAIN_WORD.fullmatch(text) else for_cmake(text)


def _list(keyword: str, items: Iterable[str]) -> Iterator[str]:
    """Yields a CMake keyword and its values as wrapped lines, or nothing if `items` is empty."""
    line, has_items = f"  {keyword}", False
    for word in map(_word, items):
        if has_items and len(line) + len(word) >= _WIDTH:
            yield line
            line = "   "
        line, has_items = f"{line} {word}", True
    if has_items:
        yield line
