"""Finds single `#include` lines that add much compile time to many translation units."""

from collections.abc import Iterator
from pathlib import PurePath

from ctview.analysis.findings.commands import tune
from ctview.analysis.findings.finding import Finding, Saving
from ctview.analysis.findings.wording import estimated, listed, named, seconds, title_with
from ctview.model.display import counted, share
from ctview.model.profile import Profile
from ctview.toolchain.languages import INCLUDED_PARTS, UNITS, suffix_of

_LEAST_SAVING = 1.0  # seconds
_LEAST_SHARE = 0.03
_FEWEST_UNITS = 3
_MOST_LINES = 3

COSTLY_INCLUDE = (
    "The line may be needed, as most costly #include lines are. To find out, `ctview tune` tries "
    "compiling without it."
)


def include_findings(profile: Profile) -> Iterator[Finding]:
    """Yields the finding `costly-include` if deleting one `#include` line might save much time.

    Yields nothing unless the profile has a complete, recorded graph of which file includes which.
    An estimated graph is not enough.
    """
    graph, entries, metric = profile.includes, profile.entries, profile.metric or ""
    saved, whole = entries.costs.total.get(metric), profile.total.get(metric, 0.0)
    if not graph or graph.is_partial or graph.is_estimated or not saved:
        return
    least = max(_LEAST_SAVING, whole * _LEAST_SHARE)
    worthy = (
        entry
        for entry in profile.views["includes"]
        if saved[entry] >= least
        and entries.costs.count[entry] >= _FEWEST_UNITS
        # Included code, such as a part of a unity build, is there to be compiled.
        and suffix_of(entries.name[entry][1:-1]) not in (*UNITS, *INCLUDED_PARTS)
    )
    if not (best := sorted(worthy, key=lambda entry: -saved[entry])[:_MOST_LINES]):
        return

    def described(entry: int) -> str:
        place = f"{PurePath(entries.file[entry] or '').name}:{entries.line[entry]}"
        units = counted(entries.costs.count_at(entry) or 0, "translation unit")
        return f"{estimated(saved[entry])} in {units} for {named(entries.name[entry])} at {place}"

    stake = saved[best[0]]
    yield Finding(
        "costly-include",
        title_with(
            entries.name[best[0]],
            "One #include of ",
            f" costs about {estimated(stake)} ({share(stake, whole)}).",
        ),
        f"The build takes {seconds(whole)}. Deleting one #include line could save about "
        f"{listed(list(map(described, best)))}. These estimates may overlap.",
        COSTLY_INCLUDE,
        stake,
        "includes",
        tuple(best),
        tune(profile, "includes"),
        Saving(stake),
    )
