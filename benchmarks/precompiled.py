"""Follows ctview's advice on precompiled headers for a whole build, and measures the saving.

python -m benchmarks.precompiled [BUILD_FOLDER]

The folder is a finished Clang and Ninja build with -ftime-trace, and is only read. With no folder
it builds Debian's googletest sources, as benchmarks.clang_build does.
"""

import argparse
import json
import os
import shlex
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.clang_build import build_googletest
from ctview.analysis.findings import findings
from ctview.load.files import load
from ctview.model.profile import Profile

Words = tuple[str, ...]


def cpu_seconds(command: list[str], folder: Path) -> float:
    child = subprocess.Popen(command, cwd=folder)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise SystemExit(f"failed: {shlex.join(command)}")
    return usage.ru_utime + usage.ru_stime


def groups_of(build: Path, profile: Profile, advised: tuple[int, ...]) -> dict[Words, list]:
    """By compiler and flags: each source, with the advised headers that it includes."""
    included = defaultdict(set)
    for entry, unit in zip(profile.shares.left, profile.shares.right, strict=True):
        if entry in advised:
            included[profile.units[unit].facts.get("output")].add(profile.entries.name[entry])
    groups = defaultdict(list)
    for job in json.loads(subprocess.check_output(["ninja", "-C", build, "-t", "compdb"])):
        words = shlex.split(job["command"])
        if "-MD" in words:
            flags = tuple(word for word in words[: words.index("-MD")] if word != "-ftime-trace")
            groups[flags].append((job["file"], included[job["output"]]))
    return groups


def compare(build: Path, work: Path) -> None:
    profile = load([str(build)])
    advice = next((each for each in findings(profile) if each.id == "precompiled-header"), None)
    if advice is None:
        raise SystemExit("ctview does not advise a precompiled header for this build")
    print(advice.title, advice.evidence, sep="\n", flush=True)
    header, binary, output = work / "pch.h", str(work / "pch.h.pch"), str(work / "unit.o")
    before = after = all_making = 0.0
    for flags, units in groups_of(build, profile, advice.entries).items():
        wanted = sorted(set().union(*(headers for _, headers in units)))
        is_shared = sum(bool(headers) for _, headers in units) > 1
        making = 0.0
        if is_shared:
            header.write_text("".join(f'#include "{name}"\n' for name in wanted))
            making = cpu_seconds([*flags, "-x", "c++-header", str(header), "-o", binary], build)
        plain = precompiled = 0.0
        for source, headers in units:  # in turns, so that a busy moment hits both alike
            command = [*flags, "-c", source, "-o", output]
            plain += (spent := cpu_seconds(command, build))
            if is_shared and headers:
                spent = cpu_seconds([*command, "-include-pch", binary], build)
            precompiled += spent
        print(
            f"{len(units):3} units: {plain:6.1f} s -> {precompiled:6.1f} s + {making:.1f} s "
            f"for {' '.join(Path(name).name for name in wanted) if is_shared else 'no header'}",
            flush=True,
        )
        before, after, all_making = (
            before + plain,
            after + precompiled + making,
            all_making + making,
        )
    print(f"CPU: {before:.1f} s -> {after:.1f} s, of which {all_making:.1f} s built the headers")
    print(f"estimated saving: {advice.stake:.1f} s, {advice.stake / profile.total['wall']:.1%}")
    print(f"measured saving: {before - after:.1f} s, {1 - after / before:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("build", nargs="?", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        compare((options.build or build_googletest(work / "googletest")).resolve(), work)


if __name__ == "__main__":
    main()
