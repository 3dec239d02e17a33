"""Decides which sources a remedy may touch: by --exclude, the project's settings and its links."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from ctview.source.system_paths import is_system_path
from ctview.toolchain.forced_includes import has_forced_include
from ctview.tune.checks.archives import ArchiveRules
from ctview.tune.checks.assembly import Unit
from ctview.tune.checks.unit_text import is_toolchain
from ctview.tune.generated_text import can_be_included
from ctview.tune.history import History
from ctview.tune.plan import Group
from ctview.tune.project import CMAKE, MAKE, Project, Source
from ctview.tune.real_build import RealBuild
from ctview.tune.remedies.header_lists import pool_key
from ctview.tune.writers.make import cache_in_makefile, can_precompile

_ODR_TEST = re.compile(r"(?<![a-z])odr(?![a-z])|ODR")
_EXCLUDED = "--exclude names it"


class Scope:
    """`real` is the plain scratch build of a CMake project, if it could be made."""

    def __init__(self, project: Project, excluded: Collection[str], real: RealBuild | None) -> None:
        self._project, self._excluded, self._real = project, excluded, real
        self.borrowed: Mapping[Source, Source] = {}  # as compile-once has planned
        self.earlier_groups: Sequence[Group] = ()  # of the result that this run replaces

    @cached_property
    def history(self) -> History:
        return History(self._project)

    @cached_property
    def borrowers(self) -> dict[Source, list[Source]]:
        """The sources that take each owner's object."""
        borrowers: dict[Source, list[Source]] = {}
        for borrower, owner in self.borrowed.items():
            borrowers.setdefault(owner, []).append(borrower)
        return borrowers

    @property
    def is_timed(self) -> bool:
        """Whether a real build has timed each compile, and will give the result's figure."""
        return bool(self._real) and all(s.recorded_cpu for s in self._project.sources)

    def unity_obstacle(self, source: Source) -> str | None:
        if self._is_excluded(source):
            return _EXCLUDED
        if _ODR_TEST.search(os.path.basename(source.name)):
            return "its name says that it tests the one-definition rule, as a unit of its own"
        if not self._project.knows_targets:
            return "the database does not say what links it; use ctview tune -- make"
        if not can_be_included(os.path.join(source.compile.folder, source.compile.source)):
            return "an #include cannot spell its path"
        for borrower in self.borrowers.get(source, ()):
            if pool_key(borrower) != pool_key(source):  # as with -fPIC, in a group it could matter
                return f"{borrower.target} takes its object, and has other options"
        if self.history.is_often_edited(source.compile.path):
            return self.history.how_often(source.compile.path)
        return self._real.obstacles(source).unity if self._real else None

    def borrowing_obstacle(self, source: Source) -> str | None:
        if self._is_excluded(source):
            return _EXCLUDED
        return self._real.obstacles(source).borrowing if self._real else None

    def header_pool(self, source: Source) -> object:
        """Returns what is equal for sources that the build tool can give one header."""
        if self._project.tool == MAKE:
            return source.flag_set[1:]
        copy = self._real.configuration.copies.get(source.target) if self._real else None
        return pool_key(source) if copy and not copy.differences else source.flag_set

    def may_be_precompiled(self, path: str) -> bool:
        """Says whether a header may hold the file. Only with CMake does one hold the project's."""
        if is_toolchain(path) or is_system_path(path):
            return True
        if self._real is None or self._real.is_made_by_the_build(path):
            return False
        return not self.history.is_often_edited(path)

    def compiler_cache(self, sources: Sequence[Source]) -> str:
        """Names the compiler cache, if any, that one of these sources goes through."""
        if self._real:
            targets = self._real.configuration.targets
            return max(targets[source.target].compiler_cache for source in sources)
        if self._project.tool == MAKE and (cache := cache_in_makefile(self._project, sources)):
            return cache
        return self._project.compiler_cache

    def link_obstacle(self, source: Source, unit: Unit) -> str | None:
        """Returns why grouping the source could change which code a program links."""
        if not self._is_archived(source):
            return None
        if self._archived_names[source.name] > 1:
            return "it is in two static libraries, and a program may link both"
        return self._archive_rules.obstacle(source, unit)

    def header_obstacles(self, sources: Sequence[Source]) -> dict[Source, str]:
        """Returns those of a target's sources that may not get a precompiled header."""
        if self._project.tool == MAKE and (reason := can_precompile(self._project, sources)):
            return dict.fromkeys(sources, reason)
        # GCC uses no precompiled header behind another forced include, such as the project's own.
        if has_forced_include(sources[0].compile):
            return dict.fromkeys(sources, "its flags force another header in first")
        obstacles = {}
        for source in sources:
            if self._is_excluded(source):
                obstacles[source] = _EXCLUDED
            elif self._real and (why := self._real.obstacles(source).header):
                obstacles[source] = why
        return obstacles

    def without_excluded(
        self, options: Mapping[Source, tuple[str, ...]]
    ) -> Mapping[Source, tuple[str, ...]]:
        """Leaves out each target in which an excluded source would get an option."""
        spared = {source.target for source in options if self._is_excluded(source)}
        return {source: words for source, words in options.items() if source.target not in spared}

    @cached_property
    def _archived_names(self) -> Counter[str]:
        return Counter(s.name for s in self._project.sources if self._is_archived(s))

    @cached_property
    def _archive_rules(self) -> ArchiveRules:
        return ArchiveRules((self._real.project if self._real else self._project).sources)

    def _is_archived(self, source: Source) -> bool:
        if self._real:
            return self._real.is_archived(source)
        return self._project.tool == CMAKE or ".a" in source.target

    def _is_excluded(self, source: Source) -> bool:
        names = source.name, os.path.basename(source.name), source.compile.path, source.target
        return any(fnmatchcase(name, pattern) for name in names for pattern in self._excluded)
