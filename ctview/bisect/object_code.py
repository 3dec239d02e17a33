"""Tells whether a source compiles to data alone."""

from __future__ import annotations

from contextlib import suppress

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from ctview.build_hook.build import Compiled


def has_no_code(compiled: Compiled) -> bool:
    """Says whether the object is known to hold no instructions."""
    for path in (compiled.kept_object, compiled.output or ""):
        with suppress(OSError, ELFError), open(path, "rb") as file:
            for section in ELFFile(file).iter_sections():
                is_code = section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR and section["sh_size"]
                if is_code or section.name.startswith(".gnu.lto"):
                    return False
            return True
    return False
