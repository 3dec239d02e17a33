"""Lets a large profile keep its per-unit costs (shares) and its stacks on disk.

Using a column of `profile.shares` or `profile.stacks` reads all of them into memory. `outline_of`,
`around`, `within` and `forests_of` read only a part, which is far quicker.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import fields, replace
from threading import Lock
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from ctview.model.costs import Links
from ctview.model.profile import Profile
from ctview.model.stacks import Stacks

if TYPE_CHECKING:
    from ctview.model.stack_sums import Forest

Some: TypeAlias = Collection[int] | None  # None stands for all
OUTLINE_STACKS = ("files", "headers")
LONG_VIEWS = ("templates", "instantiations", "functions")  # those that the outline lacks
METRIC = "wall"  # the only one that their rows have
_Columns = TypeVar("_Columns", Links, Stacks)


class Details(Protocol):
    """Reads a profile's per-unit costs (shares) and stacks from disk. None selects all ids."""

    outline: Profile
    share_count: int
    node_count: int

    def shares(self, units: Some, entries: Some, views: Collection[str] = ()) -> Links:
        """Returns the costs of these entries in these units.

        Views not in `views` may be omitted.
        """

    def forest(self, entries: Some) -> Forest:
        """Returns the stack nodes of these entries, with all their ancestors and descendants."""

    def pieces(self, entries: Some) -> Iterator[Stacks]:
        """Yields the nodes that `forest` would return, one unit at a time."""


class _Deferred:
    """A mixin for a dataclass, which loads all fields from `details` when one is first used."""

    details: Details
    _reading = Lock()

    def __getattr__(self, name: str) -> Any:
        if name not in (column.name for column in fields(self)):  # type: ignore[arg-type]
            raise AttributeError(name)
        with self._reading:
            if name not in vars(self):
                vars(self).update(vars(self._read()))
        return vars(self)[name]

    def _read(self) -> object:
        raise NotImplementedError


class _DeferredShares(_Deferred, Links):
    def __len__(self) -> int:
        return len(self.left) if "left" in vars(self) else self.details.share_count

    def _read(self) -> Links:
        return self.details.shares(None, None)


class _DeferredStacks(_Deferred, Stacks):
    def __len__(self) -> int:
        return len(self.entry) if "entry" in vars(self) else self.details.node_count

    @property
    def metrics(self) -> list[str]:
        return list(self.own) if "own" in vars(self) else self.details.outline.stacks.metrics

    def _read(self) -> Stacks:
        return self.details.forest(None).stacks


def deferring(profile: Profile, details: Details) -> Profile:
    """Returns a copy of the profile whose shares and stacks are read from `details` on demand."""
    shares, stacks = object.__new__(_DeferredShares), object.__new__(_DeferredStacks)
    shares.details = stacks.details = details
    stacks.inlined = details.outline.stacks.inlined
    return replace(profile, shares=shares, stacks=stacks)


def in_memory(profile: Profile) -> Profile:
    """Returns the profile with all its shares, stacks and names loaded into memory."""
    if not details_of(profile):
        return profile
    entries = replace(profile.entries, name=profile.entries.name[:])
    shares, stacks = _plain(Links, profile.shares), _plain(Stacks, profile.stacks)
    return replace(profile, entries=entries, shares=shares, stacks=stacks)


def outline_of(profile: Profile) -> Profile:
    """Returns the part of a profile that is in memory. For a small profile, that is all of it.

    For a large build it lacks `LONG_VIEWS`, and its stacks have only files and headers.
    """
    details = details_of(profile)
    return details.outline if details else profile


def around(profile: Profile, entries: Collection[int]) -> Profile:
    """Returns a profile with at least these entries' per-unit costs, and the stacks
    through them.
    """
    if not (details := details_of(profile)):
        return profile
    forest = details.forest(entries)
    part = replace(profile, shares=details.shares(None, entries), stacks=forest.stacks)
    part.forest = forest
    return part


def within(profile: Profile, units: Collection[int], views: Collection[str] = ()) -> Links:
    """Returns per-unit costs that include all those of these units, in `views` or in every view."""
    details = details_of(profile)
    return details.shares(units, None, views) if details else profile.shares


def forests_of(profile: Profile) -> Iterator[Forest]:
    """Yields the stacks in order, in pieces of whole units, so that few are in memory at once."""
    from ctview.model.stack_sums import Forest, view_codes  # numpy

    if details := details_of(profile):
        views = view_codes(profile.entries.view)
        yield from (Forest(piece, views) for piece in details.pieces(None))
    else:
        yield profile.forest


def details_of(profile: Profile) -> Details | None:
    """Returns the source of the shares and stacks, or None if they are in memory."""
    details: Details | None = vars(profile.stacks).get("details")
    return details


def _plain(kind: type[_Columns], columns: _Columns) -> _Columns:
    return kind(*(getattr(columns, column.name) for column in fields(kind)))
