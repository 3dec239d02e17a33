"""Recording on a Python that lacks a system call, and when a part of ctview fails."""

import json
import subprocess
import sys

import pytest

from tests.support import need_tool

pytestmark = pytest.mark.real_tools

WITHOUT_NEW_CALLS = "import os; [vars(os).pop(name, 0) for name in ('memfd_create', 'pidfd_open')]"
CLOCK = """#include <time.h>
int main(void) {
    struct timespec now;
    for (int i = 0; i < 10000000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}
"""


def python(program, *arguments, cwd=None):
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120)


def record_clock(folder, prelude):
    (folder / "clock.c").write_text(CLOCK)
    subprocess.run([need_tool("gcc"), "-g", "clock.c", "-o", "clock"], cwd=folder, check=True)
    program = f"{prelude}\nfrom ctview.__main__ import main; main()"
    return python(program, "record", "--json", "--", "./clock", cwd=folder)


def test_a_program_that_reads_the_clock_is_sampled_without_memfd_create(tmp_path):
    done = record_clock(tmp_path, WITHOUT_NEW_CALLS)
    assert done.returncode == 0, done.stderr
    assert "stopped early" not in done.stderr
    assert "main" in [row["name"] for row in json.loads(done.stdout)["views"]["functions"]]


def test_an_exit_is_noticed_without_pidfd_open():
    program = f"""{WITHOUT_NEW_CALLS}
import subprocess
from ctview.live.sleep import WakeableSleep
child, sleep = subprocess.Popen("true"), WakeableSleep()
sleep.watch(child.pid)
print(sleep.sleep(10) == [child.pid])"""
    assert python(program).stdout == "True\n"


@pytest.mark.parametrize(
    "fault",
    [
        "from ctview.record.session import Watch; Watch._sample = lambda *_: 1 / 0",
        "from ctview.live.perf.sampler import LineSampler as S; S.look = lambda *_: 1 / 0",
        "import threading as t, ctview.record.outputs as o; "
        "o.check_outputs = lambda *_: t.Thread(target=lambda: 1 / 0).start()",
    ],
    ids=["counters", "lines", "any thread"],
)
def test_a_bug_on_another_thread_exits_70_and_keeps_the_recording(tmp_path, fault):
    done = record_clock(tmp_path, fault)
    assert done.returncode == 70
    assert done.stderr.endswith("division by zero\nctview: this is a bug in ctview\n")
    assert (tmp_path / "ctview.ctv").exists()
