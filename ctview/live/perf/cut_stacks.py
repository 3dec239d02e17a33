"""Says how much of a profile hangs under the root for stacks that were cut."""

from ctview.model.display import share
from ctview.model.profile import NOTE, Profile

CUT_STACK = "(cut stack)"
_LEAST_SHARE = 0.03
_LEAST = {"cpu": 0.03, "minor_faults": 1000, "major_faults": 100}


def cut_warnings(profile: Profile) -> list[str]:
    """Returns a line for each metric of which a notable share lacks its outer callers."""
    names, totals = profile.entries.name, profile.entries.costs.total
    row = next((row for row in profile.views.get("functions", ()) if names[row] == CUT_STACK), None)
    return [
        NOTE
        * (metric != "cpu")
        + f"{share(cut, whole)} of {metric.replace('_', ' ')} is under {CUT_STACK}, "
        "so the totals of outer functions are too low"
        for metric, least in _LEAST.items()
        if row is not None and metric in totals and (whole := profile.units[0].total.get(metric))
        if (cut := totals[metric][row]) >= max(least, _LEAST_SHARE * whole)
    ]
