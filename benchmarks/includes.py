"""Times the ranking of `#include` lines, or checks its estimates against real compiles.

python -m benchmarks.includes
python -m benchmarks.includes BUILD_FOLDER [--profile FILE.ctv] [--seconds CPU_FOR_A_LINE]

With no folder it ranks generated graphs of 3,000 and of 30,000 units. A folder needs a
compile_commands.json, and is only read. Its compiles are recorded, unless --profile has them.
Then the best lines are blanked in a copy, one at a time, until five have been found without
which all still compiles. Each is measured by paired compiles of the units that should gain.
"""

import argparse
import os
import random
import resource
import shlex
import shutil
import subprocess
import time
from array import array
from concurrent.futures import ProcessPoolExecutor
from math import sqrt
from pathlib import Path
from statistics import mean, variance

from benchmarks.measure import CTVIEW, verdict
from ctview.analysis.build.include_queries import brought_in, units_reading
from ctview.analysis.build.include_rows import with_includes
from ctview.experiment.redirect import redirected
from ctview.experiment.runner import Runner
from ctview.load.files import load
from ctview.model.builder import ProfileBuilder
from ctview.model.include_graph import IncludeGraph, UnitIncludes
from ctview.model.profile import Profile
from ctview.toolchain.compile import Compile, compiles_of
from ctview.toolchain.database import read_database

HEADERS, SYSTEM, MODULE = 10_000, 300, 20
LINES, FEWEST_PAIRS, TOLERANCE = 5, 6, 0.3


def generated(units: int) -> tuple[Profile, IncludeGraph]:
    """Returns a build whose modules include their own headers, lower modules and the system's."""
    rng, graph, builder = random.Random(1), IncludeGraph(), ProfileBuilder("record")
    lines: list[range] = []  # each file's directives

    def add_file(path: str, included: list[int]) -> int:
        lines.append(range(len(graph.line), len(graph.line) + len(included)))
        for line, header in enumerate(included, 1):
            graph.append(len(graph.files), line, header, f"<{header}.h>")
        graph.files.append(path)
        return len(graph.files) - 1

    def choose(header: int) -> int:
        first, luck = header - header % MODULE, rng.random()
        if header < SYSTEM:
            return rng.randrange(SYSTEM if luck < 0.01 else header + 1)  # some make cycles
        if luck < 0.4:
            return rng.randint(first, min(header + 1, first + MODULE - 1))
        return rng.randrange(first) if luck < 0.47 else rng.randrange(SYSTEM)

    for n in range(HEADERS):
        folder = "/usr/include" if n < SYSTEM else f"/project/{n // MODULE}"
        add_file(f"{folder}/{n}.h", [choose(n) for _ in range(rng.randint(1, 7))])
    for n in range(units):
        source = add_file(f"/project/{n}.cpp", rng.sample(range(SYSTEM, HEADERS), 12))
        read, seen, reached = [source], {source}, array("i")
        for file in read:
            reached.extend(lines[file])
            new = {graph.header[directive] for directive in lines[file]} - seen
            read += new
            seen |= new
        unit = builder.add_unit(f"{n}.cpp", {"cpu": 1.0}, row=builder.entry("files", f"{n}.cpp"))
        graph.units.append(UnitIncludes(unit, source, reached))
        for path in (graph.files[file] for file in rng.sample(read[1:], 20)):
            builder.add(builder.entry("headers", path, file=path), unit, own={"cpu": 0.02})
    return builder.build(), graph


def rank(units: int) -> tuple[float, float]:
    """Returns the CPU seconds of ranking, and the peak MB of the process, with the graph."""
    profile, graph = generated(units)
    start = time.process_time()
    ranked = with_includes(profile, graph)
    spent = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    assert ranked.includes
    print(
        f"{units:,} units, each of about {sum(ranked.includes.readers.count) / units:,.0f} files "
        f"and {mean(len(unit.directives) for unit in graph.units):,.0f} directives: "
        f"{len(ranked.views['includes']):,} lines ranked in {spent:.2f} s and {peak:.0f} MB",
        flush=True,
    )
    return spent, peak


def time_ranking() -> None:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        (small, peak), (large, _) = pool.map(rank, (3_000, 30_000))
    verdict("ranking 3,000 units", small, " s", most=3)
    verdict("its peak memory", peak, " MB", most=300)
    verdict("ten times the units", large / small, " times", most=12)


