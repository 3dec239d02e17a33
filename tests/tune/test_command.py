"""`ctview tune` as a command: what it leaves alone, refuses and prints."""

import json
import os
import signal
import subprocess
import time

import psutil
import pytest

from tests.support import ctview, need_tool
from tests.terminal import Terminal
from tests.tune.planted import (
    CTVIEW,
    ENVIRONMENT,
    Planted,
    left_out,
    plant,
    remedy,
    shell,
    snapshot,
)

pytestmark = pytest.mark.real_tools
UNITY = ("--only", "unity")


def small(folder, libraries=None, more_files=(), **settings):
    libraries = libraries or {"x": "abc"}
    names = "".join(libraries.values())
    files = {f"{n}.c": f"#include <stdio.h>\nvoid {n}(void) {{ puts(__FILE__); }}" for n in names}
    declared = "".join(f"void {n}(void);" for n in names)
    files["main.c"] = f"{declared}\nint main(void) {{ {''.join(f'{n}();' for n in names)} }}"
    sources = {library: [f"{n}.c" for n in own] for library, own in libraries.items()}
    return Planted(folder, files | dict(more_files), sources, **settings)


@pytest.fixture(scope="module")
def built_once():
    return []


@pytest.fixture
def build(built_once, tmp_path_factory):
    """A finished build with side files, which no test may change."""
    if not built_once:
        flags = "-g -gsplit-dwarf --coverage -save-temps=obj"
        more = "target_link_options(prog PRIVATE --coverage -Wl,-Map=prog.map)"
        built_once.append(small(tmp_path_factory.mktemp("p"), flags=flags, more=more).build())
    before = snapshot(built_once[0].root)
    yield built_once[0]
    assert snapshot(built_once[0].root) == before


def until(is_true):
    deadline = time.monotonic() + 120
    while not is_true():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_every_remedy_changes_nothing_and_the_json_has_its_fields(build, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    result = build.tune("-o", tmp_path / "out", env={"TMPDIR": str(scratch)})
    assert not [*scratch.iterdir()]
    assert result["schema"] == 1 and 0 < result["low"] < result["saving"] < result["high"] <= 1
    assert str(tmp_path / "out/ctview.cmake") in result["files"]
    assert result["warnings"] == []
    ids = [
        "unity",
        "precompiled-header",
        "compile-once",
        "includes",
        "debug-info",
        "flags",
        "linker",
    ]
    assert [entry["id"] for entry in result["remedies"]] == ids
    fields = {"saving", "low", "high", "chosen", "checked", "price", "left_out"}
    assert all(entry.keys() >= fields for entry in result["remedies"])
    assert all(entry["checked"] for entry in result["remedies"] if entry["chosen"])


def test_markdown_ends_with_the_commands(build, tmp_path):
    lines = build.attempt(*UNITY, "--markdown", "-o", tmp_path / "*a*").stdout.splitlines()
    assert any(line.startswith("| unity") for line in lines)
    assert any("\\*a\\*" in line for line in lines)
    assert lines[-2:] == ["cmake --build build -j 1", "```"]


def test_a_run_that_chooses_nothing_leaves_the_earlier_result(build, tmp_path):
    plant(tmp_path, {"notes.txt": "mine"})
    build.tune(*UNITY, "-o", tmp_path)
    before = snapshot(tmp_path)
    assert tmp_path / "ctview.cmake" in before and tmp_path / "notes.txt" in before
    assert not build.tune("--only", "flags", "-o", tmp_path)["commands"]
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (".", "is not ctview's"),
        ("ctview.cmake", "is not a folder"),
        ("ctview.cmake/below", "cannot write in"),
        ("a;b", "cmake would misread the ';'"),
        ("a\\b", "cmake would misread"),
    ],
)
def test_a_bad_output_folder_is_refused(build, tmp_path, output, message):
    before = snapshot(plant(tmp_path, {"ctview.cmake": "mine"}))
    done = build.attempt("-o", tmp_path / output)
    assert done.returncode == 2 and message in done.stderr
    assert snapshot(tmp_path) == before


def test_make_refuses_a_path_that_would_spoil_its_lists_of_headers(tmp_path):
    done = small(tmp_path, tool="make").attempt("-o", "a=b")
    assert done.returncode == 2 and "make would misread the '='" in done.stderr


@pytest.mark.parametrize(
    ("tool", "root", "output"),
    [("cmake-ninja", "a b'é#$x,>", "o \"'#${x}"), ("make", "a b';#$x", "o \"'#$(x)")],
)
def test_signs_in_paths_stay_text(tmp_path, tool, root, output):
    build = small(tmp_path / root, tool=tool)
    before = build.build().run()
    result = build.tune("--only", "precompiled-header" if tool == "make" else "unity", "-o", output)
    assert result["commands"]
    build.follow(result)
    assert build.run() == before
    assert tool == "make" or {*"abc"} in build.objects("x")
    build.edit("c.c", "__FILE__", '"edited"')
    assert "edited" in build.build().run()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "has no compile_commands.json"),
        ("[{", "is not a compilation database"),
        ('[{"file": 1}]', "is not a compilation database"),
        ("[]", "it is empty"),
        ('[{"directory": ".", "file": "gone.c", "command": "cc -c gone.c"}]', "is it stale?"),
        ('[{"directory": ".", "file": "a.c", "command": "/no/gcc -c a.c"}]', "cannot run /no/gcc"),
    ],
)
def test_a_bad_database_gets_a_message(tmp_path, text, message):
    plant(tmp_path, {"a.c": "int a;"} | ({"compile_commands.json": text} if text else {}))
    done = ctview("tune", tmp_path, "-o", tmp_path / "out")
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()


