"""Defines `Remedy`, the findings about one way to speed up a build."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ctview.tune.figures import Pair, Saving
from ctview.tune.plan import Plan


@dataclass
class Remedy:
    """The plan, saving and explanations for one way to speed up a build, such as `unity`.

    The fields are updated as the trials run, so an interrupted run can still report them.
    """

    id: str
    checked: str = ""  # what was checked, and what was not
    price: str = ""  # the trade-off of applying it
    plan: Plan = field(default_factory=Plan)
    linked: Sequence[Pair] = ()  # the links that it changes
    details: list[str] = field(default_factory=list)  # what was decided, or why nothing was
    left_out: list[tuple[str, str]] = field(default_factory=list)  # file, and why
    saving: Saving = field(default_factory=Saving)
    chosen: bool = False
    verdict: str = ""  # why it is not chosen, where no general reason fits
