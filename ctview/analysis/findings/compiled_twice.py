"""Finds the sources that a recorded build compiles more than once."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ctview.analysis.findings.commands import tune
from ctview.analysis.findings.compile_costs import time_of
from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.analysis.findings.wording import listed, named, seconds
from ctview.model.display import counted, share
from ctview.model.facts import REPEATS, Repeat
from ctview.model.profile import Profile, Unit

_LEAST_SAVING = 0.5  # seconds
_LEAST_SHARE = 0.03
_NAMED = 3

COMPILE_ONCE = (
    "Put the repeated sources in one object library. With CMake, `ctview tune` tries that and "
    "measures the gain."
)
DISABLE_STATIC = Advice(
    "./configure --disable-static",
    "Add your usual configure options to this command. With --disable-static, no static library "
    "is built or installed.",
)
ONE_KIND_OF_LIBRARY = Advice(
    "Turn off the static or the shared library, if you need only one",
    "If you need both a static and a shared library, you can often build both from the same "
    "object files, compiled with -fPIC. The static library then has position-independent code "
    "too.",
)


class _Case(NamedTuple):
    kinds: tuple[Repeat, ...]
    title: str  # the time follows
    evidence: str  # between the number of compiles and their time
    advice: Advice  # if the action is empty, `ctview tune` is suggested


_CASES = (
    _Case(
        (Repeat.SAME_FLAGS, Repeat.SAME_TEXT),
        "Compiling each source once would save",
        "repeated another compile with the same source and the same effective flags",
        Advice("", COMPILE_ONCE),
    ),
    _Case(
        (Repeat.LIBTOOL,),
        "libtool compiles twice: --disable-static would save",
        "libtool repeated without -fPIC, for a static library",
        DISABLE_STATIC,
    ),
    _Case(
        (Repeat.STATIC_AND_SHARED,),
        "Compiling for both static and shared libraries adds",
        "differed from another compile only in -fPIC and other shared-library flags, so the "
        "object files may differ",
        ONE_KIND_OF_LIBRARY,
    ),
)


def twice_findings(profile: Profile) -> Iterator[Finding]:
    """Yields the finding `compiled-twice` if a build wastes much time recompiling the same sources.

    Three causes are recognised. (1) The build compiles a source twice with equivalent flags. (2)
    libtool compiles it both with and without -fPIC. (3) It belongs to both a static and a shared
    library. The reported saving counts only the costliest cause.
    """
    whole = sum(map(time_of, profile.units))
    by_kind: defaultdict[str, list[Unit]] = defaultdict(list)
    for unit in profile.units:
        by_kind[unit.facts.get(REPEATS, "")].append(unit)
    cases = []
    for case in _CASES:
        units = [unit for kind in case.kinds for unit in by_kind[kind]]
        time = sum(map(time_of, units))
        if time >= max(_LEAST_SAVING, _LEAST_SHARE * whole):
            cases.append((time, case, sorted(units, key=time_of, reverse=True)))
    if not cases:
        return
    cases.sort(key=lambda item: -item[0])
    evidence = [f"The build took {seconds(whole)} of CPU time."]
    for time, case, units in cases:
        names = list(dict.fromkeys(named(unit.name or "?") for unit in units))[:_NAMED]
        evidence.append(
            f"{seconds(time)} went to {counted(len(units), 'compile')} that {case.evidence} "
            f"(the slowest: {listed(names)})."
        )
        if Repeat.SAME_TEXT in case.kinds and by_kind[Repeat.SAME_TEXT]:
            evidence.append(
                f"In {len(by_kind[Repeat.SAME_TEXT]):,} of them, -D or -I options differ but do "
                "not change the code in this configuration."
            )
    stake, leading, units = cases[0]
    by_unit = tuple(
        (number, time_of(unit))
        for number, unit in enumerate(profile.units)
        if unit.facts.get(REPEATS) in leading.kinds
    )
    yield Finding(
        "compiled-twice",
        f"{leading.title} {seconds(stake)} ({share(stake, whole)}).",
        " ".join(evidence),
        leading.advice.why,
        stake,
        "files",
        tuple(dict.fromkeys(unit.row for unit in units if unit.row is not None)),
        leading.advice.action or tune(profile, "compile-once"),
        Saving(stake, is_upper_bound=False, by_unit=by_unit),
    )
