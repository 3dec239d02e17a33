"""Chooses the variables and flags that `tune --run` tries, from the baseline run's profile."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from ctypes.util import find_library
from dataclasses import dataclass, field
from pathlib import Path

from ctview.model.profile import Profile
from ctview.toolchain.compile import CLANG, GCC
from ctview.toolchain.preload import PRELOAD, preload_list
from ctview.tune.program.bench import Bench
from ctview.tune.program.builds import Builds
from ctview.tune.program.paired_runs import Measurement
from ctview.tune.program.setting import PLAIN, Setting
from ctview.tune.remedies import REBUILDING

_MIB = 1 << 20
_LEAST_SHARE = 0.03  # of the run time; below this, a remedy has nothing to save
_SECONDS_PER_FAULT = 2e-6
_LEAST_FOR_HUGE_PAGES = 24 * _MIB
_ALLOCATORS = ("jemalloc", "mimalloc", "tcmalloc_minimal")
_ALLOCATING = re.compile(r"alloc|free|operator (?:new|delete)|unlink_chunk|tcache|_trim")
_OPENMP_LIBRARY = re.compile(r"/lib(?:gomp|i?omp5?)[-.\w]*$")
_OPENMP_FUNCTION = re.compile(r"\._omp_fn|omp_outlined")
_HUGE_PAGE_MODE = Path("/sys/kernel/mm/transparent_hugepage/enabled")
_PRICES = {
    "allocator": "The program may hold on to more of the memory that it frees.",
    "huge-pages": "The program may use more memory.",
    "openmp": "An OpenMP reduction may add its terms in another order, and so round differently.",
    "native": "The program may not run on another processor, and may round differently.",
    "lto": "Linking takes longer, even after a small edit.",
    "pgo": (
        "The saving was measured on the same input that profile-guided optimization was trained "
        "on. Collect the profile again after edits."
    ),
    "fast-math": "It reorders floating-point arithmetic, and assumes no NaN or infinity.",
}


@dataclass
class Remedy:
    """One way to speed up a program, such as `lto`, with a measurement for each variant of it."""

    id: str
    variants: list[Measurement] = field(default_factory=list)
    base: Setting = PLAIN  # the optimization level that its variants need, and must beat
    verdict: str = ""  # why it was not tried, or not chosen
    details: list[str] = field(default_factory=list)
    chosen: bool = False

    @property
    def price(self) -> str:
        return _PRICES.get(self.id, "")

    @property
    def is_worthwhile(self) -> bool:
        return bool(self.best and self.best.is_worthwhile)

    @property
    def best(self) -> Measurement | None:
        """The measured variant that saves most time, or None if none was timed successfully.

        In a near tie, the first one in `variants` wins.
        """
        usable = [variant for variant in self.variants if variant.pairs and not variant.failure]
        usable = [variant for variant in usable if variant.is_worthwhile] or usable
        most = max((variant.saving.share for variant in usable), default=0)
        return next((variant for variant in usable if variant.saving.share >= most - 0.02), None)


def remedies_for(bench: Bench, profile: Profile | None) -> list[Remedy]:
    """Returns the candidate speedups for a program, such as another allocator or LTO.

    Each has the flags and variables to try, or a reason why it is not tried. A speedup named by
    `--only` is tried even if the profile suggests that it cannot help.
    """
    only, run = bench.request.only, bench.plain_runs[-1]
    fault_share = run.faults * _SECONDS_PER_FAULT / run.elapsed
    allocates = _share_of(profile, _ALLOCATING)
    unlikely = {}
    if allocates is not None and max(allocates, fault_share) < _LEAST_SHARE:
        unlikely["allocator"] = "it spends little time on allocation and page faults"
    if run.peak < _LEAST_FOR_HUGE_PAGES and fault_share < _LEAST_SHARE:
        unlikely["huge-pages"] = "it uses little memory"
    loads_openmp = any(map(_OPENMP_LIBRARY.search, bench.loaded))
    if not (loads_openmp or _share_of(profile, _OPENMP_FUNCTION)):
        unlikely["openmp"] = "it does not use OpenMP"
    if run.user < 2 * _LEAST_SHARE * run.elapsed:
        unlikely |= dict.fromkeys(REBUILDING, "it runs little code outside the kernel")
    remedies = [
        _remedy("allocator", *_allocators(bench, only_installed=fault_share < _LEAST_SHARE / 3)),
        _huge_pages(bench),
        _remedy("openmp", *_openmp_settings(bench.environment)),
    ]
    if bench.builds:
        remedies += _rebuilding(bench.builds)
    else:
        remedies += [Remedy(name, verdict="needs --build") for name in REBUILDING]
    for remedy in remedies:
        if remedy.id in unlikely and not only and not remedy.verdict:
            remedy.variants, remedy.verdict = [], f"not tried: {unlikely[remedy.id]}"
        for variant in remedy.variants:
            for name in sorted(bench.overridden.intersection(dict(variant.setting.environment))):
                variant.failure = f"not tried: the command sets {name} itself; export it instead"
            if variant.setting.environment and bench.clears_environment:
                variant.failure = "not tried: the command clears the environment"
    if not only:
        return remedies
    # An -O level that a named remedy includes is also measured alone, as it may give all the gain.
    levels = {remedy.base for remedy in remedies if remedy.id in only and remedy.variants}
    for remedy in remedies:
        if remedy.id == "optimization" and remedy.id not in only:
            remedy.variants = [variant for variant in remedy.variants if variant.setting in levels]
    return [r for r in remedies if r.id in only or (r.id == "optimization" and r.variants)]


def _remedy(name: str, *settings: Setting, base: Setting = PLAIN) -> Remedy:
    return Remedy(name, [Measurement(base.plus(setting)) for setting in settings], base)


def _variables(**values: str) -> Setting:
    return Setting(tuple(values.items()))


def _flags(*flags: str) -> Setting:
    return Setting(flags=flags)


def _share_of(profile: Profile | None, names: re.Pattern[str]) -> float | None:
    """Returns the fraction of CPU time in functions whose names match, or None if it is unknown."""
    if not profile or not profile.total.get("cpu") or "functions" not in profile.views:
        return None
    entries, named, unnamed = profile.entries, 0.0, 0.0
    for row in profile.views["functions"]:
        time = entries.costs.own_at(row).get("cpu", 0) / profile.total["cpu"]
        if names.search(entries.name[row]):
            named += time
        elif entries.name[row].startswith(("libc.so", "(unknown in libc")):
            unnamed += time  # malloc's inner functions have no names in a stripped C library
    return named if named or unnamed < _LEAST_SHARE else None


def _allocators(bench: Bench, *, only_installed: bool) -> Iterator[Setting]:
    largest = str(max(256 * _MIB, 1 << bench.plain_runs[-1].peak.bit_length()))
    libraries = [*filter(None, map(find_library, _ALLOCATORS))]
    if not (only_installed and libraries):
        yield _variables(MALLOC_MMAP_THRESHOLD_=largest, MALLOC_TRIM_THRESHOLD_=largest)
    for library in libraries:
        if not any(library in path for path in bench.loaded):
            yield Setting(((PRELOAD, preload_list(Path(library), bench.environment)),))


def _huge_pages(bench: Bench) -> Remedy:
    mode = _HUGE_PAGE_MODE.read_text() if _HUGE_PAGE_MODE.exists() else "[never]"
    if "[madvise]" not in mode:
        state = "already uses huge pages" if "[always]" in mode else "has huge pages turned off"
        return Remedy("huge-pages", verdict=f"not tried: the kernel {state}")
    tunables = filter(None, [bench.environment.get("GLIBC_TUNABLES"), "glibc.malloc.hugetlb=1"])
    return _remedy("huge-pages", _variables(GLIBC_TUNABLES=":".join(tunables)))


def _openmp_settings(environment: dict[str, str]) -> Iterator[Setting]:
    cores = len(os.sched_getaffinity(0))
    settings = [_variables(OMP_SCHEDULE=kind) for kind in ("dynamic,16", "static", "guided")]
    settings.append(_variables(OMP_PROC_BIND="true", OMP_PLACES="cores"))
    for threads in {cores, max(1, cores // 2)}:
        if str(threads) != environment.get("OMP_NUM_THREADS", str(cores)):
            settings.append(_variables(OMP_NUM_THREADS=str(threads)))
    for setting in settings:
        if not dict(setting.environment).items() <= environment.items():
            yield setting


def _rebuilding(builds: Builds) -> list[Remedy]:
    compilers = {entry.compiler for entry in builds.compiled}
    if others := compilers - {GCC, CLANG}:
        verdict = f"not tried: unknown compiler {min(others)}"
        return [Remedy(name, verdict=verdict) for name in REBUILDING]
    levels = set()
    for entry in builds.compiled:
        levels.add(["-O0", *(flag for flag in entry.options if flag.startswith("-O"))][-1])
    optimized = PLAIN if levels & {"-O2", "-O3", "-Ofast"} else _flags("-O2")
    # GCC vectorizes few loops below -O3, and wider vectors and reordering gain nothing without it.
    vectorizing = PLAIN if levels <= {"-O3", "-Ofast"} else _flags("-O3")
    other_levels = [_flags(level) for level in ("-O2", "-O3") if levels != {level}]
    link_time = [_flags("-flto=auto")]
    if builds.is_clang:
        link_time = [_flags("-flto=thin")]
        if shutil.which("ld.lld"):
            link_time.append(_flags("-flto=thin", "-fuse-ld=lld"))
    lto = _remedy("lto", *link_time, base=optimized)
    pgo = _remedy("pgo", Setting(is_trained=True), base=optimized)
    if len(compilers) > 1:
        mixed = "not tried: the build mixes GCC and Clang"
        lto, pgo = Remedy("lto", verdict=mixed), Remedy("pgo", verdict=mixed)
    elif builds.is_clang and not builds.profile_merger:
        pgo = Remedy("pgo", verdict="not tried: llvm-profdata is not installed")
    if len({entry.file for entry in builds.compiled}) == 1:
        lto = Remedy("lto", verdict="not tried: the build has one source file")
    return [
        _remedy("optimization", *other_levels),
        _remedy("native", _flags("-march=native"), base=vectorizing),
        lto,
        pgo,
        _remedy("fast-math", _flags("-ffast-math"), base=vectorizing),
    ]
