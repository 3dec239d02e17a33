"""200 MB of .opt.yaml beside PyYAML's C loader, and what the memory follows.

PyYAML takes minutes, so it is timed on the first 10 MB and scaled, unless `--whole` is given.
Both use one core, so their CPU times are compared, which other work disturbs less.
"""

import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import medians, run, verdict

SIZE, SLICE = 200_000_000, 10_000_000
SOURCE = """#include <regex>
bool matches(const std::string &text) { return std::regex_match(text, std::regex("a+b")); }
"""
LOAD = """import sys
from ctview.load.detect import read
from ctview.parsers.input import Input
(profile,) = read(Input("remarks", lambda: open(sys.argv[1], "rb")))
assert not profile.warnings
counts = [remark.count for remark in profile.remarks]
print(f"  {sum(counts):,} remarks, {len(counts):,} distinct", file=sys.stderr)
"""
RIVAL = """import sys, yaml
yaml.CLoader.add_multi_constructor("!", lambda loader, tag, node: loader.construct_mapping(node))
for record in yaml.load_all(open(sys.argv[1], "rb"), yaml.CLoader):
    pass
"""


def real_records(folder: Path) -> list[str]:
    (folder / "a.cpp").write_text(SOURCE)
    command = ["clang++-19", "-O2", "-fsave-optimization-record", "-c", "a.cpp"]
    subprocess.run(command, cwd=folder, check=True)
    return re.split(r"(?m)^(?=--- !)", (folder / "a.opt.yaml").read_text())[1:]


def write(path: Path, records: list[str], size: int, *, distinct: bool) -> Path:
    """Repeats the records. With `distinct`, each round has files and functions of its own."""
    with path.open("w") as file:
        written = turn = 0
        while written < size:
            turn += 1
            for record in records:
                if distinct:
                    record = record.replace("/bits/", f"/b{turn:03}/")
                    record = record.replace("8__detail", f"8__det{turn:03}")
                if (written := written + file.write(record)) >= size:
                    break
    return path


def cpu_seconds(script: str, path: Path) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run([sys.executable, "-c", script, path])
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        records = real_records(folder)
        rival_size = SIZE if "--whole" in sys.argv else SLICE
        large = write(folder / "large", records, SIZE, distinct=True)
        part = write(folder / "part", records, rival_size, distinct=True)
        times = medians(
            1 if "--once" in sys.argv else 3,
            ours=lambda: cpu_seconds(LOAD, large),
            rival=lambda: cpu_seconds(RIVAL, part) * SIZE / rival_size,
        )
        how = f"timed on {rival_size / 1e6:.0f} MB and scaled" if rival_size < SIZE else "whole"
        print(f"CPU time: ctview {times['ours']:.1f} s; PyYAML {times['rival']:.1f} s ({how})")
        verdict("faster than PyYAML's C loader", times["rival"] / times["ours"], "x", least=5)
        small, big = (
            run([sys.executable, "-c", LOAD, write(large, records, size, distinct=False)])[1]
            for size in (SIZE // 5, SIZE)
        )
        print(f"the same remarks in 40 MB: {small:.0f} MB of memory; in 200 MB: {big:.0f} MB")
        verdict("memory for five times the file", big / small, "x", most=1.2)
