"""Applies the options that choose a part of a profile."""

from ctview.analysis.tables.views import REMARKS, TIMELINES
from ctview.cli.options import Options
from ctview.model.errors import CtviewError
from ctview.model.filter import filtered
from ctview.model.profile import Profile


def narrowed(profile: Profile, options: Options) -> Profile:
    """Applies --own and --filter. Refuses a view or metric that the profile lacks."""
    views = [*profile.views, *([TIMELINES] if profile.timelines else [])]
    views += [REMARKS] if profile.remarks else []
    for kind, wanted, present in (
        ("view", options.views, views),
        ("metric", [options.metric] if options.metric else [], list(profile.metrics)),
    ):
        for name in wanted:
            if name not in present:
                have = ", ".join(present) or "none"
                raise CtviewError(f"this profile has no {kind} {name}; it has: {have}")
    if options.own:
        from ctview.analysis.hide_library_code import own_code  # numpy

        profile = own_code(profile)
    return filtered(profile, options.pattern) if options.pattern else profile
