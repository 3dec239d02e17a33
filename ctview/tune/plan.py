"""Describes a changed build: which sources share a compile, and what each compile is given."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple, Protocol

from ctview.toolchain.compile import Compile
from ctview.tune.project import Source

Group = tuple[Source, ...]


@dataclass(frozen=True, eq=False)
class PrecompiledHeader:
    """Headers to precompile, for sources whose flags differ in nothing that matters to them."""

    headers: tuple[str, ...]  # `<vector>`, or an absolute path
    model: Source  # whose flags it is built with
    without: tuple[str, ...] = ()  # the macros that were taken from them, as some users lack them
    own: tuple[str, ...] = ()  # the last of `headers`, which are the project's
    own_files: tuple[str, ...] = ()  # all the project's files that they read


class Edits(Protocol):
    """Changed copies of the user's files, in scratch."""

    def affects(self, source: Source) -> bool:
        """Says whether the source reads an edited file."""

    def applied(self, compile_: Compile) -> Compile:
        """Returns the compile as it reads the copies."""

    def path(self, path: str) -> str:
        """Returns the path through which such a compile reaches one of the user's files."""

    def patch(self) -> bytes:
        """Returns the edits as a unified diff, for `patch -p1` in the project's root."""


class Step(NamedTuple):
    """One compile of a changed build. With no sources, it builds its precompiled header."""

    sources: Group
    pch: PrecompiledHeader | None = None
    options: tuple[str, ...] = ()
    edits: Edits | None = None

    @property
    def shares_work(self) -> bool:
        """Whether it is a unity group or uses a precompiled header, and so must be verified."""
        return bool(self.pch) or len(self.sources) > 1

    @property
    def is_plain(self) -> bool:
        """Whether it is the user's own compile."""
        return len(self.sources) == 1 and not (self.pch or self.options or self.edits)


@dataclass(frozen=True)
class Plan:
    """A combination of remedies."""

    groups: Sequence[Group] = ()
    pch: Mapping[Source, PrecompiledHeader] = field(default_factory=dict)
    options: Mapping[Source, tuple[str, ...]] = field(default_factory=dict)
    edits: Edits | None = None
    link_options: tuple[str, ...] = ()
    borrowed: Mapping[Source, Source] = field(default_factory=dict)  # whose object each takes
    movable: frozenset[Source] = frozenset()  # borrowed objects whose place in a link is free
    # The header of a group's member once an edit has taken it out of the group.
    pch_when_edited: Mapping[Source, PrecompiledHeader] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        shares_work = self.groups or self.pch or self.borrowed
        return not (shares_work or self.options or self.link_options or self.edits)

    def steps(self, sources: Sequence[Source]) -> Iterator[Step]:
        """Yields the compiles of these sources, in their order. No group may be cut."""
        group_of = {source: group for group in self.groups for source in group}
        # A precompiled header is built once, so all its users must see the same files.
        edited = {s for s in sources if self.edits and self.edits.affects(s)}
        in_copies = {pch for s, pch in self.pch.items() if self.edits and self.edits.affects(s)}
        for group in dict.fromkeys(group_of.get(source, (source,)) for source in sources):
            if group[0] in self.borrowed:
                continue
            pch = self.pch.get(group[0])
            is_edited = pch in in_copies or not edited.isdisjoint(group)
            yield Step(
                group, pch, self.options.get(group[0], ()), self.edits if is_edited else None
            )

    def headers_alone(self) -> dict[Source, PrecompiledHeader]:
        """Returns the header that each source gets when it is compiled by itself."""
        grouped, used = {source for group in self.groups for source in group}, {*self.pch.values()}
        alone = {source: pch for source, pch in self.pch.items() if source not in grouped}
        return alone | {
            s: pch for s, pch in self.pch_when_edited.items() if s in grouped and pch in used
        }

    def common_options(self, sources: Sequence[Source]) -> tuple[str, ...]:
        """Returns the leading options that all these sources are given."""
        columns = zip(*(self.options.get(s, ()) for s in sources if not s.problem), strict=False)
        return tuple(each[0] for each in takewhile(lambda each: len({*each}) == 1, columns))

    def without(self, sources: set[Source]) -> Plan:
        """Returns the plan with these sources compiled alone, and with no precompiled header."""
        kept = (tuple(each for each in group if each not in sources) for group in self.groups)
        pch = {source: each for source, each in self.pch.items() if source not in sources}
        return replace(self, groups=[group for group in kept if len(group) > 1], pch=pch)

    def without_borrowing(self, sources: Collection[Source]) -> Plan:
        """Returns the plan in which no target borrows that takes one of these sources' objects."""
        targets = {
            source.target
            for source, owner in self.borrowed.items()
            if source in sources or owner in sources
        }
        kept = {s: owner for s, owner in self.borrowed.items() if s.target not in targets}
        return replace(self, borrowed=kept)


def header_steps(steps: Sequence[Step]) -> list[Step]:
    """Returns the builds of the precompiled headers that the steps use."""
    return list(dict.fromkeys(step._replace(sources=()) for step in steps if step.pch))
