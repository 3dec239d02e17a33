"""Long build logs: 10,000 GCC reports beside 1,000, and 500 MB beside an earlier ctview.

The argument, if any, is a checkout of the earlier one.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import CTVIEW, ROOT, medians, run, verdict

REPORT = [CTVIEW[0], "-P", *CTVIEW[1:], "report", "--no-cache"]
HUGE = 500_000_000


def write_log(path: Path, length: int) -> Path:
    sample = (ROOT / "samples/gcc/report.txt").read_text()
    report = max(re.findall(r"Time variable.*?TOTAL[^\n]*\n", sample, re.DOTALL), key=len)
    with path.open("w") as log:
        log.writelines(f"g++ -O2 -ftime-report -c src/f{n}.cpp\n\n{report}" for n in range(length))
    return path


def write_copies(path: Path, name: str) -> Path:
    build = (ROOT / "tests/corpus/build-log/generated" / name).read_bytes()
    with path.open("wb") as log:
        log.writelines([build] * (HUGE // len(build)))
    return path


def seconds(log: Path, checkout: Path | str = ROOT) -> float:
    return run([*REPORT, log], {**os.environ, "PYTHONPATH": str(checkout)})[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        small, large = (write_log(Path(folder, str(n)), n) for n in (1000, 10_000))
        times = medians(3, small=lambda: seconds(small), large=lambda: seconds(large))
        size = large.stat().st_size / 1e6
        print(f"1,000: {times['small']:.2f} s; 10,000 ({size:.0f} MB): {times['large']:.2f} s")
        verdict("ten times the reports", times["large"] / times["small"], "x", most=12)
        verdict("peak memory of the largest process", run([*REPORT, large])[1], " MB", most=300)
        for kind, write in {
            "long GCC reports": lambda: write_log(large, 40_000),
            "short GCC reports": lambda: write_copies(large, "make-j1-gcc12.log"),
            "Clang reports": lambda: write_copies(large, "make-j2-clang19.log"),
        }.items():
            print(f"500 MB of {kind}: {(now := seconds(write())):.1f} s")
            for earlier in sys.argv[1:]:
                verdict(
                    "  faster than the earlier ctview", seconds(large, earlier) / now, "x", least=3
                )
