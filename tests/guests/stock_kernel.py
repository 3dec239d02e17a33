"""What an ordinary user gets where the kernel itself refuses perf events, or attaching.

These tests depend on a guest's kernel and settings, so the file's name keeps `make test` away.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from ctview.live import procfs, yama
from ctview.model.facts import STATUS
from tests.live.watched import compiled, started, until
from tests.record.trees import MAIN, makefile, write
from tests.support import ctview, ctview_json

pytestmark = pytest.mark.real_tools

PROGRAM = """#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
volatile long sum;
int main(int count, char **words) {
    while (clock() < atof(words[1]) * CLOCKS_PER_SEC) {
        for (long n = 0; n < 2000000; n++) sum += n * n;
        char *block = mmap(0, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memset(block, 1, 1 << 20);
        munmap(block, 1 << 20);
    }
}
"""
ARITHMETIC = "busy.c:8"
SLOW_CONSTANT = """constexpr long sum(long last) {
    long total = 0;
    for (long n = 0; n < last; n++) total += n % 7;
    return total;
}
constexpr long value = sum(200000);
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    assert os.getuid() and os.uname().release.startswith("6.1.")
    assert int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) >= 3
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A program that computes and takes page faults for so many seconds of CPU time."""
    home = tmp_path_factory.mktemp("busy")
    write(home, {"busy.c": PROGRAM})
    return compiled(home / "busy.c", home)


def costliest(report, view, metric):
    return max(report["views"][view], key=lambda row: row["self"].get(metric, 0))["name"]


def warnings_of(report):
    return "\n".join(report["warnings"])


def attached(program, *options):
    """Attaches to a process that is no descendant of ctview."""
    with started(program, "60") as process:
        until(lambda: procfs.cpu_time(process.pid) > 0.01)
        return ctview_json("attach", process.pid, "--json", "--duration=1", *options)


def test_a_build_has_its_jobs_and_its_culprit():
    lines = ["g++ -c slow.cpp", "g++ -c main.cpp", "g++ main.o slow.o -o program"]
    files = {"slow.cpp": SLOW_CONSTANT, "main.cpp": f"#include <cstdio>\n{MAIN}"}
    write(".", files | {"Makefile": makefile(*lines)})
    report = ctview_json("record", "--json", "make")
    statuses = {unit["name"]: unit.get(STATUS) for unit in report["units"]}
    assert statuses == {"slow.cpp": "ok", "main.cpp": "ok", "ld program": "ok", "(other)": None}
    assert costliest(report, "files", "cpu") == "slow.cpp"
    assert costliest(report, "constexpr", "cpu") == "sum"


def test_the_job_log_tells_that_a_compile_failed():
    write(".", {"bad.c": "int bad(", "Makefile": "all:\n\tgcc -c bad.c\n"})
    done = ctview("record", "--json", "--compile-commands=commands.json", "make")
    statuses = {unit["name"]: unit.get(STATUS) for unit in json.loads(done.stdout)["units"]}
    assert (done.returncode, statuses["bad.c"]) == (2, "failed")


def test_a_program_and_its_orphan_have_exact_totals_and_a_remedy(busy):
    report = ctview_json("record", "--json", "sh", "-c", f"({busy} 0.5 &) | cat")
    assert report["total"]["cpu"] == pytest.approx(0.51, abs=0.04)
    assert report["total"]["minor_faults"] > 2560
    assert "lines" not in report["views"]
    assert "sudo sysctl kernel.perf_event_paranoid=2" in warnings_of(report)


def assert_pauses_place_time_but_no_faults(report):
    assert costliest(report, "lines", "cpu") == ARITHMETIC
    assert report["total"]["minor_faults"] > 2560
    assert not any(row["total"].get("minor_faults") for row in report["views"]["lines"])


def test_a_recorded_program_can_be_paused(busy):
    assert_pauses_place_time_but_no_faults(ctview_json("record", "--json", "--pause", busy, "1"))


def test_without_yama_any_own_process_can_be_paused(busy):
    assert yama.scope() == 0
    assert_pauses_place_time_but_no_faults(attached(busy, "--pause"))


def test_under_yama_attaching_gives_counters_and_says_why_it_cannot_pause(busy):
    assert yama.scope() == 1
    report = attached(busy, "--pause")
    assert report["total"]["cpu"] > 0.3 and report["total"]["minor_faults"] > 2560
    assert "lines" not in report["views"]
    assert "Nor can ctview sample by pausing: kernel.yama.ptrace_scope is 1" in warnings_of(report)


def test_under_yama_a_running_compiler_has_its_time_and_a_reason_for_no_names():
    assert yama.scope() == 1
    write(".", {"slow.cpp": SLOW_CONSTANT.replace("200000", "2000000000")})
    limits = ["-fconstexpr-ops-limit=99999999999", "-fconstexpr-loop-limit=2000000000"]
    compiler = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
    with started(compiler, "-quiet", *limits, "slow.cpp") as process:
        until(lambda: procfs.cpu_time(process.pid) > 0.05)
        report = ctview_json("attach", process.pid, "--json", "--duration=0.5")
    assert report["total"]["cpu"] > 0.1
    assert not report["views"].get("constexpr")
    assert "ptrace_scope" in warnings_of(report)
