"""Loads about 200 MB of `perf script` text, against the time that perf takes to write it.

The recorded program takes random paths through deep calls. With many ways to go, almost no stack
comes twice, which is the worst case for ctview.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import CTVIEW, medians, run, verdict

_FUNCTIONS, _DEPTH = 40, 24


def program(paths: int) -> str:
    body = "{{ if (d) next[(r >> 33) % {n}](d - 1, r * 6364136223846793005u + 1); else spin(); }}"
    return "\n".join(
        [
            "#include <time.h>",
            "typedef unsigned long U; volatile U sink; extern void (*next[])(int, U);",
            "void spin(void) { for (int i = 0; i < 2000; i++) sink += i; }",
            *(f"void step_{n}(int d, U r) {body.format(n=_FUNCTIONS)}" for n in range(_FUNCTIONS)),
            f"void (*next[])(int, U) = {{{', '.join(f'step_{n}' for n in range(_FUNCTIONS))}}};",
            "int main(void) { for (U i = 0; clock() < 8 * CLOCKS_PER_SEC; i += 64)",
            f"  for (U j = i; j < i + 64; j++) step_0({_DEPTH}, j % {paths} * 0x9e3779b97f4a7c15);",
            "}",
        ]
    )


def compare(folder: Path, paths: int, rounds: int) -> None:
    binary, data, text = folder / "walk", folder / "perf.data", folder / "perf.txt"
    subprocess.run(["gcc", "-g", "-xc", "-", "-o", binary], input=program(paths), text=True)
    run(["perf", "record", "-qNg", "-e", "cpu-clock", "-c", 65_000, "-o", data, binary])

    def write() -> float:
        start = time.perf_counter()
        with text.open("wb") as out:
            subprocess.run(["perf", "script", "-i", data], stdout=out, check=True)
        return time.perf_counter() - start

    peaks = []

    def load() -> float:
        seconds, peak = run([*CTVIEW, "report", "--no-cache", text])
        peaks.append(peak)
        return seconds

    times = medians(rounds, write=write, load=load)
    size = text.stat().st_size
    print(f"{paths:,} paths, {size / 1e6:.0f} MB: perf {times['write']:.2f} s,", end=" ")
    print(f"ctview {times['load']:.2f} s and {max(peaks):.0f} MB")
    verdict("load time over perf's", times["load"] / times["write"], "x", most=1)


if __name__ == "__main__":
    for paths in (2000, 10**9):
        with tempfile.TemporaryDirectory() as name:
            compare(Path(name), paths, int(sys.argv[1]) if sys.argv[1:] else 3)
