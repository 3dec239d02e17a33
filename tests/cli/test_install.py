import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, need_tool
from tests.terminal import Terminal

pytestmark = pytest.mark.real_tools


def run(*command, **settings):
    done = subprocess.run(command, capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel_by_way_of_the_sdist(project, folder):
    run(sys.executable, "-m", "build", "--no-isolation", "-o", folder, project)
    return next(folder.glob("*.whl"))


def git_url(project, folder):
    git = [need_tool("git"), "-C", project, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "all"]):
        run(*git, *words)
    return f"git+file://{project}"


@pytest.mark.parametrize("package", [wheel_by_way_of_the_sdist, git_url])
def test_an_installed_copy_runs_the_demo(tmp_path, package):
    project, site = tmp_path / "project", tmp_path / "site"
    shutil.copytree(
        ROOT, project, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__")
    )
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    wanted = package(project, tmp_path / "dist")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, wanted)
    shutil.rmtree(project)
    names = {path.name for path in site.iterdir() if not path.name.endswith(".dist-info")}
    assert names == {"ctview", "bin"}
    outside = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    assert f'"{site}/ctview/samples' in run(
        sys.executable,
        "-c",
        "from ctview.cli.commands.demo import _SAMPLES as s; print(f'\"{s}')",
        **outside,
    )
    assert "Functions" in run(site / "bin/ctview", "demo", **outside)
    assert "Functions" in run(site / "bin/ctview", "demo", "gprof", **outside)
    page = run(site / "bin/ctview", "export", ROOT / "samples/gprof", "--to", "html", **outside)
    assert "showTarget" in page
    with Terminal(f"cd {tmp_path} && PYTHONPATH={site} {site}/bin/ctview demo") as terminal:
        terminal.wait("What to do first")
        terminal.press("3")
        assert "found by" not in terminal.wait("▶", "#include <map>")
    run(sys.executable, "-c", "import ctview.tui.app", **outside)


def test_make_refuses_an_old_python_and_replaces_what_it_left(tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 10, 12)")
    old = tmp_path / "old-python"
    old.write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path} exec {sys.executable} "$@"\n')
    old.chmod(0o755)
    make = [need_tool("make"), "-C", tmp_path]
    done = subprocess.run([*make, "demo", f"PYTHON={old}"], capture_output=True, text=True)
    assert done.returncode != 0
    assert "needs Python 3.11" in done.stderr and "uv tool install" in done.stderr
    assert not (tmp_path / ".venv").exists()
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/python").symlink_to(old)
    run(*make, "venv", f"PYTHON={sys.executable}")
    assert run(tmp_path / ".venv/bin/python", "-c", "import sys; print(sys.prefix)").endswith(
        ".venv\n"
    )
