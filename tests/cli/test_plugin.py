import os
import re
import subprocess
import sys

import pytest

import ctview.parsers
from tests.support import ROOT, ctview_json, sample
from tests.support import ctview as run


@pytest.fixture(scope="module")
def with_plugin(tmp_path_factory):
    """The environment of a ctview that has the manual's example installed beside it."""
    project, site = tmp_path_factory.mktemp("plugin"), tmp_path_factory.mktemp("site")
    manual = (ROOT / "docs/internals/writing-a-parser.md").read_text()
    for name, content in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", manual, re.DOTALL):
        (project / name).write_text(content)
    install = ["install", "-q", "--no-index", "--no-build-isolation", "--target", site, project]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    return {**os.environ, "PYTHONPATH": str(site)}


def test_an_installed_parser_adds_its_format(with_plugin):
    log = b"> STEP link 1.5\r\n> STEP pack 2.5\r\n> STEP link 2.0\r\n"
    document = ctview_json("--json", stdin=log, env=with_plugin)
    assert document["formats"] == ["steps"]
    steps = [(row["name"], row["self"]["wall"]) for row in document["views"]["steps"]]
    assert steps == [("link", 3.5), ("pack", 2.5)]
    assert run("--json", stdin=log).returncode == 2


def test_its_errors_name_the_line(with_plugin):
    done = run(stdin=b"hello\nSTEP link\n", env=with_plugin)
    assert done.stderr == "ctview: standard input:2: a step needs a name and a time\n"


def test_a_broken_plugin_is_a_warning(tmp_path):
    info = tmp_path / "broken-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[ctview.parsers]\nbroken = broken:PARSER\n")
    (tmp_path / "broken.py").write_text("1 / 0")
    document = ctview_json(
        sample("gprof"), "--json", env={**os.environ, "PYTHONPATH": str(tmp_path)}
    )
    assert document["formats"] == ["gprof"]
    assert any("broken did not load" in warning for warning in document["warnings"])


def test_the_public_names():
    assert ctview.parsers.__all__ == ["Input", "ParseError", "Parser", "Profile", "ProfileBuilder"]