def test_broken_and_missing_sources_are_named_and_nothing_is_applied(tmp_path):
    broken = {"d.c": "int d(void) { return unknown; }", "e.c": '#include "generated.h"'}
    build = small(tmp_path, {"x": "abcdef"}, broken).configure()
    (tmp_path / "f.c").unlink()
    result = build.tune(*UNITY)
    warnings = "\n".join(result["warnings"])
    assert "d.c does not compile even without tuning" in warnings and "build once first" in warnings
    assert "generated.h" in warnings and "f.c" in warnings
    assert remedy(result, "unity")["details"] == ["3 files in 1 group."]
    assert "Nothing can be verified" in warnings and not result["commands"]


@pytest.mark.parametrize(
    ("tool", "only"), [("cmake-ninja", "unity"), ("make", "precompiled-header")]
)
def test_a_tuned_build_is_refused(tmp_path, tool, only):
    build = small(tmp_path, tool=tool).build()
    build.follow(build.tune("--only", only))
    before = snapshot(tmp_path / "ctview-tuned")
    done = build.attempt()
    assert done.returncode == 2 and "tuned already" in done.stderr
    assert snapshot(tmp_path / "ctview-tuned") == before
    if tool != "make":  # or the new file would include itself
        (tmp_path / "ctview-tuned/ctview.cmake").unlink()
        assert "tuned already" in build.attempt().stderr


@pytest.mark.parametrize("budget", [15, 110, 170])
def test_the_budget_is_kept_and_only_proven_groups_are_written(tmp_path, budget):
    libraries = dict(zip("tuvwxy", ("ab", "cd", "ef", "gh", "ij", "kl"), strict=True))
    build = small(tmp_path, libraries).configure()
    result = build.tune(*UNITY, "--budget", budget)  # a clean build takes 130 s
    assert result["spent"] <= budget
    build.follow(result)
    written = sum(len(build.build().objects(name)) == 1 for name in libraries)
    if written < 6:
        assert "Use --budget " in " ".join(remedy(result, "unity")["details"])
    assert len(left_out(result, "unity")) == 12 - 2 * written
    assert written in {15: [0], 110: range(1, 6), 170: [6]}[budget]


def held_build(tmp_path):
    """Returns a build whose compiler waits on the second unity file, and the sign of that."""
    script = f"""#!/bin/sh
case "$*" in *" -c "*/unity.c | "-c "*/unity.c)
    [ -e "$TMPDIR/../seen" ] && {{ echo $$ > "$TMPDIR/../held"; exec sleep 600; }}
    : > "$TMPDIR/../seen"
esac
exec {need_tool("gcc")} "$@"
"""
    (plant(tmp_path, {"bin/gcc": script}) / "bin/gcc").chmod(0o755)
    (tmp_path / "scratch").mkdir()
    build = small(tmp_path / "p", {"x": "ab", "y": "cd"})
    build.cc = tmp_path / "bin/gcc"

    def held():
        return next((int(t) for p in tmp_path.glob("scratch/*/held") if (t := p.read_text())), 0)

    return build.build(), held


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_nothing_behind_and_applies_nothing_unverified(tmp_path, number):
    build, held = held_build(tmp_path)
    before, scratch = snapshot(build.root), tmp_path / "scratch"
    options = (*UNITY, "--json", "-o", tmp_path / "out")
    with build.start(*options, env={"TMPDIR": str(scratch)}, process_group=0) as process:
        until(lambda: held() or process.poll() is not None)
        compiler = held()
        os.killpg(process.pid, number)
        out, errors = process.communicate()
    until(lambda: has_ended(compiler) and not [*scratch.iterdir()])
    assert snapshot(build.root) == before
    if number == signal.SIGKILL:
        assert not (tmp_path / "out").exists()
        return
    assert process.returncode == 130 and "Interrupted" in errors
    assert not json.loads(out)["commands"]
    assert not (tmp_path / "out/ctview.cmake").exists()


def test_the_table_fits_a_small_terminal_and_ctrl_c_ends_it(tmp_path):
    build, held = held_build(tmp_path)
    command = f"{CTVIEW[0]} -m tests.tune.planted tune build -j1 --only unity --budget 9999"
    settings = ENVIRONMENT | {"TMPDIR": str(tmp_path / "scratch")}
    with Terminal(f"trap : INT; {command}", cwd=build.root, env=settings) as terminal:
        until(held)
        screen = terminal.wait("compiling groups", "0/2", "Ctrl-C")
        assert "…" not in screen
        terminal.press("C-c")
        terminal.wait("[exit 130]")


@pytest.mark.parametrize("full", ["scratch", "out"])
def test_a_full_disk_gets_a_message(build, tmp_path, full):
    (tmp_path / full).mkdir()
    private = f"{need_tool('unshare')} -rm sh -ec"
    mount = f"mount -t tmpfs -o size=16k none {tmp_path / full}"
    if subprocess.run(f"{private} '{mount}'", shell=True, capture_output=True).returncode:
        pytest.skip("no file system can be mounted here")
    fill = "head -c 16k /dev/zero > $0/out/big" if full == "out" else "export TMPDIR=$0/scratch"
    tune = f"{' '.join(CTVIEW)} tune build --only unity --budget 99 -o $0/out || echo status $?"
    printed = shell(f"{private} '{mount}; {fill}; {tune}; ls -A $0/{full}' {tmp_path}", build.root)
    assert "No space left" in printed and "Traceback" not in printed
    assert printed.endswith("status 2\n" + ("big\n" if full == "out" else ""))
