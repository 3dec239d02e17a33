"""The CMake and shell files that apply a tuning result, which are the same for every project."""

from __future__ import annotations

from importlib.resources import files

from ctview.tune.generated_text import MARK

HOOK_FILE, RULES_FILE, LAUNCHER_FILE = "ctview.cmake", "rules.cmake", "check-includes.sh"
_RULES = ("guards.cmake", "helper_targets.cmake", "targets.cmake", "results.cmake")
_HEAD = f"""# {MARK}. It applies ctview.cmake, and is the same in every project.
include_guard(GLOBAL)
cmake_policy(PUSH)
cmake_policy(VERSION 3.19)
"""


def text_of(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def rule_files() -> dict[str, str]:
    """Returns {file name: text} for rules.cmake and check-includes.sh, which ctview.cmake needs."""
    rules = "\n".join([_HEAD, *map(text_of, _RULES), "cmake_policy(POP)\n"])
    return {RULES_FILE: rules, LAUNCHER_FILE: text_of(LAUNCHER_FILE)}
