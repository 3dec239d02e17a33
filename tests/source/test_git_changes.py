import os
import subprocess

import pytest

from ctview.load.files import load
from ctview.source.git_changes import recent_changes
from tests.support import ctview_json, need_tool
from tests.traced_build import traced_build

pytestmark = pytest.mark.real_tools


def git(root, *words, stdin=None, **environment):
    command = [need_tool("git"), "-c", "user.name=t", "-c", "user.email=t@example.com", *words]
    settings = {"env": os.environ | environment, "capture_output": True, "text": True}
    return subprocess.run(command, cwd=root, input=stdin, check=True, **settings).stdout.strip()


def commit(root, *names, **environment):
    for name in names:
        with open(root / name, "a") as file:
            file.write("\n")
    git(root, "add", *names)
    git(root, "commit", "-m", "Change", **environment)


@pytest.fixture
def checkout(tmp_path):
    git(tmp_path, "init", "one")
    root = tmp_path / "one"
    commit(root, "old.h", "é b.h", GIT_COMMITTER_DATE="2001-01-01T00:00:00")
    commit(root, "é b.h")
    commit(root, "é b.h")
    return root


def test_only_recent_commits_count(checkout):
    files = [f"{checkout}/old.h", "/usr/include/stdio.h", f"{checkout}/é b.h"]
    assert recent_changes(files) == {0: 0, 2: 2}


def test_a_shallow_clone_and_its_work_trees_give_nothing(checkout, tmp_path):
    git(tmp_path, "clone", "--depth=1", checkout.as_uri(), "shallow")
    git(tmp_path / "shallow", "worktree", "add", "../tree")
    git(checkout, "worktree", "add", "../whole")
    found = [recent_changes([f"{tmp_path}/{name}/é b.h"]) for name in ("shallow", "tree", "whole")]
    assert found == [{}, {}, {0: 2}]


def test_the_configuration_runs_nothing(checkout, tmp_path):
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    signature = "\ngpgsig -----BEGIN PGP SIGNATURE-----\n -----END PGP SIGNATURE-----\n\n"
    signed = git(checkout, "cat-file", "commit", "HEAD").replace("\n\n", signature)
    made = git(checkout, "hash-object", "-w", "-t", "commit", "--stdin", stdin=signed)
    git(checkout, "update-ref", "HEAD", made)
    (checkout / ".gitattributes").write_text("* diff=x\n")
    git(checkout, "config", "log.showSignature", "true")
    for name in ("gpg.program", "core.fsmonitor", "core.pager", "diff.external", "diff.x.textconv"):
        git(checkout, "config", name, str(program))
    assert recent_changes([f"{checkout}/é b.h"]) == {0: 2}
    assert not (tmp_path / "ran").exists()
    git(checkout, "log")
    assert (tmp_path / "ran").exists()


def test_traces_and_recordings_have_the_counts(tmp_path):
    git(traced_build(tmp_path), "init")
    commit(tmp_path, "src/big.h")
    graph = load([str(tmp_path)]).includes
    assert [graph.changes[graph.ids[f"{tmp_path}/src/{n}"]] for n in ("big.h", "api.h")] == [1, 0]
    (tmp_path / "src/slow.cpp").write_text('#include "big.h"\n#include <string>\n')
    command = need_tool("g++"), "-c", "src/slow.cpp"
    report = ctview_json("record", "--json", "--", *command, cwd=tmp_path)
    assert [row["changes"] for row in report["views"]["headers"] if "changes" in row] == [1]
