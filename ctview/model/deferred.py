"""Lets a large profile keep `profile.shares` and `profile.stacks` on disk.

`shares` has each table row's cost in each compilation. Accessing any column of `shares` or `stacks`
loads that whole object into memory. The functions `outline_of`, `around`, `within` and `forests_of`
read only a part, which is far quicker.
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
    """Reads two kinds of profile data from disk: stacks, and table rows' costs per compilation.

    The methods take collections of row ids (`entries`) or compilation ids (`units`). Passing None
    selects all rows or all compilations.
    """

    outline: Profile
    share_count: int
    node_count: int

    def shares(self, units: Some, entries: Some, views: Collection[str] = ()) -> Links:
        """Returns the cost of each of the rows `entries` in each of the compilations `units`.

        If `views` names any tables, rows of other tables may be omitted.
        """

    def forest(self, entries: Some) -> Forest:
        """Returns the call-tree nodes of these table rows, with their ancestors and descendants."""

    def pieces(self, entries: Some) -> Iterator[Stacks]:
        """Yields the call-tree nodes that `forest` would return, one compilation at a time."""


class _Deferred:
    """A mixin that makes a dataclass lazy.

    The first access to any field loads all fields through `self.details`.
    """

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
    """Returns a copy of the profile that loads its `shares` and `stacks` on first use.

    `shares` has each table row's cost in each compilation. `details` is the object that reads both
    fields from disk.
    """
    shares, stacks = object.__new__(_DeferredShares), object.__new__(_DeferredStacks)
    shares.details = stacks.details = details
    stacks.inlined = details.outline.stacks.inlined
    return replace(profile, shares=shares, stacks=stacks)


def in_memory(profile: Profile) -> Profile:
    """Returns the profile with all of its on-disk data loaded into memory.

    That data is the stacks, the names of the table rows, and each row's cost in each compilation.
    """
    if not details_of(profile):
        return profile
    entries = replace(profile.entries, name=profile.entries.name[:])
    shares, stacks = _plain(Links, profile.shares), _plain(Stacks, profile.stacks)
    return replace(profile, entries=entries, shares=shares, stacks=stacks)


def outline_of(profile: Profile) -> Profile:
    """Returns the part of a profile that is in memory. For a small profile, that is all of it.

    For a large build, the result lacks the template, instantiation and function tables, and its
    stacks have only source files and headers.
    """
    details = details_of(profile)
    return details.outline if details else profile


def around(profile: Profile, entries: Collection[int]) -> Profile:
    """Returns a profile in which the details of the table rows `entries` are in memory.

    The details are those rows' costs in each compilation, and the stacks that pass through them.
    The details of other rows may be missing.
    """
    if not (details := details_of(profile)):
        return profile
    forest = details.forest(entries)
    part = replace(profile, shares=details.shares(None, entries), stacks=forest.stacks)
    part.forest = forest
    return part


def within(profile: Profile, units: Collection[int], views: Collection[str] = ()) -> Links:
    """Returns the cost of each table row in each of the compilations `units`.

    If `views` names any tables, only those are sure to be covered. The result may also have the
    costs of other compilations.
    """
    details = details_of(profile)
    return details.shares(units, None, views) if details else profile.shares


def forests_of(profile: Profile) -> Iterator[Forest]:
    """Yields the profile's stacks in order, in chunks, so that few are in memory at once.

    The stacks of one compilation or process are never split between chunks.
    """
    from ctview.model.stack_sums import Forest, view_codes  # numpy

    if details := details_of(profile):
        views = view_codes(profile.entries.view)
        yield from (Forest(piece, views) for piece in details.pieces(None))
    else:
        yield profile.forest


def details_of(profile: Profile) -> Details | None:
    """Returns the object that reads this profile's `shares` and `stacks` from disk.

    Returns None for a profile that is wholly in memory.
    """
    details: Details | None = vars(profile.stacks).get("details")
    return details


def _plain(kind: type[_Columns], columns: _Columns) -> _Columns:
    return kind(*(getattr(columns, column.name) for column in fields(kind)))
