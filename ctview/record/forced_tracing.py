"""Limits and reports the side effects of `--trace-during`.

Normally ctview adds -ftime-trace to a build's Clang compiles only after verifying that the build's
output will not change. With `--trace-during`, ctview adds -ftime-trace regardless.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum

from platformdirs import user_config_path

from ctview.record.clang_identity import ClangIdentity, clang_identity
from ctview.toolchain.compile import CLANG, Compile, family_of
from ctview.toolchain.programs import is_elf, programs_named
from ctview.toolchain.tool_queries import ToolQueries

_STORES_OPTIONS = re.compile(r"-[fg]record-(command-line|gcc-switches)|-gcodeview")
_ADVICE = "to undo that, rebuild without --trace-during"


class Loading(Enum):
    """The ways to make Clang load ctview's configuration file, which holds -ftime-trace.

    Each value is an edit of Clang's command line, in the syntax of CCC_OVERRIDE_OPTIONS.
    """

    # Overrides no other configuration file, but Clang 15 and older reject it.
    BY_PATH = "^--config={home}/ctview"
    # For this name, Clang 15 and older load the empty `ctview.cfg` instead of their own file.
    BY_NAME = "^ctview ^--config ^--config-user-dir={home}"
    # Clang 15 and older load nothing from there. From 16 on it overrides Clang's own `clang.cfg`.
    AS_DEFAULT = "^--config-user-dir={home}/default"


def safest_loading(command: Sequence[str], environment: Mapping[str, str]) -> Loading | None:
    """Chooses how to make Clang load ctview's configuration file, which holds -ftime-trace.

    Some loading methods make Clang skip its own configuration files. This returns a method under
    which no installed Clang skips them. Returns None if there is no such method.
    """
    if os.path.exists(user_config_path("clang")):
        return None
    old: list[ClangIdentity] = []
    new: list[ClangIdentity] = []
    with suppress(OSError), ToolQueries(environment) as queries:
        for program in set(_installed_clangs(command, environment)):
            if identity := clang_identity(queries, program):
                (new if identity.takes_trace_path else old).append(identity)
    if old and not any(identity.configuration_files for identity in new):
        return Loading.AS_DEFAULT
    if any(identity.configuration_files for identity in old):
        return None
    return Loading.BY_NAME


def side_effects(recorded: Sequence[Compile], original: Sequence[Compile]) -> list[str]:
    """Returns warnings about how `--trace-during` may have changed the build's output.

    That option adds -ftime-trace through the environment variable CCC_OVERRIDE_OPTIONS. `recorded`
    holds the compiles as they ran. `original` holds the same compiles without ctview's change to
    that variable.
    """
    warnings = set()
    by_program: dict[str, tuple[Compile, Compile]] = {}
    for compile_, as_written in zip(recorded, original, strict=True):
        if compile_.family != CLANG:
            continue
        by_program[compile_.program] = compile_, as_written
        for argument in compile_.options:
            if _STORES_OPTIONS.fullmatch(argument.option):
                warnings.add(
                    f"With {argument.option}, Clang wrote ctview's options into object files. "
                    f"ctview had added those options to enable -ftime-trace; {_ADVICE}"
                )
    for compile_, as_written in by_program.values():
        with suppress(OSError):
            for path in _configuration_files(as_written) - _configuration_files(compile_):
                warnings.add(
                    f"Clang did not load its configuration file {path}, because ctview's file "
                    "for enabling -ftime-trace was loaded instead. That may have changed the "
                    f"build's output; {_ADVICE}"
                )
    return sorted(warnings)


def _configuration_files(compile_: Compile) -> set[str]:
    with ToolQueries(compile_.environment or os.environ) as queries:
        identity = clang_identity(queries, compile_.program)
    return set(identity.configuration_files) if identity else set()


def _installed_clangs(command: Sequence[str], environment: Mapping[str, str]) -> Iterator[str]:
    """Yields the paths of the Clang executables that a build might run.

    This looks in PATH, in the words of `command`, and in the variables CC and CXX. Wrapper scripts
    are left out, because running them could have side effects.
    """
    text = " ".join([*command, environment.get("CC", ""), environment.get("CXX", "")])
    names = set(re.split(r"[\s=;&]", text))
    for folder in os.get_exec_path(environment):
        with suppress(OSError):
            names.update(name for name in os.listdir(folder) if "clang" in name)
    for name in names:
        if family_of(name) == CLANG:
            yield from filter(is_elf, programs_named(name, ".", environment))
