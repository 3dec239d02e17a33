"""Reads what a ninja build folder says about dependencies. It runs nothing and writes nothing."""

from __future__ import annotations

import os
import re
import struct
from collections import ChainMap
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_CONTINUATION = re.compile(r"\$(?:(\$)|\n *+)")
_STATEMENT = re.compile(
    r"^(?:(build|include|subninja) ++|([\w.-]++) *+= *+)(.*)((?>\n .*)*+)", re.MULTILINE
)
_BINDING = re.compile(r"\n ++([\w.-]++) *+= *+(.*)")
_WORD = re.compile(r"(?>\$.|[^ :|$])++|:|\|[@|]")
_ESCAPE = re.compile(r"\$(?:([ :$])|\{([\w.-]++)\}|([\w-]++))")
_NESTED = re.compile(rb"\n(?:include|subninja)\b *(.*)")
_DEPS_HEADER = b"# ninjadeps\n\4\0\0\0"
_IS_LIST = 1 << 31
_DEEPEST = 16  # of nested manifests
_LOG_LINE = re.compile(r"^(\d+\t\d+)\t(\d{1,20})\t(.+)\t(\w+)$", re.MULTILINE)


class LoggedOutput(NamedTuple):
    """The last step that made an output. Ninja decides by this if the output is outdated."""

    span: str  # when the step started and ended, as logged
    time: int  # nanoseconds since the epoch, or 0
    command_hash: str  # never save it: the command may hold secrets


def read_dependencies(
    folder: str, made: Iterable[str], name: str = "build.ninja"
) -> dict[str, list[str]]:
    """Returns what each output needs, by the manifest and by the headers that compiles read.

    `made` has one output of each job. Its other outputs need that one, so they take its time too.
    """
    manifest = read_manifest(folder, name)
    named = {id(manifest[output]): output for output in made if output in manifest}
    needs = {
        output: inputs if (job := named.get(id(inputs), output)) == output else [job]
        for output, inputs in manifest.items()
    }
    for output, read in read_deps_log(folder).items() if manifest else ():
        if output in manifest:
            manifest[output] += filter(manifest.__contains__, read)  # sources hold nothing up
    return needs


def read_manifest(
    folder: str, name: str = "build.ninja", *, with_order_only: bool = True
) -> dict[str, list[str]]:
    """Returns the inputs of each output, as seen from the folder. Empty if there is no manifest.

    The outputs of one step share one list. What dyndep files add, such as modules, is included.
    """
    needs: dict[str, list[str]] = {}
    dyndeps: dict[str, None] = {}

    def read(name: str, variables: dict[str, str], within: tuple[str, ...]) -> None:
        text = os.fsdecode(_content(folder, name)).replace("\r\n", "\n")
        for keyword, variable, rest, block in _STATEMENT.findall(_CONTINUATION.sub(r"\1\1", text)):
            if variable:
                variables[variable] = _expanded(rest, variables)
            elif keyword != "build":
                scope = variables if keyword == "include" else dict(variables)
                inner = _expanded(rest.strip(), variables)
                if inner not in (*within, name) and len(within) < _DEEPEST:
                    read(inner, scope, (*within, name))
            elif ":" in (words := _WORD.findall(rest)):
                own = {key: _expanded(value, variables) for key, value in _BINDING.findall(block)}
                if "dyndep" in own:
                    dyndeps[own["dyndep"]] = None
                if "|@" in words:  # validations hold nothing up
                    del words[words.index("|@") :]
                if "||" in words:
                    at = words.index("||")
                    words[at:] = words[at + 1 :] if with_order_only else []
                if ":" not in words:
                    continue
                known = ChainMap(own, variables)
                paths = [os.path.normpath(_expanded(word, known)) for word in words]
                colon = words.index(":")
                inputs = needs.get(paths[0], []) if paths else []
                inputs += paths[colon + 2 :]
                needs.update(dict.fromkeys(paths[:colon], inputs))

    read(name, {}, ())
    for dyndep in list(dyndeps):
        read(dyndep, {}, ())
    return needs


def manifest_texts(folder: str, name: str) -> list[bytes] | None:
    """Returns the manifest and all that it includes, or None if one of them cannot be read."""
    names, texts = [name], []
    for current in names:  # the list grows
        text = _content(folder, current)
        if not text:
            return None
        texts.append(text)
        for nested in map(os.fsdecode, _NESTED.findall(b"\n" + text)):
            if nested not in names:
                names.append(nested)
    return texts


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


def read_log(folder: str) -> dict[str, LoggedOutput]:
    """Returns the latest entry of each output in `.ninja_log`."""
    lines = _LOG_LINE.findall(os.fsdecode(_content(folder, ".ninja_log")))
    return {output: LoggedOutput(span, int(time), command) for span, time, output, command in lines}


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    if "$" not in text:
        return text
    return _ESCAPE.sub(lambda match: match[1] or variables.get(match[2] or match[3], ""), text)


def _content(folder: str, name: str) -> bytes:
    with suppress(OSError, ValueError):
        if (path := Path(folder, name)).is_file():
            return path.read_bytes()
    return b""
