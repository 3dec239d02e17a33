"""How soon the tables of a program full of inlined templates are there. It needs Eigen."""

import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.measure import CTVIEW, verdict

_ROUNDS = 7
# Its last act is to print the time.
_PROGRAM = r"""
#include <Eigen/Dense>
#include <cstdio>
#include <ctime>
int main() {
  Eigen::MatrixXd a = Eigen::MatrixXd::Random(400, 400);
  Eigen::VectorXd b = Eigen::VectorXd::Random(400);
  double sum = 0;
  for (int round = 0; round < 8; round++) {
    Eigen::MatrixXd square = a * a.transpose();
    sum += square.partialPivLu().solve(b).norm();
    sum += square.householderQr().solve(b).norm();
    sum += square.llt().solve(b).norm();
  }
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  std::printf("%f %g\n", now.tv_sec + now.tv_nsec / 1e9, sum);
}
"""


def recording(program: Path) -> tuple[float, float]:
    """The wall time from the program's exit to ctview's, and ctview's CPU time in between."""
    command = [*CTVIEW, "record", "-o", f"{program}.ctv", "--", program]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with psutil.Popen(command, text=True, **pipes) as ctview:
        ended, before = float(ctview.stdout.readline().split()[0]), sum(ctview.cpu_times()[:2])
        printed = ctview.stdout.read()
        now, after = time.monotonic(), sum(ctview.cpu_times()[:2])
    if "_mm_" not in printed:
        raise SystemExit(f"no inlined functions were named:\n{printed}")
    return now - ended, after - before


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "solve.cpp"), Path(folder, "solve")
        source.write_text(_PROGRAM)
        subprocess.run(
            ["c++", "-O2", "-g", "-I/usr/include/eigen3", source, "-o", program], check=True
        )
        waits, costs = zip(*(recording(program) for _ in range(_ROUNDS)), strict=True)
    verdict("From the program's exit until the tables are printed", median(waits), " s", most=1)
    print(f"ctview's CPU time meanwhile: {median(costs):.2f} s")


if __name__ == "__main__":
    main()
