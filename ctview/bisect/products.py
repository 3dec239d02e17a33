"""Removes what was built with bisect's flags, so that the next build makes it again."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from contextlib import suppress

from ctview.bisect.kept_compiles import PRODUCTS, content, note_product, write
from ctview.toolchain.languages import is_compiler_input

_UPDATED_ARCHIVES = "archives"


def note_archive(state: str, words: list[str]) -> None:
    """Lists the archive that `ar` writes with these arguments."""
    archive = next((word for word in words if word.endswith(".a")), None)
    if not archive:
        return
    if not os.path.exists(archive):
        note_product(state, archive)
    elif {"r", "q"} & set(words[0]):
        entry = os.fsencode(os.path.realpath(archive)) + b"\0"
        write(os.path.join(state, _UPDATED_ARCHIVES), entry, "ab")


def remove_products(state: str) -> list[str]:
    """Removes the listed objects, libraries and programs. Returns those that it cannot remove."""
    left = []
    for path in _take_list(state, PRODUCTS):
        for product in (path, *_libtool_object(path)):
            try:
                if os.path.isfile(product) and not is_compiler_input(product):  # `-o x.c`
                    os.unlink(product)
            except OSError:
                left.append(product)
    # An archive that was there before may have members that the build cannot make again.
    for path in _take_list(state, _UPDATED_ARCHIVES):
        with suppress(OSError):
            os.utime(path, (1, 1))
    return left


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


def _take_list(state: str, name: str) -> set[str]:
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
