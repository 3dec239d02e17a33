"""Removes the files built with ctview's extra flags, so that the next build recreates them."""

from __future__ import annotations

import filecmp
import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

from ctview.build_hook.kept_compiles import (
    ADDED_FLAGS,
    PRODUCTS,
    TARGETS,
    content,
    digest,
    note_product,
    write,
)
from ctview.toolchain.languages import OBJECTS, is_compiler_input, suffix_of

_UPDATED_ARCHIVES = "archives"
_COMPILER_OUTPUTS = (".s", ".asm", ".ll", ".bc")  # which a compiler also takes as inputs
LONG_AGO = (1, 1)


def note_archive(state: str, words: list[str]) -> None:
    """Prepares to undo a run of `ar` with the arguments `words`.

    A new archive is recorded for removal. An existing archive is backed up.
    """
    archive = _archive_in(words)
    if not archive:
        return
    if not os.path.exists(archive):
        note_product(state, archive)
        return
    archive = os.path.realpath(archive)
    saved = _saved_copy_of(archive, state)
    if os.path.exists(saved) or not os.path.isfile(archive):
        return
    write(os.path.join(state, _UPDATED_ARCHIVES), os.fsencode(archive) + b"\0", "ab")
    copy = shutil.copyfile(archive, f"{saved}.{os.getpid()}")
    # With parallel jobs, only the first copy is of the unchanged archive.
    with suppress(FileExistsError):
        os.link(copy, saved)
    os.unlink(copy)


def remove_products(state: str) -> list[str]:
    """Removes the last build's outputs, and restores the static libraries that the build updated.

    Returns the files that could not be removed or restored. Those files still contain code built
    with ctview's extra flags.
    """
    left = _restore_archives(state)
    for path in take_list(state, PRODUCTS):
        for product in (path, *_libtool_object(path)):
            if is_compiler_input(product) and suffix_of(product) not in _COMPILER_OUTPUTS:
                continue  # a mistaken `-o x.c`
            try:
                if os.path.isfile(product):
                    os.unlink(product)
            except OSError:
                left.append(product)
    return left + _outdate_make_targets(state)


def mark_as_changed(sources: Iterable[str]) -> None:
    """Updates the timestamps of source files, so that the build tool recompiles them.

    Use this when ctview cannot find the object files to delete. `sources` must be in compile order.
    Earlier sources get newer timestamps. A code generator's sources then end up newer than the
    generated files, so the build runs the generator again.
    """
    for source in reversed(dict.fromkeys(sources)):
        now = time.time_ns()
        with suppress(OSError):
            os.utime(source)  # only the owner may go on to set an exact time
            os.utime(source, ns=(now, now))


def _archive_in(words: list[str]) -> str | None:
    for word in words:
        if word.endswith(".a"):
            return word
    for word, following in pairwise(words[1:]):
        if suffix_of(word) in OBJECTS:
            continue
        if suffix_of(following) in OBJECTS or following.startswith("@"):
            return word
    return None


def _saved_copy_of(archive: str, state: str) -> str:
    return os.path.join(state, f"{digest(os.fsencode(archive))}.a")


def _restore_archives(state: str) -> list[str]:
    """Restores each archive that `ar` updated from its backup, and returns any that fail.

    Deleting an archive would not be safe, because it may have members that the build cannot
    recreate.
    """
    left = []
    for archive in take_list(state, _UPDATED_ARCHIVES):
        saved = _saved_copy_of(archive, state)
        if not os.path.exists(saved):
            continue
        try:
            filecmp.clear_cache()
            if os.path.exists(archive) and not filecmp.cmp(saved, archive, shallow=False):
                shutil.copyfile(saved, archive)
                os.utime(archive, LONG_AGO)
        except OSError:
            left.append(archive)
        os.unlink(saved)
    return left


def _outdate_make_targets(state: str) -> list[str]:
    """Forces make to rerun the recipes that compiled or linked during the last build.

    The targets of those recipes may be stamp files or copies of object files. An empty target file
    is removed. A non-empty one is kept but gets an old timestamp, because the next build may need
    it in order to start (a generated makefile, for example). Returns the targets that could not be
    changed.
    """
    left = []
    for target in take_list(state, TARGETS):
        try:
            status = os.stat(target)
            build_start = os.stat(os.path.join(state, ADDED_FLAGS)).st_mtime_ns
        except OSError:
            continue
        if not os.path.isfile(target) or status.st_mtime_ns < build_start:
            continue  # a phony target has the name of a file that the recipe did not write
        try:
            if status.st_size:
                os.utime(target, LONG_AGO)
            else:
                os.unlink(target)
        except OSError:
            left.append(target)
    return left


def take_list(state: str, name: str) -> set[str]:
    """Returns the NUL-separated paths in the file `state`/`name`, and deletes that file."""
    path = os.path.join(state, name)
    if not os.path.exists(path):
        return set()
    entries = content(path).split(b"\0")[:-1]
    os.unlink(path)
    return set(map(os.fsdecode, entries))


def _libtool_object(path: str) -> list[str]:
    """Returns a list with libtool's .lo file for the object file `path`, or [] if there is none."""
    folder, name = os.path.split(path)
    target = os.path.join(folder.removesuffix("/.libs"), name.removesuffix(".o") + ".lo")
    with suppress(OSError):
        if b"a libtool object file" in content(target)[:300]:
            return [target]
    return []
