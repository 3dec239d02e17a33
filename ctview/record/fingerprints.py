"""Hashes the inputs of compiles and links, to show which jobs differ between two recordings.

The hashes of one compile or link are called its "fingerprint", and are saved in the profile. They
must not reveal a secret such as `-DPASSWORD=...`. With a full hash, anyone who knows the other
inputs could test guesses at the password. So a fingerprint has two digests:

- The main digest leaves out macro values, the values of unknown options, and all quoted text.
- The second digest covers those values, but uses only a few hash bits of each (a "mark").

Those few bits are enough to detect nearly every change.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ctview.model.fingerprint import Fingerprint
from ctview.model.profile import Profile
from ctview.source.code_marks import code_digest, line_marks, punctuation, string_marks, value_mark
from ctview.source.system_paths import is_system_path
from ctview.toolchain.command import INPUT, PLAIN_FLAG, Argument, read_arguments
from ctview.toolchain.compile import Compile

if TYPE_CHECKING:
    from ctview.experiment.preprocess import Preprocessed

_NAME = re.compile(r"-*[A-Za-z-]{0,32}")
_MACRO = re.compile(r"\w*(?:=\d{1,2}$)?")
# Options that only say where files are. The files read through them are already in the digest.
_PATH_OPTIONS = re.compile(r"-(?:[ILB]|M[A-Z]*$|i(?:system|quote|dirafter)|f\w+-prefix-map)")
# With these the compiler reads files or runs programs that preprocessing does not show.
_UNSEEN_INPUTS = re.compile(
    r"-(?:B|-?specs|-config|wrapper|f(?:pass-)?plugin|fauto-profile|fbranch-probabilities"
    r"|fprofile-[\w-]*use|fthinlto-index|fmodules$|fmodule-file)"
)
_IMPORT = re.compile(rb"\n(?:export )?(?:import[ <\"]|module +[\w.]+ *;)")
_EMBEDS = re.compile(rb"#[ \t]*+embed\b")
_VARIABLES = ("CCC_", "GCC_", "GLIBC_", "MALLOC_", "LD_PRELOAD", "COMPILER_PATH")


class FileMarks(NamedTuple):
    """The hashes of one source file or header, used to detect that a compile's inputs changed."""

    code: bytes  # a hash without comments and quoted text
    strings: bytes = b""  # a few hash bits of each quoted string
    is_whole: bool = True  # False if it pulls in a file that is not hashed, as with #embed


class Fingerprinter:
    """Hashes the inputs of each compile of a build. A shared header is hashed only once."""

    def __init__(self) -> None:
        self._marks_of = cache(_marks_of_file)

    def of(self, compile_: Compile, unit: Preprocessed) -> Fingerprint:
        """Returns hashes of a compile's options and input files, for comparing two recordings.

        `unit` is the compile's preprocessed translation unit, which lists the input files.
        """
        marks, inputs = punctuation(unit.text), []
        with suppress(OSError):
            inputs = [*map(self._marks_of, [compile_.path, *unit.files]), FileMarks(marks)]
        result = replace(fingerprint(compile_, inputs, unit.compiler), text=len(marks))
        return replace(result, values="") if _IMPORT.search(unit.text) else result


def fingerprint(
    compile_: Compile, inputs: Iterable[FileMarks] = (), compiler: str = ""
) -> Fingerprint:
    """Returns a summary of a compile's options and input files, for comparing two recordings.

    `inputs` holds the hashes of the source file and its headers. If `inputs` is empty, the summary
    has no hashes: it holds only the compiler, the flags and the size of the object file.
    """
    options = [option for option in compile_.options if not _PATH_OPTIONS.match(option.option)]
    flags = " ".join(argument.option for argument in options if _is_plain(argument))
    files = sorted(set(inputs))
    if not files:
        return Fingerprint("", compiler, flags, 0, _object_kib(compile_))
    driver = "++" if "++" in os.path.basename(compile_.program) else ""
    words = [compiler, driver, compile_.language or "", *map(_public_part, options)]
    digest = _digest([ascii(words).encode(), *sorted({file.code for file in files})])
    values = [_size_mark(compile_.program), *map(_value_marks, options)]
    values += [file.strings for file in files]
    for name, value in sorted((compile_.environment or {}).items()):
        if name.startswith(_VARIABLES) and value:
            values.append(os.fsencode(name) + value_mark(os.fsencode(value)))
    is_known = not any(_UNSEEN_INPUTS.match(argument.option) for argument in compile_.options)
    is_known &= all(file.is_whole for file in files)
    value_digest = _digest(values) if is_known else ""
    return Fingerprint(digest, compiler, flags, 0, _object_kib(compile_), value_digest)


