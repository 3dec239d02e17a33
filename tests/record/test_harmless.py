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
from tests.record.trees import MAIN, TEMPLATES, contents, makefile, write
from tests.support import need_tool, unavailable

pytestmark = pytest.mark.real_tools

COMPILERS = ["gcc", "clang-14", "clang-19", *os.environ.get("CTVIEW_TEST_COMPILERS", "").split()]
CLANGS = [name for name in COMPILERS if "clang" in name]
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
PLAIN = [
    "-c a.c",
    "-c a.c -o far/a.o",
    "-c b.c -o far/big.o",
    "-c a.c b.c",
    "-c a.c -o /dev/null",
    "-Werror -mfpu=neon -c a.c",
]
COMMON = ["-E -P -x c cfg.in -o cfg.json", *PLAIN]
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

    @property
    def summary(self):
        """What the last run wrote to stderr, on one line."""
        return " ".join((self.home / "err").read_text().split())

    def force(self):
        self.record.insert(-1, "--trace-during")

    def has_templates(self):
        report = [sys.executable, "-m", "ctview", "report", "--json", "--view", "templates"]
        output = subprocess.check_output([*report, self.home / "out.ctv"], env=self.environment)
        return b"std::map" in output

    def start(self, command):
        shutil.rmtree(self.tree, ignore_errors=True)
        write(self.tree, self.files | {"../tmp/": ""})
        with open(self.home / "out", "wb") as out, open(self.home / "err", "wb") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            return subprocess.Popen(command, cwd=self.tree, env=self.environment, **streams)

    def result(self, status):
        streams = {f"<{name}>": (False, (self.home / name).read_bytes()) for name in ("out", "err")}
        (self.tree / ".ninja_log").unlink(missing_ok=True)  # it holds the times of the steps
        return contents(self.tree) | streams | {"<status>": status}

    def run(self, command):
        return self.result(self.start(command).wait(200))

    def compare(self, *command, around=()):
        """Returns the plain run's result, once the recorded one has proved to be like it."""
        plain = self.run([*around, *command])
        recorded = self.run([*around, *self.record, *command])
        errors, summary = plain["<err>"][1], recorded["<err>"][1]
        assert b"open the profile with" in summary, summary.decode(errors="replace")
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


def is_new_clang(compiler):
    version = re.search(rb"clang version (\d+)", subprocess.check_output([compiler, "--version"]))
    return bool(version) and int(version[1]) >= 16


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
    assert trial.has_added_options == (is_new_clang(cc) and shape in PLAIN)


def test_a_shell_line_of_compilers_alone(trial, cc):
    plain = trial.compare(
        "sh", "-c", " && ".join(f"{cc} {options}" for options in COMMON[:-1] + MORE)
    )
    assert b"bad.c" in plain["<err>"][1]
    assert not trial.has_added_options


@pytest.mark.parametrize("way", ["sh", "make"])
def test_a_whole_build(trial, cc, way):
    lines = [*(f"{cc} {shape}" for shape in COMMON + MORE), "ar rcs l.a o/*.o", "ls -A o"]
    if way == "make":
        plain = under_make(trial, *lines)
    else:
        plain = trial.compare("sh", "-c", "; ".join(f"{line}; echo $?" for line in lines))
    assert {"l.a", "both", "cfg.json"} <= plain.keys()
    assert not trial.has_added_options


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
    trial.files["Makefile"] = makefile(
        f"{cc} -c b.c -o far/big.o", late if is_killed else late + " &"
    )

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
    trial.force()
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


REPEATED = "ctview repeated 1 Clang compile after the build"
FINE = "-ftime-trace-granularity=0 -Qunused-arguments"  # a trace would be large on any machine


@pytest.mark.parametrize(
    "recipe",
    [
        "sh object.sh",
        "sh stamp.sh; clang++-19 -c map.cpp",
        f"ulimit -f 200; clang++-19 -c map.cpp {FINE}",
    ],
)
def test_a_makefile_that_would_notice_the_option_is_traced_afterwards(trial, recipe):
    need_tool("clang++-19")
    trial.files = {
        "map.cpp": TEMPLATES,
        "object.sh": "clang++-19 -g -grecord-command-line -c map.cpp\n",
        "stamp.sh": 'clang++-19 --version | sed "s|^|// |" > version.h\n',
    }
    assert "map.o" in under_make(trial, recipe)
    assert REPEATED in trial.summary
    assert trial.has_templates()


