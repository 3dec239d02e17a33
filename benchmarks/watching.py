"""What watching a process costs ctview, and the process.

Each argument is the source tree of another release, whose cost is compared.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import quantiles

import psutil

from benchmarks.measure import CTVIEW, ROOT, on_terminal, verdict
from ctview.live.perf.sampler import LineSampler
from ctview.live.procfs import cpu_time
from ctview.model.builder import ProfileBuilder

# Takes 200,000 faults a second. For each line of input it prints the faults so far, and the time
# that they took: its own slowdown is the time per fault, whatever it sleeps in between.
_WORKLOAD = r"""
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>
static double seconds(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
int main(void) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    fcntl(0, F_SETFL, O_NONBLOCK);
    double start = seconds(CLOCK_MONOTONIC);
    for (long faults = 1000;; faults += 1000) {
        char *p = mmap(0, 4096000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int i = 0; i < 1000; i++) ((volatile char *)p)[i * 4096] = 1;
        munmap(p, 4096000);
        if (read(0, &(char){0}, 1) == 1)
            dprintf(1, "%ld %f\n", faults, seconds(CLOCK_THREAD_CPUTIME_ID));
        double ahead = start + faults / 200000.0 - seconds(CLOCK_MONOTONIC);
        if (ahead > 0) usleep(ahead * 1e6);
    }
}
"""


@contextmanager
def workload() -> Iterator[subprocess.Popen[bytes]]:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "faulting.c"), Path(folder, "faulting")
        source.write_text(_WORKLOAD)
        subprocess.run(["cc", "-O2", "-g", source, "-o", program], check=True)
        pipe = subprocess.PIPE
        with subprocess.Popen([program], stdin=pipe, stdout=pipe, bufsize=0) as child:
            try:
                yield child
            finally:
                child.kill()


def progress(child: subprocess.Popen[bytes]) -> tuple[float, float]:
    assert child.stdin and child.stdout
    child.stdin.write(b"\n")
    faults, cpu = map(float, child.stdout.readline().split())
    return faults, cpu


def cost(child: subprocess.Popen[bytes], *options: str) -> tuple[float, float]:
    """ctview's percentage of a core after start-up, and the faults per second meanwhile."""
    with on_terminal([*CTVIEW, "attach", child.pid, "--interval", 1, *options]) as screen:
        viewer, marks = psutil.Process(screen.pid), []
        for seconds in (4, 10):
            screen.read_for(seconds)
            marks.append((100 * sum(viewer.cpu_times()[:2]), progress(child)[0], time.monotonic()))
    own, faults, wall = (new - old for old, new in zip(*marks, strict=True))
    return own / wall, faults / wall


def side_by_side(trees: Sequence[Path], command: Sequence[str | Path]) -> list[float]:
    """Each source tree's percentage of a core, while each watches its own run of a command."""
    with ExitStack() as stack:
        screens = []
        for tree in trees:
            watched = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
            stack.callback(watched.kill)
            viewer = ["/usr/bin/env", "-C", tree, *CTVIEW, watched.pid]
            screens.append(stack.enter_context(on_terminal(viewer)))
        marks = []
        for seconds in (8, 30):
            for screen in screens * seconds:
                screen.read_for(1 / len(screens))
            marks.append(([cpu_time(screen.pid) for screen in screens], time.monotonic()))
    (before, began), (after, ended) = marks
    return [100 * (new - old) / (ended - began) for old, new in zip(before, after, strict=True)]


def compare_trees(trees: Sequence[Path]) -> None:
    """Holds this tree's cost on three kinds of process against that of the others."""
    with tempfile.TemporaryDirectory() as folder:
        faulting, server = Path(folder, "faulting"), Path(folder, "server")
        compiler = ["cc", "-O2", "-g", "-pthread", "-x", "c"]
        subprocess.run([*compiler, "-", "-o", faulting], input=_WORKLOAD, text=True, check=True)
        subprocess.run([*compiler, ROOT / "docs/guides/server.c", "-o", server], check=True)
        cases = {"an idle process": "cat", "a flood of faults": faulting, "five threads": server}
        for name, program in cases.items():
            ours, *others = side_by_side([ROOT, *trees], [program])
            verdict(name, ours, "% of a core", most=2.5 if program == "cat" else 15)
            for tree, theirs in zip(trees, others, strict=True):
                verdict(f"  over the {theirs:.2f}% of {tree}", ours / theirs, "x", most=1)


def time_per_fault(child: subprocess.Popen[bytes], *, sampled: bool) -> float:
    sampler = LineSampler(ProfileBuilder(), 0)
    if sampled:
        sampler.follow(child.pid)
    marks = []
    for drains in (6 if sampled else 0, 4):  # the first few find the period
        for _ in range(drains):
            time.sleep(sampler.drain_period)
            sampler.drain()
        marks.append(progress(child))
    sampler.close()
    faults, cpu = (new - old for old, new in zip(*marks, strict=True))
    return cpu / faults


def slowdowns(child: subprocess.Popen[bytes]) -> Iterator[float]:
    """Many short turns, since a machine's speed drifts by more than the effect."""
    for _ in range(80):
        before, during, after = (time_per_fault(child, sampled=x) for x in (False, True, False))
        yield 100 * (2 * during / (before + after) - 1)


if __name__ == "__main__":
    compare_trees([*map(Path, sys.argv[1:])])
    with workload() as child:
        verdict(
            "counters with the screen open", cost(child, "--no-lines")[0], "% of a core", most=3
        )
        share, rate = cost(child)
        verdict(f"lines too, at {rate:,.0f} faults/s", share, "% of a core", most=15)
        low, middle, high = quantiles(slowdowns(child))
        verdict(f"slowdown of the process (quartiles {low:.1f}, {high:.1f})", middle, "%", most=5)
