"""Applies the options that select part of a profile, such as --filter, --thread and --own."""

from collections.abc import Sequence
from dataclasses import replace

from ctview.analysis.tables.views import (
    CHAINED,
    CHAINS,
    FINDINGS,
    JOBS,
    REMARKS,
    SUMMARY,
    TIMELINES,
)
from ctview.cli.options import Options
from ctview.model.errors import CtviewError
from ctview.model.filter import filtered
from ctview.model.profile import NOTE, Profile


def narrowed(profile: Profile, options: Options) -> Profile:
    """Returns the profile with --filter, --own and the other row options applied.

    Raises an error if --view or --metric names something that the profile lacks.
    """
    views = [*profile.views, *([TIMELINES] if profile.timelines else [])]
    views += [REMARKS] if profile.remarks else []
    views += [JOBS] if any(unit.duration for unit in profile.units) else []
    views += [CHAINS] if profile.stacks.metrics and profile.views.keys() & CHAINED else []
    views += [FINDINGS, SUMMARY]
    check_names(options, views, list(profile.metrics), "this profile has no {}; it has: {}")
    profile = regrouped(in_focus(profile, options), options)
    return filtered(profile, options.pattern) if options.pattern else profile


def in_focus(profile: Profile, options: Options) -> Profile:
    """Returns the part of the profile that --during, --thread and --process select."""
    if not options.focus:
        return profile
    from ctview.analysis.focus import focused  # numpy

    return focused(profile, options.focus)


def regrouped(profile: Profile, options: Options) -> Profile:
    """Returns the profile with --fold-inlined and --own applied, if they were given.

    They move the cost of inlined code and of library code, respectively, to the calling code.
    """
    if options.fold_inlined:
        from ctview.analysis.fold_inlined import NOTHING_INLINED, fold_inlined  # numpy

        if not profile.stacks.inlined:
            profile = replace(profile, warnings=[*profile.warnings, NOTE + NOTHING_INLINED])
        profile = fold_inlined(profile)
    if options.own:
        from ctview.analysis.hide_library_code import own_code  # numpy

        profile = own_code(profile)
    return profile


def check_names(options: Options, views: Sequence[str], metrics: Sequence[str], error: str) -> None:
    """Raises an error if --view or --metric names something not in `views` or `metrics`.

    `error` is the message, with one `{}` for the missing name and one for the available names.
    """
    wanted = [("view", name, views) for name in options.views]
    wanted += [("metric", options.metric, metrics)] if options.metric else []
    for kind, name, present in wanted:
        if name not in present:
            raise CtviewError(error.format(f"{kind} {name}", ", ".join(present) or "none"))
