"""Drives the writers for make and Meson with hand-made plans, and builds with the real tools."""

import os
import shlex
import subprocess
import time

import pytest

from ctview.live.build.commands import Command, Kind
from ctview.toolchain.compile import compiles_of, family_of
from ctview.tune.generated_text import MARK
from ctview.tune.plan import Plan, PrecompiledHeader
from ctview.tune.project import MAKE, Link, Project, Source, from_database
from ctview.tune.writers import make, meson
from tests.support import need_tool
from tests.tune.planted import COMPILERS, plant, shell, snapshot

pytestmark = pytest.mark.real_tools
both_compilers = pytest.mark.parametrize("compiler", COMPILERS)

# A source has the macro IN_SDK before its own #include only if it got the precompiled header.
SDK = """#ifndef IN_SDK
#define IN_SDK
#define VERSION 1
#ifdef CHECKS
#define CHECKED 1
#else
#define CHECKED 0
#endif
#endif"""
PART = """#ifdef IN_SDK
#define HOW "pch"
#else
#define HOW "plain"
#endif
#include <sdk.h>
#include <stdio.h>
void NAME(void) { printf("%s:%d:%d ", HOW, VERSION, CHECKED); }
#undef HOW"""
MAIN = "void a(void), b(void), c(void);\nint main(void) { a(); b(); c(); return 0; }"
LINK = "prog: main.o a.o b.o c.o\n\t$(CXX) $(LDFLAGS) -o $@ $^\n"
FLAGS = "CPPFLAGS = -isystem sdk\nCXXFLAGS = -Wall -Werror\n"
WITH_HEADER, PLAIN = ["pch:1:0"] * 3, ["plain:1:0"] * 3
NOT_USED = "the precompiled header is not used"


def program_files(suffix="cpp"):
    parts = {f"{name}.{suffix}": PART.replace("NAME", name) for name in "abc"}
    return parts | {f"main.{suffix}": MAIN, "sdk/sdk.h": SDK}


def save(handover, folder):
    assert all(MARK in text[:64] for text in handover.files.values())
    plant(folder, handover.files)


class MakeBuild:
    """A built program, with the project that a recording of `make` would give."""

    def __init__(self, root, makefile=FLAGS + LINK, compiler="gcc", suffix="cpp", arguments=()):
        need_tool("make")
        self.root = root
        cc, cxx = map(need_tool, COMPILERS[compiler])
        plant(root, program_files(suffix) | {"Makefile": f"CC = {cc}\nCXX = {cxx}\n{makefile}"})
        self.project = Project(MAKE, str(root), str(root), command=["make", *arguments])
        for line in shell(shlex.join(["make", "-n", *arguments]), root).splitlines():
            words = shlex.split(line.rpartition("; ")[2].partition(" && ")[0])
            if "-c" in words and words[0] != "echo":
                (compile_,) = compiles_of(words, str(root), family_of(words[0]))
                if not compile_.source.startswith("main"):
                    self.project.sources.append(Source(compile_, compile_.source, "prog"))
        self.sources = self.project.sources
        self.make(shlex.join(arguments))

    def write(self, plan, output="tuned"):
        handover = make.write(self.project, plan, str(self.root / output), 1)
        save(handover, self.root / output)
        return handover

    def precompile(self, output="tuned", users=None):
        header = PrecompiledHeader(("<sdk.h>", "<stdio.h>"), self.sources[0])
        handover = self.write(Plan(pch=dict.fromkeys(users or self.sources, header)), output)
        for command in handover.commands:
            shell(command, self.root)
        return handover

    def make(self, arguments=""):
        """Builds, and returns what the program prints for each source."""
        self.log = shell(f"make {arguments}", self.root)
        return shell("./prog", self.root).split()

    def edit(self, name, old, new):
        path = self.root / name
        assert old in path.read_text()
        time.sleep(0.02)  # a file's time is as coarse as the kernel's tick
        path.write_text(path.read_text().replace(old, new, 1))

    def append(self, *lines):
        with (self.root / "Makefile").open("a") as file:
            file.write("\n".join([*lines, ""]))


@both_compilers
def test_only_the_verified_objects_use_the_header(tmp_path, compiler):
    build = MakeBuild(tmp_path, compiler=compiler)
    before = snapshot(tmp_path)
    assert make.precompile_obstacle(build.project, build.sources) is None
    assert snapshot(tmp_path) == before
    handover = build.precompile(users=build.sources[:2])
    assert list(handover.files) == ["ctview.mk"] and not handover.lines
    assert build.make("-B -j2") == ["pch:1:0", "pch:1:0", "plain:1:0"]
    assert "warning" not in build.log and NOT_USED not in build.log
    shell("make -q", tmp_path)
    build.edit("a.cpp", "%d ", "%d! ")
    assert build.make()[0] == "pch:1:0!" and "precompiling" not in build.log


