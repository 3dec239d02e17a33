"""Runs in place of a compiler: appends the file's flags, and keeps the outputs for later builds."""

from __future__ import annotations

import json
import marshal
import os
import re
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from ctview.bisect.kept_compiles import (
    OBJECTS,
    PASSED,
    STATE,
    content,
    digest,
    flags_of,
    form_of,
    hand_over,
    write,
)
from ctview.toolchain.command import COMPILER, INPUT, Argument, values_of, with_response_files
from ctview.toolchain.compile import Compile, arguments_of, compiles_of, family_of, links
from ctview.toolchain.fortran_modules import modules_of
from ctview.toolchain.languages import ASSEMBLY, is_fortran, suffix_of
from ctview.toolchain.shell import program_of

_PROBE = re.compile(
    r"/(CMakeScratch|CMakeTmp|CompilerId\w*|FortranCInterface|meson-private)/|/conftest\.\w+$"
)
# These would compile elsewhere, or keep an object under flags that it was not made with.
_SKIPPED = ("sccache", "buildcache", "distcc", "icecc")
_RUNS_OTHERS = re.compile(r"cmake|python.*|perl|xargs|timeout|cc1\w*|f951")
_ORIGINAL = re.compile(rb'# \d+ "([^"<]+)"')


def stand_in(state: str, call: str) -> NoReturn:
    """Compiles, or runs a program that is no compiler. `call` is where to note how it went."""
    program, *given = sys.argv[1:]
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    words = with_response_files([program, *given[1:]], ".")
    name, arguments = os.path.basename(program), arguments_of(words)
    if name in _SKIPPED and not given[1].startswith("-"):
        os.execvp(given[1], given[1:])
    family = family_of(os.path.realpath(program), program, *values_of(INPUT, arguments)[:1])
    found, is_link = compiles_of(words, os.getcwd(), family), links(arguments)
    is_launcher = program_of([name])[0] != name or _RUNS_OTHERS.fullmatch(name)
    is_compiler = COMPILER.fullmatch(name) or ({"-c", "-o"} <= {*words} and not is_launcher)
    if not is_compiler or is_launcher or not found or not all(map(_is_wanted, found)):
        os.environ[PASSED] = str(os.getpid())
        os.execv(program, given)
    del os.environ[STATE]  # so that what the compiler starts is left alone
    is_plain = len(found) == 1 and not is_link and words[1:] == given[1:]
    made = dict.fromkeys((each.source for each in found), "")

    def is_other_word(argument: Argument) -> bool:
        """Says whether it only looks like an input, as the last word of `-fp-model precise`."""
        word = argument.words[0]
        is_input = word in made or (is_link and os.path.isfile(word))
        return argument.option == INPUT and not is_input

    for each in found:
        whole = replace(
            each, options=tuple(a for a in arguments if a in each.options or is_other_word(a))
        )
        whole = replace(whole.plus("-c"), output=None) if is_link else whole
        made[each.source] = _make(whole, state, call * is_plain)
    if is_link:
        rest = (word for each in arguments if each.option != "-x" for word in each.words)
        os.execv(program, [program, *(made.get(word, word) for word in rest)])
    sys.exit(0)


def _is_wanted(compile_: Compile) -> bool:
    if compile_.language == "lto":  # GCC starts itself so while it links
        return False
    is_object = compile_.has("-c") and compile_.makes_code and not compile_.is_precompiling
    is_probe = _PROBE.search(f"{compile_.folder}/") or _PROBE.search(compile_.path)
    is_source = os.path.isfile(compile_.path) and suffix_of(compile_.path) not in ASSEMBLY
    return is_object and is_source and not is_probe and compile_.output not in ("-", os.devnull)


def _make(compile_: Compile, state: str, call: str) -> str:
    """Puts the compile's outputs in place, and returns the kept copy of its object."""
    file = compile_.path
    if compile_.has("-fpreprocessed") and (original := _ORIGINAL.match(content(file))):
        file = os.path.abspath(os.fsdecode(original[1]))  # CMake's way with Fortran and ninja
    flags = flags_of(state, file)
    compile_, form = compile_.plus(*flags), form_of(compile_.path, flags)
    name = digest(repr((compile_.words(), compile_.folder, form)).encode())
    kept, outputs = Path(state, OBJECTS, name), list(enumerate(_outputs(compile_)))
    if is_new := not kept.is_dir():
        (draft := kept.with_suffix(f".{os.getpid()}")).mkdir(parents=True, exist_ok=True)
        command = replace(compile_, output=compile_.output or str(draft / "0.o")).words()
        if status := os.spawnv(os.P_WAIT, command[0], command):
            sys.exit(status if status > 0 else 128 - status)
        for number, path in outputs:
            if os.path.isfile(path):
                shutil.copyfile(path, draft / f"{number}.o")
        with suppress(OSError):  # another job has made the same meanwhile
            draft.rename(kept)
    copies = [(str(kept / f"{number}.o"), path) for number, path in outputs if path]
    copies = [each for each in copies if os.path.exists(each[0])]
    fields = {
        "file": file,
        "output": compile_.output_path,
        "spelt": compile_.output,
        "flags": flags,
        "compiler": compile_.family or os.path.basename(compile_.program),
        "options": [
            o.option for o in compile_.options if o.option.startswith(("-f", "-O", "-ipo"))
        ],
        "included": [os.path.abspath(each) for each in values_of("-I", compile_.options)],
        "digest": digest(content(str(kept / "0.o"))),
    }
    line = json.dumps(fields).encode() + b"\n"
    hand_over(state, [] if is_new else copies, line)
    if call:
        write(f"{call}.{form}", marshal.dumps((copies, line)))
        write(call, marshal.dumps((compile_.path, file)))
    return str(kept / "0.o")


def _outputs(compile_: Compile) -> Iterator[str]:
    """Yields the object, and then each other file that the compile may write."""
    yield compile_.output or ""
    options, stem = compile_.options, os.path.splitext(compile_.output or "")[0]
    yield from values_of("-MF", options)
    yield from (each.option.split(",")[2] for each in options if re.match("-Wp,-M+D,", each.option))
    is_listed = compile_.has("-MD", "-MMD") and not compile_.has("-MF")
    yield from (stem + ending for ending in (".dwo", ".gcno", *[".d"] * is_listed) if stem)
    if is_fortran(compile_.source):
        folders: Sequence[str] = values_of("-J", options) + values_of("-module", options)
        for name in sorted(modules_of(compile_.path).defined):
            yield from (os.path.join(*folders[-1:], name + end) for end in (".mod", ".smod"))
