"""Tunes a copy of a CMake project, follows the printed commands, and times builds and edits.

python -m benchmarks.tune SOURCE_FOLDER [--target NAME] [-- CMAKE_OPTION...]

The plain and the tuned clean build run at the same time, on a core each, so that both see the
same machine. Then three sources of median compile time are edited four times each. The first edit
is left out of the median, as it takes the source out of its unity group.
"""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.measure import verdict


def timed(command: list[str], folder: Path) -> tuple[float, float]:
    """Returns the CPU time and the elapsed time."""
    began = time.perf_counter()
    line = f"{shlex.join(command)} >/dev/null 2>&1 && times"
    printed = subprocess.run(["sh", "-c", line], cwd=folder, check=True, capture_output=True).stdout
    cpu = sum(60 * int(m) + float(s) for m, s in re.findall(rb"(\d+)m([\d.]+)s", printed))
    return cpu, time.perf_counter() - began


def median_sources(build: Path) -> list[Path]:
    durations = {}
    for line in (build / ".ninja_log").read_text().splitlines()[1:]:
        start, end, _, output, _ = line.split("\t")
        durations[output] = int(end) - int(start)
    compiles = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        if (output := words[words.index("-o") + 1]) in durations:
            compiles.append((durations[output], Path(entry["file"])))
    middle = len(compiles) // 2
    return [source for _, source in sorted(compiles)[max(0, middle - 1) : middle + 2]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--target", default="all")
    parser.add_argument("options", nargs="*")
    given = parser.parse_args()

    def build(name: str, jobs: int) -> list[str]:
        return ["cmake", "--build", name, f"-j{jobs}", "--target", given.target]

    with tempfile.TemporaryDirectory() as scratch:
        root = shutil.copytree(given.source, Path(scratch, "project"), symlinks=True)
        settings = ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        for name in ("plain", "tuned"):
            timed(["cmake", "-B", name, "-G", "Ninja", *settings, *given.options], root)
        what = ["tuned"] if given.target == "all" else ["--", *build("tuned", 2)]
        timed([sys.executable, "-m", "ctview", "tune", *what], root)
        report = json.loads((root / "ctview-tuned/report.json").read_text())
        if not report["commands"]:
            sys.exit("tune applied nothing")
        timed(["cmake", "--build", "tuned", "--target", "clean"], root)
        timed(["sh", "-c", report["commands"][0]], root)
        with ThreadPoolExecutor(2) as pool:
            plain, tuned = pool.map(lambda name: timed(build(name, 1), root)[0], ("plain", "tuned"))
        saved = 1 - tuned / plain
        print(f"printed {report['saving']:.0%}, saved {saved:.0%}: {plain:.1f} s to {tuned:.1f} s")
        verdict("error of the saving", 100 * abs(report["saving"] - saved), " points", most=5)
        verdict("trials", report["spent"] / report["cpu"]["before"], " builds", most=4)
        verdict("verifying", report["verifying"] / report["cpu"]["before"], " builds", most=2)

        speed_ups = []
        for source in median_sources(root / "plain"):
            rounds = []
            for number in range(4):
                with source.open("a") as file:
                    file.write(f"\n/* edit {number} */\n")
                rounds.append([timed(build(name, 2), root)[1] for name in ("plain", "tuned")])
            before, after = (median(times) for times in zip(*rounds[1:], strict=True))
            speed_ups.append(before / after)
        is_clang = "clang" in (root / "plain/compile_commands.json").read_text()
        verdict("repeated edits", median(speed_ups), "x as fast", least=2 if is_clang else 1.4)


if __name__ == "__main__":
    main()
