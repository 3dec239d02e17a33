"""A recorded command has the status, the output and the files of a plain one.

CTVIEW_TEST_COMPILERS adds compilers, by name or path, with blanks between them.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live.watched import until
from tests.record.trees import MAIN, contents, makefile, write
from tests.support import need_tool, unavailable

pytestmark = pytest.mark.real_tools

COMPILERS = ["gcc", "clang-14", "clang-19", *os.environ.get("CTVIEW_TEST_COMPILERS", "").split()]
CLANGS = [each for each in COMPILERS if "clang" in each]
SOURCES = {
    "a.c": MAIN,
    "b.c": "int b;\n",
    "é x.c": "int odd;\n",
    "bad.c": "int bad(\n",
    "start.s": ".text\n",
    "h.h": "int h(void);\n",
    "cfg.in": '{"line": __LINE__}\n',
    "mine.cfg": "-DMINE\n",
    "mine.c": "#ifndef MINE\n#error\n#endif\n",
    "a.json": "{}\n",
    "far/a.json": '{"mine": 1}\n',
    "far/big.json": f"[{'0,' * 1_000_000}0]\n",
    "o/": "",
}
COMMON = [
    "-c a.c",
    "-c a.c -o far/a.o",
    "-c b.c -o far/big.o",
    "-E -P -x c cfg.in -o cfg.json",
    "-c a.c b.c",
    "-c a.c -o /dev/null",
    "-Werror -mfpu=neon -c a.c",
]
# These share one recording. Only the last may fail, as it ends a list of commands.
MORE = [
    "-c a.c -o o/a.o",
    "-g -O2 -MD -c b.c -o o/b.o",
    "-c 'é x.c'",
    "-Werror -c start.s",
    "-Werror a.c b.c -o both",
    "-Werror o/a.o -o linked",
    "-c -x c-header h.h -o h.pch",
    "-Werror -fsyntax-only a.c",
    "-S a.c -o -",
    "-c b.c -o unused.o -lm",
    "-save-temps -gsplit-dwarf -g -c b.c -o temps.o",
    "-c bad.c",
]
# What could show an option that ctview adds.
TELLING = ["--version", "-g -grecord-gcc-switches -c a.c"]
TELLING_CLANG = [
    "-g -grecord-command-line -c a.c",
    "--config ./mine.cfg -c mine.c",
    "-MJ b.json -c b.c",
    "-fembed-bitcode -c b.c",
    "--target=x86_64-w64-mingw32 -g -gcodeview -mno-incremental-linker-compatible -c b.c",
]
CONFIGURE = {
    "cmake": (
        "cmake -S . -B build -G Ninja",
        {
            "CMakeLists.txt": """cmake_minimum_required(VERSION 3.16)
project(p C)
include(CheckCCompilerFlag)
check_c_compiler_flag("-Werror -mfpu=neon" NEON)
message("neon: ${NEON}.")
add_executable(a a.c)
"""
        },
    ),
    "meson": (
        "meson setup build",
        {
            "meson.build": """project('p', 'c')
neon = meson.get_compiler('c').compiles('int x;', args: ['-Werror', '-mfpu=neon'])
message('neon: ' + (neon ? '1' : '') + '.')
executable('a', 'a.c')
"""
        },
    ),
    "autoconf": (
        "./configure",
        {
            "configure.ac": """AC_INIT([p], [1])
AC_PROG_CC
CFLAGS="-Werror -mfpu=neon"
AC_COMPILE_IFELSE([AC_LANG_SOURCE([int x;])], [neon=1])
echo "neon: $neon."
AC_OUTPUT
"""
        },
    ),
}


class Trial:
    """Runs commands in one folder, which is made anew each time."""

    def __init__(self, home):
        self.home, self.tree, self.files = home, home / "tree", dict(SOURCES)
        self.record = [sys.executable, "-m", "ctview", "record", "-o", f"{home}/out.ctv", "--"]
        kept = ("PATH", "PYTHONPATH", "XDG_CACHE_HOME")
        self.environment = {name: os.environ[name] for name in kept if name in os.environ}
        self.environment |= {"HOME": str(home), "XDG_STATE_HOME": str(home / "state")}
        self.environment["TMPDIR"] = str(home / "tmp")

    @property
    def has_added_options(self):
        return (self.home / "state/ctview/clang").exists()

    def start(self, command):
        shutil.rmtree(self.tree, ignore_errors=True)
        write(self.tree, self.files | {"../tmp/": ""})
        with open(self.home / "out", "wb") as out, open(self.home / "err", "wb") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            return subprocess.Popen(command, cwd=self.tree, env=self.environment, **streams)

    def result(self, status):
        streams = {f"<{name}>": (False, (self.home / name).read_bytes()) for name in ("out", "err")}
        return contents(self.tree) | streams | {"<status>": status}

    def run(self, command):
        return self.result(self.start(command).wait(200))

    def compare(self, *command, around=()):
        """Returns the plain run's result, once the recorded one has proved to be like it."""
        plain = self.run([*around, *command])
        recorded = self.run([*around, *self.record, *command])
        errors, summary = plain["<err>"][1], recorded["<err>"][1]
        assert b"open the profile with" in summary
        recorded["<err>"] = False, b"".join(summary.splitlines(True)[: errors.count(b"\n")])
        added = summary[len(recorded["<err>"][1]) :]
        assert not re.search(rb"(?m)^(?!ctview: ).*(error|warning):", added)
        assert recorded.keys() == plain.keys()
        if differing := [name for name in plain if plain[name] != recorded[name]]:
            again = self.run([*around, *command])
            for name in differing:
                assert plain[name] != again[name], (name, plain[name], recorded[name])
                assert_alike_where_stable(name, plain[name][1], again[name][1], recorded[name][1])
        return plain


