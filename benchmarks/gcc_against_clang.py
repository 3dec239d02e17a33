"""How many of GCC's ten costliest templates, by total, are among Clang's fifteen."""

import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.measure import verdict
from tests.live.gcc.driver import sample

SOURCES = Path(__file__).parent / "gcc_sources"
FLAGS = ["-std=c++17", "-I/usr/include/eigen3", "-c", "-o", "unit.o"]


def without_arguments(name: str) -> str:
    kept, depth = [], 0
    for character in name:
        depth += character == "<"
        kept += character if depth == 0 else ""
        depth -= character == ">"
    return "".join(kept)


def clang_totals(source: Path, folder: str) -> Counter[str]:
    trace = ["-ftime-trace", "-ftime-trace-granularity=0"]
    subprocess.run(["clang++-19", *FLAGS, *trace, source], cwd=folder, check=True)
    events = json.loads(Path(folder, "unit.json").read_text())["traceEvents"]
    events = [e for e in events if e["name"] in ("InstantiateClass", "InstantiateFunction")]
    totals: Counter[str] = Counter()
    busy_until: dict[str, int] = {}
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        name = without_arguments(event["args"]["detail"])
        if event["ts"] >= busy_until.get(name, 0):  # recursion counts once
            busy_until[name] = event["ts"] + event["dur"]
            totals[name] += event["dur"]
    return totals


def main() -> None:
    for source in sorted(SOURCES.glob("*.cpp")):
        with tempfile.TemporaryDirectory() as folder:
            sampled = sample(["g++", *FLAGS, source], folder)
            theirs = dict(clang_totals(source, folder).most_common(15))
        others = [
            name for name in [*sampled.ranked("templates", "total")][:10] if name not in theirs
        ]
        verdict(f"{source.name}, templates shared", 10 - len(others), "", least=8)
        print(f"  only GCC's: {others}; {sampled.microseconds_per_sample:.0f} µs a sample")


if __name__ == "__main__":
    main()