@both_compilers
def test_other_flags_or_another_compiler_do_without_the_header(tmp_path, compiler):
    more = "debug: CXX += -DCHECKS\ndebug: prog\nCPPFLAGS += $(FLAGS_$@)\n"
    build = MakeBuild(tmp_path, FLAGS + LINK + more, compiler)
    build.precompile()
    other = need_tool(COMPILERS["clang" if compiler == "gcc" else "gcc"][1])
    checked = ["plain:1:1"] * 3
    for arguments, expected in [
        (f"CXX={other}", PLAIN),
        ("CXXFLAGS='-Werror -O2 -DCHECKS'", checked),
        ("debug", checked),
        ("CPATH=elsewhere", PLAIN),
        ("FLAGS_b.o=-DCHECKS", ["pch:1:0", "plain:1:1", "pch:1:0"]),
    ]:
        assert build.make(f"-B {arguments}") == expected, arguments
        assert build.log.count(NOT_USED) == 1
    assert build.make("-B") == WITH_HEADER
    shell(f"make -q CXX={other}", tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        "b.o: CXXFLAGS += -DCHECKS",
        "b.o: private CXXFLAGS += -DCHECKS",
        "b.o: CXX := $(CXX) -DCHECKS",
        "b.o: CXX += -DCHECKS",
        "b.o: b.cpp\n\t$(CXX) $(CPPFLAGS) -DCHECKS -c $<",
    ],
)
def test_a_later_edit_of_the_makefile_takes_effect(tmp_path, line):
    build = MakeBuild(tmp_path)
    build.precompile()
    include = "-include tuned/ctview.mk"
    for old, new in [
        (include, f"{include}\n{line}"),
        (f"{include}\n{line}", f"{line}\n{include}"),
    ]:
        build.edit("Makefile", old, new)
        assert build.make("-B")[1] == "plain:1:1" and NOT_USED in build.log


def test_a_compiler_from_the_command_line_can_be_the_verified_one(tmp_path):
    choice = f"CXX={need_tool(COMPILERS['clang'][1])}"
    build = MakeBuild(tmp_path, arguments=[choice])
    build.precompile()
    assert build.make(f"-B {choice}") == WITH_HEADER
    assert build.make("-B") == PLAIN


@both_compilers
def test_a_later_define_takes_effect(tmp_path, compiler):
    build = MakeBuild(tmp_path, compiler=compiler)
    build.precompile()
    build.make("-B")
    build.edit("b.cpp", "#include <sdk.h>", "#define CHECKS\n#include <sdk.h>")
    assert build.make() == ["pch:1:0", "plain:1:1", "pch:1:0"]
    assert f"{NOT_USED} for b.o: the source has changed" in build.log


@both_compilers
def test_a_changed_system_header_rebuilds_the_header_and_its_users(tmp_path, compiler):
    build = MakeBuild(tmp_path, compiler=compiler)
    build.precompile()
    build.make("-B")
    build.edit("sdk/sdk.h", "VERSION 1", "VERSION 2")
    os.utime(tmp_path / "sdk/sdk.h", (1e9, 1e9))  # as a package manager leaves it
    assert build.make("-j2") == ["pch:2:0"] * 3
    shell("make -q", tmp_path)
    os.utime(tmp_path / "sdk/sdk.h")
    assert shell("rm a.o", tmp_path) == "" and build.make() == ["pch:2:0"] * 3


def test_a_changed_compiler_is_noticed(tmp_path):
    plant(tmp_path, {"bin/g++": f'#!/bin/sh\nexec {need_tool("g++")} "$@"'})
    (tmp_path / "bin/g++").chmod(0o755)
    build = MakeBuild(tmp_path, "CXX = bin/g++\n" + FLAGS + LINK)
    build.precompile()
    build.edit("bin/g++", "exec", "exec ")
    assert build.make() == WITH_HEADER and "precompiling" in build.log
    build.edit("bin/g++", "exec", '[ "$1" != --version ] || echo 99\nexec')
    assert build.make() == PLAIN and "version is not the verified one" in build.log


@both_compilers
def test_the_built_header_can_be_deleted_and_the_project_moved(tmp_path, compiler):
    makefile = FLAGS + LINK + "CPPFLAGS += -MMD -I$(CURDIR)\n-include *.d\n"
    build = MakeBuild(tmp_path / "first", makefile, compiler)
    build.precompile()
    build.make("-B")
    build.root = build.root.rename(tmp_path / "second")
    assert build.make() == WITH_HEADER
    shell("rm -r .ctview-pch", build.root)
    assert build.make("-j2") == WITH_HEADER
    shell("rm -r .ctview-pch", build.root)
    assert build.make("-B CXXFLAGS=-O1") == PLAIN


