"""Runs in place of a compiler: appends the file's flags, and keeps the outputs for later builds."""

from __future__ import annotations

import json
import marshal
import os
import re
import shutil
import signal
import sys
from dataclasses import replace
from typing import NoReturn

from ctview.build_hook.compilers import identify_compiler
from ctview.build_hook.dependencies import dependencies_of
from ctview.build_hook.kept_compiles import (
    ENTRY,
    LINKED,
    LOG,
    MAKE_FOLDER,
    MAKE_TARGET,
    PASSED,
    STATE,
    content,
    digest,
    flags_are_by_file,
    flags_of,
    folder_of,
    key_of,
    note_make_targets,
    note_product,
    restore,
    write,
)
from ctview.build_hook.make_probe import options_after_markers
from ctview.build_hook.precompiled_headers import (
    note_precompiled_header,
    uses_precompiled_header,
    without_precompiled_header,
)
from ctview.build_hook.products import note_archive
from ctview.toolchain.command import INPUT, values_of, with_response_files
from ctview.toolchain.compile import Compile, arguments_of, compiles_of, links
from ctview.toolchain.languages import ASSEMBLY, suffix_of

_PROBE = re.compile(
    r"/(CMakeScratch|CMakeTmp|CompilerId\w*|FortranCInterface|meson-private)/|/conftest(\.\w+)?$"
)
# These would compile elsewhere, or keep an object under flags that it was not made with.
_SKIPPED = ("sccache", "buildcache", "distcc", "icecc")
_ARCHIVER = re.compile(r"(?:.+-)?ar(?:-[\d.]+)?")
_LINKER = re.compile(r"(?:.+-)?ld(?:\.(?:bfd|gold|lld|mold))?(?:-[\d.]+)?")
_ORIGINAL = re.compile(rb'# \d+ "([^"<]+)"')
_STANDARD_OUTPUT = ("-", "/dev/stdout")


def stand_in(state: str, call: str) -> NoReturn:
    """Compiles, or runs a program that is no compiler. `call` is where to note the cache key."""
    program, *given = sys.argv[1:]
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    name = os.path.basename(program)
    if name in _SKIPPED and not given[1].startswith("-"):
        os.execvp(given[1], given[1:])
    if _ARCHIVER.fullmatch(name):
        note_archive(state, given[1:])
        if not any(_PROBE.search(os.path.abspath(word)) for word in given[1:]):
            note_make_targets(state)
    if _LINKER.fullmatch(name):
        for output in values_of("-o", arguments_of(given)):
            note_product(state, output)
    family = identify_compiler(program, state)
    if not family or given[1].startswith(("-cc1", "-fc1")):
        os.environ[PASSED] = str(os.getpid())
        os.execv(program, given)
    del os.environ[STATE]  # so that what the compiler starts is left alone
    words = with_response_files([program, *given[1:]], ".")
    arguments = arguments_of(words)
    is_link, outputs = links(arguments), values_of("-o", arguments)
    linked = os.path.abspath((outputs or ["a.out"])[-1])
    is_real_link = is_link and not _PROBE.search(linked)
    if is_real_link:
        note_product(state, linked)
        note_make_targets(state)
    found = compiles_of(words, os.getcwd(), family)
    if len(found) == 1 and not is_link and found[0].is_precompiling and found[0].makes_code:
        note_precompiled_header(found[0], outputs, state)
    if not flags_are_by_file(state):
        inputs = values_of(INPUT, arguments) if is_real_link else []
        os.execv(program, [*given, *_flags_for_all(found, inputs, state)])
    if is_link:  # the link itself takes care of assembly and headers
        found = list(filter(_is_wanted, found))
    if not found or not all(map(_is_wanted, found)):
        os.execv(program, given)
    is_plain = len(found) == 1 and not is_link and words[1:] == given[1:]
    made = dict.fromkeys((compile_.source for compile_ in found), "")
    for compile_ in found:
        whole = compile_
        if is_link:
            whole = replace(whole, output=None)
        elif whole.has("-S") and not outputs:
            stem = os.path.splitext(os.path.basename(whole.source))[0]
            whole = replace(whole, output=stem + (".ll" if whole.has("-emit-llvm") else ".s"))
        if whole.output in _STANDARD_OUTPUT:
            sys.stdout.buffer.write(content(_make(replace(whole, output=None), state, None)))
        else:
            made[compile_.source] = _make(whole, state, call if is_plain else None)
    if is_link:
        rest = (
            word for argument in arguments if argument.option != "-x" for word in argument.words
        )
        os.execv(program, [program, *(made.get(word, word) for word in rest)])
    sys.exit(0)


