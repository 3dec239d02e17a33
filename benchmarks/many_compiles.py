"""Records many tiny compiles on a loaded machine, and holds each job's figures against wait4's.

Run it as an ordinary user, since root's scans get a higher priority.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.measure import CTVIEW, medians, verdict
from ctview.toolchain.preload import build_library

WHOLE, SHORT = 0.95, 0.8  # shares of the true figure
LEAST_CPU = 0.005  # seconds that must be missing too, for a CPU time to be short
METRICS = ("cpu", "minor_faults", "peak_memory")
# Preloaded into make, this prints each compile's source and what the kernel says it used. A
# wrapper program would give every compile a parent of its own, which makes ctview's task easier.
_WITNESS = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
static struct { pid_t pid; char source[32]; } jobs[64];
int posix_spawn(pid_t *pid, char *path, void *actions, void *attributes, char **words, char **env) {
    int (*real)() = dlsym(RTLD_NEXT, "posix_spawn"), slot = 0;
    int error = real(pid, path, actions, attributes, words, env);
    if (error || strcmp(program_invocation_short_name, "make")) return error;
    while (jobs[slot].pid) slot++;
    jobs[slot].pid = *pid;
    strncpy(jobs[slot].source, words[2], 31);
    return 0;
}
pid_t waitpid(pid_t wanted, int *status, int options) {
    struct rusage used;
    pid_t pid = wait4(wanted, status, options, &used);
    for (int slot = 0; pid > 0 && slot < 64; slot++) {
        if (jobs[slot].pid != pid) continue;
        double cpu = used.ru_utime.tv_sec + used.ru_stime.tv_sec
            + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
        dprintf(2, "%s %f %ld %ld\n", jobs[slot].source, cpu, used.ru_minflt, used.ru_maxrss << 10);
        jobs[slot].pid = 0;
    }
    return pid;
}
pid_t wait(int *status) { return waitpid(-1, status, 0); }
"""
_MAKEFILE = """all: $(patsubst %.c,%.o,$(wildcard f*.c))
%.o: %.c
\t@$(CC) -c $<
timed: private SHELL = bash
timed:
\t@TIMEFORMAT=%R; { time $(MAKE) -s -j2 2>/dev/null; } 2>took
"""


@contextmanager
def loaded(spinners: int) -> Iterator[None]:
    children = [subprocess.Popen([sys.executable, "-c", "while 1: pass"]) for _ in range(spinners)]
    try:
        yield
    finally:
        for child in children:
            child.kill()
            child.wait()


def clean() -> None:
    for path in (*Path().glob("*.o"), *Path().glob("*.json")):
        path.unlink()


def check_figures(title: str, options: list[str]) -> None:
    clean()
    make = ["make", "-s", "-j2"]
    command = [*CTVIEW, "record", "--json", "--no-includes", "--no-traces", *options, "--", *make]
    environment = os.environ | {"LD_PRELOAD": str(Path("witness.so").absolute())}
    done = subprocess.run(command, check=True, capture_output=True, text=True, env=environment)
    truth = {}
    for line in done.stderr.splitlines():
        name, *figures = line.split()
        if name.endswith(".c"):
            truth[name] = dict(zip(METRICS, map(float, figures), strict=True))
    profile = json.loads(done.stdout)
    jobs = [unit for unit in profile["units"] if unit["name"] in truth]
    warned = bool(profile.get("missed_jobs"))
    print(f"{title}: {len(jobs)} rows for {len(truth)} compiles; warned of missed jobs: {warned}")
    if options:
        print(f"  database entries: {len(json.loads(Path(options[-1]).read_text()))}")
    for metric in METRICS:
        whole, short, excessive = [], [], 0
        for job in jobs:
            if metric in job["total"]:
                figure, true = job["total"][metric], truth[job["name"]][metric]
                share = figure / true
                is_marked = metric in job.get("partial", ())
                excessive += share > 1 / SHORT
                if share >= WHOLE:
                    whole.append(is_marked)
                elif share < SHORT and true - figure > LEAST_CPU:
                    short.append(is_marked)
        print(
            f"  {metric}: {len(whole)} whole, {sum(whole)} of them marked; "
            f"{len(short)} short, {short.count(False)} of them unmarked; {excessive} too high"
        )
        verdict("    whole but marked", 100 * sum(whole) / max(len(whole), 1), "%", most=5)


def build_time(*launcher: str) -> float:
    """Timed from the inside, which leaves out ctview's start-up and saving."""
    clean()
    environment = os.environ | {"LC_ALL": "C"}
    subprocess.run([*launcher, "make", "timed"], check=True, capture_output=True, env=environment)
    return float(Path("took").read_text())


def check_time(rounds: int) -> None:
    record = [*CTVIEW, "record", "--no-includes", "--no-traces"]
    times = medians(
        rounds,
        plain=build_time,
        polled=partial(build_time, *record, "--"),
        logged=partial(build_time, *record, "--compile-commands", "cc.json", "--"),
    )
    for name in ("polled", "logged"):
        what = f"{name} against plain ({times['plain']:.1f} s)"
        verdict(what, times[name] / times["plain"], "×", most=1.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiles", type=int, default=2000)
    parser.add_argument("--load", type=int, default=os.cpu_count(), help="busy processes")
    parser.add_argument("--rounds", type=int, default=3, help="of the timing, without load")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for number in range(arguments.compiles):
            Path(f"f{number}.c").write_text(f"int f{number}(void) {{ return {number}; }}\n")
        Path("Makefile").write_text(_MAKEFILE)
        build_library(_WITNESS, Path("witness.so"))
        with loaded(arguments.load):
            check_figures("With --compile-commands", ["--compile-commands", "cc.json"])
            check_figures("Without", [])
        if arguments.rounds:
            check_time(arguments.rounds)


if __name__ == "__main__":
    main()
