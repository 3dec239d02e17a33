"""With --compile-commands every compile is listed, and the preloaded library changes nothing."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ctview.live.build.job_log import Exited, JobLog, Started
from ctview.live.build.log_library import VARIABLE, without_library
from ctview.record.start import record
from tests.record.trees import MAIN, makefile, write
from tests.support import ctview_json, need_tool, unavailable

pytestmark = [
    pytest.mark.real_tools,
    pytest.mark.skipif(sys.platform != "linux", reason="recording needs Linux"),
]

# Runs its arguments while ctview, whose id is in RECORDER, is stopped and so can scan nothing.
UNSEEN = """#!/bin/sh
kill -STOP $RECORDER
while ps -L -o stat= -p $RECORDER | grep -qv T; do :; done
"$@"
kill -CONT $RECORDER
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    need_tool("gcc"), need_tool("make")
    monkeypatch.chdir(tmp_path)
    write(".", {f"{name}.c": f"int {name};\n" for name in "abcdefgh"} | {"main.c": MAIN})


@pytest.fixture
def log():
    with closing(JobLog(os.environ)) as opened:
        assert not opened.problem
        yield opened


def shell(line, variables):
    done = subprocess.run(["sh", "-c", line], env=os.environ | variables, capture_output=True)
    return done.returncode, done.stdout, done.stderr


def recorded_unseen(*lines):
    write(".", {"unseen": UNSEEN, "Makefile": makefile(*lines)})
    options = "--json --no-includes --no-traces --compile-commands cc.json"
    line = f"RECORDER=$$ exec {sys.executable} -m ctview record {options} ./unseen make -s"
    status, output, errors = shell(line, {})
    assert status == 0, errors
    return json.loads(output), json.loads(Path("cc.json").read_text())


def test_compiles_that_no_scan_saw_have_entries_and_whole_rows():
    write(".", {"bin/gcc": f'#!/bin/sh\n{need_tool("gcc")} "$@"\n'})
    profile, entries = recorded_unseen(
        "gcc -c a.c",
        "gcc -c b.c c.c",
        "echo '-DIN_FILE -c d.c' >options; gcc @options; rm options",
        "bin/gcc -c e.c",
        "(cd . && gcc -c f.c && true); true",
        "bash -c 'for n in {1..40}; do x=$$(echo); done'",
        "gcc main.c g.c -o prog",
        "gcc -c h.c -include absent.h",
    )
    sources = sorted(path.name for path in Path().glob("*.c"))
    assert sorted(Path(entry["file"]).name for entry in entries) == sources
    assert all(Path(entry["arguments"][0]).name == "gcc" for entry in entries)
    assert sum("-DIN_FILE" in entry["arguments"] for entry in entries) == 1
    jobs = [unit for unit in profile["units"] if unit.get("kind") in ("compile", "link")]
    assert sorted(job["name"] for job in jobs) == sorted([*sources, "ld prog"])
    assert [job["name"] for job in jobs if job["status"] != "ok"] == ["h.c"]
    assert all(job["total"]["peak_memory"] > 1e6 and not job.get("partial") for job in jobs)
    assert not profile.get("missed_jobs")


@pytest.mark.parametrize("launcher", ["ccache", "nice"])
def test_a_launcher_makes_no_second_entry(launcher):
    _, entries = recorded_unseen(f"{need_tool(launcher)} gcc -c a.c")
    assert [entry["arguments"][1:] for entry in entries] == [["-c", "-o", "a.o", "a.c"]]


def test_a_compile_that_neither_logged_nor_was_seen_is_warned_of():
    profile, entries = recorded_unseen("gcc -c a.c", "env -i PATH=$$PATH gcc -c b.c")
    assert len(entries) == 1
    assert profile["missed_jobs"]


def test_without_a_library_the_build_runs_and_a_warning_says_why():
    write(".", {"bin/cc": "#!/bin/sh\necho broken >&2; exit 1\n"})
    environment = os.environ | {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"}
    environment["TMPDIR"] = os.getcwd()
    command = "record --json --compile-commands cc.json gcc -c a.c"
    profile = ctview_json(*command.split(), env=environment)
    assert any("may be missing" in text and "broken" in text for text in profile["warnings"])
    assert Path("a.o").exists()


def test_compiles_are_handed_on_without_the_library(monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", "libm.so.6")
    command = ["gcc", "-c", "a.c"]
    recording = record(command, capture=False, read_includes=False, log_jobs=True)
    assert recording.wait_for_exit(60)
    (compile_,) = recording.compiles
    assert compile_.environment["LD_PRELOAD"] == "libm.so.6"
    assert VARIABLE not in compile_.environment


@pytest.mark.parametrize("own", [{}, {"LD_PRELOAD": ""}, {"LD_PRELOAD": "libm.so.6 libdl.so.2"}])
def test_the_environment_is_restored_exactly(own):
    with closing(JobLog(own)) as log:
        assert without_library(own | log.variables) == own


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -fsanitize=address",
        "gcc -fsanitize=address -static-libasan",
        "clang-19 -fsanitize=address",
    ],
)
def test_address_sanitizer_runs_whatever_options_it_is_given(log, compiler):
    need_tool(compiler.split()[0])
    write(".", {"own.c": MAIN + 'const char *__asan_default_options(void) { return ""; }'})
    line = "ASAN_OPTIONS=detect_leaks=0 ./a.out"
    if shell(f"{compiler} own.c && {line}", {})[0]:
        unavailable("AddressSanitizer does not work here")
    assert shell(line, log.variables) == (0, b"", b"")


@pytest.mark.parametrize("is_listening", [True, False])
def test_a_program_notices_nothing(log, is_listening):
    source = """#include <errno.h>
#include <stdio.h>
#include <unistd.h>
int main(void) { int error = errno; printf("%d %d", error, dup(0)); return 3; }
"""
    write(".", {"p.c": source})
    assert shell("gcc p.c -o ld", {})[0] == 0
    if not is_listening:
        log.close()
    line = "ulimit -f 0; ./ld; ulimit -n 4; ./ld"
    assert shell(line, log.variables) == shell(line, {})
    codes = [event.code for event in log.receive() if isinstance(event, Exited)]
    assert codes[:1] == ([3] if is_listening else [])


def test_a_pipe_given_as_a_response_file_is_left_to_the_program(log):
    write(".", {"p.c": "main() { char b[9]; return read(0, b, 9); }"})
    assert shell("gcc -w -std=c89 p.c -o ld", {})[0] == 0
    assert shell("printf abc | ./ld @/dev/stdin", log.variables)[0] == 3


def test_a_message_larger_than_the_socket_arrives_whole(log):
    words = ["true", *["x" * 1000] * 600]
    events = []
    with subprocess.Popen(words, env=os.environ | log.variables) as process:
        while process.poll() is None:
            events += log.receive()
    (started,) = (event for event in events + log.receive() if isinstance(event, Started))
    assert started.invocation.words == words


def test_a_program_of_32_bits_gets_no_complaint(log):
    exits = 'void _start(void) { __asm__("int $0x80" : : "a"(1), "b"(7)); }'
    write(".", {"p.c": exits})
    if shell("gcc -m32 -nostdlib -pie -fPIE p.c && ./a.out", {})[0] != 7:
        unavailable("there is no loader for 32-bit x86 programs")
    assert shell("./a.out", log.variables) == (7, b"", b"")


def test_a_folder_with_a_blank_is_passed_over(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "my state"))
    with closing(JobLog(os.environ)) as log:
        assert log.variables["LD_PRELOAD"].startswith(os.environ["XDG_CACHE_HOME"])
