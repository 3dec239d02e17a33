import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctview.load.detect import read
from ctview.model.errors import NoReportError
from ctview.parsers.compile_log import parse
from ctview.parsers.input import Input
from ctview.parsers.registry import BUILT_IN
from tests.forked import ctview
from tests.support import corpus_cases, corpus_file, need_tool, row, rows

REPORT = (Path(__file__).parent / "fixtures" / "gcc" / "gcc12.txt").read_text()
LINK_REPORT = REPORT.replace("phase parsing  ", "phase stream in")
METRICS = {"usr": "user", "sys": "system", "wall": "wall", "ggc_bytes": "memory"}
R = REPORT.rstrip("\n")


def cc(source, flags="-ftime-report"):
    return f"gcc {flags} -c {source} -o {source[:-2]}.o"


def load(*lines):
    return parse(Input.of("\n".join([*lines, ""]).encode(), "logs/build.log"))


def owners(*lines):
    return [unit.name or unit.candidates for unit in load(*lines).units]


@pytest.mark.parametrize(("name", "expected"), corpus_cases("build-log"))
def test_corpus(name, expected):
    profile = parse(Input.of(corpus_file(name).read_bytes()))
    compiler = "llvm-time-report" if "clang" in name else "gcc-time-report"
    assert profile.formats == ["build-log", compiler]
    if expected.get("torn"):
        assert [unit.total["wall"] for unit in profile.units] == [0.46]  # the last one is whole
        assert "3 reports are interleaved" in profile.warnings[0]
        return
    assert profile.warnings == []
    if expected["clang_walls"]:
        assert [unit.total["wall"] for unit in profile.units] == expected["clang_walls"]
    else:
        totals = [{METRICS[k]: v for k, v in total.items()} for total in expected["gcc_totals"]]
        assert [unit.total for unit in profile.units] == totals
    for unit, source in zip(profile.units, expected["true_sources"], strict=True):
        if unit.name or expected["sources_knowable_from_log"]:
            assert unit.name.removeprefix("/home/user/shapes/") == source
        else:
            assert source in unit.candidates


def test_a_pasted_command_names_the_unit_but_makes_no_build():
    path = corpus_file("gcc-time-report/public/pasted-mingw.txt")
    profile = parse(Input.of(path.read_bytes()))
    assert (profile.formats, profile.units[0].name) == (["gcc-time-report"], "eigen.cpp")


def test_parsers_share_one_parse():
    assert len({p.parse for p in BUILT_IN if p.name.startswith(("gcc-time", "llvm", "build"))}) == 1
    assert [parser.name for parser in BUILT_IN if parser.detect(REPORT)] == ["gcc-time-report"]


def test_a_log_without_reports_is_not_ours():
    profile = load(cc("a.c"), cc("b.c"))
    assert (profile.is_empty, profile.formats) == (True, [])


def test_only_torn_reports():
    profile = load(REPORT[:300] + REPORT[:400] + REPORT[300:] + REPORT[400:])
    assert (profile.units, profile.formats) == ([], ["build-log", "gcc-time-report"])
    assert len(profile.warnings) == 1


