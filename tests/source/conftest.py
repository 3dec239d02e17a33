import subprocess

import pytest

from tests.support import need_tool


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file under tmp_path. The working directory is an empty folder beside it."""
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")

    def write(name, text=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write


@pytest.fixture
def run(tmp_path):
    def run(command, *more):
        tool, *arguments = command.split()
        words = [need_tool(tool), *arguments, *more]
        return subprocess.check_output(words, cwd=tmp_path, text=True)

    return run
