"""Writes a plan as a result in `ctview.cmake`, which CMake includes with no edit of the project."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ctview.toolchain.quoting import for_cmake
from ctview.tune.plan import Plan
from ctview.tune.project import Project, Source
from ctview.tune.scratch_build import (
    HOOK,
    HOOK_FILE,
    OTHER_HOOKS,
    SWITCH,
    Configuration,
    hook_text,
    users_hooks,
)
from ctview.tune.writers.handover import Handover, shown

_RESULT = re.compile(r"\n# Result (\w+),.*?\n# End of the result\.\n", re.DOTALL)
_IN_EXPRESSION = {">": "$<ANGLE-R>", ",": "$<COMMA>", ";": "$<SEMICOLON>"}
_LINKED = ("EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY")


def write(
    project: Project, plan: Plan, configuration: Configuration, folder: str, cores: int
) -> Handover:
    """Returns the file, with the earlier results for other configurations, and the commands."""
    path, text = os.path.join(folder, HOOK_FILE), hook_with(project, plan, configuration)
    with suppress(FileNotFoundError):
        for earlier in _RESULT.finditer(os.fsdecode(Path(path).read_bytes())):
            if earlier[1] != result_key(configuration):
                text += earlier[0]
    settings = [f"-D{HOOK}={path}"]
    if others := users_hooks(project):
        settings.append(f"-D{OTHER_HOOKS}={others}")
    if SWITCH in project.cache:
        settings.append(f"-D{SWITCH}=ON")
    build = shown(project.folder)
    again = shlex.join(project.command) or f"cmake --build {build} -j {cores}"
    notes = [
        f"To undo it: cmake -D{SWITCH}=OFF {build}",
        f"After editing headers, verify it again with: ctview tune {build} --check",
    ]
    return Handover({HOOK_FILE: text}, notes, [], [f"cmake {shlex.join(settings)} {build}", again])


def result_key(configuration: Configuration) -> str:
    """Returns the name of the result for this compiler and these options."""
    identity = configuration.toolchain, sorted(configuration.options.items())
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]


def file_digest(path: str) -> str:
    """Returns what ctview.cmake compares to notice an edit. It is empty if the file is gone."""
    with suppress(OSError):
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16]
    return ""


def hook_with(project: Project, plan: Plan, configuration: Configuration) -> str:
    """Returns the text of a ctview.cmake that has only this result."""
    key = result_key(configuration)
    lines = [f"_ctview_matches(is_same {configuration.toolchain}"]
    for state in (True, False):
        names = [name for name, value in configuration.options.items() if value == state]
        lines += [f"  {'ON' if state else 'OFF'}", *(f"    {for_cmake(name)}" for name in names)]
    lines += [")", "if(NOT is_same)", "  return()", "endif()", "set(is_applied TRUE PARENT_SCOPE)"]
    by_target: dict[str, list[Source]] = {}
    for source in project.sources:
        if source.target in configuration.targets:
            by_target.setdefault(source.target, []).append(source)
    for sources in by_target.values():
        lines += _target_lines(project, plan, sources, configuration)
    lines += _source_options(project, plan, by_target)
    description = re.sub(r"[^\w .+-]", "?", configuration.description)
    return (
        f"{hook_text()}\n# Result {key}, for {description}.\nfunction(_ctview_result_{key})\n"
        + "".join(f"  {line}\n" for line in lines)
        + "endfunction()\n"
        + f"set_property(GLOBAL APPEND PROPERTY _ctview_results _ctview_result_{key})"
        + "\n# End of the result.\n"
    )


def _target_lines(
    project: Project, plan: Plan, sources: Sequence[Source], configuration: Configuration
) -> Iterator[str]:
    name, target = for_cmake(sources[0].target), configuration.targets[sources[0].target]
    groups = [group for group in plan.groups if group[0].target == sources[0].target]
    place_of = {
        source: f"{number} {place}"
        for number, group in enumerate(groups, 1)
        for place, source in enumerate(group)
    }
    arguments = []
    headers = list(dict.fromkeys(plan.pch[source] for source in sources if source in plan.pch))
    if headers:
        arguments.append("HEADERS")
    for header in headers:
        language = "C" if header.model.language == "c" else "CXX"
        for included in header.headers:
            spelt = (for_cmake(included) if included[0] == "<" else _path(project, included))[1:-1]
            spelt = re.sub(r"\\;|[>,]", lambda found: _IN_EXPRESSION[found[0][-1]], spelt)
            arguments.append(f'  "$<$<COMPILE_LANGUAGE:{language}>:{spelt}>"')
    if common := plan.common_options(sources):
        arguments.append(f"OPTIONS {' '.join(map(for_cmake, common))}")
    if plan.link_options and target.kind in _LINKED:
        arguments.append(f"LINKER {plan.link_options[0].removeprefix('-fuse-ld=')}")
    if not (groups or arguments):
        return
    by_key = {(source.target, source.compile.path): source for source in sources}
    as_listed = [by_key[key] for key in configuration.sources if key in by_key]
    for source in as_listed if groups or headers else ():
        path, digest = _path(project, source.compile.path), file_digest(source.compile.path)
        use = f"{place_of.get(source, '0 0')} {'TRUE' if source in plan.pch else 'FALSE'}"
        yield f'_ctview_source({name} {path} "{digest}" {use})'
    yield f"_ctview_target({name} {target.settings}"
    yield from (f"  {argument}" for argument in arguments)
    yield ")"


def _source_options(
    project: Project, plan: Plan, by_target: dict[str, list[Source]]
) -> Iterator[str]:
    for target, sources in by_target.items():
        common = plan.common_options(sources)
        for source in sources:
            if own := plan.options.get(source, ())[len(common) :]:
                yield f"if(TARGET {for_cmake(target)})"
                yield f"  set_property(SOURCE {_path(project, source.compile.path)}"
                yield f"    TARGET_DIRECTORY {for_cmake(target)}"
                yield f"    APPEND PROPERTY COMPILE_OPTIONS {' '.join(map(for_cmake, own))})"
                yield "endif()"


def _path(project: Project, path: str) -> str:
    """Returns a quoted path that holds in another checkout or build folder too."""
    places = [(project.root, "CMAKE_SOURCE_DIR"), (project.folder, "CMAKE_BINARY_DIR")]
    for place, variable in sorted(places, key=lambda each: -len(each[0])):
        if path.startswith(os.path.join(place, "")) and ">" not in place:  # ends an expression
            return f'"${{{variable}}}{for_cmake(path.removeprefix(place))[1:]}'
    return for_cmake(path)
