"""Runs in place of each intercepted compiler call: adds ctview's flags, and caches the outputs."""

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

from ctview.build_hook.compilers import dependencies_of, identify_compiler
from ctview.build_hook.kept_compiles import (
    ENTRY,
    LINKED,
    LOG,
    MAKE_FOLDER,
    MAKE_TARGET,
    PASSED,
    STATE,
    added_flags,
    cache_folder,
    cache_key,
    content,
    digest,
    flags_are_by_file,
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

_CONFIGURE_TEST = re.compile(
    r"/(CMakeScratch|CMakeTmp|CompilerId\w*|FortranCInterface|meson-private)/|/conftest(\.\w+)?$"
)
# These would compile on another machine, or cache an object under the wrong flags.
_BYPASSED_LAUNCHERS = ("sccache", "buildcache", "distcc", "icecc")
_ARCHIVER = re.compile(r"(?:.+-)?ar(?:-[\d.]+)?")
_LINKER = re.compile(r"(?:.+-)?ld(?:\.(?:bfd|gold|lld|mold))?(?:-[\d.]+)?")
_FIRST_LINE_MARKER = re.compile(rb'# \d+ "([^"<]+)"')
_STANDARD_OUTPUT = ("-", "/dev/stdout")


def run(state: str, call: str) -> NoReturn:
    """Runs the intercepted command in `sys.argv`, adding ctview's flags if it is a compile.

    Other programs run unchanged. The folder `state` holds the flags to add, the log and the compile
    cache. The command's cache key is written to the file `call`. `exit_if_cached` reads that file
    when the same command runs again.
    """
    program, *argv = sys.argv[1:]
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    name = os.path.basename(program)
    if name in _BYPASSED_LAUNCHERS and not argv[1].startswith("-"):
        os.execvp(argv[1], argv[1:])
    if _ARCHIVER.fullmatch(name):
        note_archive(state, argv[1:])
        if not any(_CONFIGURE_TEST.search(os.path.abspath(word)) for word in argv[1:]):
            note_make_targets(state)
    if _LINKER.fullmatch(name):
        for output in values_of("-o", arguments_of(argv)):
            note_product(state, output)
    family = identify_compiler(program, state)
    if not family or argv[1].startswith(("-cc1", "-fc1")):
        os.environ[PASSED] = str(os.getpid())
        os.execv(program, argv)
    del os.environ[STATE]  # disables the hook for the compiler's own subprocesses
    words = with_response_files([program, *argv[1:]], ".")
    arguments = arguments_of(words)
    is_link, outputs = links(arguments), values_of("-o", arguments)
    linked = os.path.abspath((outputs or ["a.out"])[-1])
    is_real_link = is_link and not _CONFIGURE_TEST.search(linked)
    if is_real_link:
        note_product(state, linked)
        note_make_targets(state)
    compiles = compiles_of(words, os.getcwd(), family)
    if len(compiles) == 1 and not is_link and _builds_pch(compiles[0]):
        note_precompiled_header(compiles[0], outputs, state)
    if not flags_are_by_file(state):
        inputs = values_of(INPUT, arguments) if is_real_link else []
        os.execv(program, [*argv, *_flags_for_all(compiles, inputs, state)])
    if is_link:  # the link itself takes care of assembly and headers
        compiles = list(filter(_gets_added_flags, compiles))
    if not compiles or not all(map(_gets_added_flags, compiles)):
        os.execv(program, argv)
    is_plain = len(compiles) == 1 and not is_link and words[1:] == argv[1:]
    objects = dict.fromkeys((compile_.source for compile_ in compiles), "")
    for compile_ in compiles:
        if is_link:
            compile_ = replace(compile_, output=None)
        elif compile_.has("-S") and not outputs:
            stem = os.path.splitext(os.path.basename(compile_.source))[0]
            suffix = ".ll" if compile_.has("-emit-llvm") else ".s"
            compile_ = replace(compile_, output=stem + suffix)
        if compile_.output in _STANDARD_OUTPUT:
            assembly = _build_object(replace(compile_, output=None), state, None)
            sys.stdout.buffer.write(content(assembly))
        else:
            objects[compile_.source] = _build_object(compile_, state, call if is_plain else None)
    if is_link:
        rest = (
            word for argument in arguments if argument.option != "-x" for word in argument.words
        )
        os.execv(program, [program, *(objects.get(word, word) for word in rest)])
    sys.exit(0)


def _flags_for_all(all_compiles: list[Compile], link_inputs: list[str], state: str) -> list[str]:
    """Returns the flags to append to a compiler command, when all files get the same flags.

    It also logs the command's compiles and link inputs. The result is empty for a command that must
    stay unchanged, such as a configure test.
    """
    compiles = list(filter(_gets_added_flags, all_compiles))
    for compile_ in compiles:
        if link_inputs:
            compile_ = replace(compile_, output=None)
        elif compile_.output:
            note_product(state, compile_.output)
        line = _log_line(compile_, compile_.path, "", "", _rule_fields(compile_))
        write(os.path.join(state, LOG), line, "ab")
    paths = b"".join(os.fsencode(os.path.abspath(path)) + b"\0" for path in link_inputs)
    write(os.path.join(state, LINKED), paths, "ab")
    if not (compiles or link_inputs or any(map(_builds_pch, all_compiles))):
        return []
    note_make_targets(state)
    return added_flags(state, "")


def _builds_pch(compile_: Compile) -> bool:
    return compile_.is_precompiling and compile_.makes_code


def _gets_added_flags(compile_: Compile) -> bool:
    if compile_.language == "lto":  # GCC runs itself this way during an LTO link
        return False
    is_object = compile_.has("-c", "-S") and compile_.makes_code and not compile_.is_precompiling
    is_configure_test = any(map(_CONFIGURE_TEST.search, (f"{compile_.folder}/", compile_.path)))
    is_source = os.path.isfile(compile_.path) and suffix_of(compile_.path) not in ASSEMBLY
    if compile_.output in _STANDARD_OUTPUT and not compile_.has("-S"):
        return False
    return is_object and is_source and not is_configure_test and compile_.output != os.devnull


def _build_object(compile_: Compile, state: str, call: str | None) -> str:
    """Runs a compile with ctview's extra flags, or restores the compile's outputs from the cache.

    Returns the object file's path. The path points into the cache in two cases: on a cache hit, and
    if the compile names no output file. If `call` is given, the cache key is written to that file.
    """
    file = compile_.path
    if compile_.has("-fpreprocessed") and (original := _FIRST_LINE_MARKER.match(content(file))):
        # With ninja, CMake preprocesses Fortran in a separate step.
        file = os.path.abspath(os.fsdecode(original[1]))
    key, flags = cache_key(compile_.words()), added_flags(state, file)
    if call:
        write(call, marshal.dumps((key, file)))
    folder = cache_folder(state, key, flags)
    if kept_object := restore(state, folder):
        return kept_object
    note_make_targets(state)
    rule_fields = _rule_fields(compile_)
    compile_ = without_precompiled_header(compile_, state).plus(*flags)
    entry = os.path.join(folder, os.urandom(8).hex())
    os.makedirs(entry)
    kept_object = os.path.join(entry, "0.o")
    output = compile_.output or kept_object
    if compile_.output:
        note_product(state, output)
    command = replace(compile_, output=output).words()
    if status := os.spawnv(os.P_WAIT, command[0], command):
        sys.exit(status if status > 0 else 128 - status)
    line = _log_line(compile_, file, digest(content(output)), kept_object, rule_fields)
    write(os.path.join(state, LOG), line, "ab")
    if dependencies := dependencies_of(compile_, entry):
        copies = []
        for number, path in enumerate([compile_.output, *dependencies.side_outputs]):
            if path and os.path.isfile(path):
                copies.append((shutil.copyfile(path, os.path.join(entry, f"{number}.o")), path))
        write(os.path.join(entry, ENTRY), marshal.dumps((dependencies.inputs, copies, line)))
    return output


def _rule_fields(compile_: Compile) -> dict[str, object]:
    """Returns the fields of a compile's log entry (`Compiled`) that describe its build rule.

    Examples are the make target and whether a precompiled header is used. Call this before ctview
    changes the compile's options.
    """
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
    """Returns a compile's log entry: the fields of `Compiled`, as a line of JSON."""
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