def test_no_secret_is_written_and_git_ignores_what_is_built(tmp_path):
    secret, makefile = "made-up-Zq81xT", FLAGS + LINK + 'CPPFLAGS += -DKEY=\\"$(KEY)\\"'
    build = MakeBuild(tmp_path, makefile, arguments=[f"KEY={secret}"])
    handover = build.precompile()
    assert build.make(f"-B KEY={secret}") == WITH_HEADER
    assert secret not in repr(handover)
    assert [path.name for path in (tmp_path / "tuned").iterdir()] == ["ctview.mk"]
    need_tool("git")
    assert "ctview-pch" not in shell("git init -q .; git status --porcelain -uall", tmp_path)


RULE = "%.o: %.cpp\n\t"
COMPILE = "$(CXX) $(CPPFLAGS) $(CXXFLAGS)"
SUPPORTED = {
    "no -o": f".cpp.o:\n\t{COMPILE} -c $<",
    "own variables": f"ALL = $(CPPFLAGS) -DX='\"a, #b\"'\nQ = @\n{RULE}$(Q)${{CXX}} $(ALL) -c $<",
    "dependency flags": f"DEPS = -MT $@ -MMD -MP -MF $*.t\n{RULE}{COMPILE} $(DEPS) -c $< -o $@"
    " && mv $*.t $*.d\n-include *.d",
    "mixed flags": "CXXFLAGS += -MMD -MP -MF $(@:.o=.d)",
    "echo": f"{RULE}@echo $(CXX) $<\n\t@{COMPILE} -c $< -o $@",
    "target-specific": "a.o b.o c.o: CXXFLAGS += -fPIC\n%.o: CPPFLAGS += -DX",
    "strict": "export\nSHELL = bash\n.SHELLFLAGS = -euo pipefail -c\n.ONESHELL:\n.SECONDARY:\n"
    ".SECONDEXPANSION:\n.DELETE_ON_ERROR:",
}


@pytest.mark.parametrize("style", SUPPORTED)
def test_a_makefile_of_another_style(tmp_path, style):
    build = MakeBuild(tmp_path, FLAGS + LINK + SUPPORTED[style].replace("#", "\\#"))
    assert make.precompile_obstacle(build.project, build.sources) is None
    build.precompile()
    shell("touch -t 200001010000 *.o", tmp_path)
    assert build.make() == WITH_HEADER
    shell("make -q", tmp_path)


UNSUPPORTED = {
    "recorded flags": f"{RULE}{COMPILE} -O1 -c $< -o $@",
    "exactly once": f"{RULE}g++ $(CPPFLAGS) -c $< -o $@",
    "does not run": f"{RULE}{COMPILE} -c $< -o $@\n\t{COMPILE} -MM $< > $*.d",
    "all its prerequisites": f"{RULE}{COMPILE} -c $^ -o $@",
    "computes arguments": f"{RULE}{COMPILE} $(if $(X),-DX) -c $< -o $@",
    "plain command": "CXX = @echo compiling; g++",
    "private variables": "a.o: private CXXFLAGS += $(MORE)",
    "another target": "prog: CXXFLAGS += -O1",
}


@pytest.mark.parametrize("reason", UNSUPPORTED)
def test_nothing_is_applied_where_the_rule_may_not_work(tmp_path, reason):
    build = MakeBuild(tmp_path, FLAGS + LINK + UNSUPPORTED[reason])
    assert reason in make.precompile_obstacle(build.project, build.sources)
    handover = build.precompile()
    assert not (handover.files or handover.commands) and reason in handover.notes[0]


def test_c_in_a_generated_makefile_with_signs_in_the_paths(tmp_path):
    makefile = "# Generated by configure.\n" + FLAGS + LINK
    build = MakeBuild(tmp_path / "a b';#$x", makefile, suffix="c")
    before = (build.root / "Makefile").read_text()
    build.precompile("o \"'#$(x)")
    assert build.make("-B") == WITH_HEADER and (build.root / "Makefile").read_text() == before
    shell("make -q", build.root)


def test_the_named_makefile_gets_the_line_once(tmp_path):
    build = MakeBuild(tmp_path)
    (tmp_path / "Makefile").rename(tmp_path / "other.mk")
    build.project.command = ["make", "-f", "other.mk"]
    build.precompile()
    assert build.precompile().commands == ["make -f other.mk"]
    assert build.make("-B -f other.mk") == WITH_HEADER


