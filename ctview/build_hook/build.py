"""Runs the user's build so that every compile passes through ctview, and removes the results.

A wrapper on the PATH would miss CMake's absolute compiler paths, or end up in CMake's cache. So a
small C library, the hook, is preloaded into all of the build's programs. If a program's arguments
name a source or an object file, the hook replaces the program with ctview's compiler wrapper.
"""

from __future__ import annotations

import json
import marshal
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ctview.build_hook.kept_compiles import ADDED_FLAGS, LOG, OBJECTS, PASSED, STATE
from ctview.build_hook.make_probe import probe_makefile
from ctview.build_hook.products import mark_as_changed, remove_products
from ctview.build_hook.shell_line import in_shell, run_in_session
from ctview.model.errors import CtviewError
from ctview.toolchain import languages
from ctview.toolchain.ninja import read_log
from ctview.toolchain.preload import PRELOAD, build_library, c_string, is_preloadable, preload_list

_START = (
    "import sys; sys.path[:0] = {!r}; from ctview.build_hook.kept_compiles import exit_if_cached; "
    "paths = exit_if_cached(); from ctview.build_hook.wrapper import run; run(*paths)"
)
_SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>
#include <unistd.h>
static const char *const suffixes[] = {SUFFIXES, 0};
static int is_source(const char *word) {
    const char *dot = strrchr(word, '.');
    for (int n = 0; dot && suffixes[n]; n++) if (!strcasecmp(dot, suffixes[n])) return 1;
    return 0;
}
#ifndef __GLIBC__
#error only glibc passes the arguments of the program to a library constructor
#endif
__attribute__((constructor)) static void divert(int count, char **words, char **settings) {
    char *program = (char *)getauxval(AT_EXECFN), own[64];
    if (!program || !getenv(STATE) || (count > 3 && !strcmp(words[3], START))) return;
    snprintf(own, sizeof own, PASSED "=%d", (int)getpid());
    for (; *settings; settings++) if (!strcmp(*settings, own)) {
        strchr(*settings, '=')[1] = '0'; /* only once: a launcher execs its compiler in this PID */
        return;
    }
    int first = 1, has_source = 0;
    for (int n = 1; n < count && n < 3; n++) if (!strcmp(words[n], program)) first = n + 1;
    for (int n = first; n < count; n++) has_source |= is_source(words[n]) || words[n][0] == '@';
    if (!has_source) return;
    char **line = calloc(count + 8, sizeof *line), **at = line;
    *at++ = PYTHON, *at++ = "-IS", *at++ = "-c", *at++ = START, *at++ = program;
    *at++ = first == 1 ? words[0] : program; /* a script's first word is its interpreter */
    memcpy(at, words + first, (count - first) * sizeof *line);
    execv(PYTHON, line);
}
"""


@dataclass(frozen=True)
class Compiled:
    """The log entry for one source file whose compile ctview intercepted during a build."""

    file: str
    output: str | None
    folder: str  # the compiler's working directory
    compiler: str
    options: list[str]
    digest: str  # a hash of the object file
    kept_object: str = ""  # the path of the cached copy of the object, which may not exist
    make_folder: str = ""  # this and `make_target` are empty unless GNU make ran the compile
    make_target: str = ""
    # See `make_probe.options_after_markers`.
    options_after: dict[str, list[str]] = field(default_factory=dict)
    uses_precompiled_header: bool = False
    makes_assembly: bool = False
    program: str = ""  # the compiler's path


class HookedBuild:
    """Runs the user's build command with extra compiler flags, and removes what it built.

    The folder `state` holds the cache and the list of files to remove. It survives if ctview is
    killed, so that the next run can clean up.
    """

    def __init__(self, command: str, state: Path, scratch: Path) -> None:
        self.command, self.state, self.output = command, state, scratch / "output"
        self.compiled: list[Compiled] = []  # by the last build that succeeded
        self.has_compiled = False
        self._environment = hooked_environment(scratch, state)
        self._makefile = scratch / "probe.mk"
        self.mark_make_targets([])
        makefiles = [*os.environ.get("MAKEFILES", "").split(), str(self._makefile)]
        self._environment["MAKEFILES"] = " ".join(makefiles)
        self.clean_up()  # in case an earlier run was killed
        (state / OBJECTS).mkdir(parents=True)

    def run(
        self,
        flags: Sequence[str],
        by_file: Mapping[str, Sequence[str]] | None = None,
        limit: float | None = None,
    ) -> int | None:
        """Runs the build, and returns its exit status, or None if it took over `limit` seconds.

        Without `by_file`, `flags` are appended to every compile and link.

        `by_file` maps source files to their own flags. If it is given, only the other source files
        get `flags`. Object files are then also cached for later builds.
        """
        # Removing the outputs forces every compile to run, even with incomplete dependencies.
        if left := self._remove_products():
            raise CtviewError(f"cannot remove {left[0]}, which must be rebuilt with other flags")
        settings: tuple[Any, ...] = flags, None if by_file is None else dict(by_file)
        (self.state / ADDED_FLAGS).write_bytes(marshal.dumps(settings))
        status = run_in_session(in_shell(self.command), self._environment, self.output, limit)
        if status != 0:
            return status
        # Ignore configure's test programs, which it deletes and may name differently each time.
        compiled = [entry for entry in self._logged() if os.path.exists(entry.file)]
        skipped = {entry.file for entry in self.compiled} - {entry.file for entry in compiled}
        if stale := sorted(filter(os.path.exists, skipped)):
            mark_as_changed(stale)
            raise CtviewError(
                f"the build did not recompile {stale[0]}; start the build command with a clean "
                "step, as in `make clean && make`"
            )
        if not compiled:
            raise CtviewError(
                "ctview saw no compile in the build. The build command must compile everything, as "
                "`make clean && make` does. For ctview to intercept it, the compiler must have a "
                "standard name such as gcc, run on this machine, be dynamically linked, inherit "
                "the environment, and read its source from a file"
            )
        self.compiled = compiled
        return 0

    def mark_make_targets(self, targets: Iterable[str]) -> None:
        """Makes later builds reveal which make variables, such as CFLAGS, reach the compiler.

        For each of `targets`, a distinct -D option is appended to each of those variables.
        """
        self._makefile.write_bytes(os.fsencode(probe_makefile(targets)))

    def clean_up(self) -> list[str]:
        """Removes the cache and the builds' outputs. Returns the files that it cannot remove."""
        left = self._remove_products()
        shutil.rmtree(self.state / OBJECTS, ignore_errors=True)
        return left

    def forget(self) -> None:
        """Removes the folder `state`, with the compile cache and any saved bisect progress."""
        shutil.rmtree(self.state, ignore_errors=True)

    def _remove_products(self) -> list[str]:
        logged = self._logged()
        self.has_compiled |= bool(logged)
        mark_as_changed(_sources_with_untracked_products(logged))
        (self.state / LOG).unlink(missing_ok=True)
        return remove_products(str(self.state))

    def _logged(self) -> list[Compiled]:
        logged = []
        with suppress(FileNotFoundError):
            for line in (self.state / LOG).read_bytes().splitlines():
                # The process that wrote the line was killed.
                with suppress(ValueError, TypeError):
                    logged.append(Compiled(**json.loads(line)))
        return logged


