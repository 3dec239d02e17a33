"""Describes a tuned build: its unity groups, precompiled headers and added options."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from ctview.tune.project import Source

if TYPE_CHECKING:
    from ctview.tune.include_edits.edited_tree import EditedTree

Group = tuple[Source, ...]  # the sources of one unity file


@dataclass(frozen=True, eq=False)
class PrecompiledHeader:
    """A list of headers to precompile together, and the flags to precompile them with."""

    headers: tuple[str, ...]  # `<vector>`, or an absolute path
    model: Source  # the source whose flags it is built with
    # macros left out of those flags, because some users do not define them
    without: tuple[str, ...] = ()
    own: tuple[str, ...] = ()  # the end of `headers`: those that belong to the project
    own_files: tuple[str, ...] = ()  # all the project's files that `own` reads


class Step(NamedTuple):
    """One compiler run of a tuned build: a single source file or a unity group.

    If `sources` is empty, the run builds the precompiled header `pch`.
    """

    sources: Group
    pch: PrecompiledHeader | None = None
    options: tuple[str, ...] = ()
    edits: EditedTree | None = None

    @property
    def shares_work(self) -> bool:
        """Whether the compile uses a unity file or a precompiled header.

        Either can change the generated code, so such a compile must be verified.
        """
        return bool(self.pch) or len(self.sources) > 1

    @property
    def is_plain(self) -> bool:
        """Whether this is the user's original compile command, without any tuning."""
        return len(self.sources) == 1 and not (self.pch or self.options or self.edits)


@dataclass(frozen=True)
class Plan:
    """The changes to make to a build: unity groups, precompiled headers, options and so on."""

    groups: Sequence[Group] = ()
    pch: Mapping[Source, PrecompiledHeader] = field(default_factory=dict)
    options: Mapping[Source, tuple[str, ...]] = field(default_factory=dict)
    edits: EditedTree | None = None
    link_options: tuple[str, ...] = ()
    # For each source that is not compiled, the source of another target whose object it reuses.
    borrowed: Mapping[Source, Source] = field(default_factory=dict)
    # borrowed objects whose position in a link is irrelevant
    movable: frozenset[Source] = frozenset()
    # The precompiled header that a unity group's member gets once an edit takes it out of the
    # group.
    pch_when_edited: Mapping[Source, PrecompiledHeader] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        shares_work = self.groups or self.pch or self.borrowed
        return not (shares_work or self.options or self.link_options or self.edits)

    @property
    def grouped(self) -> list[Source]:
        """The sources that are in a unity group, in the order of the groups."""
        return [source for group in self.groups for source in group]

    def steps(self, sources: Sequence[Source]) -> Iterator[Step]:
        """Yields the compiler runs that build the given sources under this plan, in order.

        `sources` must contain either all or none of the members of each unity group.
        """
        group_of = {source: group for group in self.groups for source in group}
        # A precompiled header is built once, so all its users must see the same files.
        edited = {s for s in sources if self.edits and self.edits.affects(s)}
        in_copies = {pch for s, pch in self.pch.items() if self.edits and self.edits.affects(s)}
        for group in dict.fromkeys(group_of.get(source, (source,)) for source in sources):
            if group[0] in self.borrowed:
                continue
            pch = self.pch.get(group[0])
            edits = self.edits if pch in in_copies or not edited.isdisjoint(group) else None
            yield Step(group, pch, self.options.get(group[0], ()), edits)

    def headers_alone(self) -> dict[Source, PrecompiledHeader]:
        """Maps each source to the precompiled header that it uses when it is compiled alone.

        The result also covers sources in unity groups. Such a source leaves its group once the user
        edits it, and is then compiled alone.
        """
        grouped, used = set(self.grouped), {*self.pch.values()}
        alone = {source: pch for source, pch in self.pch.items() if source not in grouped}
        when_edited = self.pch_when_edited.items()
        return alone | {s: pch for s, pch in when_edited if s in grouped and pch in used}

    def common_options(self, sources: Sequence[Source]) -> tuple[str, ...]:
        """Returns the added compiler options that all the given sources have in common.

        The plan adds a list of options to each source. The result is the common prefix of the
        lists.
        """
        columns = zip(*(self.options.get(s, ()) for s in sources if not s.problem), strict=False)
        return tuple(column[0] for column in takewhile(lambda words: len({*words}) == 1, columns))

    def without(
        self,
        *,
        groups: Collection[Source] = (),
        headers: Collection[Source] = (),
        borrowed: Collection[Source] = (),
    ) -> Plan:
        """Returns a copy of the tuning plan with some of its changes undone for the given sources.

        `groups`: these sources leave their unity groups. The smaller groups must be verified again.

        `headers`: these sources lose their precompiled header.

        `borrowed`: these sources stop sharing an object file between targets. The target that
        reused the object file then compiles all of its sources itself.
        """
        groups, headers, borrowed = set(groups), set(headers), set(borrowed)
        smaller = (tuple(s for s in group if s not in groups) for group in self.groups)
        targets = {s.target for s, owner in self.borrowed.items() if {s, owner} & borrowed}
        return replace(
            self,
            groups=[group for group in smaller if len(group) > 1],
            pch={source: pch for source, pch in self.pch.items() if source not in headers},
            borrowed={s: owner for s, owner in self.borrowed.items() if s.target not in targets},
        )


def header_steps(steps: Sequence[Step]) -> list[Step]:
    """Returns one compile for building each precompiled header that the given compiles use."""
    return list(dict.fromkeys(step._replace(sources=()) for step in steps if step.pch))
