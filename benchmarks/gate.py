"""False alarms and catches of `diff --fail-above 5%`: python -m benchmarks.gate FOLDER [--no-load]

It records each variant of a small build five times, every time in a checkout of its own, and keeps
the recordings in FOLDER. A second run only compares them again.
"""

import json
import random
import subprocess
import sys
from itertools import permutations, product
from multiprocessing import Process
from pathlib import Path
from statistics import median
from time import monotonic, sleep
from typing import NamedTuple

from benchmarks.measure import CTVIEW, verdict
from ctview.model.ctv_format import decode

ROUNDS, UNITS, LEAF_READERS = 5, 8, 3


class Variant(NamedTuple):
    file: str = ""  # the file that it edits
    line: str = ""  # the line that it puts second there
    setting: str = "UNUSED=1"  # for make


VARIANTS = {
    "same": Variant(),
    "harmless": Variant("include/base.h", "inline int unused() { return 7; }"),
    "leaf": Variant("include/leaf.h", "#include <cmath>"),
    "everywhere": Variant("include/base.h", '#include "containers.h"'),
    "constant": Variant(setting="ROUNDS=90000"),
    "flag": Variant(setting="FLAGS=--param ggc-min-expand=1 --param ggc-min-heapsize=4096"),
    "optimizer": Variant(setting="FLAGS=-O3 -funroll-all-loops -fno-inline -fcompare-debug"),
    "link": Variant(setting="LINK=-Wl,--whole-archive $(ARCHIVE) -Wl,--no-whole-archive"),
    "new-file": Variant("added.cpp", '#include <regex>\nstd::regex pattern("a+");'),
}
PLANTED = ("leaf", "everywhere")
UNIT = """#include "base.h"
{leaf}
struct Item{n} {{ int key; double weight; }};
double total{n}(int count) {{
    std::vector<Item{n}> items;
    for (int i = 0; i < count; ++i) items.push_back({{i, i * 0.5}});
    return items.empty() ? sizeof __FILE__ : items.back().weight;
}}
constexpr unsigned mixed(unsigned h) {{ for (int i = 0; i < ROUNDS; i++) h *= 31; return h; }}
static_assert(mixed(1) != 0);
"""
MAKEFILE = """ROUNDS = 1000
all: $(patsubst %.cpp,%.o,$(wildcard *.cpp))
\tg++ -shared $^ $(LINK) -o all.so
%.o: %.cpp
\tg++ -fPIC -DROUNDS=$(ROUNDS) $(FLAGS) -I$(CURDIR)/include -c $(CURDIR)/$< -o $@
"""


def write_checkout(root: Path, variant: Variant) -> None:
    files = {"include/base.h": ["#pragma once", "#include <vector>"]}
    files["include/leaf.h"] = ["#pragma once"]
    files["include/containers.h"] = ["#include <deque>", "#include <set>"]
    if variant.file:
        files.setdefault(variant.file, []).insert(1, variant.line)
    (root / "include").mkdir(parents=True)
    for name, lines in files.items():
        (root / name).write_text("\n".join(lines) + "\n")
    for n in range(UNITS):
        leaf = '#include "leaf.h"' if n < LEAF_READERS else ""
        (root / f"unit{n}.cpp").write_text(UNIT.format(n=n, leaf=leaf))
    (root / "Makefile").write_text(MAKEFILE)


def large_archive(folder: Path) -> Path:
    """Returns a library whose many symbols take long to link."""
    if not (archive := folder / "large.a").exists():
        text = "".join(f".globl f{n}\nf{n}: ret\n" for n in range(100_000))
        command = ["gcc", "-x", "assembler", "-Wa,--noexecstack", "-c", "-", "-o", "large.o"]
        subprocess.run(command, input=text, text=True, cwd=folder, check=True)
        subprocess.run(["ar", "rcs", archive, "large.o"], cwd=folder, check=True)
    return archive


def load(seed: int) -> None:
    """Copies memory and rests, in turns of random length."""
    chance, block = random.Random(seed), bytearray(32 << 20)
    while True:
        end = monotonic() + chance.uniform(0, 3)
        while monotonic() < end:
            bytes(block)
        sleep(chance.uniform(0, 3))


def record(folder: Path) -> None:
    for number, variant in product(range(ROUNDS), VARIANTS):
        root = folder / f"{variant}-{number}"
        if not root.with_suffix(".ctv").exists():
            write_checkout(root, VARIANTS[variant])
            command = [*CTVIEW, "record", "-o", f"{root}.ctv", "--", "make", "-j2", "-C", str(root)]
            command += [VARIANTS[variant].setting, f"ARCHIVE={large_archive(folder)}"]
            subprocess.run(command, capture_output=True, check=True)


def compared(folder: Path, variant: str) -> list[tuple[int, dict]]:
    """Returns the exit status and the verdict of 20 pairs, none of them from one round."""
    from click.testing import CliRunner

    from ctview.cli.commands.diff import diff

    results = []
    for old, new in permutations(range(ROUNDS), 2):
        paths = [str(folder / f"same-{old}.ctv"), str(folder / f"{variant}-{new}.ctv")]
        done = CliRunner().invoke(diff, [*paths, "--json", "--top", "1", "--fail-above", "5%"])
        results.append((done.exit_code, json.loads(done.stdout)["verdict"]))
    return results


def main(folder: Path, has_load: bool) -> None:
    loads = [
        Process(target=load, args=(seed,), daemon=True) for seed in range(3 if has_load else 0)
    ]
    for process in loads:
        process.start()
    record(folder)
    for process in loads:
        process.kill()
    cpu = {
        variant: [decode(p.read_bytes(), p.name).total["cpu"] for p in paths]
        for variant in VARIANTS
        for paths in [sorted(folder.glob(f"{variant}-*.ctv"))]
    }
    for variant, edit in VARIANTS.items():
        results, times = compared(folder, variant), cpu[variant]
        true = sum(times) / sum(cpu["same"]) - 1
        raw = sum(times[b] > 1.05 * cpu["same"][a] for a, b in permutations(range(ROUNDS), 2))
        statuses, found = [status for status, _ in results], [outcome for _, outcome in results]
        change, low, high = (
            median(outcome[k] for outcome in found) for k in ("change", "low", "high")
        )
        print(
            f"{variant}: {min(times):.2f} to {max(times):.2f} s of CPU, {true:+.0%} on average; "
            f"totals alone fail {raw} of 20; median verdict {change:+.0%} ({low:+.0%} to "
            f"{high:+.0%}); exits 0, 1, 2: {[statuses.count(status) for status in range(3)]}"
        )
        if variant in PLANTED:
            line = {"file": edit.file, "line": 2}.items()
            caught = sum(status == 1 and line <= v["causes"][0].items() for status, v in results)
            verdict("  caught, with the line first", caught, "", least=19)
        elif variant == "same":
            verdict("  failed", statuses.count(1), "", most=1)
            verdict("  could not tell", statuses.count(2), "", most=2)
        elif variant == "harmless":
            verdict("  failed", statuses.count(1), "", most=1)
        else:
            verdict("  its true cost", 100 * true, "%", least=50)
            verdict("  did not pass", len(statuses) - statuses.count(0), "", least=20)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]).resolve(), "--no-load" not in sys.argv)
