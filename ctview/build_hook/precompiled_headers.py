"""Makes a compile include a header's source instead of its precompiled header.

A precompiled header is valid for only one set of flags, but bisect varies the flags per file.
"""

from __future__ import annotations

import os
from dataclasses import replace

from ctview.build_hook.compilers import ask
from ctview.build_hook.kept_compiles import OBJECTS, content, digest, note_product, write
from ctview.toolchain.command import Argument, values_of
from ctview.toolchain.compile import CLANG, GCC, Compile
from ctview.toolchain.depfile import read_depfile
from ctview.toolchain.languages import is_fortran


def note_precompiled_header(compile_: Compile, outputs: list[str], state: str) -> None:
    """Records which header a precompiled header is being built from.

    `outputs` holds the values of the command's -o options.
    """
    output = outputs[-1] if outputs else f"{compile_.source}.gch"
    # So that it is deleted, and the next search sees it being built too.
    note_product(state, output)
    folder = os.path.dirname(output)
    # GCC accepts a .gch folder that holds several variants.
    precompiled = folder if folder.endswith(".gch") else output
    write(_record_of(precompiled, state), os.fsencode(compile_.path))


def uses_precompiled_header(compile_: Compile) -> bool:
    """Returns whether the compile has `-include-pch`, or `-include`s a precompiled header."""
    if "-include-pch" in compile_.option_words:
        return True
    for header in values_of("-include", compile_.options):
        for folder in ("", *values_of("-I", compile_.options)):
            path = os.path.join(folder, header)
            if os.path.exists(f"{path}.gch") or os.path.exists(f"{path}.pch"):
                return True
    return False


def without_precompiled_header(compile_: Compile, state: str) -> Compile:
    """Returns the compile with each precompiled header replaced by an `-include` of its source."""
    if compile_.family not in (GCC, CLANG) or is_fortran(compile_.source):
        return compile_
    options: list[Argument] = []
    precompiled: list[str] = []
    headers: list[str] = []
    rest = iter(compile_.options)
    for option in rest:
        name, value = option.option, option.value
        if name == "-Xclang" and value in ("-include", "-include-pch"):
            name, value = value, next(rest, option).value
        if name == "-include-pch" and value:
            precompiled.append(value)
        elif name == "-include" and value:
            headers.append(_source_of_include(value, compile_, state))
        else:
            options.append(option)
    for path in precompiled:
        header = _recorded_source(path, state) or _ask_clang_for_source(path, compile_, state)
        if not header:
            return compile_
        if os.path.realpath(header) not in map(os.path.realpath, headers):
            headers.insert(0, header)
    compile_ = replace(compile_, options=tuple(options))
    if compile_.family == GCC:
        # GCC uses a precompiled header only for the first include, so include /dev/null first.
        for header in (os.devnull, *headers):
            compile_ = compile_.plus("-include", header)
    else:
        # Clang's driver is what looks for a precompiled header, and -Xclang bypasses the driver.
        for header in headers:
            compile_ = compile_.plus("-Xclang", "-include", "-Xclang", header)
    return compile_


def _source_of_include(header: str, compile_: Compile, state: str) -> str:
    """Returns the path of the plain header to use for the option `-include header`.

    The include path may hold only a precompiled `header.gch` or `header.pch`. In that case, returns
    the source of that precompiled file. Otherwise returns `header` unchanged.
    """
    folders = ["", *values_of("-iquote", compile_.options), *values_of("-I", compile_.options)]
    for folder in folders:
        path = os.path.join(folder, header)
        if os.path.isfile(path):
            break
        for suffix in (".gch", ".pch"):
            if source := _recorded_source(path + suffix, state):
                return source
    return header


def _ask_clang_for_source(precompiled: str, compile_: Compile, state: str) -> str | None:
    depfile = os.path.join(state, OBJECTS, f"{os.getpid()}.d")
    query = replace(compile_, output=None).without(
        lambda option: option.option.startswith(("-M", "-Wp,-M", "-Xclang", "-include"))
    )
    if ask(query.plus("-w", "-include-pch", precompiled, "-M", "-MF", depfile).words()) is None:
        return None
    listed = read_depfile(depfile)[1]
    return next((path for path in listed if os.path.abspath(path) != compile_.path), None)


def _recorded_source(precompiled: str, state: str) -> str | None:
    record = _record_of(precompiled, state)
    return os.fsdecode(content(record)) if os.path.exists(record) else None


def _record_of(precompiled: str, state: str) -> str:
    name = digest(os.fsencode(os.path.realpath(precompiled)))
    return os.path.join(state, OBJECTS, f"{name}.header")
