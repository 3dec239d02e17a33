"""Innocent files that `bisect` names with a flaky test: python -m benchmarks.flaky_bisect

It runs 30 searches under a varying load, on a program of six files. One file has a signed
overflow. Seeded dice hide that bug in some runs of the test, and fail other runs for no reason.
"""

import json
import os
import random
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from multiprocessing import Process
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.gate import load
from benchmarks.measure import CTVIEW

FILES, SEEDS, DICE = 5, 5, 20_000
# The share of runs in which the bug shows, and the share that fails for no reason.
RATES = [(0.95, 0.0), (0.7, 0.0), (0.3, 0.0), (1.0, 0.03), (1.0, 0.15), (0.8, 0.4)]
INNOCENT = "int part{n}(void) {{ int zero = 0; return zero; }}\n"
GUILTY = """static volatile int largest = 2147483647;
int part{n}(void) {{ int old = largest, next = old + 1; return next > old; }}
"""
TEST = """read run <runs; echo $((run + 1)) >runs
case $(sed -n "${run}p" dice) in fail) exit 1;; hide) exit 0;; esac
./program
"""


def write_project(root: Path, shows: float, noise: float, seed: int) -> str:
    """Returns the name of the file with the bug."""
    chance = random.Random(f"{shows} {noise} {seed}")
    guilty = chance.randrange(FILES)
    for n in range(FILES):
        (root / f"part{n}.c").write_text((GUILTY if n == guilty else INNOCENT).format(n=n))
    calls = [f"part{n}()" for n in range(FILES)]
    (root / "main.c").write_text(
        f"int {', '.join(calls)};\nint main(void) {{ return {' + '.join(calls)}; }}\n"
    )
    (root / "Makefile").write_text(
        "program: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n"
    )
    weights = [noise, (1 - noise) * (1 - shows), (1 - noise) * shows]
    (root / "dice").write_text("\n".join(chance.choices(["fail", "hide", "run"], weights, k=DICE)))
    (root / "runs").write_text("1\n")
    (root / "check").write_text(TEST)
    return f"part{guilty}.c"


def search(shows: float, noise: float, seed: int) -> Counter[str]:
    with TemporaryDirectory() as folder:
        root = Path(folder)
        guilty = write_project(root, shows, noise, seed)
        ends = ["--good=-O0", "--bad=-O2"]
        done = subprocess.run(
            [*CTVIEW, "bisect", *ends, "--build", "make", "--test", "sh check", "--json"],
            cwd=root,
            env={**os.environ, "XDG_CACHE_HOME": str(root / ".cache")},
            capture_output=True,
            text=True,
        )
        counts = Counter(runs=int((root / "runs").read_text()) - 1)
    if done.returncode == 2 and "flaky" in done.stderr:
        counts["could not tell"] += 1
        return counts
    assert done.returncode == 0, done.stderr
    files: list[dict[str, Any]] = json.loads(done.stdout)["files"]
    for file in files:
        counts["found" if file["name"] == guilty else "innocent files"] += 1
        counts["false cures"] += len(set(file["cures"]) - {"-fwrapv"})
    return counts


def main() -> None:
    busy = Process(target=load, args=(0,), daemon=True)
    busy.start()
    with ThreadPoolExecutor(2) as pool:
        cases = list(product(RATES, range(SEEDS)))
        started = {case: pool.submit(search, *case[0], case[1]) for case in cases}
        total = Counter[str]()
        for shows, noise in RATES:
            results = [started[(shows, noise), seed].result() for seed in range(SEEDS)]
            counts = sum(results, Counter[str]())
            total += counts
            print(
                f"the bug shows in {shows:.0%} of runs, {noise:.0%} fail for no reason: "
                f"{counts['found']} found, {counts['could not tell']} could not tell, "
                f"median {median(result['runs'] for result in results)} runs",
                flush=True,
            )
    busy.kill()
    print(f"searches that could not tell: {total['could not tell']} of {len(cases)}")
    for name in ("innocent files", "false cures"):
        print(f"{name}: {total[name]} (target 0: {'MISSED' if total[name] else 'met'})")


if __name__ == "__main__":
    main()
