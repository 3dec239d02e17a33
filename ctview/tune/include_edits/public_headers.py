"""Decides which headers are private, meaning that no code outside the build includes them.

The build tool is asked which files it installs, and which include folders its libraries export.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ctview.experiment.preprocess import real_path
from ctview.experiment.runner import Runner
from ctview.toolchain.command import values_of
from ctview.toolchain.languages import C_FAMILY, HEADERS, INCLUDED_PARTS, suffix_of
from ctview.tune.configuration import request_dependencies
from ctview.tune.include_edits.edited_tree import SourceTree
from ctview.tune.include_edits.possible_includes import PossibleIncludes
from ctview.tune.project import CMAKE, MESON, Project
from ctview.tune.trials import Trials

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


class PublicHeaders:
    """Classifies headers as public or private. A header is public unless shown to be private."""

    def __init__(self, trials: Trials, tree: SourceTree, includes: PossibleIncludes) -> None:
        self._trials, self._tree, self._includes = trials, tree, includes

    def why_public(self, header: str) -> str | None:
        """Returns why the header is or may be public, or None if it is known to be private."""
        if reason := self._why_exported(header):
            return f"It {reason}."
        if self._exports.doubt:
            return f"It may be public: {self._exports.doubt}."
        if header in self._included_by_public:
            return "A public header includes it, so code outside the build may depend on it."
        if not self._installed_headers:
            for source, files in self._tree.reads.items():
                if header in files and source.target in self._exports.undeclared_libraries:
                    return (
                        f"It may be public: the library {source.target} includes it, and the build "
                        "does not say which headers of that library are public."
                    )
        return None

    @cached_property
    def _exports(self) -> Exports:
        return exports_of(self._trials.project, self._trials.runner)

    @cached_property
    def _installed_headers(self) -> set[str]:
        files: set[str] = set()
        for path in self._exports.installed:
            files.add(path)
            for folder, _, names in os.walk(path):
                files.update(real_path(os.path.join(folder, name)) for name in names)
        return {file for file in files if suffix_of(file) in (*HEADERS, *INCLUDED_PARTS)}

    @cached_property
    def _installed_names(self) -> set[str]:
        return set(map(os.path.basename, self._installed_headers))

    @cached_property
    def _included_by_public(self) -> set[str]:
        public = set(self._installed_headers)
        for file in set(self._includes.project_files).union(*self._tree.reads.values()):
            is_header = suffix_of(file) not in C_FAMILY
            if is_header and file.startswith(self._tree.root) and self._why_exported(file):
                public.add(real_path(file))
        return self._includes.with_all_includes(public)

    def _why_exported(self, file: str) -> str | None:
        if "include" in Path(self._tree.name_of(file)).parent.parts:
            return "is in a folder named include"
        folders = set(map(str, Path(file).parents))
        if file in self._exports.installed or folders & self._exports.installed:
            return "is installed"
        if folders & self._exports.public_folders:
            return "is in a library's public include folder"
        if os.path.basename(file) in self._installed_names:
            return "has the name of an installed header, so the build may install a copy of it"
        return None


@dataclass
class Exports:
    """The installed files and public include folders of a build. All paths are canonical."""

    installed: set[str] = field(default_factory=set)  # files and folders
    public_folders: set[str] = field(default_factory=set)
    undeclared_libraries: set[str] = field(default_factory=set)  # with no public include folder
    doubt: str = ""  # why the lists may be incomplete


def exports_of(project: Project, runner: Runner) -> Exports:
    """Returns the files that the build installs and the public include folders of its libraries.

    If the build tool cannot provide complete lists, the `doubt` field gives the reason.
    """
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
    """Returns a CMake project's installed files and public include folders.

    A build folder does not record which include folders are PUBLIC, so this configures the project
    again in a scratch folder.
    """
    if real_path(project.folder) == real_path(project.root):
        return Exports(doubt="an in-source build cannot be configured in a scratch folder")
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
    """Copies the user's CMake cache into an empty build folder.

    Returns the cmake command that configures that folder.
    """
    original = Path(project.folder)
    cache = os.fsdecode((original / "CMakeCache.txt").read_bytes())
    spellings = {project.folder, project.cache.get("CMAKE_CACHEFILE_DIR", project.folder)}
    for spelling in spellings:
        cache = re.sub(re.escape(spelling) + r"(?=[/;\n])", lambda _: str(build), cache)
    (build / "CMakeCache.txt").write_bytes(os.fsencode(cache))
    for compilers in original.glob("CMakeFiles/[0-9]*.*/"):  # saves detecting them again
        shutil.copytree(compilers, build / "CMakeFiles" / compilers.name)
    request_dependencies(str(build))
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
