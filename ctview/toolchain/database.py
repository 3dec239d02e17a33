"""Reads and writes a JSON compilation database, such as `compile_commands.json`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ctview.model.errors import CtviewError
from ctview.model.saving import write_atomically
from ctview.toolchain.build_commands import BuildCommand, commands_in, without_launchers
from ctview.toolchain.command import COMPILER, with_response_files
from ctview.toolchain.compile import Compile, compiles_of, family_of
from ctview.toolchain.languages import UNITS, suffix_of
from ctview.toolchain.programs import programs_named
from ctview.toolchain.tool_queries import with_known_family

_WINDOWS_PATH = re.compile(r"[A-Za-z]:[/\\]|\\\\")
_FRONT_END = re.compile(r"cc1\w*|f951")


def read_database(path: Path, warn: Callable[[str], None] | None = None) -> list[Compile]:
    """Reads a compilation database, and returns its compiles without launchers such as ccache.

    Entries for links and other steps are skipped. If the commands of some sources cannot be parsed,
    `warn` is called with a message. A compiler name such as `c++` could mean GCC or Clang, so this
    runs such a compiler with `--version`.
    """
    compiles: list[Compile] = []
    not_understood = []
    try:
        for entry in json.loads(path.read_bytes()):
            if _WINDOWS_PATH.match(entry["directory"]):
                raise CtviewError(
                    f"{path} was written on Windows (see the entry for {entry['file']}); "
                    "configure the build on this machine, with GCC or Clang"
                )
            folder = os.path.normpath(os.path.join(path.absolute().parent, entry["directory"]))
            file = os.path.normpath(os.path.join(folder, entry["file"]))
            commands = _commands_of(entry, folder)
            if any(map(_is_front_end, commands)):
                continue
            matching = [compile_ for command in commands for compile_ in _compiles(command, file)]
            compiles += matching
            if commands and not matching and suffix_of(file) in UNITS:
                words = max((command.words for command in commands), key=len)
                not_understood.append((file, os.path.basename(words[0])))
    except OSError as error:
        raise CtviewError(f"{path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise CtviewError(f"{path} is not a compilation database: {error!r}") from error
    compiled = {compile_.path for compile_ in compiles}
    if skipped := [(file, program) for file, program in not_understood if file not in compiled]:
        message = (
            f"{path} has commands that ctview does not recognize as compiles, for {len(skipped)} "
            f"of its source files (such as {skipped[0][0]}, whose command runs {skipped[0][1]})"
        )
        if not compiles:
            raise CtviewError(message)
        if warn:
            warn(f"{message}. These files are left out of all results")
    return compiles


def _commands_of(entry: dict[str, Any], folder: str) -> list[BuildCommand]:
    if entry.get("arguments"):
        command = without_launchers(entry["arguments"], folder)
        return [command] if command else []
    return list(commands_in(entry["command"], folder))


def _is_front_end(command: BuildCommand) -> bool:
    """Returns whether the command is a compiler's internal front end, such as `cc1plus`.

    Bear, a tool that writes compilation databases, lists such a command in addition to the compiler
    driver that started it.
    """
    program, *arguments = command.words
    is_clang = bool(arguments) and arguments[0].startswith(("-cc1", "-fc1"))
    return is_clang or bool(_FRONT_END.fullmatch(os.path.basename(program)))


def _compiles(command: BuildCommand, file: str) -> list[Compile]:
    """Returns the compiles of `file` in the command, or an empty list if it runs no compiler."""
    folder, name = command.folder, command.words[0]
    # CMake writes a .modmap file only during the build. It is empty if the source uses no modules.
    words = [
        word
        for word in with_response_files(command.words, folder)
        if not (word.startswith("@") and word.endswith(".modmap"))
    ]
    environment = os.environ | command.variables if command.variables else None
    program = next(programs_named(name, folder, environment or os.environ), name)
    family = family_of(os.path.realpath(program), name)
    compiles = compiles_of(words, folder, family, environment)
    if family or COMPILER.fullmatch(os.path.basename(name)):
        compiles = [
            compile_ for compile_ in compiles if len(compiles) == 1 or compile_.path == file
        ]
    elif "-c" in words and "--" not in words and suffix_of(file) in UNITS:
        compiles = [compile_ for compile_ in compiles if compile_.path == file]
    else:  # ninja also lists steps such as `cp a.c b.c`
        return []
    return [with_known_family(compile_) for compile_ in compiles]


def write_database(path: Path, compiles: Iterable[Compile]) -> int:
    """Writes compiles to a compilation database, and returns the number of entries written.

    The file's existing entries for other sources are kept, because an incremental build compiles
    only some of the sources. Entries whose source no longer exists are dropped.
    """
    entries = {_key(earlier): earlier for earlier in _earlier_entries(path)}
    for compile_ in compiles:
        entry: dict[str, object] = {
            "directory": compile_.folder,
            "file": compile_.path,
            "arguments": compile_.words(),
        }
        if compile_.output_path:
            entry["output"] = compile_.output_path
        entries[_key(entry)] = entry
    kept = [entry for (file, _), entry in entries.items() if os.path.isfile(file)]
    text = json.dumps(kept, indent=1, ensure_ascii=False) + "\n"
    write_atomically(path, [text.encode(errors="backslashreplace")])  # JSON must be UTF-8
    return len(kept)


def check_replaceable(path: Path) -> None:
    """Raises CtviewError if the file has content that is not a compilation database."""
    _earlier_entries(path)


def _earlier_entries(path: Path) -> list[dict[str, object]]:
    if not path.is_file() or not path.stat().st_size:
        return []
    try:
        entries = json.loads(os.fsdecode(path.read_bytes()))
        if isinstance(entries, list) and all(map(_key, entries)):
            return entries
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise CtviewError(
        f"{path} is not a compilation database, and would be overwritten; choose another name"
    )


def _key(entry: dict[str, object]) -> tuple[str, str]:
    paths = entry["file"], entry.get("output", "")
    file, output = (
        os.path.normpath(os.path.join(str(entry["directory"]), str(path))) for path in paths
    )
    return file, output
