"""Makes the fingerprints of a recording's compiles, and the marks of its source lines.

A hash lets anyone who has the rest of its input test guesses at a password. So whatever may be
one stays out: the values of macros and of unknown options, and all quoted text.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ctview.model.fingerprint import Fingerprint
from ctview.model.profile import Profile
from ctview.source.code_marks import code_digest, line_marks, punctuation
from ctview.source.system_paths import is_system_path
from ctview.toolchain.command import PLAIN_FLAG, Argument
from ctview.toolchain.compile import Compile

if TYPE_CHECKING:
    from ctview.experiment.preprocess import Preprocessed

_NAME = re.compile(r"-*[A-Za-z-]{0,32}")
_MACRO = re.compile(r"\w*(?:=\d{1,2}$)?")
# These say where files are. What was read through them is in the digest already.
_PLACES = re.compile(r"-(?:[ILB]|M[A-Z]*$|i(?:system|quote|dirafter)|f\w+-prefix-map)")


class Fingerprinter:
    """Makes the fingerprints of one build, reading each header once."""

    def __init__(self) -> None:
        self._digest_of = cache(lambda path: code_digest(Path(path).read_bytes()))

    def of(self, compile_: Compile, unit: Preprocessed) -> Fingerprint:
        """Returns the fingerprint of a compile that was preprocessed."""
        marks, inputs = punctuation(unit.text), []
        with suppress(OSError):
            inputs = [*map(self._digest_of, [compile_.path, *unit.files]), marks]
        return replace(fingerprint(compile_, inputs, unit.compiler), text=len(marks))


def fingerprint(compile_: Compile, inputs: Iterable[bytes] = (), compiler: str = "") -> Fingerprint:
    """Returns a compile's fingerprint, given hashes of its inputs. With none it has no digest."""
    options = [each for each in compile_.options if not _PLACES.match(each.option)]
    flags = " ".join(each.option for each in options if _is_plain(each))
    driver = "++" * ("++" in os.path.basename(compile_.program))
    words = [compiler, driver, compile_.language or "", *map(_public_part, options)]
    parts = sorted(set(inputs))
    digest = hashlib.sha256(b"".join([ascii(words).encode(), *parts])).hexdigest()[:32]
    return Fingerprint(digest if parts else "", compiler, flags, 0, _object_kib(compile_))


def marks_of_sources(profile: Profile, ended: float) -> dict[str, bytes]:
    """Returns the line marks of the user's files in which the profile has costs."""
    entries = profile.entries
    paths = {path for path, line in zip(entries.file, entries.line, strict=True) if path and line}
    own = (path for path in sorted(paths) if os.path.isabs(path) and not is_system_path(path))
    return {path: marks for path in own if (marks := line_marks(path, ended))}


def _is_plain(argument: Argument) -> bool:
    return argument.value is None and bool(PLAIN_FLAG.fullmatch(argument.option))


def _public_part(argument: Argument) -> str:
    """Returns an option without any value but a number of one or two digits."""
    if _is_plain(argument):
        return argument.option
    if argument.option in ("-D", "-U"):
        return argument.option + str(_MACRO.findall(argument.value or "")[0])
    return str(_NAME.findall(argument.option)[0])


def _object_kib(compile_: Compile) -> int:
    with suppress(OSError):
        return os.path.getsize(compile_.output_path or "") >> 10
    return 0
