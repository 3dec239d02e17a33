"""Configures and builds a CMake project in scratch, with the settings of the user's build."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from ctview.experiment.runner import Outcome
from ctview.model.errors import CtviewError
from ctview.toolchain.quoting import for_cmake
from ctview.tune.compile_times import CompileTimes
from ctview.tune.configuration import Configuration, read_configuration, request_dependencies
from ctview.tune.project import Project, from_database
from ctview.tune.trials import Trials
from ctview.tune.writers.cmake_rules import HOOK_FILE, RULES_FILE, rule_files

HOOK, SWITCH, OTHER_HOOKS = "CMAKE_PROJECT_INCLUDE", "CTVIEW_TUNED", "CTVIEW_ALSO_INCLUDE"
_SETTING = re.compile(r'^("[^"\n]*"|[^#/"\n][^:\n]*):(?!INTERNAL|STATIC)(\w+)=(.*)$', re.MULTILINE)
_NAMES_OUTPUT = re.compile(r"OUTPUT|BINARY_DIR|FETCHCONTENT_BASE_DIR")
_REFUSED_WRITE = re.compile(r"Permission\s+denied|for\s+writ")
# The switch is on only for the result under test, as the project may include an earlier one.
_WRAPPER = f"""set({SWITCH} ON)
include("${{CMAKE_CURRENT_LIST_DIR}}/{HOOK_FILE}")
unset({SWITCH})
"""
_CMAKE_ERROR = re.compile(r"CMake Error.*(?:\n+ .*){0,3}")


class ScratchFailed(CtviewError):
    """CMake, the build or the test failed in scratch."""

    def __init__(self, problem: str, log: str = "") -> None:
        super().__init__(problem)
        self.log = log


def users_hooks(project: Project) -> str:
    """Returns the user's own list of files in CMAKE_PROJECT_INCLUDE."""
    hooks = project.cache.get(HOOK, "").split(";")
    own = [path for path in hooks if path and os.path.basename(path) != HOOK_FILE]
    return ";".join(own) or project.cache.get(OTHER_HOOKS, "")


class ScratchBuild:
    """One build folder, which holds the plain build first and then each tuned one."""

    def __init__(self, trials: Trials) -> None:
        self._trials, self._project = trials, trials.project
        self._home = trials.runner.folder()
        self.folder = os.path.join(self._home, "build")
        self.compile_times = CompileTimes(self._home)
        self._cmake = self._project.cache.get("CMAKE_COMMAND", "cmake")

    def probe(self) -> Configuration:
        """Configures the plain build."""
        if self._project.cache.get("CMAKE_CONFIGURATION_TYPES"):
            raise ScratchFailed("it has several configurations; tune a build folder that has one")
        os.makedirs(self.folder, exist_ok=True)
        Path(self.folder, "CMakeCache.txt").write_bytes(os.fsencode(self._settings()))
        request_dependencies(self.folder)
        probe = files("ctview.tune").joinpath("probe.cmake").read_text("utf-8")
        rules = f'include("${{CMAKE_CURRENT_LIST_DIR}}/{RULES_FILE}")\n'
        self.configure({**rule_files(), HOOK_FILE: rules + probe})
        try:
            return read_configuration(self.folder)
        except FileNotFoundError as error:
            raise ScratchFailed("it needs CMake 3.19 or later") from error

    def configure(self, result: Mapping[str, str]) -> None:
        """Configures the build with the files of a result, given by name."""
        wrapper = _WRAPPER + self.compile_times.cmake_line
        if hooks := users_hooks(self._project):
            wrapper = (
                "".join(f"include({for_cmake(hook)})\n" for hook in hooks.split(";")) + wrapper
            )
        path = Path(self._home, "wrapper.cmake")
        for name, text in {**result, path.name: wrapper}.items():
            Path(self._home, name).write_bytes(os.fsencode(text))
        generator = self._project.cache.get("CMAKE_GENERATOR", "Unix Makefiles")
        words = [self._cmake, "-S", self._project.root, "-B", self.folder, "-G", generator]
        words += [f"-D{HOOK}={path}", f"-D{OTHER_HOOKS}=", f"-D{SWITCH}:BOOL=OFF"]
        words += ["-D_ctview_is_verifying=ON", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        outcome = self._run(words)
        if not outcome.ok:
            error = _CMAKE_ERROR.search(outcome.diagnostics)
            problem = " ".join(error[0].split())[:300] if error else outcome.problem
            if _REFUSED_WRITE.search(outcome.diagnostics):
                problem += " (ctview lets it write only in the build folder, not among the sources)"
            raise ScratchFailed(f"CMake fails in a scratch folder: {problem}")

    def project(self) -> Project:
        """Returns the compiles and links of the scratch build as it is configured now."""
        return from_database(Path(self.folder))

    def clean(self) -> None:
        self._run([self._cmake, "--build", self.folder, "--target", "clean"])

    def build(self, targets: Sequence[str]) -> Outcome:
        """Builds these targets, or with none the default ones."""
        words = [self._cmake, "--build", self.folder, "-j", str(self._trials.runner.jobs)]
        outcome = self._run([*words, "--target", *targets] if targets else words)
        if not outcome.ok:
            problem = outcome.problem.replace(os.path.join(self._project.root, ""), "")
            raise ScratchFailed(
                f"the build fails in a scratch folder: {problem}", outcome.diagnostics
            )
        return outcome

    def test(self, line: str) -> Outcome:
        return self._run(["/bin/sh", "-c", line], self.folder)

    def as_the_users(self, word: str) -> str:
        """Returns a word of a scratch command as it stands in the user's build."""
        return word.replace(self.folder, self._project.folder)

    def _run(self, words: Sequence[str], folder: str | None = None) -> Outcome:
        log = os.path.join(self._trials.runner.folder(), "log")  # its folder is TMPDIR
        outcome = self._trials.runner.run_words(words, folder or self._home, None, log)
        self._trials.count_as_verifying(outcome.cpu)
        return outcome

    def _settings(self) -> str:
        """Returns the user's cache entries, without what CMake has worked out for itself."""
        project, lines = self._project, []
        cache = os.fsdecode(Path(project.folder, "CMakeCache.txt").read_bytes())
        for name, kind, value in _SETTING.findall(cache):
            if _NAMES_OUTPUT.search(name):
                value = value.replace(project.folder, self.folder)
            if name.startswith("FETCHCONTENT_SOURCE_DIR_") and not value:  # do not download again
                base = project.cache.get("FETCHCONTENT_BASE_DIR", "")
                fetched = f"{base}/{name.removeprefix('FETCHCONTENT_SOURCE_DIR_').lower()}-src"
                value = fetched if os.path.isdir(fetched) else ""
            lines.append(f"{name}:{kind}={value}\n")
        return "".join(lines)
