"""Reads generated make rules, such as the dependency file that a compiler writes with `-MD`."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ctview.toolchain.command import values_of
from ctview.toolchain.compile import Compile

_END_OF_TARGETS = re.compile(r":(?:\s|$)")
_WORD = re.compile(r"(?>\\[ #]|\S)++")
_ESCAPE = re.compile(r"\\([ #])|\$(\$)")


def read_depfile(path: str) -> tuple[list[str], list[str]]:
    """Returns the targets and the prerequisites of the first rule in a dependency file."""
    return _rule(_lines(path)[0])


def read_rules(path: str) -> Iterator[tuple[list[str], list[str]]]:
    """Yields the targets and prerequisites of each makefile rule. Variables are not expanded."""
    for line in _lines(path):
        if not line.startswith(("\t", "#")) and _END_OF_TARGETS.search(line):
            yield _rule(line)


def listed_inputs(compile_: Compile) -> list[str]:
    """Returns the source and headers listed in the dependency file that a compile wrote.

    Returns an empty list if no such file is found.
    """
    names = values_of("-MF", compile_.options)[-1:]
    if not names and compile_.has("-MD", "-MMD") and compile_.output:
        names = [os.path.splitext(compile_.output)[0] + ".d"]
    if names and names[0].endswith(".Tpo"):  # Automake renames it after the compile
        names = [names[0].removesuffix(".Tpo") + suffix for suffix in (".Po", ".Plo")]
    for name in names:
        path = os.path.join(compile_.folder, name)
        if os.path.isfile(path):
            with suppress(OSError):
                return [os.path.join(compile_.folder, read) for read in read_depfile(path)[1]]
    return []


def _lines(path: str) -> list[str]:
    text = os.fsdecode(Path(path).read_bytes())
    return text.replace("\r\n", "\n").replace("\\\n", " ").split("\n")


def _rule(line: str) -> tuple[list[str], list[str]]:
    targets, *prerequisites = _END_OF_TARGETS.split(line, maxsplit=1)
    return _words(targets), _words("".join(prerequisites))


def _words(text: str) -> list[str]:
    if "\\" not in text and "$" not in text:
        return text.split()
    return [_ESCAPE.sub(r"\1\2", word) for word in _WORD.findall(text)]
