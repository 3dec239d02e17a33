"""Asks the build tool which files it installs, and which folders its libraries offer to users."""

from __future__ import annotations

import json
import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ctview.experiment.preprocess import real_path
from ctview.experiment.runner import Runner
from ctview.toolchain.command import values_of
from ctview.tune.project import CMAKE, MESON, Project

_CUSTOM_INSTALL = "the build has an install script, which may install any header"
_FOLDERS = "ctview-folders"
_HOOK = f"""
function(ctview_list_public_folders directory)
  get_property(targets DIRECTORY "${{directory}}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(type TARGET ${{target}} PROPERTY TYPE)
    get_property(has_plugins TARGET ${{target}} PROPERTY ENABLE_EXPORTS)
    if(type MATCHES "^(STATIC|SHARED|OBJECT|INTERFACE)_LIBRARY$" OR has_plugins)
      file(GENERATE
        OUTPUT "${{CMAKE_BINARY_DIR}}/{_FOLDERS}/${{target}}/in-$<CONFIG>-$<COMPILE_LANGUAGE>"
        CONTENT "$<TARGET_PROPERTY:${{target}},INTERFACE_INCLUDE_DIRECTORIES>")
    endif()
  endforeach()
  get_property(children DIRECTORY "${{directory}}" PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    ctview_list_public_folders("${{child}}")
  endforeach()
endfunction()
if(CTVIEW_USERS_INCLUDE)
  foreach(ctview_file IN LISTS CTVIEW_USERS_INCLUDE)
    include("${{ctview_file}}")
  endforeach()
endif()
if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  cmake_language(DEFER CALL ctview_list_public_folders "${{CMAKE_SOURCE_DIR}}")
endif()
"""


@dataclass
class Exports:
    """What a build offers to code outside it. All paths are real ones."""

    installed: set[str] = field(default_factory=set)  # files and folders
    public_folders: set[str] = field(default_factory=set)
    undeclared_libraries: set[str] = field(default_factory=set)  # with no public include folder
    doubt: str = ""  # why the lists may be incomplete


def exports_of(project: Project, runner: Runner) -> Exports:
    """Returns the build's exports, or a doubt if its tool does not tell them."""
    try:
        if project.tool == CMAKE:
            return _from_cmake(project, runner)
        if project.tool == MESON:
            return _from_meson(project)
    except (OSError, ValueError, KeyError) as error:
        return Exports(doubt=f"{project.tool}'s description of the build is unreadable ({error})")
    return Exports(doubt="a makefile does not say which headers are public")


def _from_meson(project: Project) -> Exports:
    info = Path(project.folder, "meson-info")
    exports = Exports(set(map(real_path, _json(info / "intro-installed.json"))))
    for target in _json(info / "intro-targets.json"):
        if target["type"].endswith("library"):
            exports.undeclared_libraries.update(map(os.path.basename, target["filename"]))
    # Meson's introspection shows neither of these calls, so any mention of them counts.
    scripts = map(Path, _json(info / "intro-buildsystem_files.json"))
    text = b"".join(path.read_bytes() for path in scripts if path.name == "meson.build")
    if b"add_install_script" in text:
        exports.doubt = _CUSTOM_INSTALL
    if b"declare_dependency" in text:
        for source in project.sources:
            for option in ("-I", "-isystem"):
                for folder in values_of(option, source.compile.options):
                    path = os.path.join(source.compile.folder, folder)
                    exports.public_folders.add(real_path(path))
    return exports


def _from_cmake(project: Project, runner: Runner) -> Exports:
    """Configures a copy of the build, as a build folder does not record what is PUBLIC."""
    if real_path(project.folder) == real_path(project.root):
        return Exports(doubt="a build inside the source folder cannot be configured in scratch")
    build = Path(runner.folder())
    words = _prepare_cmake(project, build)
    outcome = runner.run_words(words, str(build), None, str(build / "log"))
    if not outcome.ok:
        return Exports(doubt="CMake could not configure the project in a scratch folder")
    directories = list((build / ".cmake/api/v1/reply").glob("directory-*.json"))
    if not directories:
        return Exports(doubt="CMake before 3.21 does not list what it installs")
    exports = Exports()
    for directory in directories:
        for installer in _json(directory)["installers"]:
            if installer["type"] in ("code", "script"):
                exports.doubt = _CUSTOM_INSTALL
            elif installer["type"] in ("file", "directory", "fileSet"):
                for entry in installer["paths"]:
                    path = entry if isinstance(entry, str) else entry["from"]
                    exports.installed.add(real_path(os.path.join(project.root, path)))
    for library in (build / _FOLDERS).glob("*"):
        listed = ";".join(os.fsdecode(path.read_bytes()) for path in library.iterdir())
        folders = {real_path(folder) for folder in listed.split(";") if folder}
        exports.public_folders |= folders
        if not folders:
            exports.undeclared_libraries.add(library.name)
    return exports


def _prepare_cmake(project: Project, build: Path) -> list[str]:
    """Gives an empty folder the user's settings, and returns the command that configures it."""
    original = Path(project.folder)
    cache = os.fsdecode((original / "CMakeCache.txt").read_bytes())
    spellings = {project.folder, project.cache.get("CMAKE_CACHEFILE_DIR", project.folder)}
    for spelling in spellings:
        cache = re.sub(re.escape(spelling) + r"(?=[/;\n])", lambda _: str(build), cache)
    (build / "CMakeCache.txt").write_bytes(os.fsencode(cache))
    for compilers in original.glob("CMakeFiles/[0-9]*.*/"):  # saves detecting them again
        shutil.copytree(compilers, build / "CMakeFiles" / compilers.name)
    query = build / ".cmake/api/v1/query/codemodel-v2"
    query.parent.mkdir(parents=True)
    query.touch()
    hook = build / "ctview-hook.cmake"
    hook.write_text(_HOOK)
    words = [project.cache.get("CMAKE_COMMAND", "cmake"), "-S", project.root, "-B", str(build)]
    words.append(f"-DCMAKE_PROJECT_INCLUDE={hook}")
    words.append(f"-DCTVIEW_USERS_INCLUDE={project.cache.get('CMAKE_PROJECT_INCLUDE', '')}")
    words.append("-DFETCHCONTENT_FULLY_DISCONNECTED=ON")
    for fetched in original.glob("_deps/*-src"):
        name = fetched.name.removesuffix("-src").upper()
        words.append(f"-DFETCHCONTENT_SOURCE_DIR_{name}={fetched}")
    return words


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())
