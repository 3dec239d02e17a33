"""Queries a compiler from inside a build: which compiler it is, and which files a compile uses."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ctview.build_hook.kept_compiles import OBJECTS, STATE, cache_key, content, digest, write
from ctview.toolchain.command import Argument, values_of
from ctview.toolchain.compile import GCC, Compile, family_in_version, family_of
from ctview.toolchain.depfile import read_depfile
from ctview.toolchain.languages import is_fortran

_USUAL_NAMES = re.compile(r"(?:.+-)?(?:cc|c\+\+|f77|f95)(?:-[\d.]+)?|(?:arm|amd)clang(?:\+\+)?")
_OTHER_VENDORS = re.compile(
    r"(?:icp?[xc]|ifx|ifort|(?:arm|amd)?flang(?:-new)?|nv(?:cc?|c\+\+|fortran)|hipcc|nagfor|tcc"
    r"|pg(?:cc|c\+\+|f90|fortran)|xl(?:c|C|c\+\+|f\d*)(?:_r)?|cray(?:cc|CC|ftn))(?:-[\d.]+)?"
)
_DEPFILE_OPTION = re.compile(r"-M.*|-Wp,-M.*|--write-(user-)?dependencies")
# With these, a compile reads or writes files that -M does not list.
_UNLISTED_FILES = re.compile(
    r"-f(\w+-)*(modules?|plugin|profile-use|profile-\w+-use|auto-profile|branch-prob).*"
    r"|-include-pch|-B.*|-wrapper"
)
_ASSEMBLER_READS = re.compile(rb'\.(incbin\b|include\s*\\?")')


def identify_compiler(program: str, state: str) -> str | None:
    """Identifies the compiler `program`, or returns None if it is not a compiler.

    Returns the constant `GCC` or `CLANG`, or the program's name for another vendor's compiler. A
    wrapper such as mpicc or ccache gives None, because ctview intercepts the real compiler behind
    the wrapper. The `--version` output is cached in the folder `state`.
    """
    names = [os.path.basename(path) for path in (program, os.path.realpath(program))]
    for name in names:
        if _OTHER_VENDORS.fullmatch(name):
            return name
    if not family_of(*names) and not any(map(_USUAL_NAMES.fullmatch, names)):
        return None
    saved = os.path.join(state, OBJECTS, f"{cache_key([program])}.version")
    version = b""
    with suppress(OSError):
        version = content(saved)
    if not version:
        version = ask([program, "--version"]) or b"unknown"
        write(f"{saved}.{os.getpid()}", version)
        os.replace(f"{saved}.{os.getpid()}", saved)
    return family_in_version(os.fsdecode(version)) or None


def ask(command: list[str]) -> bytes | None:
    """Runs a compiler without ctview intercepting it. Returns its stdout, or None if it fails."""
    environment = {name: value for name, value in os.environ.items() if name != STATE}
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment)
    return None if done.returncode else done.stdout


class Dependencies(NamedTuple):
    """The files that one compile reads and writes, which the cache needs to know."""

    inputs: list[tuple[str, str]]  # each path, with the digest of its content
    side_outputs: list[str]  # files that it may write besides the object


def dependencies_of(compile_: Compile, scratch: str) -> Dependencies | None:
    """Runs the compiler with `-M` to list the files of a compile that has just finished.

    Returns None if the list may be incomplete, in which case the compile must not be cached.
    """
    if any(map(_UNLISTED_FILES.fullmatch, compile_.option_words)):
        return None
    depfile, modules = os.path.join(scratch, "read.d"), os.path.join(scratch, "modules")
    query = replace(compile_, output=None).without(_is_about_output)
    outputs = _side_outputs(compile_)
    if is_fortran(compile_.source):
        if compile_.family != GCC:
            return None
        os.mkdir(modules)
        module_folder = (values_of("-J", compile_.options) or ["."])[-1]
        query = query.without(lambda option: option.option in ("-fpreprocessed", "-nocpp"))
        query = query.plus("-cpp", "-I", module_folder, "-J", modules)
    if ask(query.plus("-w", "-M", "-MF", depfile).words()) is None or not os.path.exists(depfile):
        return None
    if is_fortran(compile_.source):
        outputs += [os.path.join(module_folder, name) for name in os.listdir(modules)]
    listed = read_depfile(depfile)[1]
    if not listed:
        return None
    written = {os.path.realpath(path) for path in (*outputs, compile_.output or "")}
    inputs = []
    for path in dict.fromkeys((compile_.source, *listed, *_named_files(query))):
        if os.path.realpath(path) in written:  # a module that the source defines and uses
            continue
        try:
            text = content(path)
        except OSError:
            return None
        if _ASSEMBLER_READS.search(text):
            return None
        inputs.append((path, digest(text)))
    return Dependencies(inputs, outputs)


def _is_about_output(option: Argument) -> bool:
    return option.option in ("-c", "-S", "-J") or bool(_DEPFILE_OPTION.fullmatch(option.option))


def _named_files(compile_: Compile) -> list[str]:
    """Returns the existing files named in a compile's options, such as a GCC specs file.

    A sanitizer's ignore list is another example.
    """
    words = compile_.option_words
    return [part for word in words for part in re.split("[=,@]", word) if os.path.isfile(part)]


def _side_outputs(compile_: Compile) -> list[str]:
    outputs = values_of("-MF", compile_.options) + values_of("-MJ", compile_.options)
    for option in compile_.options:
        if re.match("-Wp,-M+D,", option.option):
            outputs.append(option.option.split(",")[2])
    if compile_.output:
        stem = os.path.splitext(compile_.output)[0]
        outputs += [f"{stem}.dwo", f"{stem}.gcno"]
        if compile_.has("-MD", "-MMD") and not compile_.has("-MF"):
            outputs.append(f"{stem}.d")
    return outputs