def test_a_limit_on_file_size_stops_neither_the_build_nor_its_trace(trial, clang):
    trial.files = {"map.cpp": TEMPLATES + '#include "h.h"\n' * 30_000, "h.h": ";\n"}
    trial.record.insert(-1, "--no-includes")
    around = ["sh", "-c", 'ulimit -f 6000 && exec "$@"', "sh"]
    command = [clang, "-c", "map.cpp", *FINE.split()]
    assert trial.compare(*command, around=around)["<status>"] == 0
    assert trial.has_templates()
    assert trial.run([*around, *command, "-ftime-trace"])["<status>"] != 0


def clang_with_configuration(trial, version, name):
    """Returns a copy of Clang, beside which a configuration file defines MINE."""
    program = trial.home / "bin" / name
    write(program.parent, {f"{name}.cfg": "-DMINE\n"})
    shutil.copy(need_tool(f"clang-{version}"), program)
    return str(program)


@pytest.mark.parametrize("is_forced", [False, True], ids=["default", "forced"])
@pytest.mark.parametrize(("version", "name"), [(14, "x86_64-linux-gnu-clang"), (19, "clang")])
def test_clang_keeps_its_own_configuration_file(trial, version, name, is_forced):
    clang = clang_with_configuration(trial, version, name)
    if is_forced:
        trial.force()
    assert "mine.o" in trial.compare(clang, "-c", "mine.c")
    assert trial.has_added_options == (is_forced or version == 19)
    assert "mine.o" in trial.compare("sh", "-c", f"{clang} -Werror -c mine.c")


def test_forced_tracing_spares_an_old_clang_that_only_the_makefile_names(trial):
    old, new = clang_with_configuration(trial, 14, "x86_64-linux-gnu-clang"), need_tool("clang-19")
    trial.files["map.cpp"] = TEMPLATES
    trial.force()
    assert "mine.o" in under_make(trial, f"{old} -Werror -c mine.c", f"{new} -Werror -c map.cpp")
    assert trial.has_templates()
    assert "ctview repeated" not in trial.summary


def test_forced_tracing_warns_of_what_it_changed(trial):
    need_tool("clang-14")
    clang = clang_with_configuration(trial, 19, "clang")
    trial.files["slow.c"] = "int a[1 << 20] = {[0 ... (1 << 20) - 1] = 1};\n"
    trial.files["Makefile"] = makefile(f"{clang} -g -grecord-command-line -c slow.c")
    trial.force()
    trial.run([*trial.record, need_tool("make")])
    assert (
        "With -grecord-command-line, Clang wrote ctview's options into object files"
        in trial.summary
    )
    assert f"Clang did not load its configuration file {clang}.cfg" in trial.summary


@pytest.mark.parametrize(
    ("last_step", "is_traced_during"),
    [("ar rcsD map.a map.o", True), ("clang-19 --version >version.txt", False)],
)
def test_a_ninja_build(trial, last_step, is_traced_during):
    clang = need_tool("clang++-19")
    steps = [
        f"{clang} -x c++-header -g -flto=thin -fPIC -c h.h -o h.pch",
        f"{clang} -Werror -include-pch h.pch -g -flto=thin -fPIC -c map.cpp",
        f": && {clang} -Werror -flto=thin -shared map.o -o map.so && :",
        last_step,
    ]
    manifest = "rule run\n command = $line\n"
    for number, step in enumerate(steps):
        manifest += f"build s{number}: run {f's{number - 1}' if number else ''}\n line = {step}\n"
    trial.files = {"h.h": "int h();\n", "map.cpp": TEMPLATES, "build.ninja": manifest}
    plain = trial.compare(need_tool("ninja"))
    assert plain["<status>"] == 0
    assert trial.has_added_options == is_traced_during
    assert ("ctview repeated" in trial.summary) != is_traced_during
    assert trial.has_templates()


@pytest.mark.parametrize(
    ("tool", "build"), [("cmake", "cmake --build build"), ("meson", "meson compile -C build")]
)
def test_a_generated_ninja_build_makes_the_same_program(trial, tool, build):
    need_tool(tool), need_tool("ninja")
    line, files = CONFIGURE[tool]
    write(trial.tree, {"a.c": MAIN, **files, "../tmp/": ""})
    trial.environment |= {"CC": need_tool("clang-19"), "CFLAGS": "-g"}

    def run(*command):
        settings = {"cwd": trial.tree, "env": trial.environment, "capture_output": True}
        return subprocess.run(command, check=True, **settings)

    run(*line.split())
    run(*build.split())
    plain = (trial.tree / "build/a").read_bytes()
    run("ninja", "-C", "build", "-t", "clean")
    assert b"ctview repeated" not in run(*trial.record, *build.split()).stderr
    assert (trial.tree / "build/a").read_bytes() == plain
    assert trial.has_added_options
