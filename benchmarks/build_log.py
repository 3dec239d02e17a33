"""A log of 10,000 GCC reports beside one of 1,000."""

import re
import tempfile
from pathlib import Path

from benchmarks.measure import CTVIEW, ROOT, medians, run, verdict


def write_log(path: Path, length: int) -> Path:
    sample = (ROOT / "samples/gcc/report.txt").read_text()
    report = max(re.findall(r"Time variable.*?TOTAL[^\n]*\n", sample, re.DOTALL), key=len)
    with path.open("w") as log:
        log.writelines(f"g++ -O2 -ftime-report -c src/f{n}.cpp\n\n{report}" for n in range(length))
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        small, large = (write_log(Path(folder, str(n)), n) for n in (1000, 10_000))
        report = [*CTVIEW, "report", "--no-cache"]
        times = medians(
            3, small=lambda: run([*report, small])[0], large=lambda: run([*report, large])[0]
        )
        size = large.stat().st_size / 1e6
        print(f"1,000: {times['small']:.2f} s; 10,000 ({size:.0f} MB): {times['large']:.2f} s")
        verdict("ten times the reports", times["large"] / times["small"], "x", most=12)
        verdict("peak memory", run([*report, large])[1], " MB", most=300)
