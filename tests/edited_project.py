"""A small project with a generated and a precompiled header, for real build tools."""

import os
import subprocess
import sys
import time

from tests.record.trees import write
from tests.support import need_tool

SOURCES = {
    "a.c": '#include "api.h"\n#include "gen.h"\nint a(void) { return GEN; }\n',
    "b.c": '#include "api.h"\n#include "other.h"\nint b(void) { return 0; }\n',
    "main.c": '#ifdef NEVER\n#include "core.h"\n#endif\nint main(void) { return 0; }\n',
    "api.h": '#ifndef API_H\n#define API_H\n#include "core.h"\n#endif\n',
    "core.h": "int core(void);\n",
    "other.h": "int other(void);\n",
    "stable.h": "int stable(void);\n",
    "gen.in": "#define GEN 1\n",
    # It lasts long enough for a scan to see it.
    "gen.py": "import shutil, sys, time\ntime.sleep(0.2)\nshutil.copyfile(*sys.argv[1:])\n",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20)
project(p C)
add_custom_command(OUTPUT gen.h DEPENDS gen.in
  COMMAND python3 ${CMAKE_SOURCE_DIR}/gen.py ${CMAKE_SOURCE_DIR}/gen.in gen.h)
add_library(parts STATIC a.c b.c gen.h)
target_include_directories(parts PRIVATE ${CMAKE_BINARY_DIR})
target_precompile_headers(parts PRIVATE stable.h)
add_executable(program main.c)
target_compile_definitions(program PRIVATE KEY=${KEY})
target_link_libraries(program parts)
""",
    "meson.build": """project('p', 'c')
gen = custom_target('gen', input: 'gen.in', output: 'gen.h',
  command: ['python3', files('gen.py'), '@INPUT@', '@OUTPUT@'])
executable('program', 'a.c', 'b.c', 'main.c', gen)
""",
    "Makefile": """build/program: build/a.o build/b.o build/main.o
\tcc $^ -o $@
build/%.o: %.c
\tcc -Ibuild -MMD -MP -c $< -o $@
build/a.o: build/gen.h
build/gen.h: gen.in
\tmkdir -p build && python3 gen.py gen.in $@
clean:
\trm -f build/*.o build/program
-include build/*.d
""",
}
_CMAKE = ["cmake", "-S", ".", "-B", "build", "-G"]
# By name: the command that configures, and the one that builds.
TOOLS = {
    "ninja": ([*_CMAKE, "Ninja"], ["ninja", "-j1", "-C", "build"]),
    "makefiles": ([*_CMAKE, "Unix Makefiles"], ["cmake", "--build", "build"]),
    "meson": (["meson", "setup", "build"], ["meson", "compile", "-j1", "-C", "build"]),
    "make": (["true"], ["make"]),
}


def run(folder, *command):
    need_tool(command[0])
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def built(folder, tool):
    """Writes and builds the project, and returns the command that builds it again."""
    configure, build = TOOLS[tool]
    # A launcher in PATH, such as pyenv's, would hide the generator from the list of jobs.
    write(folder, {name: text.replace("python3", sys.executable) for name, text in SOURCES.items()})
    run(folder, *configure)
    run(folder, *build)
    return build


def touch(folder, *names):
    """Makes files newer than all outputs, also where the file system's clock is coarse."""
    time.sleep(0.02)
    for name in names:
        os.utime(folder / name)
