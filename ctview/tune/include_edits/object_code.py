"""Hashes an object file's code, data and symbols, ignoring the order of its functions."""

from __future__ import annotations

import os
import re
from hashlib import sha256
from pathlib import Path

from ctview.experiment.runner import Runner
from ctview.toolchain.compile import GCC, Compile

_LIST = 'exec objdump --wide --section-headers --syms --reloc --full-contents -- "$0" > "$1"'
_BLOCK = re.compile(
    rb"^(Sections|SYMBOL TABLE|RELOCATION RECORDS|Contents)(?: FOR \[(.*)\]| of section (.*))?:$",
    re.MULTILINE,
)
# These only describe the other sections, by their order.
_IGNORED = re.compile(rb"\.(?:group|eh_frame|sframe|z?debug.*|llvm_addrsig|llvm\.call-graph.*)")
_SECTION = re.compile(rb"^ *\d+ (\S+) +(\w+) +\w+ +\w+ +\w+ +(2\*\*.*)", re.MULTILINE)
_LOCAL = re.compile(rb"^(\w+) l.{6} (\S+)\t\w+ (.*)\n", re.MULTILINE)
_LABEL = re.compile(rb"(?<= )\.L[\w.$]+")


def comparable(compile_: Compile) -> Compile:
    """Returns a compile command whose object file can be compared before and after an edit.

    The object file has machine code in place of LTO bytecode, and no debug information. Each
    function and variable gets its own section, and `__TIME__` is constant.
    """
    options = ["-g0", "-fno-lto", "-ffunction-sections", "-fdata-sections"]
    clock = ['-D__TIME__="00:00:00"', '-D__TIMESTAMP__="never"', "-Wno-builtin-macro-redefined"]
    # Without this, GCC at -O0 keeps every header's unused private constants.
    unused = ["-ftoplevel-reorder"] if compile_.family == GCC else []
    return compile_.plus(*options, *clock, *unused)


def object_digest(runner: Runner, path: str) -> bytes | None:
    """Returns a hash of an object file's sections and symbols, or None if `objdump` fails."""
    listing = f"{path}.txt"
    words = ["/bin/sh", "-c", _LIST, path, listing]
    if not runner.run_words(words, os.path.dirname(path), None, listing).ok:
        return None
    pieces = _BLOCK.split(Path(listing).read_bytes())
    blocks = list(zip(*(pieces[n::4] for n in range(1, 5)), strict=True))
    symbols = b"".join(text for kind, _, _, text in blocks if kind == b"SYMBOL TABLE")
    # The compiler numbers local labels across the whole file, so each is replaced by its position.
    places = {name: section + b"@" + at for at, section, name in _LOCAL.findall(symbols)}
    facts = _LOCAL.sub(b"", symbols).splitlines()
    for kind, relocated, filled, text in blocks:
        if kind == b"Sections":
            facts += [b" ".join(s) for s in _SECTION.findall(text) if not _IGNORED.fullmatch(s[0])]
        elif (section := relocated or filled) and not _IGNORED.fullmatch(section):
            plain = _LABEL.sub(lambda m: places.get(m[0], m[0]), text) if relocated else text
            facts.append(section + plain.rstrip())
    return sha256(b"\0".join(sorted(facts))).digest() if symbols else None