def test_rows_of_files():
    profile = load(cc("a.c"), R, cc("b.c"), cc("c.c"), R, R)
    assert row(profile, "files", "a.c")["file"] == "a.c"
    assert profile.units[0].facts["command"] == "gcc -ftime-report -c a.c"
    unknown = row(profile, "files", "(report 3 in build.log)")
    assert (unknown["file"], unknown["total"]["wall"]) == (None, 2.0)
    assert "b.c, c.c" in profile.entries.notes[unknown["id"]]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("$ g++ -ftime-report a.cpp", "a.cpp"),
        ("me@box:~/src$ time g++-12 -ftime-report a.cpp 2>&1 | less", "a.cpp"),
        ("[me@box src]$ LANG=C gfortran -ftime-report a.F90", "a.F90"),
        ("`g++ -ftime-report a.cpp`", "a.cpp"),
        (r"C:\My Work>g++.exe -ftime-report -c src\a.cpp", r"src\a.cpp"),
        (r'"C:\Program Files\gcc\bin\g++.exe" -ftime-report -c "C:\a b\a.cpp"', r"C:\a b\a.cpp"),
        ("/usr/bin/ccache arm-none-eabi-gcc -ftime-report -include x.h -MF a.d -c a.c", "a.c"),
        ("gcc -ftime-report '-DFILE=b.c' -DX=\\\"y\\\" -o out.i -E my\\ a.c", "my a.c"),
        ("cd sub && gcc -ftime-report -c ../lib/a.c", "lib/a.c"),
        ("gcc -ftime-report \\\n  -O2 \\\n  -c a.c", "a.c"),
        ("gcc -ftime-report -c -o x-a.o `test -f 'a.c' || echo '../src/'`a.c", "../src/a.c"),
        ("gcc @flags.rsp -c a.c", "a.c"),
        ("  CXX      src/a.lo", "src/a.lo"),
        ("  CC [M]  drivers/a.o", "drivers/a.o"),
        ("Compiling a.cpp...", "a.cpp"),
        ("[ 5%] Building CXX object lib/CMakeFiles/t.dir/__/src/a.cpp.o", "src/a.cpp"),
        (r"[1/2] Building CXX object CMakeFiles\t.dir\src\a.cpp.obj", "src/a.cpp"),
        ("[2/3] gfortran -ftime-report -c lib/CMakeFiles/t.dir/a.f90-pp.f90", "lib/a.f90"),
        ("[1/2] Compiling C++ object t.p/src_a.cpp.o", "t.p/src_a.cpp.o"),
        ("[1/2] Building CXX object CMakeFi...rc/a.cpp.o", None),
        ("I tried g++ -ftime-report a.cpp but here is b.cpp", None),
        ("g++ -ftime-report a.cpp was quick, unlike this one:", None),
        ("g++ -O2 a.cpp", None),
        ("g++ -ftime-report *.cpp", None),
    ],
)
def test_one_line_above_a_report(line, name):
    assert [unit.name for unit in load(line, R).units] == [name]


def test_a_short_line_and_its_command_are_one_job():
    lines = "Compiling a.c", cc("src/a.c"), R, "CC b.o", cc("src/b.c"), R
    assert owners(*lines) == ["src/a.c", "src/b.c"]


def test_ninja_repeats_the_command_of_a_failed_job():
    lines = f"[1/2] {cc('a.c')}", "FAILED: a.o", cc("a.c"), R, f"[2/2] {cc('b.c')}", R
    assert owners(*lines) == ["a.c", "b.c"]


@pytest.mark.parametrize(("name", "expected"), corpus_cases("llvm-time-report"))
def test_llvm_programs_are_told_apart(name, expected):
    profile = parse(Input.of(corpus_file(name).read_bytes()))
    program = "clang" if "/clang" in name else "llvm"
    assert {unit.facts["compiler"] for unit in profile.units} == {program}


def test_an_object_is_no_source_file():
    assert row(load("  CC  a.o", R), "files", "a.o")["file"] is None


def test_names_return_once_a_parallel_build_is_idle():
    both = ["a.c", "b.c"]
    assert owners(cc("a.c"), cc("b.c"), R, R, cc("c.c"), R) == [both, both, "c.c"]


def test_jobs_that_print_no_report():
    quiet = [cc("x.c", "-O2"), cc("y.s"), cc("z.c") + " >/dev/null 2>&1", "gcc -ftime-report a.o"]
    assert owners(*quiet, cc("a.c"), R) == ["a.c"]


def test_failed_jobs():
    failure = "make: *** [Makefile:3: a.o] Error 1"
    assert owners(cc("a.c"), failure, cc("b.c"), R) == ["b.c"]
    assert owners(cc("a.c"), R, failure, cc("b.c"), R) == ["a.c", "b.c"]
    assert owners(cc("a.c"), cc("b.c"), R, failure, cc("c.c"), R)[1] == ["b.c", "c.c"]


def test_several_sources_in_one_command():
    command = "gcc -ftime-report -c a.c b.c"
    assert owners(command, R, R) == ["a.c", "b.c"]
    assert owners(command, R) == [["a.c", "b.c"]]
    assert owners(cc("a.c", "-ftime-report -save-temps"), R, R) == ["a.c", "a.c"]


