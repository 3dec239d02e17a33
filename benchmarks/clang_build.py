"""A whole Clang build, beside one Python process that only calls `json.load` on each trace.

python -m benchmarks.clang_build [BUILD_FOLDER] [--analyzer PATH] [--rounds N]

With no folder it builds Debian's googletest sources, which takes cmake, ninja and clang++-19.
The folder itself is only read.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import psutil

from benchmarks.measure import CTVIEW, medians, run, verdict

GOOGLETEST = "/usr/src/googletest"
BASELINE = """import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.json"):
    with path.open() as file:
        json.load(file)"""
SETTLING = 0.2  # seconds; a file written just now is not cached


def build_googletest(folder: Path) -> Path:
    settings = [
        "-DCMAKE_C_COMPILER=clang-19",
        "-DCMAKE_CXX_COMPILER=clang++-19",
        "-DCMAKE_CXX_FLAGS=-O1 -ftime-trace",
        "-Dgtest_build_tests=ON",
        "-Dgmock_build_tests=ON",
    ]
    subprocess.run(["cmake", "-GNinja", "-S", GOOGLETEST, "-B", folder, *settings], check=True)
    subprocess.run(["ninja", "-C", folder], check=True)
    return folder


def traces_in(build: Path) -> list[Path]:
    """Smallest first. A trace stands beside its object file."""
    beside = (path.with_suffix(".json") for path in build.rglob("*.o"))
    return sorted(filter(Path.exists, beside), key=os.path.getsize)


def make_distinct(tenfold: Path) -> None:
    """Gives each copy a namespace of its own, of the same length, so mangled names stay valid."""
    for copy in tenfold.iterdir():
        for trace in traces_in(copy):
            trace.write_bytes(trace.read_bytes().replace(b"testing", f"testin{copy.name}".encode()))
    os.sync()
    time.sleep(SETTLING)


def write_huge_trace(model: Path, path: Path, size: int) -> Path:
    """The model's events over and over, each round later than the last."""
    events = json.loads(model.read_bytes())["traceEvents"]
    spans = [e for e in events if e["ph"] != "M" and not e["name"].startswith("Total ")]
    length = max(event["ts"] + event.get("dur", 0) for event in spans) + 1
    root = next(event for event in spans if event["name"] == "ExecuteCompiler")
    spans.remove(root)
    with path.open("w") as file:
        file.write('{"traceEvents":[')
        for turn in count():
            if file.tell() >= size:
                break
            later = [{**event, "ts": event["ts"] + turn * length} for event in spans]
            file.write(json.dumps(later, separators=(",", ":"))[1:-1] + ",")
        ending = [{**root, "dur": turn * length}, *(e for e in events if e["ph"] == "M")]
        file.write(json.dumps(ending, separators=(",", ":"))[1:] + "}")
    return path


def peak_memory(command: list[object]) -> float:
    """The most MB that the command and its workers held at once: the sum of their RSS."""
    peak, turns, family = 0, count(), []
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                if next(turns) % 20 == 0:  # this is slow
                    family = [process, *process.children()]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.005)
    if process.returncode:
        raise SystemExit(f"failed: {command}")
    return peak / 1e6


class Bench:
    def __init__(self, work: Path, analyzer: Path | None, rounds: int) -> None:
        self._work, self._analyzer, self._rounds = work, analyzer, rounds
        self._cache = work / "cache"
        os.environ["XDG_CACHE_HOME"] = str(self._cache)

    def report(self, path: Path) -> list[object]:
        return [*CTVIEW, "report", path, "--top", "20"]

    def forget(self) -> None:
        shutil.rmtree(self._cache, ignore_errors=True)

    def times(self, build: Path) -> dict[str, float]:
        rivals = {
            "baseline": lambda: run([sys.executable, "-c", BASELINE, build])[0],
            "cold": partial(self._cold, build),
            "reopen": lambda: run(self.report(build))[0],
            "three files changed": partial(self._after_rebuild, build),
        }
        if self._analyzer:
            rivals["ClangBuildAnalyzer"] = partial(self._analyze, build)
        times = medians(self._rounds, **rivals)
        size = sum(map(os.path.getsize, traces := traces_in(build)))
        print(f"{build.name}: {len(traces)} traces, {size / 1e6:.0f} MB")
        for name, seconds in times.items():
            print(f"  {name}: {seconds:.2f} s ({seconds / times['baseline']:.2f}x)")
        cached = sum(path.stat().st_size for path in self._cache.rglob("*"))
        print(f"  cache: {cached / 1e6:.0f} MB", flush=True)
        return times

    def _cold(self, build: Path) -> float:
        """The cache is empty and gets written. The traces are in the page cache for all rivals."""
        self.forget()
        return run(self.report(build))[0]

    def _after_rebuild(self, build: Path) -> float:
        traces = traces_in(build)
        for quarter in (1, 2, 3):
            trace = traces[len(traces) * quarter // 4]
            trace.write_bytes(trace.read_bytes())
        time.sleep(SETTLING)
        return run(self.report(build))[0]

    def _analyze(self, build: Path) -> float:
        capture = self._work / "capture.bin"
        steps = (["--all", build, capture], ["--analyze", capture])
        return sum(run([self._analyzer, *step])[0] for step in steps)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("build", nargs="?", type=Path)
    parser.add_argument("--analyzer", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        build = options.build or build_googletest(work / "googletest")
        single, tenfold = work / "single", work / "tenfold"
        for copy in (single, *(tenfold / str(number) for number in range(10))):
            shutil.copytree(build, copy)
        os.sync()  # or the copies would be written out during the first rounds
        time.sleep(SETTLING)

        bench = Bench(work, options.analyzer, options.rounds)
        one, ten = bench.times(single), bench.times(tenfold)
        verdict("cold, single", one["cold"] / one["baseline"], "x", most=0.9)
        verdict("cold, tenfold", ten["cold"] / ten["baseline"], "x", most=0.65)
        verdict("cold over reopen, tenfold", ten["cold"] / ten["reopen"], "x", least=8)
        verdict("ten times the input", ten["cold"] / one["cold"], "x", most=10)
        bench.forget()
        for state in ("cold", "reopen"):
            peak = peak_memory(bench.report(tenfold))
            verdict(f"peak RSS of all processes, tenfold, {state}", peak, " MB", most=600)

        print("with names that differ from copy to copy, so that little is met twice:")
        make_distinct(tenfold)
        bench.times(tenfold)
        bench.forget()
        print(f"  peak RSS of all processes, cold: {peak_memory(bench.report(tenfold)):.0f} MB")

        huge = write_huge_trace(traces_in(single)[-1], work / "huge.json", 500_000_000)
        seconds, peak = run(bench.report(huge))
        print(f"one trace of {huge.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
