"""What `ctview record` costs a real build, from ctview's start to its exit.

Usage: recorded_build CMAKE_PROJECT ROUNDS [CMAKE_OPTION...]. CC and CXX choose the compiler. With
0 rounds it builds once, and only measures what the include graph adds.
"""

import resource
import subprocess
import sys
import tempfile
from statistics import median

from benchmarks.measure import CTVIEW, verdict
from benchmarks.time_slices import sliced_times
from ctview.record.finishing import Finisher
from ctview.record.start import record


def configured(folder: str, cmake_arguments: list[str]) -> list[str]:
    """Returns the command that builds it."""
    command = ["cmake", "-GNinja", "-B", folder, *cmake_arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return ["ninja", "-C", folder, "-j2"]


def one_round(cmake_arguments: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        recorded = [*CTVIEW, "record", "-o", f"{scratch}/build.ctv", "--top", "1"]
        launchers = {
            "plain": [],
            # GCC ignores this, and so shows the noise.
            "plain with Clang's traces": ["env", "CCC_OVERRIDE_OPTIONS=#+-ftime-trace"],
            "recorded": [*recorded, "--"],
            "recorded with --no-includes": [*recorded, "--no-includes", "--"],
        }
        commands = {
            name: [*launcher, *configured(f"{scratch}/{number}", cmake_arguments)]
            for number, (name, launcher) in enumerate(launchers.items())
        }
        return sliced_times(**commands)


def compare(cmake_arguments: list[str], rounds: int) -> None:
    results = [one_round(cmake_arguments) for _ in range(rounds)]
    print(f"plain: {median(each['plain'] for each in results):.1f} s")
    for name in list(results[0])[1:]:
        ratios = [each[name] / each["plain"] for each in results]
        what = f"{name} ({min(ratios):.3f} to {max(ratios):.3f})"
        verdict(what, median(ratios), "x", most=1.10)


def cpu() -> float:
    both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in both)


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
