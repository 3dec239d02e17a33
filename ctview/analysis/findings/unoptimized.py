"""Finds a program whose own hot code was compiled without optimization."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from ctview.analysis.findings import commands
from ctview.analysis.findings.finding import Finding, Saving
from ctview.analysis.findings.hot_code import own_binaries
from ctview.analysis.findings.largest_function import costliest, is_worth_judging, time_metric
from ctview.analysis.findings.wording import listed, named
from ctview.model.display import quantity, share
from ctview.model.profile import Profile
from ctview.source.lookup.finder import SourceFinder

_HOT = 0.25  # of the run
_MOST_FUNCTIONS, _MOST_ADDRESSES, _MOST_FILES_NAMED = 300, 2000, 3
_NAME = 0x03  # DW_AT_name


def unoptimized_findings(profile: Profile, finder: SourceFinder) -> Iterator[Finding]:
    """Yields a finding if functions compiled at -O0 take at least a quarter of the run."""
    metric = time_metric(profile)
    if not metric or not is_worth_judging(profile, metric):
        return
    own, whole = profile.entries.costs.own[metric], profile.total[metric]
    rows = costliest(profile, "functions", metric, _MOST_FUNCTIONS)
    files: dict[int, str] = {}
    for binary, sampled in own_binaries(profile, finder):
        with suppress(Exception):  # damage raises almost anything
            files.update(_unoptimized_rows(profile, rows, binary, sampled))
    cost = sum(own[row] for row in files)
    if cost < _HOT * whole:
        return
    by_file = defaultdict[str, float](float)
    for row, file in files.items():
        by_file[file] += own[row]
    worst = sorted(by_file, key=lambda file: -by_file[file])[:_MOST_FILES_NAMED]
    unit = profile.metrics[metric]
    evidence = (
        f"Functions that were compiled with -O0, or with no -O flag, take {quantity(cost, unit)} "
        f"of {quantity(whole, unit)} in self time, mostly in "
        f"{listed([f'{named(file)} ({share(by_file[file], whole)})' for file in worst])}."
    )
    stake = cost if unit == "seconds" else 0
    yield Finding(
        "unoptimized",
        f"{share(cost, whole)} is in code that was built without optimization.",
        evidence,
        "Optimized code is often several times as fast, and has different hot spots. With CMake, "
        f"set -DCMAKE_BUILD_TYPE=RelWithDebInfo. {commands.TRY_FLAGS}",
        stake,
        "functions",
        tuple(row for row in rows if row in files),
        "Build again with -O2 -g, after any other -O flag",
        Saving(stake) if stake else None,
    )


def _unoptimized_rows(
    profile: Profile, rows: list[int], binary: Path, sampled: dict[int, float]
) -> Iterator[tuple[int, str]]:
    """Yields (row, source file name) for each function in `rows` that was compiled at -O0.

    Rows are indexes in `profile.entries`. `sampled` has the CPU time by code address in `binary`.
    """
    from ctview.source.binary.dwarf import DebugInfo
    from ctview.source.binary.elf import read_elf
    from ctview.source.binary.optimization import is_unoptimized

    image = read_elf(binary, None)
    if image.dwarf is None:
        return
    debug = DebugInfo(image.dwarf)
    unit_at = debug.unit_at
    is_slow = cache(lambda unit: unit is not None and is_unoptimized(unit))
    # An address's cost includes the library calls that it makes, so this can only rule a binary
    # out.
    if sampled and not any(is_slow(unit_at(address)) for address in sampled):
        return
    # Rows may have the names of the debug information, which in Fortran are not the symbols.
    by_name = defaultdict(list)
    addresses = sorted(sampled, key=lambda address: -sampled[address])
    for address in (addresses or image.symbols.fortran_addresses())[:_MOST_ADDRESSES]:
        for frame in debug.frames_at(address)[:1]:
            by_name[frame.function].append(address)
    for row in rows:
        name = profile.entries.name[row]
        units = [unit_at(at) for at in (*by_name[name], *image.symbols.addresses_of(name))]
        if units and all(map(is_slow, units)) and units[0] and (unit := units[0].whole):
            source = Path(unit.top.text(_NAME) or "<").name
            yield row, binary.name if source.startswith("<") else source  # LTO's is <artificial>
