"""The parts of a CMake result that are the same in every project."""

from __future__ import annotations

from importlib.resources import files

from ctview.tune.generated_text import MARK

HOOK_FILE, RULES_FILE, LAUNCHER_FILE = "ctview.cmake", "rules.cmake", "check-includes.sh"
_RULES = ("guards.cmake", "stand_ins.cmake", "targets.cmake", "results.cmake")
_HEAD = f"""# {MARK}. It applies ctview.cmake, and is the same in every project.
include_guard(GLOBAL)
cmake_policy(PUSH)
cmake_policy(VERSION 3.19)
"""


def text_of(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def rule_files() -> dict[str, str]:
    """Returns, by name, the files that ctview.cmake needs beside it."""
    rules = "\n".join([_HEAD, *map(text_of, _RULES), "cmake_policy(POP)\n"])
    return {RULES_FILE: rules, LAUNCHER_FILE: text_of(LAUNCHER_FILE)}
