"""Names the placeholder rows for costs that have no full call stack, and warns if they
are large.
"""

from ctview.model.display import share
from ctview.model.profile import NOTE, Profile

CUT_STACK, KERNEL, EITHER = "(cut stack)", "(in the kernel)", "(in the kernel, or not sampled)"
SYSTEM_CALLS, NOT_SAMPLED = "(inside system calls)", "(not sampled)"
BEFORE_THE_WATCH, FROM_PARENT = "(before the watch)", "(from the parent, or not sampled)"
UNPLACED = (KERNEL, EITHER, SYSTEM_CALLS, NOT_SAMPLED)  # they hold what no sample covers
ALLOW_KERNEL_SAMPLES = "sudo sysctl kernel.perf_event_paranoid=1"
# Ends the note of the row KERNEL, if the processor allows no pauses.
SPLIT_WITHOUT_PAUSES = f"To split the kernel's time by caller, first run `{ALLOW_KERNEL_SAMPLES}`."
_LEAST_SHARE, _LEAST_SHARE_IN_KERNEL = 0.03, 0.15
_LEAST = {"cpu": 0.03, "minor_faults": 1000, "major_faults": 100}


def cut_warnings(profile: Profile) -> list[str]:
    """Returns a warning for each placeholder row, such as `(not sampled)`, with a large cost.

    Such rows hold the costs for which no full call stack is known.
    """
    entries, warnings = profile.entries, []
    for row in profile.views.get("functions", ()):
        name = entries.name[row]
        if name == CUT_STACK:
            for metric in _LEAST:
                if part := _notable_share(profile, row, metric, _LEAST_SHARE):
                    prefix = "" if metric == "cpu" else NOTE
                    warnings.append(
                        f"{prefix}{part} of {metric.replace('_', ' ')} is under {CUT_STACK}, "
                        "the row for call stacks that could not be fully unwound. "
                        "That cost is missing from the totals of the outer functions"
                    )
        elif name == NOT_SAMPLED:
            if part := _notable_share(profile, row, "cpu", _LEAST_SHARE_IN_KERNEL):
                warnings.append(
                    f"{part} of cpu is in the row {name}. A thread or process gets its first "
                    "sample after 3 ms of CPU time, so short-lived threads are undercounted"
                )
        elif name in (KERNEL, EITHER):
            part = _notable_share(profile, row, "cpu", _LEAST_SHARE_IN_KERNEL)
            if part:
                warnings.append(f"{part} of cpu is in the row {name}. {entries.notes[row]}")
    return warnings


def _notable_share(profile: Profile, row: int, metric: str, least_share: float) -> str | None:
    """Returns a row's cost as a percentage of the run's total, such as `12%`.

    Returns None if the cost is tiny, or its fraction of the total is below `least_share`.
    """
    totals, whole = profile.entries.costs.total.get(metric), profile.units[0].total.get(metric)
    if totals is not None and whole and totals[row] >= max(_LEAST[metric], least_share * whole):
        return share(totals[row], whole)
    return None
