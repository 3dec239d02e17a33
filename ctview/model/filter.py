"""Narrows a profile to the rows whose names match a pattern."""

import re
from array import array
from dataclasses import replace

from ctview.model.profile import Profile


def filtered(profile: Profile, pattern: re.Pattern[str]) -> Profile:
    """Returns a profile of only the rows that match. Totals and percentages do not change."""
    # A large build's names are on disk, and are quickest to read all in order.
    is_match = bytes(map(bool, map(pattern.search, profile.entries.name)))
    views = {
        view: array("i", filter(is_match.__getitem__, members))
        for view, members in profile.views.items()
    }
    return replace(
        profile,
        views={view: members for view, members in views.items() if members},
        remarks=[
            remark
            for remark in profile.remarks
            if any(
                map(pattern.search, filter(None, (remark.message, remark.function, remark.file)))
            )
        ],
        timelines=[timeline for timeline in profile.timelines if pattern.search(timeline.command)],
    )
