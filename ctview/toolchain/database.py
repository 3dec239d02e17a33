"""Reads and writes a JSON compilation database, such as `compile_commands.json`."""

from __future__ import annotations

import json
import os
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from ctview.model.errors import CtviewError
from ctview.model.saving import write_atomically
from ctview.toolchain.command import with_response_files
from ctview.toolchain.compile import Compile, compiles_of, family_of
from ctview.toolchain.shell import program_of


def read_database(path: Path) -> list[Compile]:
    """Returns the database's compiles, without launchers such as ccache."""
    compiles = []
    try:
        for entry in json.loads(path.read_bytes()):
            folder = os.path.normpath(os.path.join(path.absolute().parent, entry["directory"]))
            words = entry.get("arguments") or shlex.split(entry["command"])
            words = with_response_files(words[-len(program_of(words)[1]) - 1 :], folder)
            program = os.path.join(folder, words[0]) if "/" in words[0] else shutil.which(words[0])
            family = family_of(os.path.realpath(program or words[0]), words[0])
            found = compiles_of(words, folder, family)
            file = os.path.normpath(os.path.join(folder, entry["file"]))
            compiles += [each for each in found if len(found) == 1 or each.path == file]
    except OSError as error:
        raise CtviewError(f"{path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise CtviewError(f"{path} is no compilation database: {error!r}") from error
    return compiles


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
