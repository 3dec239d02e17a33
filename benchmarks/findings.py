"""What findings add to opening ten copies of a Clang build.

python -m benchmarks.findings [BUILD_FOLDER] [--rounds N]

With no folder it builds Debian's googletest sources, as benchmarks.clang_build does.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.clang_build import SETTLING, build_googletest
from benchmarks.measure import verdict

# A fresh process each time, so that the imports count.
OPEN = """import sys, time
start = time.perf_counter()
from ctview.load.files import load
profile = load(sys.argv[1:])
loaded = time.perf_counter()
from ctview.analysis.findings import findings
found = findings(profile)
print(loaded - start, time.perf_counter() - loaded, len(found))"""


def measure(what: str, path: Path, rounds: int, forget: Path | None = None) -> float:
    """The time of the findings, as a percentage of that of loading."""
    runs = []
    for _ in range(rounds):
        if forget:
            shutil.rmtree(forget, ignore_errors=True)
        runs.append(map(float, subprocess.check_output([sys.executable, "-c", OPEN, path]).split()))
    loading, finding, count = map(median, zip(*runs, strict=True))
    print(f"{what}: loaded in {loading:.2f} s, {count:.0f} findings in {finding * 1000:.0f} ms")
    return 100 * finding / loading


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("build", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        build = options.build or build_googletest(work / "googletest")
        tenfold, cache = work / "tenfold", work / "cache"
        os.environ["XDG_CACHE_HOME"] = str(cache)
        for number in range(10):
            shutil.copytree(build, tenfold / str(number))
        os.sync()
        time.sleep(SETTLING)
        verdict("findings, cold", measure("cold", tenfold, options.rounds, cache), "%", most=10)
        verdict("findings, reopen", measure("reopen", tenfold, options.rounds), "%", most=10)


if __name__ == "__main__":
    main()