def test_each_makefile_of_a_recursive_build_gets_a_file(tmp_path):
    builds = [MakeBuild(tmp_path / name) for name in ("one", "two")]
    plant(tmp_path, {"Makefile": "all:\n\t$(MAKE) -C one\n\t$(MAKE) -C two"})
    headers = {}
    for build in builds:
        headers |= dict.fromkeys(build.sources, PrecompiledHeader(("<sdk.h>",), build.sources[0]))
    project = Project(MAKE, str(tmp_path), str(tmp_path), list(headers), command=["make", "-B"])
    handover = make.write(project, Plan(pch=headers), str(tmp_path / "tuned"), 1)
    save(handover, tmp_path / "tuned")
    shell("\n".join(handover.commands), tmp_path)
    assert [build.make() for build in builds] == [WITH_HEADER] * 2


def test_the_other_remedies_are_lines_for_the_user(tmp_path):
    build = MakeBuild(tmp_path)
    link = Command(Kind.LINK, folder=str(tmp_path), output=str(tmp_path / "prog"))
    build.project.links = [Link(link)]
    options = {build.sources[2]: ("-DCHECKS",)}
    plan = Plan([tuple(build.sources[:2])], options=options, link_options=("-Wl,-O1",))
    handover = build.write(plan)
    assert not handover.commands and "run your tests" in handover.notes[0]
    assert list(handover.files) == ["unity_1.inc"]
    shell(handover.lines[0].partition(": ")[2], tmp_path)
    build.edit("Makefile", "a.o b.o", "unity_1.o")
    build.append(*handover.lines)
    assert build.make("-B") == ["plain:1:0", "pch:1:0", "plain:1:1"] and "-Wl,-O1" in build.log
    build.edit("b.cpp", "%d ", "%d! ")
    assert build.make()[1].endswith("!")


MESON_BUILD = """project('p', 'cpp')
# linker
subproject('sub')
x = static_library('x', 'a.cpp', 'b.cpp', 'c.cpp',
# arguments
include_directories: include_directories('sdk', is_system: true))
executable('prog', 'main.cpp', link_with: x)"""
SUBPROJECT = {
    "subprojects/sub/meson.build": "project('sub', 'cpp')\nstatic_library('x', 'd.cpp', 'e.cpp')",
    "subprojects/sub/d.cpp": "int d;",
    "subprojects/sub/e.cpp": "int e;",
}


def meson_project(root, compiler):
    """Returns the project, the sources of its library and those of its subproject."""
    for tool in ("meson", "ninja"):
        need_tool(tool)
    plant(root, program_files() | SUBPROJECT | {"meson.build": MESON_BUILD})
    shell(f"CXX={need_tool(COMPILERS[compiler][1])} meson setup --werror build", root)
    project = from_database(root / "build")
    named = {os.path.basename(source.name)[0]: source for source in project.sources}
    return project, [named[name] for name in "abc"], [named[name] for name in "de"]


@both_compilers
def test_mesons_lines_build_and_leave_subprojects_out(tmp_path, compiler):
    project, own, of_subproject = meson_project(tmp_path, compiler)
    plan = Plan(
        groups=[tuple(own[:2]), tuple(of_subproject)],
        pch=dict.fromkeys(own, PrecompiledHeader(("<sdk.h>",), own[0])),
        options=dict.fromkeys(own, ("-g1",)),
        link_options=("-fuse-ld=missing",),
    )
    handover = meson.write(project, plan, str(tmp_path / "tuned"), 1)
    save(handover, tmp_path / "tuned")
    notes, lines = " ".join(handover.notes), "\n".join(handover.lines)
    assert "subproject" in notes and "#define" in notes and "run your tests" in notes
    assert "d.cpp" not in lines
    arguments, _, linker = lines.partition("# After project():")
    text = MESON_BUILD.replace("'a.cpp', 'b.cpp', ", "").replace("# linker", linker)
    plant(tmp_path, {"meson.build": text.replace("# arguments", arguments)})
    shell("\n".join(handover.commands), tmp_path)
    assert shell("build/prog", tmp_path).split() == WITH_HEADER
    commands = subprocess.check_output(["ninja", "-C", tmp_path / "build", "-t", "commands"])
    assert (b"-fpch-instantiate-templates" in commands) == (compiler == "clang")


def test_meson_gets_no_header_that_only_some_sources_can_use(tmp_path):
    project, own, _ = meson_project(tmp_path, "gcc")
    plan = Plan(pch=dict.fromkeys(own[:2], PrecompiledHeader(("<sdk.h>",), own[0])))
    handover = meson.write(project, plan, str(tmp_path / "tuned"), 1)
    assert not (handover.lines or handover.commands) and "not verified" in handover.notes[0]
