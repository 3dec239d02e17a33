"""What tests of every layer share."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
CORPUS = SHARED / "corpus"


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def need_tool(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def need_shared(relative):
    path = SHARED / relative
    return path if path.exists() else unavailable(f"../shared/{relative} is absent")


def corpus_cases(*formats):
    """Parameters (name, expected). Without the corpus, one case that `corpus_file` skips."""
    index = CORPUS / "expected.json"
    if not index.exists():
        return [pytest.param("expected.json", None, id="no-corpus")]
    cases = json.loads(index.read_text()).items()
    return [pytest.param(name, e, id=name) for name, e in cases if e["format"] in formats]


def corpus_file(name):
    return need_shared(f"corpus/{name}")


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
    (found,) = (each for each in rows(profile, view) if each["name"] == name)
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
