"""Removes what was built with added flags, so that the next build makes it again."""

from __future__ import annotations

import filecmp
import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

from ctview.build_hook.kept_compiles import (
    PRODUCTS,
    TARGETS,
    WANTED,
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
    """Lists the archive that `ar` gets with these arguments, and saves a copy if it exists."""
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
    with suppress(FileExistsError):  # of parallel jobs, only the first has the unchanged archive
        os.link(copy, saved)
    os.unlink(copy)


def remove_products(state: str) -> list[str]:
    """Undoes what the last build made. Returns the files that still have the added flags."""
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


def ninja_outputs(folder: str) -> set[str] | None:
    """Returns the paths that Ninja has built in the folder, or None if it has not run there."""
    try:
        lines = content(os.path.join(folder, ".ninja_log")).splitlines()
    except OSError:
        return None
    outputs = set()
    for line in lines:
        fields = os.fsdecode(line).split("\t")
        if len(fields) > 3:
            outputs.add(os.path.normpath(os.path.join(folder, fields[3])))
    return outputs


def mark_as_changed(sources: Iterable[str]) -> None:
    """Touches sources whose objects cannot be found, so that the build tool compiles them again.

    They come in the order of their compiles. The first becomes the newest, so that a generated
    source stays older than the sources of its generator.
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
    """Restores the archives that existed before, and returns those that it cannot restore.

    They are not removed, because they may have members that the build cannot make again.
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
    """Makes make run each recipe again that compiled or linked. Returns the targets that resist.

    Such a target may be a stamp file, or a copy of an object. Only an empty one is removed,
    because another may be a file that the build needs in order to start, such as a makefile.
    """
    left = []
    for target in take_list(state, TARGETS):
        try:
            status = os.stat(target)
            build_start = os.stat(os.path.join(state, WANTED)).st_mtime_ns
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
    """Returns the paths in one of the state folder's lists, and empties it."""
    path = os.path.join(state, name)
    if not os.path.exists(path):
        return set()
    entries = content(path).split(b"\0")[:-1]
    os.unlink(path)
    return set(map(os.fsdecode, entries))


def _libtool_object(path: str) -> list[str]:
    """Returns the .lo file, if there is one, that is make's target in place of this object."""
    folder, name = os.path.split(path)
    target = os.path.join(folder.removesuffix("/.libs"), name.removesuffix(".o") + ".lo")
    with suppress(OSError):
        if b"a libtool object file" in content(target)[:300]:
            return [target]
    return []
