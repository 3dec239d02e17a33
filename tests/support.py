"""What tests of every layer share."""

import json
import os
import shutil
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
