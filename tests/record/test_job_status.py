"""A job's status where the kernel tells less than all, as before Linux 6.15."""

import os
import signal
import subprocess

import pytest

from ctview.live import procfs
from ctview.live.build import processes
from ctview.live.build.commands import Command, Kind
from ctview.live.build.jobs import RecordedJob
from ctview.live.build.process import Process
from ctview.model.facts import REPEATS, STATUS
from ctview.model.profile import Unit
from ctview.record.job_status import statuses_by_log
from ctview.record.start import record
from tests.live.watched import final, started, until_zombie
from tests.record.trees import makefile, write
from tests.support import need_tool

UNSURE = "failed or killed"
# Stands in for cc1 and as, so that each job lasts long enough to be seen and costs no CPU time.
STAGE = """#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words) {
    int is_compile = strcmp(words[1], "-E");
    if (is_compile) usleep(400000);
    for (int n = 1; is_compile && n < count; n++) {
        if (!strcmp(words[n], "error.c")) return 1;
        if (!strcmp(words[n], "signal.c")) raise(SIGKILL);
        if (!strcmp(words[n], "moved.o")) return 0;
    }
    for (int n = 1; n < count; n++)
        if (!strcmp(words[n], "-o")) fputs("/* made */\\n", fopen(words[n + 1], "w"));
}
"""


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    command = [need_tool("gcc"), "-x", "c", "-", "-o", folder / "cc1"]
    subprocess.run(command, input=STAGE.encode(), check=True)
    for name in ("as", "collect2", "generate"):
        os.link(folder / "cc1", folder / name)
    return folder


@pytest.fixture
def profile_of(stages, tmp_path, monkeypatch):
    """Records a build. The kernel tells the exit codes in `told`, by process name, and no other."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COMPILER_PATH", str(stages))
    monkeypatch.setenv("PATH", f"{stages}:{os.environ['PATH']}")
    write(".", dict.fromkeys(["error.c", "good.c", "other.c", "signal.c"], "\n"))
    exit_code = processes._exit_code

    def run(*command, told=None):
        def only_told(process):
            exit_code(process)
            return (told or {}).get(process.stat.command)

        monkeypatch.setattr(processes, "_exit_code", only_told)
        need_tool(command[0])
        return final(record(list(command), capture=True, sample_lines=False))

    return run


@pytest.fixture
def recorded(profile_of):
    """Records as `profile_of` does, and returns the statuses by job and the warnings."""

    def run(*command, told=None):
        profile = profile_of(*command, told=told)
        jobs = [unit for unit in profile.units if unit.name != "(other)"]
        return {job.name: job.facts.get(STATUS) for job in jobs}, " ".join(profile.warnings)

    return run


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("source", "told", "status"),
    [
        ("signal.c", {}, UNSURE),
        ("signal.c", {"gcc": 1}, UNSURE),
        ("signal.c", {"cc1": -9}, "killed"),
        ("error.c", {"gcc": 1}, UNSURE),
        ("error.c", {"cc1": 1}, "failed"),
    ],
)
def test_failed_and_killed_are_said_only_if_known(recorded, source, told, status):
    write(".", {"Makefile": f"all:\n\tgcc -c {source}\n", source.replace(".c", ".o"): "stale"})
    statuses, warnings = recorded("make", told=told)
    assert statuses == {source: status}
    assert "exit status" not in warnings


@pytest.mark.real_tools
def test_an_output_counts_as_it_was_when_its_job_ended(recorded):
    lines = [
        "gcc -c error.c -o same.o",
        "sleep 0.3; gcc -c good.c -o same.o",
        "sleep 0.3; rm same.o",
        "gcc -c other.c -o /dev/null",
    ]
    write(".", {"Makefile": makefile(*lines) + "\tfalse\n"})
    statuses, _ = recorded("make")
    assert [statuses[name] for name in ("error.c", "good.c", "other.c")] == [UNSURE, "ok", None]


@pytest.mark.real_tools
def test_an_assembled_object_that_is_gone_is_no_failure(recorded):
    write(".", {"Makefile": "all:\n\tgcc -c good.c -o moved.o\n\tfalse\n"})
    statuses, _ = recorded("make")
    assert statuses["good.c"] is None


@pytest.mark.real_tools
def test_a_compile_that_made_no_object_is_no_repeat_of_another(profile_of):
    write(".", {"Makefile": makefile(*["gcc -c error.c", "gcc -c good.c"] * 2) + "\tfalse\n"})
    assert [unit.name for unit in profile_of("make").units if REPEATS in unit.facts] == ["good.c"]


@pytest.mark.real_tools
def test_a_driver_that_links_has_compiled(recorded):
    write(".", {"Makefile": "all:\n\tgcc good.c -o program\n\tfalse\n"})
    statuses, _ = recorded("make")
    assert (statuses["good.c"], statuses["ld program"]) == ("ok", "ok")


@pytest.mark.real_tools
def test_a_tool_under_make_has_no_status_and_a_warning_says_so(recorded):
    write(".", {"Makefile": "all:\n\tgcc -c good.c\n\tgenerate error.c\n"})
    statuses, warnings = recorded("make")
    assert statuses == {"good.c": "ok", "generate error.c": None}
    assert "The exit status of 1 of 2 jobs is unknown" in warnings


@pytest.mark.real_tools
def test_a_tool_that_ninja_did_not_log_did_not_succeed(recorded):
    manifest = """rule generate
  command = generate $in -o $out
build first: generate good.c
build second: generate error.c | first
"""
    write(".", {"build.ninja": manifest})
    statuses, warnings = recorded("ninja")
    assert statuses == {"generate first": "ok", "generate second": UNSURE}
    assert "exit status" not in warnings


def tool_job(start, end):
    process = Process(procfs.Stat(1, "generate"), start, end, ended=True)
    return RecordedJob(Command(Kind.TOOL), [process], ninja=process)


def test_a_logged_step_that_fits_two_tools_makes_neither_ok():
    step = Unit("made", {}, start=1.0, end=2.0)
    nearest, rival, later = tool_job(1.0, 2.0), tool_job(1.01, 2.01), tool_job(1.0, 3.0)
    statuses = statuses_by_log([nearest, rival, later], {"made": step}, {"made": nearest}, True)
    assert statuses == {later: UNSURE}


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("script", "code"), [("exit 0", 0), ("exit 3", 3), ("kill -9 $$", -signal.SIGKILL)]
)
def test_a_zombie_tells_its_status(script, code):
    with started("sh", "-c", script) as shell:
        until_zombie(shell.pid)
        assert processes._exit_code(Process(procfs.stat(shell.pid), 0, 0)) == code


@pytest.mark.parametrize(
    ("state", "is_exiting", "shown", "code"),
    [("R", True, 9, -9), ("R", True, 1 << 8, 1), ("R", True, 0, None), ("T", False, 19, None)],
)
def test_a_process_that_is_still_freeing_its_memory_tells_a_bad_end(state, is_exiting, shown, code):
    stat = procfs.Stat(1, "cc1", state, wait_status=shown, is_exiting=is_exiting)
    assert processes._exit_code(Process(stat, 0, 0)) == code


def test_the_zero_that_a_setuid_zombie_shows_is_no_success(monkeypatch):
    def refuse(path):
        raise PermissionError

    zombie = Process(procfs.Stat(1, "sudo", "Z"), 0, 0)
    with monkeypatch.context() as patches:
        patches.setattr(os, "readlink", refuse)
        assert processes._exit_code(zombie) is None
