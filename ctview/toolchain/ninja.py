"""Reads what a ninja build folder says about dependencies. It runs nothing and writes nothing."""

from __future__ import annotations

import os
import re
import struct
from contextlib import suppress
from pathlib import Path

_CONTINUATION = re.compile(r"\$(?:(\$)|\r?\n *+)")
_STATEMENT = re.compile(r"^(?:(build|include|subninja) ++|([\w.-]++) *+= *+)(.*)", re.MULTILINE)
_WORD = re.compile(r"(?:\$.|[^ :|$\r])++|:|\|@")
_ESCAPE = re.compile(r"\$(?:([ :$])|\{([\w.-]++)\}|([\w-]++))")
_DEPS_HEADER = b"# ninjadeps\n\4\0\0\0"
_IS_LIST = 1 << 31
_DEEPEST = 16  # of nested manifests


def read_manifest(folder: str, name: str = "build.ninja") -> dict[str, list[str]]:
    """Returns the inputs of each output, as seen from the folder. Empty if there is no manifest."""
    needs: dict[str, list[str]] = {}

    def read(name: str, variables: dict[str, str], depth: int) -> None:
        def expanded(text: str) -> str:
            return _ESCAPE.sub(lambda m: m[1] or variables.get(m[2] or m[3], ""), text)

        text = _CONTINUATION.sub(r"\1\1", os.fsdecode(_content(folder, name)))
        for keyword, variable, rest in _STATEMENT.findall(text):
            if variable:
                variables[variable] = expanded(rest.rstrip("\r"))
            elif keyword != "build":
                scope = variables if keyword == "include" else dict(variables)
                if depth < _DEEPEST:
                    read(expanded(rest.strip()), scope, depth + 1)
            elif ":" in (words := _WORD.findall(rest)):
                end = words.index("|@") if "|@" in words else None  # validations hold nothing up
                paths = [os.path.normpath(expanded(word)) for word in words[:end]]
                colon = words.index(":")
                needs.update(dict.fromkeys(paths[:colon], paths[colon + 2 :]))

    read(name, {}, 0)
    return needs


def read_deps_log(folder: str) -> dict[str, list[str]]:
    """Returns the files that each output's compile read, from `.ninja_deps`."""
    content, at = _content(folder, ".ninja_deps"), len(_DEPS_HEADER)
    paths: list[str] = []
    needs: dict[str, list[str]] = {}
    with suppress(struct.error, IndexError):  # like ninja, keep all that comes before a torn record
        while content.startswith(_DEPS_HEADER):
            (head,) = struct.unpack_from("I", content, at)
            size, at = head & ~_IS_LIST, at + 4
            numbers = struct.unpack_from(f"{size // 4}I", content, at)
            if head & _IS_LIST:  # the output, two words of its time, and its inputs
                needs[paths[numbers[0]]] = [paths[number] for number in numbers[3:]]
            else:  # a padded path and a checksum
                paths.append(os.fsdecode(content[at : at + size - 4].rstrip(b"\0")))
            at += size
    return needs


def _content(folder: str, name: str) -> bytes:
    with suppress(OSError, ValueError):
        if (path := Path(folder, name)).is_file():
            return path.read_bytes()
    return b""
