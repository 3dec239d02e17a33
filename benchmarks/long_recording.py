"""long_recording COMPILER [UNITS]: ctview's memory and its time to a key, while it records a build.

The sources are generated. Each reads a few of the system's headers, and has templates of its own.
"""

import os
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from statistics import median

from benchmarks.measure import CTVIEW, on_terminal, verdict
from ctview.live import procfs

_SOURCE = """#include <cstdio>
#include <cstring>
#include <utility>
template <int N> struct Sum{n} {{ static int of(int x) {{ return x + Sum{n}<N - 1>::of(x); }} }};
template <> struct Sum{n}<0> {{ static int of(int) {{ return 0; }} }};
int unit{n}(int x) {{ return std::printf("%d", Sum{n}<40>::of(x)); }}
"""


def write_project(folder: Path, units: int) -> None:
    folder.mkdir(exist_ok=True)
    for n in range(units):
        (folder / f"u{n}.cpp").write_text(_SOURCE.format(n=n))
    (folder / "Makefile").write_text("all: $(patsubst %.cpp,%.o,$(wildcard *.cpp))\n")


def main(compiler: str, units: int, folder: Path) -> None:
    write_project(folder, units)
    saved, waits = folder / "build.ctv", []
    build = "make", "-j2", f"CXX={compiler}"
    os.chdir(folder)
    with on_terminal([*CTVIEW, "record", "-o", saved, "--", *build]) as screen:
        screen.read_for(30, "▼".encode())
        seen, arrows = screen.read_for(3), cycle("▲▼")
        while b"exited with" not in seen:
            start = time.perf_counter()
            screen.send(b"S")  # sorts the table the other way
            seen = screen.read_for(30, next(arrows).encode())
            waits.append(time.perf_counter() - start)
            seen += screen.read_for(1)
        screen.read_for(6)
        peak = procfs.number_after(procfs.read(f"/proc/{screen.pid}/status"), b"\nVmHWM:") / 1e3
    print(f"{len(waits)} keys, median {1000 * median(waits):.0f} ms")
    verdict("the slowest key", max(waits), " s", most=0.3)
    verdict("peak memory", peak, " MB", most=380)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 3000, Path(scratch))
