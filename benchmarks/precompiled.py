"""Follows ctview's advice on precompiled headers, and sets the saving beside the estimate.

python -m benchmarks.precompiled BUILD_FOLDER [--units N] [--rounds N]

The folder is a finished Clang and Ninja build with -ftime-trace, and is only read. The units are
drawn evenly, by cost, from the cheaper two thirds of those that share its commonest flags.
"""

import argparse
import json
import os
import shlex
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from ctview.analysis.findings import findings
from ctview.load.files import load


def cpu_seconds(command: list[str], folder: Path) -> float:
    child = subprocess.Popen(["nice", *command], cwd=folder)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise SystemExit(f"failed: {shlex.join(command)}")
    return usage.ru_utime + usage.ru_stime


def drawn_units(build: Path, count: int) -> tuple[list[str], list[str]]:
    """The compiler with its flags, and the sources. A precompiled header fits one set of flags."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "compdb"])
    costs = {unit.facts.get("output"): unit.total.get("wall") for unit in load([str(build)]).units}
    groups: defaultdict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    for job in json.loads(listing):
        if cost := costs.get(job["output"]):
            words = shlex.split(job["command"])
            flags = tuple(word for word in words[: words.index("-MD")] if word != "-ftime-trace")
            groups[flags][job["file"]] = cost
    flags, sources = max(groups.items(), key=lambda group: len(group[1]))
    cheaper = sorted(sources, key=sources.__getitem__)[: len(sources) * 2 // 3]
    count = min(count, len(cheaper))
    print(f"{len(sources)} units share these flags: {shlex.join(flags)}")
    return list(flags), [cheaper[(2 * n + 1) * len(cheaper) // (2 * count)] for n in range(count)]


def compare(build: Path, work: Path, count: int, rounds: int) -> None:
    compiler, sources = drawn_units(build, count)

    def compile_unit(source: str, *flags: str) -> float:
        output = work / f"{sources.index(source)}.o"
        return cpu_seconds([*compiler, *flags, "-c", source, "-o", str(output)], build)

    traced = sum(compile_unit(source, "-ftime-trace") for source in sources)
    profile = load([str(work)])
    advice = next((each for each in findings(profile) if each.id == "precompiled-header"), None)
    if advice is None:
        raise SystemExit("ctview does not advise a precompiled header for these units")
    headers = [profile.entries.name[entry] for entry in advice.entries]
    whole = profile.total["wall"]
    print(f"traced: {whole:.1f} s wall, {traced:.1f} s CPU\nheaders: {', '.join(headers)}")
    print(f"estimated saving: {advice.stake:.1f} s, {advice.stake / whole:.0%}", flush=True)

    header, binary = work / "pch.h", str(work / "pch.h.pch")
    header.write_text("".join(f'#include "{name}"\n' for name in headers))
    making = median(
        cpu_seconds([*compiler, "-x", "c++-header", str(header), "-o", binary], build)
        for _ in range(rounds)
    )
    before, after = 0.0, making
    for source in sources:  # in turns, so that a busy moment hits both alike
        pairs = [
            (compile_unit(source), compile_unit(source, "-include-pch", binary))
            for _ in range(rounds)
        ]
        plain, precompiled = map(median, zip(*pairs, strict=True))
        before, after = before + plain, after + precompiled
        print(f"  {Path(source).name}: {plain:.2f} s -> {precompiled:.2f} s", flush=True)
    print(f"CPU: {before:.1f} s -> {after:.1f} s, with {making:.1f} s to build the header")
    print(f"measured saving: {before - after:.1f} s, {1 - after / before:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--units", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(options.build.resolve(), Path(folder), options.units, options.rounds)


if __name__ == "__main__":
    main()
