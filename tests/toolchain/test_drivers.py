"""A driver whose name does not tell its family is asked, once, and never during a build."""

import json
import os
import shutil
import subprocess

import pytest

from ctview.live.build.commands import identify, with_known_compiler
from ctview.toolchain.database import read_database
from ctview.toolchain.tool_queries import ToolQueries
from tests.record.trees import MAIN, write
from tests.support import ctview, need_tool

pytestmark = pytest.mark.real_tools


@pytest.fixture
def questions(monkeypatch):
    asked, ask = [], ToolQueries.ask

    def counting(self, words, folder):
        asked.append(words)
        return ask(self, words, folder)

    monkeypatch.setattr(ToolQueries, "ask", counting)
    return asked


def families(folder, program):
    entries = [
        {"directory": ".", "file": name, "arguments": [program, "-c", name]}
        for name in ("a.cpp", "b.cpp")
    ]
    write(folder, {"db.json": json.dumps(entries)})
    return [compile_.family for compile_ in read_database(folder / "db.json")]


@pytest.mark.parametrize(
    ("real", "family"), [("g++", "gcc"), ("clang++-19", "clang"), ("true", "")]
)
def test_a_plain_file_named_cxx_is_asked_once(tmp_path, questions, real, family):
    line = "exit 1" if real == "true" else f'exec {need_tool(real)} "$@"'
    write(tmp_path, {"bin/c++": f"#!/bin/sh\n{line}\n"})
    assert families(tmp_path, "bin/c++") == [family, family]
    assert len(questions) == 1


def test_a_telling_name_is_not_asked(tmp_path, questions):
    assert families(tmp_path, "g++") == ["gcc", "gcc"]
    assert not questions


def test_the_compiler_behind_ccaches_folder_is_found(tmp_path, monkeypatch):
    need_tool("c++")
    (tmp_path / "c++").symlink_to(need_tool("ccache"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert families(tmp_path, "c++") == families(tmp_path, str(tmp_path / "c++")) == ["gcc", "gcc"]


def test_identifying_a_running_process_starts_nothing(tmp_path, questions):
    write(tmp_path, {"cc": f'#!/bin/sh\nexec {need_tool("gcc")} "$@"\n'})
    program = str(tmp_path / "cc")
    job = identify("cc", program, [program, "-c", "a.c"], str(tmp_path))
    assert not questions
    assert with_known_compiler(job).compiles[0].family == "gcc"


def test_a_recording_has_the_includes_of_a_driver_that_is_no_symbolic_link(tmp_path):
    gcc = need_tool("gcc")
    shutil.copy(gcc, tmp_path / "cc")
    cc1 = subprocess.check_output([gcc, "-print-prog-name=cc1"], text=True)
    write(tmp_path, {"a.c": f'#include "shelf.h"\n{MAIN}', "shelf.h": "int shelf;\n"})
    build = ["./cc", f"-B{os.path.dirname(cc1)}/", "-c", "a.c"]
    ctview("record", "-o", "p.ctview", "--", *build, cwd=tmp_path)
    why = ctview("why", "shelf.h", "p.ctview", cwd=tmp_path)
    assert why.returncode == 0, why.stderr
    assert "a.c" in why.stdout
