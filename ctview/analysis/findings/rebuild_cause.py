"""Reports which changed files or commands made an incremental build rerun its jobs.

The report says how much build time each change cost.
"""

from collections.abc import Iterator

from ctview.analysis.findings import commands
from ctview.analysis.findings.compile_costs import time_of
from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.analysis.findings.wording import listed, named, seconds, title_with
from ctview.analysis.tables.jobs import causes_by_unit
from ctview.model.causes import CANNOT_TELL, CAUSES, CHANGED_COMMAND, NO_EARLIER_OUTPUT, REWRITTEN
from ctview.model.display import counted, share
from ctview.model.facts import KIND
from ctview.model.profile import Profile
from ctview.source.system_paths import is_system_path
from ctview.toolchain.languages import HEADERS, INCLUDED_PARTS, UNITS, suffix_of

_LEAST_SHARE = 0.1  # of the time of compiles and links; with less, it is nearly a clean build
_NAMED = 3
_NO_CHANGE = (CANNOT_TELL, NO_EARLIER_OUTPUT)

AFTER_A_SOURCE = Advice(
    "Move the code that you are editing from {file} into a smaller source",
    "An edited source must be compiled again, with all that it includes.",
)
AFTER_A_SOURCE_LINKS = Advice(
    "Add -fuse-ld=lld to the link flags",
    "Most of the time went to linking. Building only the target that you need also helps.",
)
AFTER_A_PRECOMPILED_HEADER = Advice(
    "If {file} changes often, take it out of the precompiled header",
    "This change rebuilt a precompiled header, so every source that uses it was recompiled.",
)
AFTER_A_GENERATED_FILE = Advice(
    "Generate {file} under a temporary name, and copy it into place only if its content changed",
    "The build wrote this file, and ctview cannot tell why. If the file holds a date or a "
    "version, include it in one small source only, so that little is recompiled.",
)
AFTER_A_LIBRARY = Advice(
    "If a step installs {file} before each build, make it skip the files that have not changed",
    "This is a system or library file. If it was upgraded, the rebuild happens only once.",
)
AFTER_ANOTHER_INPUT = Advice(
    "Make the generator that reads {file} rewrite only the outputs that change",
    "Sources that use only the unchanged outputs are then not recompiled.",
)
AFTER_A_COMMAND = Advice(
    "Give each set of flags its own build folder",
    "A changed flag forces a recompile. If a date or a commit hash is passed with -D, pass it "
    "only to the source that uses it.",
)
AFTER_A_HEADER = (
    "If you edit this header often, move the part that changes into a source or a header of its "
    "own. `ctview why` lists the lines that include it."
)


def rebuild_findings(profile: Profile) -> Iterator[Finding]:
    """Yields the finding `rebuild-cause` if changed files or commands explain why jobs ran."""
    names, by_unit = profile.entries.name, causes_by_unit(profile)
    jobs: dict[int, list[int]] = {}  # by changed file or command
    explained, unknown, new = [], [], []
    for unit, causes in by_unit.items():
        changes = [cause for cause in causes if names[cause] not in _NO_CHANGE]
        for change in changes:
            jobs.setdefault(change, []).append(unit)
        if changes:
            explained.append(unit)
        elif any(names[cause] == CANNOT_TELL for cause in causes):
            unknown.append(unit)
        else:
            new.append(unit)

    def time(units: list[int], *kinds: str) -> float:
        chosen = [profile.units[unit] for unit in units]
        return sum(time_of(unit) for unit in chosen if not kinds or unit.facts.get(KIND) in kinds)

    def cost(units: list[int]) -> str:
        return f"{counted(len(units), 'job')} ({seconds(time(units))})"

    # Where most compiles ran for no known cause, something has forced a full build.
    is_forced = time(unknown, "compile") > time(explained, "compile")
    least = _LEAST_SHARE * time(list(by_unit), "compile", "link")
    if not jobs or is_forced or time(explained, "compile", "link") < least:
        return
    ranked = sorted(jobs, key=lambda change: (-time(jobs[change]), names[change]))
    leading, whole = ranked[0], sum(map(time_of, profile.units))
    stake = time(jobs[leading])

    described = []
    for change in ranked[:_NAMED]:
        name = "a changed command" if names[change] == CHANGED_COMMAND else named(names[change])
        described.append(f"{cost(jobs[change])} for {name}")
    evidence = f"The build took {seconds(whole)} of CPU time, and ran {listed(described)}."
    if len(ranked) > _NAMED:
        evidence += f" The Causes table has {len(ranked) - _NAMED:,} more."
    if len(ranked) > 1:
        evidence += f" With each job counted once, the changes explain {cost(explained)}."
    if new:
        evidence += f" There was no earlier output for {cost(new)}, so that work was not a rebuild."
    if unknown:
        evidence += f" ctview cannot tell the cause of {cost(unknown)}."

    effect = (
        f" rebuilt {counted(len(jobs[leading]), 'job')}, {seconds(stake)} ({share(stake, whole)})."
    )
    path = profile.entries.file[leading]
    if path is None:
        title, remedy = f"A changed command{effect}", AFTER_A_COMMAND
    else:
        title = title_with(path.rpartition("/")[2], "A change to ", effect)
        remedy = _advice_for(profile, path, is_rewritten=names[leading].endswith(REWRITTEN))
        if suffix_of(path) in UNITS and time(jobs[leading], "link") > stake / 2:
            remedy = AFTER_A_SOURCE_LINKS
        if _is_precompiled(profile, jobs[leading]):
            remedy = AFTER_A_PRECOMPILED_HEADER
    action = remedy.action.replace("{file}", named((path or "").rpartition("/")[2]))
    saving = Saving(stake, by_unit=tuple((unit, time([unit])) for unit in jobs[leading]))
    yield Finding(
        "rebuild-cause", title, evidence, remedy.why, stake, CAUSES, tuple(ranked), action, saving
    )


def _advice_for(profile: Profile, path: str, *, is_rewritten: bool) -> Advice:
    if is_rewritten:
        return AFTER_A_GENERATED_FILE
    if suffix_of(path) in UNITS:
        return AFTER_A_SOURCE
    if is_system_path(path):
        return AFTER_A_LIBRARY
    if suffix_of(path) in (*HEADERS, *INCLUDED_PARTS):
        return Advice(commands.why(profile, path), AFTER_A_HEADER)
    return AFTER_ANOTHER_INPUT


def _is_precompiled(profile: Profile, units: list[int]) -> bool:
    """Returns whether any of the given jobs compiled a precompiled header."""
    for number in units:
        unit = profile.units[number]
        name = unit.name or ""
        is_header = suffix_of(name) in HEADERS or "/cmake_pch." in name
        if is_header and unit.facts.get(KIND) == "compile":
            return True
    return False
