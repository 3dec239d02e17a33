"""Configures, builds and times a CMake project in a scratch folder, with the user's settings."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from ctview.experiment.runner import Outcome
from ctview.model.errors import CtviewError
from ctview.toolchain.quoting import for_cmake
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
_LAUNCHER = """"$@"
status=$?
{ times; printf '%s\\n' "$*"; } >> "${0%/*}/times/$$"
exit $status
"""
# The second line of `times` has the user and system time of the shell's children.
_RECORD = re.compile(rb"^(\d+)m([\d.]+)s (\d+)m([\d.]+)s\n(?!\d+m)(.*)$", re.MULTILINE)
_OUTPUT = re.compile(rb" -o (.+?) -c ")
_PLAIN_PATH = re.compile(r"[\w./+-]+")
_LEAST_SHARED = 0.2  # of the baseline build's CPU time


class ScratchFailed(CtviewError):
    """Configuring or building the project failed in the scratch folder."""

    def __init__(self, problem: str, log: str = "") -> None:
        super().__init__(problem)
        self.log = log


def users_hooks(project: Project) -> str:
    """Returns the files that the user has set in CMAKE_PROJECT_INCLUDE, joined by `;`.

    ctview's own file is left out.
    """
    hooks = project.cache.get(HOOK, "").split(";")
    own = [path for path in hooks if path and os.path.basename(path) != HOOK_FILE]
    return ";".join(own) or project.cache.get(OTHER_HOOKS, "")


class ScratchBuild:
    """A temporary CMake build folder, used first for the untuned build and then for tuned ones."""

    def __init__(self, trials: Trials) -> None:
        self._trials, self._project = trials, trials.project
        self._home = trials.runner.folder()
        self.folder = os.path.join(self._home, "build")
        self.compile_times = CompileTimes(self._home)
        self._cmake = self._project.cache.get("CMAKE_COMMAND", "cmake")

    def probe(self) -> Configuration:
        """Configures the untuned project, and returns its toolchain, options and targets."""
        if self._project.cache.get("CMAKE_CONFIGURATION_TYPES"):
            raise ScratchFailed("tune needs a single-configuration generator, such as Ninja")
        os.makedirs(self.folder, exist_ok=True)
        Path(self.folder, "CMakeCache.txt").write_bytes(os.fsencode(self._settings()))
        request_dependencies(self.folder)
        probe = files("ctview.tune").joinpath("probe.cmake").read_text("utf-8")
        rules = f'include("${{CMAKE_CURRENT_LIST_DIR}}/{RULES_FILE}")\n'
        self.configure({**rule_files(), HOOK_FILE: rules + probe})
        try:
            return read_configuration(self.folder)
        except FileNotFoundError as error:
            raise ScratchFailed("tune needs CMake 3.19 or later") from error

    def configure(self, result: Mapping[str, str]) -> None:
        """Runs CMake in the scratch folder with ctview.cmake and its helper files.

        `result` maps each file name to its text. Raises ScratchFailed if CMake fails.
        """
        hooks = filter(None, users_hooks(self._project).split(";"))
        wrapper = "".join(f"include({for_cmake(hook)})\n" for hook in hooks)
        wrapper += _WRAPPER + self.compile_times.cmake_line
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
                problem += " (ctview blocks writes to the source tree)"
            raise ScratchFailed(f"CMake fails in a scratch folder: {problem}")

    def project(self) -> Project:
        """Returns the compiles and links of the scratch build as it is configured now."""
        return from_database(Path(self.folder))

    def clean(self) -> None:
        self._run([self._cmake, "--build", self.folder, "--target", "clean"])

    def build(self, targets: Sequence[str]) -> Outcome:
        """Builds the given targets, or the default ones if none is given.

        Raises ScratchFailed if the build fails.
        """
        words = [self._cmake, "--build", self.folder, "-j", str(self._trials.runner.jobs)]
        outcome = self._run([*words, "--target", *targets] if targets else words)
        if not outcome.ok:
            problem = outcome.problem.replace(os.path.join(self._project.root, ""), "")
            message = f"the build fails in a scratch folder: {problem}"
            raise ScratchFailed(message, outcome.diagnostics)
        return outcome

    def test(self, line: str) -> Outcome:
        return self._run(["/bin/sh", "-c", line], self.folder)

    def with_user_paths(self, word: str) -> str:
        """Returns an argument with the scratch folder replaced by the user's build folder."""
        return word.replace(self.folder, self._project.folder)

    def _run(self, words: Sequence[str], folder: str | None = None) -> Outcome:
        log = os.path.join(self._trials.runner.folder(), "log")  # its folder is TMPDIR
        outcome = self._trials.runner.run_words(words, folder or self._home, None, log)
        self._trials.count_as_verifying(outcome.cpu)
        return outcome

    def _settings(self) -> str:
        """Returns the text of a CMakeCache.txt that gives the scratch build the user's settings.

        INTERNAL and STATIC entries are left out. Output folders are redirected to the scratch
        folder.
        """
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


class CompileTimes:
    """Records the CPU time of each compile in a CMake build, through a launcher script."""

    def __init__(self, folder: str) -> None:
        self._launcher, self._records = Path(folder, "timed.sh"), Path(folder, "times")
        self._launcher.write_text(_LAUNCHER)
        self._records.mkdir()

    @property
    def cmake_line(self) -> str:
        """The CMake command that wraps each compile in the timing script.

        It is "" if the script's path would need quoting. If the project sets a compile launcher of
        its own, that one takes precedence.
        """
        if not _PLAIN_PATH.fullmatch(str(self._launcher)):
            return ""
        return f'set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE "/bin/sh {self._launcher}")\n'

    def take(self) -> dict[bytes, float]:
        """Returns the CPU seconds of the compiles since the last call, keyed by command line."""
        times = {}
        for path in self._records.iterdir():
            for *figures, command in _RECORD.findall(path.read_bytes()):
                user_minutes, user, system_minutes, system = map(float, figures)
                times[command] = 60 * (user_minutes + system_minutes) + user + system
            os.unlink(path)
        return times


def times_by_output(times: Mapping[bytes, float]) -> dict[str, float]:
    """Returns the CPU seconds of compile commands, keyed by the object file that each writes."""
    by_output = {}
    for command, seconds in times.items():
        if named := _OUTPUT.search(command):
            by_output[os.fsdecode(named[1])] = seconds
    return by_output


def shared_times(
    plain: Mapping[bytes, float], tuned: Mapping[bytes, float], build_cpu: float
) -> tuple[float, float] | None:
    """Adds up the CPU seconds of the compile commands that tuning did not change.

    Returns (total in the untuned build, total in the tuned build). Their ratio shows how the
    machine's speed changed between the builds. `plain` and `tuned` map command lines to CPU
    seconds. Returns None if these compiles are too small a part of `build_cpu` to give a reliable
    ratio.
    """
    shared = plain.keys() & tuned.keys()
    before, after = (sum(times[command] for command in shared) for times in (plain, tuned))
    return (before, after) if after and before >= max(1.0, _LEAST_SHARED * build_cpu) else None