def test_link_time_reports_belong_to_no_source():
    profile = load("gcc -flto -ftime-report a.o", cc("b.c"), LINK_REPORT, R)
    found = [(unit.name, unit.facts.get("stage")) for unit in profile.units]
    assert found == [(None, "lto"), ("b.c", None)]


def test_the_tail_of_a_parallel_log_gets_no_names():
    found = owners(cc("b.c"), R, cc("c.c"), R, R)
    assert found == [["b.c"], ["b.c", "c.c"], ["b.c", "c.c"]]


def test_lines_printed_after_their_jobs_give_no_names():
    assert owners(R, "CC a.c", R, "CC b.c") == [[], ["a.c"]]


def test_a_second_report_in_a_post_leaves_the_first_its_name():
    assert owners(cc("a.c"), R, "", "With another file", "I get:", "", R) == ["a.c", []]


def test_a_command_in_the_middle_of_a_row_still_counts():
    at = REPORT.index("   0.30 ( 75%)")
    torn = REPORT[:at] + cc("b.c") + "\n" + REPORT[at:]
    assert owners(cc("a.c"), torn, cc("c.c"), R, R) == [["b.c", "c.c"]] * 2


def test_libtool_compiles_twice_and_shows_one():
    def job(name):
        return [
            f"/bin/bash ../libtool  --tag=CC   --mode=compile {cc(name)}",
            f"libtool: compile:  {cc(name)} -fPIC",
            R,
            f"libtool: compile:  {cc(name)} >/dev/null 2>&1",
        ]

    assert owners(*job("a.c"), *job("b.c")) == ["a.c", "b.c"]


def test_one_name_in_two_folders_of_a_parallel_make():
    enter = "make[1]: Entering directory '/p/{}'".format
    profile = load(enter("a"), enter("b"), cc("u.c"), R, cc("u.c"), R)
    assert [entry["name"] for entry in rows(profile, "files")] == ["u.c", "u.c"]


def test_a_built_target_ends_its_jobs():
    building = "[ 5%] Building C object CMakeFiles/{}.dir/{}.o".format
    lines = building("x", "a.c"), "[ 5%] Built target x", building("y", "b.c"), R
    assert owners(*lines) == ["b.c"]


def test_ninja_steps_stand_alone():
    building = "[1/4] Building C object CMakeFiles/t.dir/{}.o".format
    lines = building("a.c"), "[2/4] Generating x", R, building("b.c"), building("c.c"), R
    assert owners(*lines) == [[], "c.c"]


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("sssrrrf")), max_size=25))
def test_no_schedule_gives_a_wrong_name(steps):
    lines, running, truth = [], [], []
    for number, (pick, action) in enumerate([*steps, *[(0, "r")] * 25]):
        if action == "s":
            running.append(f"f{number}.c")
            lines.append(cc(running[-1]))
        elif running:
            source = running.pop(pick % len(running))
            lines.append(R if action == "r" else f"make: *** [{source[:-2]}.o] Error 1")
            if action == "r":
                truth.append(source)
    for found, source in zip(owners(*lines), truth, strict=True):
        assert found == source or (isinstance(found, list) and source in found)


SOURCES = ["a/u.c", "b/u.c", "main.c"]


@pytest.fixture
def project(tmp_path):
    """Each source warns with its own name, so the log shows whose report follows."""
    for number, source in enumerate(SOURCES):
        (tmp_path / source).parent.mkdir(exist_ok=True)
        function = "main" if source == "main.c" else f"f{number}"
        (tmp_path / source).write_text(f"#warning is={source}\nint {function}() {{return 0;}}\n")
    (tmp_path / "a/CMakeLists.txt").write_text("add_library(a u.c)\n")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_compile_options(-ftime-report)\n"
        "add_subdirectory(a)\nadd_executable(p main.c b/u.c)\n"
    )
    return tmp_path


def run(folder, tool, *arguments):
    command = [need_tool(tool), *arguments]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, cwd=folder, **options).stdout


def check_names(log, folder):
    profile = load(log)
    truth = re.findall(r"warning: (?:#warning )?is=(\S+)", log)
    assert sorted(truth) == SOURCES
    assert [unit.name.removeprefix(f"{folder}/") for unit in profile.units] == truth
    assert (profile.formats[0], profile.warnings) == ("build-log", [])
    return profile


