"""Makes every compile of a build pass through ctview, however the build names its compiler.

A wrapper on the PATH would miss CMake's absolute paths, or end up in its cache. So a few lines of
C are preloaded into the build's programs: one that is given a source turns into ctview.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from ctview.build_hook.kept_compiles import PASSED, STATE
from ctview.model.errors import CtviewError
from ctview.toolchain.languages import C_FAMILY, FORTRAN, HEADERS, OBJECTS
from ctview.toolchain.preload import PRELOAD, build_library, c_string, is_preloadable, preload_list

_START = (
    "import sys; sys.path[:0] = {!r}; from ctview.build_hook.kept_compiles import answer; "
    "rest = answer(); from ctview.build_hook.stand_in import stand_in; stand_in(*rest)"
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
#error only glibc gives a library the words of its program
#endif
__attribute__((constructor)) static void divert(int count, char **words, char **settings) {
    char *program = (char *)getauxval(AT_EXECFN), own[64];
    if (!program || !getenv(STATE) || (count > 3 && !strcmp(words[3], START))) return;
    snprintf(own, sizeof own, PASSED "=%d", (int)getpid());
    for (; *settings; settings++) if (!strcmp(*settings, own)) {
        strchr(*settings, '=')[1] = '0'; /* only once: a launcher's compiler has the same id */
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


def hooked_environment(scratch: Path, state: Path) -> dict[str, str]:
    """Builds the library in scratch, and returns the environment that loads it."""
    library, package = scratch / "hook.so", str(Path(__file__).parents[2])
    if not is_preloadable(library):
        raise CtviewError(f"the loader cannot take a blank or a colon in {scratch}; set TMPDIR")
    names = {
        "SUFFIXES": ", ".join(map(c_string, (*C_FAMILY, *FORTRAN, *HEADERS, *OBJECTS))),
        "STATE": c_string(STATE),
        "PASSED": c_string(PASSED),
        "PYTHON": c_string(sys.executable),
        "START": c_string(_START.format([package])),
    }
    text = "".join(f"#define {name} {value}\n" for name, value in names.items()) + _SOURCE
    build_library(text, library)
    given = os.environ
    return {
        **given,
        STATE: str(state),
        PRELOAD: preload_list(library, given),
        "ASAN_OPTIONS": f"verify_asan_link_order=0:{given.get('ASAN_OPTIONS', '')}",
        "CCACHE_DISABLE": "1",
    }
