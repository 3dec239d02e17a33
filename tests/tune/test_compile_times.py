"""The launcher that times a scratch build's compiles, and the drift that they measure."""

import shlex
import subprocess
import sys

import pytest

from ctview.tune.scratch_build import CompileTimes, shared_times


@pytest.mark.real_tools
def test_the_launcher_keeps_the_status_and_records_the_cpu_time(tmp_path):
    times = CompileTimes(str(tmp_path))
    launcher = shlex.split(times.cmake_line.split('"')[1])
    spin = "import time; [0 for _ in iter(lambda: time.process_time() > 0.3, True)]; exit(3)"
    assert subprocess.run([*launcher, sys.executable, "-c", spin]).returncode == 3
    [(command, seconds)] = times.take().items()
    assert command.endswith(b"exit(3)") and seconds == pytest.approx(0.3, abs=0.1)
    assert times.take() == {}


def test_only_enough_shared_compiles_measure_the_drift():
    plain, tuned = {b"a": 8, b"b": 1, b"c": 1}, {b"a": 7, b"unity": 1}
    assert shared_times(plain, tuned, 10) == (8, 7)
    assert shared_times(plain, tuned, 100) is None
