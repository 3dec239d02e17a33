"""Asks the compiler which files a compile reads and writes, so that its outputs can be kept."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import NamedTuple

from ctview.build_hook.compilers import ask
from ctview.build_hook.kept_compiles import content, digest
from ctview.toolchain.command import Argument, values_of
from ctview.toolchain.compile import GCC, Compile
from ctview.toolchain.depfile import read_depfile
from ctview.toolchain.languages import is_fortran

_DEPFILE_OPTION = re.compile(r"-M.*|-Wp,-M.*|--write-(user-)?dependencies")
# With these, a compile reads or writes files that -M does not list.
_UNLISTED_FILES = re.compile(
    r"-f(\w+-)*(modules?|plugin|profile-use|profile-\w+-use|auto-profile|branch-prob).*"
    r"|-include-pch|-B.*|-wrapper"
)
_ASSEMBLER_READS = re.compile(rb'\.(incbin\b|include\s*\\?")')


class Dependencies(NamedTuple):
    """The files of one compile."""

    inputs: list[tuple[str, str]]  # each path, with the digest of its content
    side_outputs: list[str]  # what it may write besides the object


def dependencies_of(compile_: Compile, scratch: str) -> Dependencies | None:
    """Returns the files of a compile that has just run, or None if some may be unknown."""
    words = [word for option in compile_.options for word in option.words]
    if any(map(_UNLISTED_FILES.fullmatch, words)):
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
    """Returns the files that options name, such as specs and the ignore lists of sanitizers."""
    words = [word for option in compile_.options for word in option.words]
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
