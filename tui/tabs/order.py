"""Puts a profile's tabs in order, and groups related tabs under one number key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from ctview.analysis.tables.views import TIMELINES, style_of
from ctview.model.profile import Profile
from ctview.tui.tabs.base import TAB_KEYS, EmptyTab, Tab

Order: TypeAlias = Sequence[Sequence[str]]  # groups of titles; the first names its group

SUMMARY, FINDINGS, LIVE, TIMELINE = "Summary", "Findings", "Live", "Timeline"
_FIRST = (SUMMARY, FINDINGS, "Warnings")
_REMARKS = ("Remarks", "By function")
_BUILD: Order = (
    _FIRST,
    ("Files", "Causes"),
    ("Headers", "Includes"),
    ("Templates", "Instantiations", "Constexpr"),
    ("Functions", "Lines"),
    ("Passes", "Phases", "Overlapping"),
    ("Jobs", TIMELINE, LIVE),
    ("Flame",),
)
_PROGRAM: Order = (
    _FIRST,
    (TIMELINE, LIVE),
    ("Functions",),
    ("Lines",),
    ("Flame",),
    ("Threads", "Waits"),
    ("Mappings",),
)
_VIEWS_OF_A_BUILD = {"files", "headers", "templates", "passes", "phases"}


def is_recorded(profile: Profile) -> bool:
    """Returns whether the profile was made by `ctview record` or `ctview attach`."""
    return not {"record", "live"}.isdisjoint(profile.formats)


def titles_of(view: str) -> list[str]:
    """Returns the possible tab titles for a view name, as given to --view."""
    return [TIMELINE, LIVE] if view == TIMELINES else [style_of(view).title]


def order_of(profile: Profile) -> Order:
    """Returns the order of the profile's tabs, as groups of tab titles.

    There are two orders: one for a profile of a build, and one for a profile of a running program.
    """
    is_build = not profile.activity and not _VIEWS_OF_A_BUILD.isdisjoint(profile.views)
    return _BUILD if is_build else _PROGRAM


def in_groups(tabs: Sequence[Tab], order: Order, absent: str | None = None) -> list[Tab]:
    """Returns the tabs, sorted and grouped by `order`.

    `order` lists groups of tab titles. The tabs in a group share one number key. Unlisted tabs come
    last. If `absent` is given, each empty group gets a placeholder tab with `absent` as its text.
    """
    left = {tab.title: tab for tab in tabs}
    placed: list[Tab] = []
    for titles in (*order, _REMARKS):
        group = [left.pop(title) for title in titles if title in left]
        keeps_place = absent is not None and titles is not _REMARKS
        if keeps_place and not group:
            group = [EmptyTab(titles[0], absent or "")]
        for tab in group:
            tab.group = titles[0] if keeps_place and titles[0] != TIMELINE else group[0].title
        placed += group
    return [*placed, *left.values()]


def grouped_if_many(tabs: Sequence[Tab]) -> list[Tab]:
    """Returns the tabs of `diff` or `growth`, grouped if there are ten or more tabs.

    The tabs in a group share one number key. The groups are the same as in a build's profile. For
    example, Headers and Includes are in one group.
    """
    if len(tabs) < len(TAB_KEYS):
        return list(tabs)
    leads = {title: titles[0] for titles in _BUILD for title in titles}
    groups: dict[str, list[Tab]] = {}
    for tab in tabs:
        group = groups.setdefault(leads.get(tab.title, tab.title), [])
        group.append(tab)
        tab.group = group[0].title
    return [tab for group in groups.values() for tab in group]