def _flags_for_all(found: list[Compile], link_inputs: list[str], state: str) -> list[str]:
    """Logs a command that will run whole, and returns the flags to append to it."""
    compiles = list(filter(_is_wanted, found))
    for compile_ in compiles:
        if link_inputs:
            compile_ = replace(compile_, output=None)
        elif compile_.output:
            note_product(state, compile_.output)
        line = _log_line(compile_, compile_.path, "", "", _rule_fields(compile_))
        write(os.path.join(state, LOG), line, "ab")
    paths = b"".join(os.fsencode(os.path.abspath(path)) + b"\0" for path in link_inputs)
    write(os.path.join(state, LINKED), paths, "ab")
    precompiles = any(compile_.is_precompiling and compile_.makes_code for compile_ in found)
    if not (compiles or link_inputs or precompiles):
        return []
    note_make_targets(state)
    return flags_of(state, "")


def _is_wanted(compile_: Compile) -> bool:
    if compile_.language == "lto":  # GCC starts itself so while it links
        return False
    is_object = compile_.has("-c", "-S") and compile_.makes_code and not compile_.is_precompiling
    is_probe = _PROBE.search(f"{compile_.folder}/") or _PROBE.search(compile_.path)
    is_source = os.path.isfile(compile_.path) and suffix_of(compile_.path) not in ASSEMBLY
    if compile_.output in _STANDARD_OUTPUT and not compile_.has("-S"):
        return False
    return is_object and is_source and not is_probe and compile_.output != os.devnull


def _make(compile_: Compile, state: str, call: str | None) -> str:
    """Puts the compile's outputs in place, and returns the path of a copy of its object."""
    file = compile_.path
    if compile_.has("-fpreprocessed") and (original := _ORIGINAL.match(content(file))):
        file = os.path.abspath(os.fsdecode(original[1]))  # CMake's way with Fortran and ninja
    key, flags = key_of(compile_.words()), flags_of(state, file)
    if call:
        write(call, marshal.dumps((key, file)))
    folder = folder_of(state, key, flags)
    if kept_object := restore(state, folder):
        return kept_object
    note_make_targets(state)
    rule_fields = _rule_fields(compile_)
    compile_ = without_precompiled_header(compile_, state).plus(*flags)
    kept = os.path.join(folder, os.urandom(8).hex())
    os.makedirs(kept)
    kept_object = os.path.join(kept, "0.o")
    output = compile_.output or kept_object
    if compile_.output:
        note_product(state, output)
    command = replace(compile_, output=output).words()
    if status := os.spawnv(os.P_WAIT, command[0], command):
        sys.exit(status if status > 0 else 128 - status)
    line = _log_line(compile_, file, digest(content(output)), kept_object, rule_fields)
    write(os.path.join(state, LOG), line, "ab")
    if dependencies := dependencies_of(compile_, kept):
        copies = []
        for number, path in enumerate([compile_.output, *dependencies.side_outputs]):
            if path and os.path.isfile(path):
                copies.append((shutil.copyfile(path, os.path.join(kept, f"{number}.o")), path))
        write(os.path.join(kept, ENTRY), marshal.dumps((dependencies.inputs, copies, line)))
    return output


def _rule_fields(compile_: Compile) -> dict[str, object]:
    """Returns the fields of a `Compiled` that describe the command as the build gave it."""
    return {
        "make_folder": os.environ.get(MAKE_FOLDER, ""),
        "make_target": os.environ.get(MAKE_TARGET, ""),
        "options_after": options_after_markers(compile_),
        "uses_precompiled_header": uses_precompiled_header(compile_),
        "makes_assembly": compile_.has("-S"),
    }


def _log_line(
    compile_: Compile,
    file: str,
    object_digest: str,
    kept_object: str,
    rule_fields: dict[str, object],
) -> bytes:
    """Returns the fields of a `Compiled`, as a line of JSON."""
    options = [argument.option for argument in compile_.options]
    fields = {
        "file": file,
        "output": compile_.output_path,
        "folder": compile_.folder,
        "compiler": compile_.family,
        "options": [option for option in options if option.startswith(("-f", "-O", "-ipo"))],
        "program": compile_.program,
        "digest": object_digest,
        "kept_object": kept_object,
        **rule_fields,
    }
    return json.dumps(fields).encode() + b"\n"
