"""Writes a result into the output folder, over no file but those of an earlier run."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from ctview.model.errors import CtviewError
from ctview.model.saving import write_atomically
from ctview.tune.generated_text import MARK
from ctview.tune.project import CMAKE, MAKE, MESON, Project
from ctview.tune.search import Result
from ctview.tune.writers import cmake, make, meson
from ctview.tune.writers.handover import Handover, shown

PATCH = "includes.patch"
_WRITERS = {CMAKE: cmake.write, MAKE: make.write, MESON: meson.write}
_OUR_NAMES = re.compile(
    r"ctview\.cmake|includes\.patch|meson\.txt|nothing\.c(pp)?"
    r"|(ctview|compile)(-\d+)?\.(mk|sh)|(unity|pch)(-\d+)?_\d+\.(c|cpp|h)"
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


def check_untuned(project: Project) -> None:
    """Refuses a build that already uses a result, as trials would start from the wrong one."""
    if is_ours(Path(project.cache.get(cmake.HOOK) or os.devnull)):
        undo = f"cmake -U{cmake.HOOK} {shown(project.folder)}"
        raise CtviewError(f"this build is tuned already; to tune it anew, first run: {undo}")
    if any(is_ours(Path(each.compile.path)) for each in project.sources):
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