def _sources_with_untracked_products(logged: list[Compiled]) -> Iterator[str]:
    """Yields the source files whose timestamps must be updated to force a recompile.

    Normally ctview forces a recompile by deleting the object file. That does not work if the object
    file is already gone, or if the build tool tracks another file, such as a stamp file.
    """
    ninja_logs = {folder: _ninja_outputs(folder) for folder in {entry.folder for entry in logged}}
    for entry in logged:
        known_to_ninja = ninja_logs[entry.folder]
        if entry.makes_assembly or not os.path.exists(entry.output or ""):
            # The build has assembled, renamed or deleted the output, or made it only for a link.
            yield entry.file
        elif known_to_ninja is not None and entry.output not in known_to_ninja:
            yield entry.file  # the rule's output is another file, such as a stamp


def _ninja_outputs(folder: str) -> set[str] | None:
    """Returns the paths that ninja has built in the folder, or None if it has not run there."""
    if not os.path.isfile(os.path.join(folder, ".ninja_log")):
        return None
    return {os.path.normpath(os.path.join(folder, output)) for output in read_log(folder)}


def hooked_environment(scratch: Path, state: Path) -> dict[str, str]:
    """Returns an environment in which ctview intercepts a build's compiler calls.

    It sets LD_PRELOAD to a small C library, which this function compiles in `scratch`.
    """
    library, package = scratch / "hook.so", str(Path(__file__).parents[2])
    if not is_preloadable(library):
        raise CtviewError(
            f"LD_PRELOAD cannot use {scratch}, as the path has a space or a colon; "
            "set TMPDIR to another folder"
        )
    suffixes = (*languages.C_FAMILY, *languages.FORTRAN, *languages.HEADERS, *languages.OBJECTS)
    macros = {
        "SUFFIXES": ", ".join(map(c_string, suffixes)),
        "STATE": c_string(STATE),
        "PASSED": c_string(PASSED),
        "PYTHON": c_string(sys.executable),
        "START": c_string(_START.format([package])),
    }
    text = "".join(f"#define {name} {value}\n" for name, value in macros.items()) + _SOURCE
    build_library(text, library)
    return {
        **os.environ,
        STATE: str(state),
        PRELOAD: preload_list(library, os.environ),
        "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
        "CCACHE_DISABLE": "1",
    }
