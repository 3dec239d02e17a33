"""The scanner for definitions, against Clang's syntax tree of the C++ library's headers."""

import re
import subprocess
from pathlib import Path

import pytest

from ctview.source.syntax.c_functions import c_definitions
from tests.support import need_tool

HEADERS = "algorithm bit chrono deque list map numeric queue set stack string vector"
# The dump leaves out a file or line that is the same as the last one printed.
PLACE = re.compile(r"(?:(/[^\s:]+)|line):(\d+):\d+")
FUNCTION = re.compile(r"(?:Function|CXX(?:Method|Constructor|Destructor|Conversion))Decl ")


def defined_in(dump):
    """The file and line of the name of each function that is written with a body."""
    file, line, opened, found = None, 0, [], set()
    for text in dump.splitlines():
        node = text.lstrip("|`- ")
        depth = len(text) - len(node)
        for place in PLACE.finditer(node.partition("'")[0]):
            file, line = place[1] or file, int(place[2])
        opened = [scope for scope in opened if scope[0] < depth]
        if FUNCTION.match(node):
            is_written = not re.search(r" implicit | default(_delete)?\b", node)
            opened.append((depth, (file, line) if is_written and not opened else None))
        elif opened and depth == opened[-1][0] + 2 and node.startswith(("CompoundS", "CXXTryS")):
            found.add(opened[-1][1])
    return found - {None}


@pytest.mark.real_tools
def test_it_finds_the_definitions_that_clang_finds():
    source = "".join(f"#include <{name}>\n" for name in HEADERS.split())
    command = [need_tool("clang++-19"), "-std=c++20", "-fsyntax-only", "-Xclang", "-ast-dump"]
    truth = defined_in(subprocess.check_output([*command, "-xc++", "-"], input=source, text=True))
    texts = {file: Path(file).read_text() for file in {file for file, _ in truth}}
    ours = {
        (file, definition.line)
        for file in texts
        for definition in c_definitions(texts[file], False)
    }
    assert sum("/stl_" in file for file, _ in truth) > 1500
    # What a macro defines is not seen, and a heading that #if gives twice has one line.
    assert len(truth - ours) < 0.005 * len(truth), sorted(truth - ours)
