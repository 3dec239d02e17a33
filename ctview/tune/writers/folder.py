"""Writes tune's result to the output folder, overwriting only files that tune wrote earlier."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctview.model.errors import CtviewError
from ctview.model.saving import write_atomically
from ctview.toolchain.command import values_of
from ctview.tune import recheck
from ctview.tune.generated_text import MARK, can_be_included
from ctview.tune.project import CMAKE, MAKE, MESON, Project
from ctview.tune.scratch_build import HOOK, SWITCH
from ctview.tune.search import Result
from ctview.tune.writers import cmake, make, meson
from ctview.tune.writers.cmake_rules import HOOK_FILE
from ctview.tune.writers.handover import Handover, shell_path

PATCH, REPORT, EXCLUDED = "includes.patch", "report.json", "excluded.txt"
_WRITERS = {MAKE: make.write, MESON: meson.write}
_MISREAD = {CMAKE: r"[;\\\n]", MAKE: r"[;=:|\t\n]", MESON: r"[|\\\n]"}
_OUR_NAMES = re.compile(
    r"(ctview|rules)\.cmake|check-includes\.sh|includes\.patch|meson\.txt|ctview(-\d+)?\.mk"
    r"|(unity|pch)_\d+\.(c|cpp|h|inc)|(report|verified)\.json|excluded\.txt"
)


def check_folder(folder: Path) -> None:
    """Raises CtviewError if tune cannot safely write its result to the output folder.

    The folder must be writable. It must not hold a user's file with a name that tune also uses,
    because tune could overwrite that file.
    """
    if folder.exists() and not folder.is_dir():
        raise CtviewError(f"-o {folder} is not a folder")
    nearest = next(p for p in (folder.absolute(), *folder.absolute().parents) if p.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise CtviewError(f"cannot write in {nearest}")
    for path in folder.glob("*"):
        if _OUR_NAMES.fullmatch(path.name) and not is_ours(path):
            raise CtviewError(
                f"{path} is not ctview's, but tune may write a file of that name; choose another "
                "-o folder"
            )


def check_path_characters(project: Project, folder: Path) -> None:
    """Raises CtviewError if the output folder's path has a character special to the build tool."""
    paths = [os.path.abspath(folder)]
    if project.tool != CMAKE:  # its files and the sources name each other by relative paths
        homes = {project.root, *(source.compile.folder for source in project.sources)}
        there, homes = os.path.realpath(folder), set(map(os.path.realpath, homes))
        paths = [os.path.relpath(there, home) for home in homes]
        if not all(can_be_included(os.path.relpath(home, there)) for home in homes):
            raise CtviewError(
                "the project's path has a character that an #include line cannot contain; "
                "choose an -o inside the project"
            )
        paths += [os.path.relpath(home, there) for home in homes]
    if match := re.search(_MISREAD[project.tool], "".join(paths)):
        raise CtviewError(
            f"{project.tool} would misread the {match[0]!r} in the path between the project and "
            f"{folder}; choose another -o"
        )


def check_untuned(project: Project) -> None:
    """Raises CtviewError if the build is already tuned, since the baseline would then be wrong."""
    hook, undo = Path(project.cache.get(HOOK) or os.devnull), None
    if project.cache.get(SWITCH, "OFF").upper() not in ("OFF", "0", "FALSE", "NO", "N", ""):
        undo = f"-D{SWITCH}=OFF"
    elif SWITCH not in project.cache and hook.name == HOOK_FILE:
        undo = f"-U{HOOK}"
    if undo:
        command = f"cmake {undo} {shell_path(project.folder)}"
        raise CtviewError(f"this build is tuned already; to tune it again, first run: {command}")
    files = {Path(source.compile.path) for source in project.sources}
    if project.tool == MAKE:
        for source in project.sources:
            for option in ("-include", "-include-pch"):
                for name in values_of(option, source.compile.options):
                    files.add(Path(source.compile.folder, name.removesuffix(".gch")))
    if any(map(is_ours, files)):
        raise CtviewError("this build is tuned already; to tune it again, first undo the tuning")


def is_ours(path: Path) -> bool:
    """Returns whether `ctview tune` wrote the file, judging by the marker at its start."""
    with suppress(OSError), path.open("rb") as file:
        return MARK.encode() in file.read(64)
    return False


def excluded_patterns(folder: Path, given: Sequence[str]) -> list[str]:
    """Returns the `--exclude` patterns that earlier runs saved, followed by the given ones."""
    earlier = []
    with suppress(FileNotFoundError, NotADirectoryError):
        earlier = os.fsdecode((folder / EXCLUDED).read_bytes()).splitlines()
    kept = [line for line in earlier if line and not line.startswith("#")]
    return list(dict.fromkeys([*kept, *given]))


def output_of(result: Result, folder: Path, excluded: Sequence[str]) -> Handover:
    """Returns the files to write for a tune result, with the instructions for using them."""
    project, plan, proposal = result.project, result.plan, result.proposal
    place, handover = os.path.abspath(folder), Handover()
    if project.tool == MAKE:
        plan = replace(proposal, pch=plan.pch, edits=None)
    if result.configuration and not plan.is_empty:
        handover = cmake.write(project, plan, result.configuration, place, result.cores)
        stored = recheck.with_result(project, plan, result.configuration, folder)
        handover.files[recheck.FILE] = stored
    elif not plan.is_empty:
        handover = _WRITERS[project.tool](project, plan, place, result.cores)
    if proposal.edits:
        handover.files[PATCH] = f"{MARK}.\n\n{os.fsdecode(proposal.edits.patch())}"
    if excluded:
        heading = f"# {MARK}. Later runs leave these sources and targets alone."
        handover.files[EXCLUDED] = "\n".join([heading, *excluded, ""])
    return handover


def write_result(handover: Handover, report: Mapping[str, Any], folder: Path) -> None:
    """Writes the result's files and report.json to the output folder.

    No file is removed. If this run has nothing to apply, an earlier report.json is kept.
    """
    files = dict(handover.files)
    if handover.commands or handover.lines or not (folder / REPORT).exists():
        files[REPORT] = json.dumps({"written_by": MARK, **report}, indent=1) + "\n"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        check_folder(folder)
        for name, text in files.items():
            write_atomically(folder / name, [os.fsencode(text)])
    except OSError as error:
        raise CtviewError(f"cannot write {folder}: {error.strerror}") from error
