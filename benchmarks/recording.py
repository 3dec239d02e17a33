"""What `ctview record` costs a build, beside -ftime-report."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measure import CTVIEW, medians, verdict
from ctview.live.build import build
from ctview.live.build.pacing import duty
from ctview.record.start import record

_SOURCE = """#include <map>
#include <regex>
int matches(const std::map<std::string, std::string> &texts) {
    int found = 0;
    for (auto &[pattern, text] : texts) found += std::regex_search(text, std::regex(pattern));
    return found;
}
"""
_MAKEFILE = "all: a b\na b:\n\t@g++ -std=c++17 -O1 $(FLAGS) -c work.cpp -o $@.o\n"
_MAKEFILE += "SHELL = bash\ntimed:\n\tTIMEFORMAT=%R; { time $(MAKE) $(GOAL) 2>/dev/null; } 2>took\n"
# Each would take minutes, in little memory.
_ENDLESS = """template <int N> constexpr long spin() {
    long n = 0;
    for (;;) for (int i = 0; i < 99999; i++) n ^= i;
}
constexpr long never = spin<1>();
"""
_UNLIMITED = "-fconstexpr-ops-limit=999999999999 -fconstexpr-loop-limit=2000000000"


def build_time(*goal: str, recorded: bool = False) -> float:
    """Timed from the inside, which leaves out ctview's start-up and saving."""
    launcher = [*CTVIEW, "record", "--"] if recorded else []
    command = [*launcher, "make", "-j2", "timed", f"GOAL={' '.join(goal)}"]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"LC_ALL": "C"})
    return float(Path("took").read_text())


def compare(what: str, goal: str, rounds: int, most: float) -> None:
    times = medians(
        rounds,
        plain=partial(build_time, goal),
        recorded=partial(build_time, goal, recorded=True),
        report=partial(build_time, goal, "FLAGS=-ftime-report"),
    )
    plain = times["plain"]
    print(f"{what}: plain {plain:.2f} s, with -ftime-report {times['report'] / plain:.2f}x")
    verdict(f"{what}, recorded", times["recorded"] / plain, "x", most=most)


def crowd(count: int, cores: int) -> None:
    """Real compilers at the lowest priority, so that the sampler can take all that it wants."""
    Path("endless.cpp").write_text(_ENDLESS)
    goals = " ".join(map(str, range(count)))
    Path("crowd").write_text(
        f"all: {goals}\n{goals}:\n\tg++ {_UNLIMITED} -fsyntax-only endless.cpp"
    )
    build.duty = lambda jobs, busy: duty(jobs, cores)  # as if they kept so many cores busy
    recording = record(["nice", "-19", "make", "-f", "crowd", f"-j{count}"], capture=True)
    try:
        while f"{count} running" not in recording.status and recording.returncode is None:
            time.sleep(0.2)
        time.sleep(3)
        marks = []
        for seconds in (0, 5):
            time.sleep(seconds)
            marks.append((time.process_time(), time.monotonic()))
    finally:
        build.duty = duty
        recording.signal_all(signal.SIGTERM)
        recording.wait_for_exit()
    cpu, wall = (new - old for old, new in zip(*marks, strict=True))
    verdict(
        f"{count} compilers, paced for {cores} cores", 100 * cpu / wall, "% of a core", most=100
    )


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if sys.argv[1:] else 5
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("work.cpp").write_text(_SOURCE)
        Path("Makefile").write_text(_MAKEFILE)
        if rounds:
            compare("one compile", "a", rounds, 1.05)
            compare("make -j2 on two cores", "all", rounds, 1.05)
        crowd(64, 2)
        crowd(64, 64)
