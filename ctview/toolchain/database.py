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
from ctview.toolchain.drivers import with_known_family
from ctview.toolchain.languages import UNITS, suffix_of
from ctview.toolchain.programs import programs_named

_WINDOWS_PATH = re.compile(r"[A-Za-z]:[/\\]|\\\\")
_FRONT_END = re.compile(r"cc1\w*|f951")


def read_database(path: Path, warn: Callable[[str], None] | None = None) -> list[Compile]:
    """Returns the database's compiles, without launchers such as ccache.

    Entries for links and other steps are passed over. `warn` hears of sources whose commands are
    not understood. A compiler whose name does not tell its family is asked for its version.
    """
    compiles: list[Compile] = []
    not_understood = []
    try:
        for entry in json.loads(path.read_bytes()):
            if _WINDOWS_PATH.match(entry["directory"]):
                raise CtviewError(
                    f"{path} was written on Windows, for {entry['file']}; "
                    "configure the build on this machine, with GCC or Clang"
                )
            folder = os.path.normpath(os.path.join(path.absolute().parent, entry["directory"]))
            file = os.path.normpath(os.path.join(folder, entry["file"]))
            commands = _commands_of(entry, folder)
            if any(map(_is_front_end, commands)):
                continue
            found = [compile_ for command in commands for compile_ in _compiles(command, file)]
            compiles += found
            if commands and not found and suffix_of(file) in UNITS:
                words = max((command.words for command in commands), key=len)
                not_understood.append((file, os.path.basename(words[0])))
    except OSError as error:
        raise CtviewError(f"{path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise CtviewError(f"{path} is no compilation database: {error!r}") from error
    compiled = {compile_.path for compile_ in compiles}
    if lost := [(file, program) for file, program in not_understood if file not in compiled]:
        message = (
            f"The commands of some sources in {path} are not understood as compiles "
            f"({len(lost)}, such as {lost[0][0]}, whose command runs {lost[0][1]})"
        )
        if not compiles:
            raise CtviewError(message)
        if warn:
            warn(f"{message}. They are left out of every figure")
    return compiles


def _commands_of(entry: dict[str, Any], folder: str) -> list[BuildCommand]:
    if entry.get("arguments"):
        command = without_launchers(entry["arguments"], folder)
        return [command] if command else []
    return list(commands_in(entry["command"], folder))


def _is_front_end(command: BuildCommand) -> bool:
    """Says whether it is a driver's own child, which Bear lists beside the driver."""
    program, *arguments = command.words
    is_clang = bool(arguments) and arguments[0].startswith(("-cc1", "-fc1"))
    return is_clang or bool(_FRONT_END.fullmatch(os.path.basename(program)))


def _compiles(command: BuildCommand, file: str) -> list[Compile]:
    """Returns the command's compile of the file, if it is a compiler's command."""
    folder, name = command.folder, command.words[0]
    # CMake writes a module map during the build. That of a source without modules is empty.
    words = [
        word
        for word in with_response_files(command.words, folder)
        if not (word.startswith("@") and word.endswith(".modmap"))
    ]
    environment = os.environ | command.variables if command.variables else None
    program = next(programs_named(name, folder, environment or os.environ), name)
    family = family_of(os.path.realpath(program), name)
    found = compiles_of(words, folder, family, environment)
    if family or COMPILER.fullmatch(os.path.basename(name)):
        found = [compile_ for compile_ in found if len(found) == 1 or compile_.path == file]
    elif "-c" in words and "--" not in words and suffix_of(file) in UNITS:
        found = [compile_ for compile_ in found if compile_.path == file]
    else:  # ninja also lists steps such as `cp a.c b.c`
        return []
    return [with_known_family(compile_) for compile_ in found]


def write_database(path: Path, compiles: Iterable[Compile]) -> int:
    """Writes the compiles whose sources still exist, and returns how many entries there are.

    Earlier entries for other files stay, so that an incremental build loses none.
    """
    entries = {_key(each): each for each in _earlier_entries(path)}
    for each in compiles:
        entry: dict[str, object] = {
            "directory": each.folder,
            "file": each.path,
            "arguments": each.words(),
        }
        entry |= {"output": each.output_path} if each.output_path else {}
        entries[_key(entry)] = entry
    kept = [entry for (file, _), entry in entries.items() if os.path.isfile(file)]
    text = json.dumps(kept, indent=1, ensure_ascii=False) + "\n"
    write_atomically(path, [text.encode(errors="backslashreplace")])  # JSON must be UTF-8
    return len(kept)


def check_replaceable(path: Path) -> None:
    """Refuses a file that holds something other than a database."""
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
    raise CtviewError(f"{path} is no compilation database, and would be lost; choose another name")


def _key(entry: dict[str, object]) -> tuple[str, str]:
    paths = entry["file"], entry.get("output", "")
    file, output = (os.path.normpath(os.path.join(str(entry["directory"]), str(p))) for p in paths)
    return file, output
