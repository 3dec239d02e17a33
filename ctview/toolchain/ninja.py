"""Reads build.ninja, .ninja_deps and .ninja_log, without running ninja or writing any file."""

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
_MAX_INCLUDE_DEPTH = 16
_LOG_LINE = re.compile(r"^(\d+\t\d+)\t(\d{1,20})\t(.+)\t(\w+)$", re.MULTILINE)


class LoggedOutput(NamedTuple):
    """An output's latest entry in .ninja_log, which ninja uses to decide whether to rebuild it."""

    span: str  # when the step started and ended, as logged
    time: int  # nanoseconds since the epoch, or 0
    command_hash: str  # never save it: the command may hold secrets


def read_dependencies(
    folder: str, made: Iterable[str], name: str = "build.ninja"
) -> dict[str, list[str]]:
    """Returns {output of a ninja build: the files that the output depends on}.

    The dependencies are the output's inputs in the build file `name`, plus the generated headers
    that .ninja_deps lists for the output.

    A build step can have several outputs, but ctview records the step's time under only one. `made`
    lists these timed outputs. In the result, the step's other outputs depend on its timed output. A
    critical path through any of the outputs thus includes the step's time.
    """
    manifest = read_manifest(folder, name)
    # The outputs of one step share one list of inputs, so the list's id identifies the step.
    main_outputs = {id(manifest[output]): output for output in made if output in manifest}
    needs = {}
    for output, inputs in manifest.items():
        main_output = main_outputs.get(id(inputs), output)
        needs[output] = inputs if main_output == output else [main_output]
    if manifest:
        for output, files_read in read_deps_log(folder).items():
            if output in manifest:  # only generated files can delay a step
                manifest[output] += [path for path in files_read if path in manifest]
    return needs


def read_manifest(
    folder: str, name: str = "build.ninja", *, with_order_only: bool = True
) -> dict[str, list[str]]:
    """Parses a manifest such as build.ninja, and returns a map from each output to its inputs.

    Paths are absolute or relative to the folder. The map is empty if there is no manifest. The
    outputs of one build statement share one list object. Inputs from dyndep files, such as modules,
    are included.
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
                nested_name = _expanded(rest.strip(), variables)
                if nested_name not in (*within, name) and len(within) < _MAX_INCLUDE_DEPTH:
                    read(nested_name, scope, (*within, name))
            elif ":" in (words := _WORD.findall(rest)):
                local = {key: _expanded(text, variables) for key, text in _BINDING.findall(block)}
                if "dyndep" in local:
                    dyndeps[local["dyndep"]] = None
                if "|@" in words:  # validations do not delay a step
                    del words[words.index("|@") :]
                if "||" in words:
                    at = words.index("||")
                    words[at:] = words[at + 1 :] if with_order_only else []
                if ":" not in words:
                    continue
                visible = ChainMap(local, variables)
                paths = [os.path.normpath(_expanded(word, visible)) for word in words]
                colon = words.index(":")
                inputs = needs.get(paths[0], []) if paths else []
                inputs += paths[colon + 2 :]
                needs.update(dict.fromkeys(paths[:colon], inputs))

    read(name, {}, ())
    for dyndep in list(dyndeps):
        read(dyndep, {}, ())
    return needs


def manifest_texts(folder: str, name: str) -> list[bytes] | None:
    """Returns the content of a ninja manifest and of all files that it includes, recursively.

    Returns None if any of them is empty or cannot be read.
    """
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
    """Returns a map from each output in `.ninja_deps` to the files that its compile read."""
    content, offset = _content(folder, ".ninja_deps"), len(_DEPS_HEADER)
    paths: list[str] = []
    needs: dict[str, list[str]] = {}
    # Like ninja, keep the records before a truncated one.
    with suppress(struct.error, IndexError):
        while content.startswith(_DEPS_HEADER):
            (head,) = struct.unpack_from("I", content, offset)
            size, offset = head & ~_IS_LIST, offset + 4
            numbers = struct.unpack_from(f"{size // 4}I", content, offset)
            if head & _IS_LIST:  # the output's id, its 64-bit mtime, and the inputs' ids
                needs[paths[numbers[0]]] = [paths[number] for number in numbers[3:]]
            else:  # a padded path and a checksum
                paths.append(os.fsdecode(content[offset : offset + size - 4].rstrip(b"\0")))
            offset += size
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