def link_fingerprint(words: Sequence[str], folder: str) -> Fingerprint:
    """Returns hashes of a link command, for comparing two recordings.

    They cover the link's options and the approximate size of each input file. The contents of the
    object files are not hashed, because their sources are hashed for the compiles that made them.
    """
    public, values = [os.path.basename(words[0])], [_size_mark(words[0])]
    arguments = list(read_arguments(words[1:]))
    for argument in arguments:
        if argument.option == INPUT:
            values.append(_size_mark(os.path.join(folder, argument.words[0]), is_rough=True))
        elif argument.option != "-o" and not _PATH_OPTIONS.match(argument.option):
            public.append(_public_part(argument))
            values.append(_value_marks(argument))
    flags = " ".join(argument.option for argument in arguments if _is_plain(argument))
    is_known = not any(_UNSEEN_INPUTS.match(argument.option) for argument in arguments)
    value_digest = _digest(values) if is_known else ""
    return Fingerprint(_digest([ascii(public).encode()]), flags=flags, values=value_digest)


def marks_of_sources(profile: Profile, ended: float) -> dict[str, bytes]:
    """Returns {source path: bytes}, where each byte is a hash of one line of that file.

    `ctview diff` uses the hashes to match lines after an edit. A file is covered only if the
    profile has line numbers for it, and it is not a system file. A file is left out if it changed
    after `ended`, the Unix time at which the recording ended.
    """
    entries = profile.entries
    paths = {path for path, line in zip(entries.file, entries.line, strict=True) if path and line}
    sources = (path for path in sorted(paths) if os.path.isabs(path) and not is_system_path(path))
    return {path: marks for path in sources if (marks := line_marks(path, ended))}


def _marks_of_file(path: str) -> FileMarks:
    text = Path(path).read_bytes()
    # GCC uses a .gch file beside a header automatically, with no option that would show it.
    precompiled = b"gch" if os.path.exists(path + ".gch") else b""
    is_whole = b".incbin" not in text and not _EMBEDS.search(text)
    return FileMarks(code_digest(text) + precompiled, string_marks(text), is_whole)


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]


def _value_marks(argument: Argument) -> bytes:
    """Returns four bytes that detect most changes to a compiler argument such as `-DNAME=value`.

    Two bytes are a hash of the text before the first `=`. The other two are a hash of the text
    after the `=`. The hashes are too short to reveal a secret value.
    """
    name, _, value = os.fsencode(argument.value or argument.option).partition(b"=")
    return value_mark(name) + value_mark(value)


def _size_mark(path: str, *, is_rough: bool = False) -> bytes:
    """Returns a file's size as bytes for hashing, or with `is_rough` only its order of magnitude.

    Use `is_rough` for object files, whose exact size depends on the paths stored in them.
    """
    with suppress(OSError, ValueError):
        size = os.path.getsize(path)
        return b"%d," % ((size >> 16).bit_length() if is_rough else size)
    return b","


def _is_plain(argument: Argument) -> bool:
    return argument.value is None and bool(PLAIN_FLAG.fullmatch(argument.option))


def _public_part(argument: Argument) -> str:
    """Returns the part of a compiler option that cannot be secret, and so is safe to hash.

    A flag without a value, such as `-O2`, is returned whole. Other options are cut down to their
    name. `-D` and `-U` also keep the macro's name. A macro's value is kept only if it is a number
    of one or two digits.
    """
    if _is_plain(argument):
        return argument.option
    if argument.option in ("-D", "-U"):
        return argument.option + str(_MACRO.findall(argument.value or "")[0])
    return str(_NAME.findall(argument.option)[0])


def _object_kib(compile_: Compile) -> int:
    with suppress(OSError):
        return os.path.getsize(compile_.output_path or "") >> 10
    return 0
