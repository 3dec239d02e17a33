"""What `ctview record` costs a real build: during the build, and apart from that before and after.

Usage: recorded_build CMAKE_PROJECT ROUNDS [CMAKE_OPTION...]. CC and CXX choose the compiler. With
0 rounds it builds once, and only measures what the include graph adds.
"""

import os
import resource
import subprocess
import sys
import tempfile
from math import inf
from pathlib import Path
from statistics import median

from benchmarks.measure import CTVIEW, verdict
from benchmarks.time_slices import run_in_turns, time_between
from ctview.record.finishing import Finisher
from ctview.record.start import record


def configured(folder: str, cmake_arguments: list[str]) -> list[str]:
    """Returns the command that builds it."""
    command = ["cmake", "-GNinja", "-B", folder, *cmake_arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return ["ninja", "-C", folder, "-j2"]


def span_of_build(folder: str) -> tuple[float, float]:
    """Returns when ninja began and when its last step ended, by its own log."""
    log = Path(folder, ".ninja_log")
    steps = [line.split("\t") for line in log.read_text().splitlines()[1:]]
    end = log.stat().st_mtime
    return end - max(int(step[1]) for step in steps) / 1000, end


def one_round(cmake_arguments: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        launchers = {
            "plain": [],
            # GCC ignores this, and so shows the noise.
            "traced": ["env", "CCC_OVERRIDE_OPTIONS=#+-ftime-trace"],
            "recorded": [*CTVIEW, "record", "-o", f"{scratch}/build.ctv", "--top", "1", "--"],
        }
        commands = {
            name: [*launcher, *configured(f"{scratch}/{name}", cmake_arguments)]
            for name, launcher in launchers.items()
        }
        turns = run_in_turns(**commands)
        spans = {name: span_of_build(f"{scratch}/{name}") for name in commands}
        times = {name: time_between(turns[name], *spans[name]) for name in commands}
        times["before"] = time_between(turns["recorded"], 0, spans["recorded"][0])
        times["after"] = time_between(turns["recorded"], spans["recorded"][1], inf)
        return times


def compare(cmake_arguments: list[str], rounds: int) -> None:
    results = [one_round(cmake_arguments) for _ in range(rounds)]
    for name in results[0]:
        print(f"{name}: {median(times[name] for times in results):.2f} s")
    baseline = "traced" if "clang" in os.environ.get("CXX", "") else "plain"
    ratios = [times["recorded"] / times[baseline] for times in results]
    what = f"the recorded build over the {baseline} one ({min(ratios):.3f} to {max(ratios):.3f})"
    verdict(what, median(ratios), "x", most=1.05)


def cpu() -> float:
    both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in both)


def graph_share(build: list[str]) -> None:
    """The graph is made after the build, so one recording gives its cost and all the rest."""
    marks, run_again = [cpu()], Finisher._run_again

    def marked(*arguments: object) -> None:
        marks.append(cpu())
        run_again(*arguments)

    Finisher._run_again = marked
    recording = record(build, capture=True)
    recording.wait_for_exit()
    units = len(recording.snapshot().includes.units)
    rest, graph = marks[1] - marks[0], cpu() - marks[1]
    print(f"{units} units: {rest:.1f} s of CPU, and {graph:.1f} s for the graph and the last sums")
    verdict("the graph's share", 100 * graph / rest, "%", most=5)


if __name__ == "__main__":
    project, count, *options = sys.argv[1:]
    if int(count):
        compare(["-S", project, *options], int(count))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            graph_share(configured(temporary, ["-S", project, *options]))
