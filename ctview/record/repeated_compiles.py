"""Finds the compiles of a recorded build that repeat another compile of the same source."""

from __future__ import annotations

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress

from ctview.experiment.redirect import writes_a_file
from ctview.live.build.jobs import RecordedJob
from ctview.model.facts import Repeat
from ctview.toolchain.command import Argument
from ctview.toolchain.compile import Compile

_LINE_MARKER = re.compile(rb'(?m)^# \d+ ".*\n')
_MACRO_OPTIONS = ("-D", "-U")
# The whole effect of these is in the preprocessed text.
_PREPROCESSOR_OPTIONS = (*_MACRO_OPTIONS, "-I", "-isystem", "-iquote", "-idirafter")
_SHARED_LIBRARY_OPTION = re.compile(r"-f(pic|PIC|pie|PIE|visibility[=-].*)")
_SHARED_LIBRARY_MACRO = re.compile(r"(?i)PIC|(\w*_)?(EXPORTS?|SHARED|STATIC|DLL)(_\w*)?")

Compiles = dict[RecordedJob, Compile]


def repeated_sources(jobs: Iterable[RecordedJob]) -> list[Compiles]:
    """Groups the compile jobs by source file, and returns the groups that have several jobs.

    Failed jobs are left out.
    """
    by_source: defaultdict[str, Compiles] = defaultdict(dict)
    for job in jobs:
        if job.compile and not job.has_ended_badly:
            by_source[os.path.realpath(job.compile.path)][job] = job.compile
    return [compiles for compiles in by_source.values() if len(compiles) > 1]


def text_digest(text: bytes) -> bytes:
    """Returns a digest of preprocessed text without its line markers.

    Never save the digest, as the text may contain secrets.
    """
    return hashlib.sha256(_LINE_MARKER.sub(b"", text)).digest()


def repeats(jobs: Iterable[RecordedJob], texts: Mapping[int, bytes]) -> dict[int, Repeat]:
    """Finds the compiles in a build that duplicate another compile of the same source file.

    Returns {the duplicate's index in `Profile.units`: kind of duplication}. `texts` maps such
    indices to hashes of the preprocessed sources. In each group of equal compiles, all but the
    slowest count as duplicates. That avoids overstating the time that removing them would save.
    """
    redundant = {}
    for compiles in repeated_sources(jobs):
        equal: defaultdict[Hashable, list[RecordedJob]] = defaultdict(list)
        for job, compile_ in compiles.items():
            if content := texts.get(job.unit) or _object_digest(compile_, compiles.values()):
                options = _options(compile_.without(_is_for_the_preprocessor))
                equal[content, options].append(job)
        kept = {}
        for group in equal.values():
            slowest, *others = sorted(group, key=lambda job: -job.used.cpu)
            kept[slowest] = compiles[slowest]
            for job in others:
                is_same = _options(compiles[job]) == _options(compiles[slowest])
                redundant[job.unit] = Repeat.SAME_FLAGS if is_same else Repeat.SAME_TEXT
        for job, compile_ in kept.items():
            shared = [twin for twin in kept.values() if _is_shared_form(twin, compile_)]
            if shared:
                is_libtool = any(twin.output_path == compile_.libtool_pic_path for twin in shared)
                redundant[job.unit] = Repeat.LIBTOOL if is_libtool else Repeat.STATIC_AND_SHARED
    return redundant


def _object_digest(compile_: Compile, siblings: Iterable[Compile]) -> bytes | None:
    """Returns a hash of a compile's object file.

    Returns None if the file is gone, or if another compile among `siblings` wrote to the same path.
    """
    path = compile_.output_path
    writers = sum(sibling.output_path == path for sibling in siblings)
    if path and os.path.isfile(path) and writers == 1:
        with suppress(OSError), open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    return None


def _options(compile_: Compile) -> Hashable:
    """Returns a key for comparing compiles: the compiler, language and options.

    Options that only request extra outputs, such as -MF, are left out.
    """
    options = compile_.without(writes_a_file).options
    return compile_.program, compile_.language, tuple(option[:2] for option in options)


def _is_for_the_preprocessor(argument: Argument) -> bool:
    return argument.option in _PREPROCESSOR_OPTIONS


def _is_for_a_shared_library(argument: Argument) -> bool:
    if argument.option in _MACRO_OPTIONS:
        return bool(_SHARED_LIBRARY_MACRO.fullmatch((argument.value or "").partition("=")[0]))
    return bool(_SHARED_LIBRARY_OPTION.fullmatch(argument.option))


def _is_shared_form(shared: Compile, static: Compile) -> bool:
    """Returns whether two compiles differ only in shared-library options, such as -fPIC."""
    if not shared.has("-fPIC", "-fpic") or static.has("-fPIC", "-fpic"):
        return False
    first, second = (compile_.without(_is_for_a_shared_library) for compile_ in (shared, static))
    return _options(first) == _options(second)
