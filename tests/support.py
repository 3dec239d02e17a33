"""What tests of every layer share."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
CORPORA = {"generated": ROOT / "tests/corpus", "public": ROOT.parent / "shared/corpus"}
WORKLOADS = ROOT / "tests/workloads"
SLOW_COMPILES = ROOT / "tests/analysis/slow_compiles"

real_tools_allowed = True  # conftest.py sets it for each test


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def need_tool(name):
    assert real_tools_allowed, f"a test that needs {name} must be marked `real_tools`"
    return shutil.which(name) or unavailable(f"{name} is not installed")


def as_ordinary_user():
    """Returns the words that run a command as a user who is not root."""
    if os.geteuid():
        return []
    caps = "+dac_read_search"  # for an interpreter in root's home
    launcher = [need_tool("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
    launcher += [f"--inh-caps={caps}", f"--ambient-caps={caps}"]
    if subprocess.run([*launcher, "true"]).returncode:
        unavailable("cannot become another user")
    return launcher


def corpus_root(origin):
    """Returns the folder that holds the "generated" or the "public" files of every format."""
    if not CORPORA[origin].exists():
        unavailable("other people's reports, in ../shared/corpus, are absent")
    return CORPORA[origin]


def corpus_file(name):
    """Returns the path of FORMAT/generated/FILE or of FORMAT/public/FILE."""
    return corpus_root(name.split("/")[1]) / name


@cache
def expected_values(origin):
    """Returns {name: expected} for the "generated" or the "public" files."""
    index = json.loads((corpus_root(origin) / "expected.json").read_text())
    return {name: expected for name, expected in index.items() if name.split("/")[1] == origin}


def corpus_cases(*formats):
    """Returns parameters (name, expected). One case that skips stands for absent public files."""
    cases = []
    for origin, root in CORPORA.items():
        if root.exists():
            files = expected_values(origin).items()
            cases += [pytest.param(name, e, id=name) for name, e in files if e["format"] in formats]
        else:
            cases.append(pytest.param(f"any/{origin}/file", None, id=f"{origin} files"))
    return cases


def rows(profile, view):
    """A view as a list of plain rows, in the order in which they were added."""
    entries, costs = profile.entries, profile.entries.costs
    return [
        {
            "id": entry,
            "name": entries.name[entry],
            "self": costs.own_at(entry),
            "total": costs.total_at(entry),
            "count": costs.count_at(entry),
            "file": entries.file[entry],
            "line": entries.line[entry] or None,
        }
        for entry in profile.views.get(view, ())
    ]


def row(profile, view, name):
    (found,) = (cells for cells in rows(profile, view) if cells["name"] == name)
    return found


def edges(profile):
    """{(parent name, child name): {"total", "count"}}"""
    names, links = profile.entries.name, profile.edges
    return {
        (names[parent], names[child]): {
            "total": links.costs.total_at(index),
            "count": links.costs.count_at(index),
        }
        for index, (parent, child) in enumerate(zip(links.left, links.right, strict=True))
    }


def sample(name):
    return ROOT / "samples" / name / "report.txt"


def ctview(*arguments, stdin=b"", **settings):
    """Runs the real command, off a terminal."""
    command = [sys.executable, "-m", "ctview", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=240, **settings)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def ctview_json(*arguments, **settings):
    done = ctview(*arguments, **settings)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def gcc_report(passes):
    """A report in the layout of GCC 15, from {pass: seconds}."""
    lines = [f" {name:<35}: {time:6.2f} (  1%)  10k (  1%)" for name, time in passes.items()]
    total = f" TOTAL{' ' * 30}: {sum(passes.values()):6.2f}  {10 * len(passes)}k"
    return "\n".join(["Time variable      wall      GGC", *lines, total, ""])


def unpacked(saved):
    """The bytes that a small saved profile holds, in which a test can search for secrets."""
    import zstandard

    return zstandard.ZstdDecompressor().decompress(saved[32:], allow_extra_data=False)
