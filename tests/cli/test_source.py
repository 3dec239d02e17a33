"""`ctview source`, and the same marks on the screen."""

import os
import subprocess

import pytest

from ctview.model.builder import ProfileBuilder
from ctview.model.remark import Remark
from ctview.model.saving import save
from tests.forked import ctview, ctview_json
from tests.support import need_tool
from tests.terminal import CTVIEW, Terminal

pytestmark = pytest.mark.real_tools

SOURCE = """int product(int *p, int n) {
  int last;  /* ``` \x1b[2J */
  for (int i = 0; i < n; i++)
    last = p[i];
  n = n * p[0];
  return n;
}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.c").write_text(SOURCE)
    subprocess.run(
        [need_tool("gcc"), "-O2", "-g", "-c", "a.c", "-o", "./-a.o"], cwd=tmp_path, check=True
    )
    builder = ProfileBuilder("test")
    unit = builder.add_unit("run", {"cpu": 4})
    stack = [
        builder.entry("functions", "product"),
        builder.entry("lines", "a.c:5", file="a.c", line=5),
    ]
    builder.add_stack(stack, unit, {"cpu": 3})
    builder.add_stack(
        [*stack, builder.entry("lines", "b.c:1", file="b.c", line=1)], unit, {"cpu": 1}
    )
    builder.add_remarks([Remark("missed", "vectorize", "no luck", "a.c", 3)])
    save(builder.build(), tmp_path / "run.ctv")
    return tmp_path


def test_json_has_every_line(folder):
    found = ctview_json("source", "a.c", "run.ctv", "--binary=-a.o", "--json", cwd=folder)
    lines = found["lines"]
    assert [line["line"] for line in lines] == list(range(1, 8))
    assert [line["has_code"] for line in lines[:5]] == [None, None, False, False, True]
    assert (lines[4]["self"], lines[4]["total"], lines[3]["self"]) == ({"cpu": 3}, {"cpu": 4}, {})
    assert [remark["message"] for remark in lines[2]["remarks"]] == ["no luck"]
    assert [finding["id"] for finding in found["findings"]] == ["optimized-away"]
    assert found["warnings"] == []


def test_without_a_binary_nothing_is_known(folder):
    found = ctview_json("source", "a.c", "--json", cwd=folder)
    assert ({line["has_code"] for line in found["lines"]}, found["findings"]) == ({None}, [])


def test_text_and_markdown_keep_the_source_as_text(folder):
    arguments = ["source", "a.c", "run.ctv", "--binary=-a.o"]
    text = ctview(*arguments, cwd=folder).stdout
    for part in ("3 ∅   for", "missed: no luck", "3.00 s  75%", "[optimized-away]", "\\x1b[2J"):
        assert part in text
    assert ctview(*arguments, "--markdown", cwd=folder).stdout.count("\n````") == 2


def test_a_source_that_does_not_fit_the_report_gives_a_warning(folder):
    os.utime(folder / "run.ctv", (0, 0))
    assert "a.c is newer than the report" in ctview("source", "a.c", "run.ctv", cwd=folder).stderr
    (folder / "a.c").write_text("int x;\n")
    assert "a.c is shorter than the report" in ctview("source", "a.c", "run.ctv", cwd=folder).stderr


def test_the_pane_marks_statements_and_unfolds_instructions(folder):
    need_tool("objdump")
    with Terminal(f"{CTVIEW} run.ctv --binary=-a.o", cwd=folder) as terminal:
        terminal.wait("q quit")
        terminal.press("v")
        terminal.wait("4 ∅", "The loop at a.c:3 was optimized away")
        terminal.press("d")
        terminal.wait("mul")
        terminal.press("d")
        terminal.wait(lambda screen: "mul" not in screen)
        terminal.press("k", "d")
        terminal.wait("No instruction in -a.o comes from line 4")
