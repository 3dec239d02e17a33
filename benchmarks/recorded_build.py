"""What `ctview record` costs a real build, from ctview's start to its exit.

Usage: recorded_build NINJA_FOLDER [ROUNDS]. It cleans and builds the folder again and again. With
0 rounds it builds once, and only measures what the include graph adds.
"""

import resource
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.measure import CTVIEW, medians, run, verdict
from ctview.record.finishing import Finisher
from ctview.record.start import record


def clean(folder: str) -> None:
    subprocess.run(["ninja", "-C", folder, "-t", "clean"], check=True, capture_output=True)


def elapsed(folder: str, *launcher: str) -> float:
    clean(folder)
    return run([*launcher, "ninja", "-C", folder, "-j2"])[0]


def cpu() -> float:
    both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in both)


def graph_share(folder: str) -> None:
    """The graph is made after the build, so one recording gives its cost and all the rest."""
    marks, run_again = [cpu()], Finisher._run_again

    def marked(*arguments: object) -> None:
        marks.append(cpu())
        run_again(*arguments)

    Finisher._run_again = marked
    clean(folder)
    recording = record(["ninja", "-C", folder, "-j2"], capture=True)
    recording.wait_for_exit()
    units = len(recording.snapshot().includes.units)
    rest, graph = marks[1] - marks[0], cpu() - marks[1]
    print(f"{units} units: {rest:.1f} s of CPU, and {graph:.1f} s for the graph and the last sums")
    verdict("the graph's share", 100 * graph / rest, "%", most=5)


if __name__ == "__main__":
    build, rounds = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 3
    if not rounds:
        graph_share(build)
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        recorded = [*CTVIEW, "record", "-o", f"{scratch}/build.ctv", "--top", "1"]
        times = medians(
            rounds,
            plain=partial(elapsed, build),
            recorded=partial(elapsed, build, *recorded, "--"),
            no_graph=partial(elapsed, build, *recorded, "--no-includes", "--"),
        )
    print(f"plain: {times['plain']:.1f} s")
    verdict("recorded", times["recorded"] / times["plain"], "x", most=1.10)
    verdict("recorded with --no-includes", times["no_graph"] / times["plain"], "x", most=1.10)