@pytest.mark.real_tools
@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_real_cmake(project, generator):
    need_tool("ninja" if generator == "Ninja" else "make")
    run(project, "cmake", "-G", generator, "-B", "build", f"-DCMAKE_C_COMPILER={need_tool('gcc')}")
    build = ["--build", "build", "--clean-first", "-j", "3" if generator == "Ninja" else "1"]
    check_names(run(project, "cmake", *build), project)
    verbose = check_names(run(project, "cmake", *build, "-v"), project)
    assert all("-ftime-report" in unit.facts["command"] for unit in verbose.units)
    with (project / "main.c").open("a") as file:
        file.write("int broken = ;\n")
    keep_going = ["-k", "0"] if generator == "Ninja" else ["-k"]
    check_names(run(project, "cmake", *build, "--", *keep_going), project)


@pytest.mark.real_tools
@pytest.mark.parametrize("flags", [[], ["-j3", "-O"]])
def test_real_recursive_make_with_two_compilers(project, flags):
    (project / "Makefile").write_text(
        "all: a b main.o\n.PHONY: a b\na b:\n\t$(MAKE) -C $@ u.o CC=gcc\n"
        f"main.o: CC={need_tool('clang-19')}\n"
    )
    log = run(project, "make", "CFLAGS=-ftime-report", *flags)
    profile = check_names(log, project)
    assert sorted(unit.facts["compiler"] for unit in profile.units) == ["clang", "gcc", "gcc"]


@pytest.mark.real_tools
def test_real_lto(project):
    command = ["gcc", "-O2", "-w", "-flto", "-ftime-report", *SOURCES]
    profile = load(" ".join(command), run(project, *command))
    assert [unit.name for unit in profile.units] == [*SOURCES, None, None]


def test_bazel_heads_each_action():
    assert owners(
        "[2 / 6] Compiling lib/b.cc; 1s linux-sandbox",
        "INFO: From Compiling lib/quiet.cc:",
        "INFO: From Linking lib/app:",
        R,
        "INFO: From Compiling lib/a.cc:",
        R,
        "(12:00:01) INFO: From Compiling lib/b.cc [for tool]:",
        R,
        "ERROR: /w/lib/BUILD:3:10: Compiling lib/c.cc failed: (Exit 1): gcc failed",
        R,
    ) == [[], "lib/a.cc", "lib/b.cc", "lib/c.cc"]


@pytest.mark.parametrize(
    "prefix",
    ["DEBUG util.py:446:  ", "DEBUG: ", "BUILDSTDERR: ", "[   93s] ", "[12345s] ", "app-1.2> "],
)
def test_the_prefixes_of_package_builders(prefix):
    lines = "\n".join([cc("a.c"), R, "[ 50%] Building C object CMakeFiles/t.dir/b.c.o", R])
    prefixed = load(*(prefix + line for line in lines.split("\n")))
    assert repr(prefixed) == repr(load(lines))  # NaN equals no NaN


def test_a_saved_log_holds_no_secret(tmp_path):
    flags = "-O2 -DKEY=hunter1 -D PIN=hunter2 -Wp,-Dhunter3 -frandom-seed=hunter4 @hunter5"
    log = f"TOKEN=hunter6 {cc('a.c', flags)} && curl -u hunter7\n{REPORT}"
    assert ctview("report", "-o", tmp_path / "a.ctv", stdin=log.encode()).returncode == 0
    (saved,) = read(Input.of((tmp_path / "a.ctv").read_bytes()))
    assert saved.units[0].facts["command"] == "gcc FLAGS -O2 -c a.c"
    assert "hunter" not in repr(saved)


@pytest.mark.parametrize(
    ("text", "is_log"),
    [
        ("Why does gcc take so long? I make it with ninja.\n", False),
        ("It is slow when I run this:\n\ng++ -O2 -c a.cpp\n\nWhat can I do about it?\n", False),
        ("g++ -O2 -c a.cpp\n", True),
        ("make: Nothing to be done for 'all'.\n", True),
        ("[1/2] Building CXX object a.o\n[2/2] Linking CXX executable a\n", True),
    ],
)
def test_prose_is_not_called_a_build_log(text, is_log):
    with pytest.raises(NoReportError) as error:
        read(Input.of(text.encode()))
    assert ("a build log" in str(error.value)) == is_log
