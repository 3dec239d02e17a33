"""Writes a plan as `ctview.cmake`, which CMake includes with no edit of the project."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from zlib import crc32

from ctview.toolchain.quoting import for_cmake
from ctview.tune.generated_text import MARK
from ctview.tune.plan import Plan
from ctview.tune.project import Project, Source
from ctview.tune.writers.handover import Handover, shown

HOOK, FILE = "CMAKE_PROJECT_INCLUDE", "ctview.cmake"
_HEAD = f"""# {MARK}. Use it with -D{HOOK}=/path/to/{FILE},
# and undo that with -U{HOOK}. A new source is compiled alone.
"""
_GUARD = """include_guard(GLOBAL)
if(CMAKE_VERSION VERSION_LESS 3.19)
  message(WARNING "ctview.cmake needs CMake 3.19, and does nothing")
  return()
endif()
"""
_TAIL = """endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL ctview_tune)
"""
_IN_EXPRESSION = {">": "$<ANGLE-R>", ",": "$<COMMA>", ";": "$<SEMICOLON>"}


def write(project: Project, plan: Plan, folder: str, cores: int) -> Handover:
    """Returns the file and the commands."""
    earlier = project.cache.get(HOOK)  # the user's own, which ours replaces
    text = _HEAD + (f"include({for_cmake(earlier)})\n" if earlier else "") + _GUARD
    if plan.link_options:
        text += f"add_link_options({' '.join(map(for_cmake, plan.link_options))})\n"
    text += "\nfunction(ctview_tune)\n"
    for target in dict.fromkeys(each.target for each in project.sources):
        sources = [each for each in project.sources if each.target == target]
        if body := "".join(f"    {line}\n" for line in _commands(project, plan, sources)):
            text += f"  if(TARGET {for_cmake(target)})\n{body}  endif()\n"
    build, hook = shown(project.folder), shlex.quote(f"-D{HOOK}={os.path.join(folder, FILE)}")
    commands = [f"cmake {hook} {build}", f"cmake --build {build} -j {cores}"]
    undo = f"-D{HOOK}={shlex.quote(earlier)}" if earlier else f"-U{HOOK}"
    return Handover({FILE: text + _TAIL}, [f"To undo it: cmake {undo} {build}"], [], commands)


def _commands(project: Project, plan: Plan, sources: Sequence[Source]) -> Iterator[str]:
    target = for_cmake(sources[0].target)

    def properties(members: Sequence[Source], setting: str, how: str = "") -> Iterator[str]:
        yield "set_property(SOURCE"
        yield from (f"  {_path(project, each.compile.path)}" for each in members)
        yield f"  TARGET_DIRECTORY {target} {how}PROPERTY {setting})"

    groups = [group for group in plan.groups if group[0] in sources]
    if groups:
        yield f"set_target_properties({target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)"
    for group in sorted(groups, key=lambda each: sources.index(each[0])):
        name = re.sub(r"\W", "_", group[0].name, flags=re.ASCII)[-60:]
        yield from properties(group, f"UNITY_GROUP {name}_{crc32(os.fsencode(group[0].name)):x}")
    for header in dict.fromkeys(plan.pch[each] for each in sources if each in plan.pch):
        language = header.model.language
        yield f"target_precompile_headers({target} PRIVATE"
        for each in header.headers:
            spelt = (for_cmake(each) if each[0] == "<" else _path(project, each))[1:-1]
            spelt = re.sub(r"\\;|[>,]", lambda found: _IN_EXPRESSION[found[0][-1]], spelt)
            yield f'  "$<$<COMPILE_LANGUAGE:{"C" if language == "c" else "CXX"}>:{spelt}>"'
        yield ")"
        others = [s for s in sources if s not in plan.pch and s.language in (language, None)]
        yield from properties(others, "SKIP_PRECOMPILE_HEADERS ON") if others else ()
    if common := plan.common_options(sources):
        yield f"target_compile_options({target} PRIVATE {' '.join(map(for_cmake, common))})"
    for source in sources:
        if own := plan.options.get(source, ())[len(common) :]:
            setting = f"COMPILE_OPTIONS {' '.join(map(for_cmake, own))}"
            yield from properties([source], setting, "APPEND ")


def _path(project: Project, path: str) -> str:
    """Returns a quoted path that holds in another checkout or build folder too."""
    places = [(project.root, "CMAKE_SOURCE_DIR"), (project.folder, "CMAKE_BINARY_DIR")]
    for place, variable in sorted(places, key=lambda each: -len(each[0])):
        if path.startswith(os.path.join(place, "")) and ">" not in place:  # ends an expression
            return f'"${{{variable}}}{for_cmake(path.removeprefix(place))[1:]}'
    return for_cmake(path)
