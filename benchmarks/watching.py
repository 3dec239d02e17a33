"""What watching a process costs ctview, and the process."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median

import psutil

from benchmarks.measure import CTVIEW, Screen, on_terminal, verdict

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
        char *p = mmap(0, 4096000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), byte;
        for (int i = 0; i < 1000; i++) ((volatile char *)p)[i * 4096] = 1;
        munmap(p, 4096000);
        if (read(0, &byte, 1) == 1) dprintf(1, "%ld %f\n", faults, seconds(CLOCK_THREAD_CPUTIME_ID));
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


def readings(child: subprocess.Popen[bytes], screen: Screen | None) -> list[float]:
    assert child.stdin and child.stdout
    child.stdin.write(b"\n")
    own = sum(psutil.Process(screen.pid).cpu_times()[:2]) if screen else 0
    return [*map(float, child.stdout.readline().split()), own, time.monotonic()]


def watch(child: subprocess.Popen[bytes], seconds: float, *options: str) -> list[float]:
    """Faults per second, the process's seconds per fault, and ctview's percentage of a core."""
    command = [*CTVIEW, "attach", child.pid, *options]
    with on_terminal(command) if options else nullcontext() as screen:
        if screen:
            screen.read_for(4)  # start-up is not counted
        before = readings(child, screen)
        (screen.read_for if screen else time.sleep)(seconds)
        after = readings(child, screen)
    faults, cpu, own, wall = (new - old for old, new in zip(before, after, strict=True))
    return [faults / wall, cpu / faults, 100 * own / wall]


if __name__ == "__main__":
    with workload() as child:
        counters = watch(child, 10, "--interval", "1", "--no-lines")
        rounds = [(watch(child, 2), watch(child, 3, "--interval", "1")) for _ in range(5)]
    verdict("counters with the screen open", counters[2], "% of a core", most=3)
    print(f"the process took {median(each[0] for _, each in rounds):,.0f} faults/s while sampled")
    cost = median(each[2] for _, each in rounds)
    verdict("line sampling with the screen open", cost, "% of a core", most=15)
    slowdown = median(100 * (sampled[1] / alone[1] - 1) for alone, sampled in rounds)
    verdict("slowdown of the process", slowdown, "%", most=5)