def assert_alike_where_stable(name, first, second, recorded):
    if b"\0" not in first:
        assert len(recorded.splitlines()) == len(first.splitlines()), name
        stable = set(first.splitlines()) & set(second.splitlines())
        assert not stable - set(recorded.splitlines()), name


@pytest.fixture
def trial(tmp_path_factory):
    return Trial(tmp_path_factory.mktemp("trial"))


@pytest.fixture(params=COMPILERS)
def cc(request):
    return need_tool(request.param)


@pytest.fixture(params=CLANGS)
def clang(request):
    return need_tool(request.param)


def under_make(trial, *lines, **settings):
    trial.files["Makefile"] = makefile(*lines)
    return trial.compare(need_tool("make"), **settings)


def in_every_way(trial, line):
    trial.compare(*shlex.split(line))
    trial.compare("sh", "-c", line)
    return under_make(trial, line)


@pytest.mark.parametrize("shape", COMMON)
def test_a_bare_compiler(trial, cc, shape):
    trial.compare(cc, *shlex.split(shape))
    assert trial.has_added_options == ("clang" in cc)


def test_a_shell_line_of_compilers_alone(trial, cc):
    plain = trial.compare("sh", "-c", " && ".join(f"{cc} {each}" for each in COMMON[:-1] + MORE))
    assert b"bad.c" in plain["<err>"][1]
    assert trial.has_added_options == ("clang" in cc)


@pytest.mark.parametrize("way", ["sh", "make"])
def test_a_whole_build(trial, cc, way):
    lines = [*(f"{cc} {shape}" for shape in COMMON + MORE), "ar rcs l.a o/*.o", "ls -A o"]
    if way == "make":
        plain = under_make(trial, *lines)
    else:
        plain = trial.compare("sh", "-c", "; ".join(f"{line}; echo $?" for line in lines))
    assert {"l.a", "both", "cfg.json"} <= plain.keys()
    assert trial.has_added_options == (way == "make")


@pytest.mark.parametrize("shape", TELLING)
def test_a_compiler_that_tells_its_options(trial, cc, shape):
    assert in_every_way(trial, f"{cc} {shape}")["<err>"][1] == b""


@pytest.mark.parametrize("shape", TELLING_CLANG)
def test_a_clang_that_tells_its_options(trial, clang, shape):
    assert in_every_way(trial, f"{clang} {shape}")["<err>"][1] == b""


def test_clang_cl_with_warnings_as_errors(trial, clang):
    (trial.home / "clang-cl").symlink_to(clang)
    line = f"{trial.home}/clang-cl /nologo /WX /Brepro /Z7 /c a.c /Fofar/a.obj"
    assert "far/a.obj" in in_every_way(trial, line)


def test_a_wrapper_script_named_clang(trial, clang):
    trial.files["bin/clang"] = f'#!/bin/sh\nexec {clang} -DMINE "$@"\n'
    in_every_way(trial, "bin/clang -c a.c mine.c")


def test_a_wrapper_script_with_its_own_configuration(trial, clang):
    trial.files["bin/clang"] = f'#!/bin/sh\nexec {clang} --config ./mine.cfg "$@"\n'
    assert "mine.o" in in_every_way(trial, "bin/clang -c mine.c")


def test_an_emptied_tmpdir(trial, cc):
    plain = under_make(trial, f"{cc} -c b.c", "rm -rf $(TMPDIR)/*", f"{cc} -c a.c")
    assert "a.o" in plain


def test_a_full_tmpdir(trial, cc):
    fill = 'mount -t tmpfs -o size=4k none "$TMPDIR" && head -c 4096 /dev/zero >"$TMPDIR/x"'
    around = [need_tool("unshare"), "-rm", "sh", "-c", f'{fill} && exec "$@"', "sh"]
    if trial.run([*around, "true"])["<status>"]:
        unavailable("cannot mount a small file system")
    assert "a.o" in under_make(trial, f"{cc} -pipe -c a.c", around=around)


@pytest.mark.parametrize("is_killed", [False, True], ids=["ended", "killed"])
def test_a_compile_that_outlives_ctview(trial, cc, is_killed):
    gate, done = trial.home / "gate", trial.home / "done"
    os.mkfifo(gate)
    late = f"(read go <{gate}; {cc} -c a.c 2>late.txt; echo $$? >>late.txt; touch {done})"
    trial.files["Makefile"] = makefile(f"{cc} -c b.c -o far/big.o", late + " &" * (not is_killed))

    def files_after(launcher):
        process = trial.start([*launcher, need_tool("make")])
        with open(gate, "w") as opened:
            if launcher and is_killed:
                process.send_signal(signal.SIGKILL)
            if launcher or not is_killed:
                process.wait(60)
            opened.write("\n")
        until(done.exists)
        done.unlink()
        process.wait(60)
        return contents(trial.tree)

    plain = files_after([])
    assert plain["late.txt"][1] == b"0\n"
    assert files_after(trial.record) == plain
    assert trial.has_added_options
    until(lambda: not list(Path(trial.home, "state").rglob("*.json")))


@pytest.mark.parametrize("tool", CONFIGURE)
def test_a_configure_step(trial, cc, tool):
    need_tool(tool), need_tool("ninja")
    line, files = CONFIGURE[tool]
    trial.files = {"a.c": MAIN, **files}
    trial.environment["CC"] = cc
    if tool == "autoconf":
        trial.files["configure"] = trial.run([tool])["configure"][1].decode()
    plain = trial.compare(*line.split())
    assert plain["<status>"] == 0
    assert b"neon: ." in plain["<out>"][1] + plain["<err>"][1]
