"""Writes a result into the output folder, over no file but those of an earlier run."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from ctview.model.errors import CtviewError
from ctview.model.saving import write_atomically
from ctview.toolchain.command import values_of
from ctview.tune.generated_text import MARK, can_be_included
from ctview.tune.project import CMAKE, MAKE, MESON, Project
from ctview.tune.search import Result
from ctview.tune.writers import cmake, make, meson
from ctview.tune.writers.handover import Handover, shown

PATCH = "includes.patch"
_WRITERS = {CMAKE: cmake.write, MAKE: make.write, MESON: meson.write}
_MISREAD = {CMAKE: r"[;\\\n]", MAKE: r"[;=:|\t\n]", MESON: r"[|\\\n]"}
_OUR_NAMES = re.compile(
    r"ctview\.cmake|includes\.patch|meson\.txt|nothing\.c(pp)?"
    r"|(ctview|compile)(-\d+)?\.(mk|sh)|(unity|pch)(-\d+)?_\d+\.(c|cpp|h|inc)"
)


def check_folder(folder: Path) -> None:
    """Fails before the trials if the result could not be written there."""
    if folder.exists() and not folder.is_dir():
        raise CtviewError(f"-o {folder} is not a folder")
    nearest = next(
        each for each in (folder.absolute(), *folder.absolute().parents) if each.exists()
    )
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise CtviewError(f"cannot write in {nearest}")
    for path in _in_the_way(folder):
        if not is_ours(path):
            raise CtviewError(f"{path} is not ctview's, and would be lost; choose another -o")


def check_nameable(project: Project, folder: Path) -> None:
    """Refuses a folder whose path the build tool would misread."""
    paths = [os.path.abspath(folder)]
    if project.tool != CMAKE:  # its files and the sources name each other by relative paths
        homes = {project.root, *(each.compile.folder for each in project.sources)}
        there, homes = os.path.realpath(folder), set(map(os.path.realpath, homes))
        paths = [os.path.relpath(there, each) for each in homes]
        if not all(can_be_included(os.path.relpath(each, there)) for each in homes):
            raise CtviewError("an #include cannot spell the project's path; choose an -o inside it")
        paths += [os.path.relpath(each, there) for each in homes]
    if found := re.search(_MISREAD[project.tool], "".join(paths)):
        raise CtviewError(
            f"{project.tool} would misread the {found[0]!r} in the path between the project and "
            f"{folder}; choose another -o"
        )


def check_untuned(project: Project) -> None:
    """Refuses a build that already uses a result, as trials would start from the wrong one."""
    hook = Path(project.cache.get(cmake.HOOK) or os.devnull)
    if is_ours(hook) or (hook.name == cmake.FILE and not hook.exists()):
        undo = f"cmake -U{cmake.HOOK} {shown(project.folder)}"
        raise CtviewError(f"this build is tuned already; to tune it anew, first run: {undo}")
    files = {Path(each.compile.path) for each in project.sources}
    if project.tool == MAKE:
        files |= {
            Path(each.compile.folder, name.removesuffix(".gch"))
            for each in project.sources
            for option in ("-include", "-include-pch")
            for name in values_of(option, each.compile.options)
        }
    if any(map(is_ours, files)):
        raise CtviewError("this build is tuned already; to tune it anew, first undo that")


def is_ours(path: Path) -> bool:
    """Says whether tune wrote the file."""
    with suppress(OSError), path.open("rb") as file:
        return MARK.encode() in file.read(64)
    return False


def write_result(result: Result, folder: Path) -> Handover:
    """Writes the files, and returns how to use them."""
    project, plan = result.project, result.plan
    handover = _WRITERS[project.tool](project, plan, os.path.abspath(folder), result.cores)
    if not (plan.groups or plan.pch or plan.options or plan.link_options):
        handover.commands, handover.notes = [], []
    if plan.edits:
        handover.files[PATCH] = f"{MARK}.\n\n{os.fsdecode(plan.edits.patch())}"
        patch = shown(os.path.abspath(folder / PATCH))
        handover.commands.insert(0, f"patch -p1 -d {shown(project.root)} < {patch}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        check_folder(folder)
        earlier = _in_the_way(folder)
        for name, text in handover.files.items():
            write_atomically(folder / name, [os.fsencode(text)])
        for path in earlier:
            if path.name not in handover.files:
                path.unlink()
    except OSError as error:
        raise CtviewError(f"cannot write {folder}: {error.strerror}") from error
    return handover


def _in_the_way(folder: Path) -> list[Path]:
    return [each for each in folder.glob("*") if _OUR_NAMES.fullmatch(each.name)]
