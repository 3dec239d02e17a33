"""A large Clang build, beside ClangBuildAnalyzer and one process that calls `json.load`.

python -m benchmarks.clang_build [BUILD_FOLDER] [--analyzer PATH] [--rounds N]

The build is copied, with other names in each copy, until it has 800 MB, and then to four times
that. With no folder it builds Debian's googletest sources, which takes cmake, ninja and
clang++-19. The folder itself is only read.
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

from benchmarks.inputs import (
    LARGE_BUILD,
    SETTLING,
    SMALL_BUILD,
    add_copies,
    build_googletest,
    copies_for,
    copy_part,
    traces_in,
)
from benchmarks.measure import CTVIEW, medians, run, verdict

BASELINE = """import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.json"):
    with path.open() as file:
        json.load(file)"""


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
                peak = max(peak, sum(member.memory_info().rss for member in family))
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

    def figures(self, build: Path) -> dict[str, float]:
        """Seconds, and MB where the name says so."""
        runs = {
            "cold": partial(self.cold, build),
            "cache, MB": lambda: sum(path.stat().st_size for path in self._cache.rglob("*")) / 1e6,
            "unchanged": lambda: run(self.report(build))[0],
            "three files changed": partial(self._after_rebuild, build),
            "json.load": lambda: run([sys.executable, "-c", BASELINE, build])[0],
        }
        if self._analyzer:
            runs["analyzer"] = lambda: sum(seconds for seconds, _ in self._analyze(build))
        found = medians(self._rounds, **runs)
        if "analyzer" in found:
            found["analyzer's peak, MB"] = max(peak for _, peak in self._analyze(build))
        self.forget()
        found["peak, MB"] = peak_memory(self.report(build))
        found["traces, MB"] = sum(map(os.path.getsize, traces := traces_in(build))) / 1e6
        print(f"{len(traces)} traces:", ", ".join(f"{k} {v:.2f}" for k, v in found.items()))
        return found

    def cold(self, build: Path) -> float:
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

    def _analyze(self, build: Path) -> list[tuple[float, float]]:
        capture = self._work / "capture.bin"
        steps = (["--all", build, capture], ["--analyze", capture])
        return [run([self._analyzer, *step]) for step in steps]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("build", nargs="?", type=Path)
    parser.add_argument("--analyzer", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        build, large = options.build or build_googletest(work / "googletest"), work / "four/one"
        copies = copies_for(LARGE_BUILD, build)
        add_copies(build, large, range(copies))
        bench = Bench(work, options.analyzer, options.rounds)
        base = bench.figures(large)
        verdict("cold, over json.load", base["cold"] / base["json.load"], "x", most=0.55)
        if options.analyzer:
            verdict("cold, over the analyzer", base["cold"] / base["analyzer"], "x", most=0.7)
            peak = base["peak, MB"] / base["analyzer's peak, MB"]
            verdict("peak memory, over the analyzer's", peak, "x", most=0.5)
            copy_part(build, work / "small", SMALL_BUILD)
            small = bench.figures(work / "small")
            verdict("small, over the analyzer", small["cold"] / small["analyzer"], "x", most=1.5)
        for state in ("unchanged", "three files changed"):
            verdict(f"{state}, of cold", 100 * base[state] / base["cold"], "%", most=10)
        verdict("cache, of the traces", 100 * base["cache, MB"] / base["traces, MB"], "%", most=25)

        add_copies(build, larger := large.parent, range(copies, 4 * copies))
        colds = {"one": partial(bench.cold, large), "four": partial(bench.cold, larger)}
        times = medians(options.rounds, **colds)
        verdict("four times the input, time", times["four"] / times["one"], "x", most=4.4)
        bench.forget()
        growth = peak_memory(bench.report(larger)) / base["peak, MB"]
        verdict("four times the input, memory", growth, "x", most=2.5)

        huge = write_huge_trace(traces_in(build)[-1], work / "huge.json", 500_000_000)
        seconds, peak = run(bench.report(huge))
        print(f"one trace of {huge.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
