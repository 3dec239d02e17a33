"""Builds the shell commands that ctview suggests to the user as the next step of a finding.

If ctview does not know part of a command, it writes a placeholder such as BUILD_COMMAND.
"""

import os
import re
import shlex
from contextlib import suppress
from glob import escape, iglob
from itertools import islice
from pathlib import Path

from ctview.analysis.findings.compile_costs import is_fortran_unit
from ctview.model.display import printable
from ctview.model.facts import COMMAND, COMPILER, NINJA_LOG, TRACE
from ctview.model.profile import Profile, Unit
from ctview.source.lookup.finder import SourceFinder
from ctview.toolchain.shell import WORD, without_prompt

TUNE_RUN = "ctview tune --run COMMAND"
TUNE_RUN_AND_BUILD = f"{TUNE_RUN} --build BUILD_COMMAND"
TRY_FLAGS = f"To measure what other compiler flags would gain, run `{TUNE_RUN_AND_BUILD}`."

_REPORT_FLAG = re.compile(r" -ftime-report(?:-details)?(?= |$)")
_REDIRECTION = re.compile(r"[12&]?>|(?<!\|)\|(?!\|)")
_NEEDS_SHELL = re.compile(r"&&|\|\||[;`]|^\w++=")
_DATABASE = "compile_commands.json"
_SOURCE_IN_DATABASE = re.compile(r'"file": *"([^"]*)"')
_MOST_INPUTS, _MOST_DATABASES, _DATABASE_HEAD = 4, 8, 1 << 18


def path_word(path: str) -> str:
    """Returns a path quoted for the shell, and relative to the current directory if inside it.

    Returns "" if the path is empty or has unprintable characters.
    """
    if not path or printable(path) != path:
        return ""
    with suppress(ValueError, OSError):
        path = str(Path(path).relative_to(Path.cwd()))
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def input_words(profile: Profile, finder: SourceFinder | None = None) -> str:
    """Returns the shell-quoted arguments that make ctview open a profile's input files again.

    Returns "" if the input cannot be reopened, such as a pipe or a live process. Also returns "" if
    there are more than four input files.
    """
    paths = [path for path in profile.inputs if path.endswith(".ctv")] or profile.inputs
    if profile.scope or not 0 < len(paths) <= _MOST_INPUTS:
        return ""
    words = [path_word(path) if os.path.isfile(path) else "" for path in paths]
    if finder and finder.binary:
        words += ["--binary", path_word(str(finder.binary))]
    return " ".join(words) if all(words) else ""


def metric_option(profile: Profile, metric: str | None) -> str:
    """Returns ` --metric NAME` for a command line, or "" for the profile's default metric."""
    return f" --metric {shlex.quote(metric)}" if metric and metric != profile.metric else ""


def why(profile: Profile, header: str) -> str:
    """Returns the `ctview why` command for a header. It shows which files include the header."""
    return f"ctview why {path_word(header) or 'HEADER'} {input_words(profile)}".rstrip()


def tune(profile: Profile, remedy: str) -> str:
    """Returns a `ctview tune` command that measures one way to speed up the profiled build.

    `remedy` is the value for `--only`, such as `unity` or `precompiled-header`.
    """
    if folder := path_word(_database_folder(profile)):
        return f"ctview tune {folder} --only {remedy}"
    return _on_clean_build(profile, f"ctview tune --only {remedy}")


def record_build(profile: Profile) -> str:
    """Returns the `ctview record` command that profiles the same build again, from scratch."""
    return _on_clean_build(profile, "ctview record")


def _on_clean_build(profile: Profile, command: str) -> str:
    """Returns a shell line that runs a ctview command on the profiled build: `COMMAND -- BUILD`.

    For a ninja build, the line cleans first, because an up-to-date build would do nothing. For
    other builds, ctview does not know the build command, so BUILD is the placeholder BUILD_COMMAND.
    """
    if ninja := _ninja_command(profile):
        return f"{ninja} -t clean && {command} -- {ninja}"
    return f"{command} -- BUILD_COMMAND"


def in_parallel(profile: Profile) -> str:
    """Returns the make or ninja command that runs the profiled build with one job per core."""
    return f'{_ninja_command(profile) or "make"} -j"$(nproc)"'


def _ninja_command(profile: Profile) -> str | None:
    log = next((unit.facts[NINJA_LOG] for unit in profile.units if NINJA_LOG in unit.facts), None)
    if log is None:
        return None
    folder = os.path.dirname(log) or "."
    is_there = os.path.isfile(os.path.join(folder, "build.ninja"))
    return f"ninja -C {(is_there and path_word(folder)) or 'BUILD_DIR'}"


def _database_folder(profile: Profile) -> str:
    """Returns the directory that holds the profiled build's compile_commands.json.

    Returns "" if no such file is found, or if several files could be the right one.
    """
    paths = (unit.facts.get(NINJA_LOG) or unit.facts.get(TRACE) for unit in profile.units)
    if path := next(filter(None, paths), None):
        folder = os.path.dirname(path).partition("CMakeFiles")[0]
        for candidate in (Path(folder), *Path(folder).parents):
            if os.path.isfile(candidate / _DATABASE):
                return str(candidate)
            if os.path.isfile(candidate / "build.ninja"):
                break
    elif profile.inputs:  # a recording is usually saved in the build folder, or just above it
        near = escape(os.path.dirname(profile.inputs[0]) or ".")
        databases = [*iglob(f"{near}/{_DATABASE}"), *iglob(f"{near}/*/{_DATABASE}")]
        real = {os.path.realpath(path) for path in islice(databases, _MOST_DATABASES)}
        matching = [path for path in real if _database_matches(path, profile)]
        if len(matching) == 1:
            return os.path.dirname(matching[0])
    return ""


def _database_matches(database: str, profile: Profile) -> bool:
    """Returns whether a compile_commands.json file seems to belong to the profiled build.

    Only the start of the file is read. That part must name one of the build's sources. The file and
    the build must also agree on whether the compiler is Clang.
    """
    if not os.path.isfile(database):
        return False
    try:
        with open(database, errors="replace") as file:
            head = file.read(_DATABASE_HEAD)
    except OSError:
        return False
    sources = {profile.entries.file[unit.row] for unit in profile.units if unit.row is not None}
    is_clang = any(unit.facts.get(COMPILER) == "clang" for unit in profile.units)
    has_clang = bool(re.search(r'"(?:command|arguments)":[\s\[]*"[^" ]*clang[^" /]*[" ]', head))
    return is_clang == has_clang and not sources.isdisjoint(_SOURCE_IN_DATABASE.findall(head))


def record_command(unit: Unit) -> str:
    """Returns the `ctview record` command that repeats the compile of one translation unit."""
    line = unit.facts.get(COMMAND, "").strip()
    if not line:
        source = unit.name if unit.name and not unit.name.endswith(".o") else "FILE"
        driver = "gfortran" if is_fortran_unit(unit) else "gcc" if source[-2:] == ".c" else "g++"
        return f"ctview record -- {driver} FLAGS -c {shlex.quote(source)}"
    # The line was written for a shell, so its words keep their own quoting.
    line = _REPORT_FLAG.sub("", without_prompt(line))
    ends = (word.start() for word in WORD.finditer(line) if _REDIRECTION.match(line, word.start()))
    line = line[: next(ends, None)].strip()
    command = f"sh -c {shlex.quote(line)}" if _NEEDS_SHELL.search(line) else line
    return f"ctview record -- {command}"
