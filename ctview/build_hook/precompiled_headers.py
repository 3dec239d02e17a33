"""Makes a compile read the text of a precompiled header.

A precompiled header is valid for one set of flags, but bisect gives each source its own.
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
    """Remembers the header that is being precompiled. `outputs` holds the values of -o."""
    output = outputs[-1] if outputs else f"{compile_.source}.gch"
    note_product(state, output)  # so that the next search sees it being made too
    folder = os.path.dirname(output)
    precompiled = folder if folder.endswith(".gch") else output  # GCC takes a folder of variants
    write(_record_of(precompiled, state), os.fsencode(compile_.path))


def uses_precompiled_header(compile_: Compile) -> bool:
    """Says whether the command names a precompiled header, or a header that has one beside it."""
    words = [word for option in compile_.options for word in option.words]
    if "-include-pch" in words:
        return True
    for header in values_of("-include", compile_.options):
        for folder in ("", *values_of("-I", compile_.options)):
            path = os.path.join(folder, header)
            if os.path.exists(f"{path}.gch") or os.path.exists(f"{path}.pch"):
                return True
    return False


def without_precompiled_header(compile_: Compile, state: str) -> Compile:
    """Returns the compile with each precompiled header replaced by its source."""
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
        # GCC looks for a precompiled form only of the first header that a compile includes.
        for header in (os.devnull, *headers):
            compile_ = compile_.plus("-include", header)
    else:
        # It is Clang's driver that looks for a precompiled form, and -Xclang bypasses the driver.
        for header in headers:
            compile_ = compile_.plus("-Xclang", "-include", "-Xclang", header)
    return compile_


def _source_of_include(header: str, compile_: Compile, state: str) -> str:
    """Finds the header of an -include, of which only the precompiled form may be on the path."""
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
