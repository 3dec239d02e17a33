"""Makes a small and a large input of each kind that ctview opens."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from string import ascii_uppercase

from benchmarks import build_log, long_recording, long_watch, perf_script
from benchmarks.measure import CTVIEW, ROOT, run
from ctview.model.saving import save

GOOGLETEST = "/usr/src/googletest"
SETTLING = 0.2  # seconds; a file written just now is not cached
SMALL_BUILD, LARGE_BUILD = 80e6, 800e6  # bytes of traces


def build_googletest(folder: Path) -> Path:
    settings = [
        "-DCMAKE_C_COMPILER=clang-19",
        "-DCMAKE_CXX_COMPILER=clang++-19",
        "-DCMAKE_CXX_FLAGS=-ftime-trace",
        "-Dgtest_build_tests=ON",
        "-Dgmock_build_tests=ON",
    ]
    subprocess.run(["cmake", "-GNinja", "-S", GOOGLETEST, "-B", folder, *settings], check=True)
    subprocess.run(["ninja", "-C", folder], check=True)
    return folder


def traces_in(build: Path) -> list[Path]:
    """Smallest first."""
    return sorted(build.glob("**/CMakeFiles/*.dir/**/*.json"), key=os.path.getsize)


def size_of_traces(build: Path) -> int:
    return sum(map(os.path.getsize, traces_in(build)))


def copies_for(size: float, build: Path) -> int:
    return min(6, max(1, round(size / size_of_traces(build))))


def add_copies(build: Path, folder: Path, numbers: range) -> None:
    """Each copy gets namespaces of its own, of the same length, so mangled names stay valid."""
    for letter in ascii_uppercase[numbers.start : numbers.stop]:
        for path in (*traces_in(build), *build.glob("*ninja*"), build / "CMakeFiles/rules.ninja"):
            copy, content = folder / letter / path.relative_to(build), path.read_bytes()
            for old, new in (("testing", "testin{}"), ("std::", "st{}::")):
                if path.suffix == ".json":
                    content = content.replace(old.encode(), new.format(letter).encode())
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
    os.sync()  # or the copies would be written out during the first rounds
    time.sleep(SETTLING)


def copy_part(build: Path, folder: Path, size: float) -> None:
    """Copies traces of all sizes, up to about `size` bytes."""
    for trace in traces_in(build)[:: max(1, round(size_of_traces(build) / size))]:
        copy = folder / trace.relative_to(build)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(trace, copy)
    time.sleep(SETTLING)


def _record(path: Path, *command: object) -> None:
    run([*CTVIEW, "record", "-o", path, "--", *command], is_quiet=True)


def _gcc_recording(path: Path, units: int) -> None:
    sources = path.with_suffix(".sources")
    long_recording.write_project(sources, units)
    _record(path, "make", "-j2", "-C", sources, "CXX=g++")


def _walker(beside: Path) -> Path:
    source, program = beside.with_name("walk.c"), beside.with_name("walk")
    source.write_text(perf_script.program(20_000))
    run(["gcc", "-g", source, "-o", program])
    return program


def _perf_data(path: Path, nanoseconds: int) -> None:
    run(["perf", "record", "-qNg", "-e", "cpu-clock", "-c", nanoseconds, "-o", path, _walker(path)])


def makers(build: Callable[[], Path]) -> dict[str, Callable[[Path], object]]:
    """By the name of each input, what writes it. `build` gives a folder with Clang's traces."""
    return {
        "traces-small": lambda path: copy_part(build(), path, SMALL_BUILD),
        "traces-large": lambda path: add_copies(
            build(), path, range(copies_for(LARGE_BUILD, build()))
        ),
        "gcc-small.ctv": lambda path: shutil.copy(ROOT / "samples/gcc/logstat.ctv", path),
        "gcc-large.ctv": lambda path: _gcc_recording(path, 1000),
        "program-small.ctv": lambda path: _record(path, _walker(path)),
        "program-large.ctv": lambda path: save(long_watch.hour_of_samples(), path),
        "perf-small.data": lambda path: _perf_data(path, 4_000_000),
        "perf-large.data": lambda path: _perf_data(path, 40_000),
        "log-small.txt": lambda path: build_log.write_log(path, 100),
        "log-large.txt": lambda path: build_log.write_log(path, 10_000),
    }