class Copy:
    """The project's files that the graph names, in scratch, and the compiles that read them."""

    def __init__(self, runner: Runner, graph: IncludeGraph, compiles: list[Compile]) -> None:
        self._root = os.path.commonpath([p for c in compiles for p in (c.path, c.folder)])
        self._home, self._runner = runner.folder(), runner
        for path in graph.ids:
            if (target := Path(self.moved(path))).is_relative_to(self._home):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
        by_source = {graph.ids.get(compile_.path): compile_ for compile_ in compiles}
        self._compiles = {unit.unit: by_source[unit.source] for unit in graph.units}

    def moved(self, text: str) -> str:
        return text.replace(self._root, self._home)

    def cpu(self, unit: int, *more: str) -> float | None:
        """Returns the CPU seconds of a unit's compile, or None if it fails."""
        original = self._compiles[unit]
        os.makedirs(folder := self.moved(original.folder), exist_ok=True)
        (moved,) = compiles_of(list(map(self.moved, original.words())), folder, original.family)
        outcome = self._runner.run(moved, *more)
        outcome.discard()
        return outcome.cpu if outcome.ok else None


def measured(plain: Copy, blanked: Copy, units: list[int], budget: float) -> tuple[float, float]:
    """Returns the seconds that the units save together, and two standard errors of that."""
    savings: list[float] = []
    while budget > 0 or len(savings) < FEWEST_PAIRS:
        for unit in units:
            order = (plain, blanked)[:: (-1) ** len(savings)]  # the second may run warmer
            cpu = {copy: copy.cpu(unit) for copy in order}
            if (before := cpu[plain]) is None or (after := cpu[blanked]) is None:
                raise SystemExit("a unit does not compile in the copy")
            savings.append(before - after)
            budget -= before + after
    # With one round, the differences between units cannot be told from noise.
    repeats = [savings[n :: len(units)] for n in range(len(units))]
    spread = mean(map(variance, repeats)) if len(savings) > len(units) else variance(savings)
    return mean(savings) * len(units), 2 * sqrt(spread / len(savings)) * len(units)


def recorded(runner: Runner, compiles: list[Compile]) -> Path:
    script, saved = Path(runner.scratch, "build.sh"), Path(runner.scratch, "build.ctv")
    moved = (redirected(compile_, runner.folder()) for compile_ in compiles)
    script.write_text(
        "".join(f"cd {shlex.quote(c.folder)}; {shlex.join(c.words())}\n" for c in moved)
    )
    command = [*CTVIEW, "record", "-o", str(saved), "--", "sh", "-e", str(script)]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return saved


def check_estimates(runner: Runner, build: Path, saved: Path | None, budget: float) -> None:
    compiles = read_database(build / "compile_commands.json")
    profile = load([str(saved or recorded(runner, compiles))])
    graph, entries, found = profile.includes, profile.entries, 0
    if not graph or graph.is_partial or not graph.line_rows:
        raise SystemExit("the recording has no whole include graph")
    plain, blanked = Copy(runner, graph, compiles), Copy(runner, graph, compiles)
    estimates = entries.costs.total["cpu"]
    for place, entry in enumerate(sorted(graph.line_rows, key=lambda e: -estimates[e]), 1):
        directive = graph.line_rows[entry]
        file, line = graph.includer[directive], graph.line[directive]
        if (path := Path(blanked.moved(graph.files[file]))) == Path(graph.files[file]):
            continue  # outside the copy
        lines = path.read_bytes().split(b"\n")
        path.write_bytes(b"\n".join([*lines[: line - 1], b"", *lines[line:]]))
        gaining = list(brought_in(graph, directive))
        reading = dict.fromkeys([*gaining, *units_reading(graph, file)])
        if all(blanked.cpu(unit, "-fsyntax-only") is not None for unit in reading):
            saving, noise = measured(plain, blanked, gaining, budget)
            error, found = abs(estimates[entry] - saving), found + 1
            result = "within its noise" if error <= noise else "MISSED"
            print(
                f"{place}. {entries.name[entry]} at {path.name}:{line}, {len(gaining)} units: "
                f"estimated {estimates[entry]:.2f} s, measured {saving:.2f} ± {noise:.2f} s: "
                f"{f'within {TOLERANCE:.0%}' if error <= TOLERANCE * saving else result}",
                flush=True,
            )
        path.write_bytes(b"\n".join(lines))
        if found == LINES:
            break
    print(f"{runner.spent:.0f} s of CPU in all")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("build", nargs="?", type=Path)
    parser.add_argument("--profile", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    if options.build:
        with Runner() as runner:
            check_estimates(runner, options.build, options.profile, options.seconds)
    else:
        time_ranking()


if __name__ == "__main__":
    main()
