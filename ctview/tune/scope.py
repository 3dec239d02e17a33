"""Decides which sources may get a unity file, a precompiled header or other tuning.

That depends on `--exclude`, the project's own settings, its git history and how it is linked.
"""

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
from ctview.tune.containers import grouped_by
from ctview.tune.generated_text import can_be_included
from ctview.tune.history import History
from ctview.tune.plan import Group
from ctview.tune.project import CMAKE, MAKE, Project, Source
from ctview.tune.real_build import RealBuild
from ctview.tune.remedies.header_lists import pool_key
from ctview.tune.writers.make import cache_in_makefile, precompile_obstacle

_ODR_TEST = re.compile(r"(?<![a-z])odr(?![a-z])|ODR")
_EXCLUDED = "it matches --exclude"


class Scope:
    """Says why a source may not get a unity file, a precompiled header or other tuning.

    `real` is the untuned scratch build of a CMake project, or None if there is no such build.
    """

    def __init__(self, project: Project, excluded: Collection[str], real: RealBuild | None) -> None:
        self._project, self._excluded, self._real = project, excluded, real
        # the objects that compile-once plans to reuse
        self.borrowed: Mapping[Source, Source] = {}
        self.earlier_groups: Sequence[Group] = ()  # of the result that this run replaces

    @cached_property
    def history(self) -> History:
        return History(self._project)

    @cached_property
    def borrowers(self) -> dict[Source, list[Source]]:
        """Maps a source to the sources in other targets that reuse its object file."""
        return grouped_by(self.borrowed, self.borrowed.__getitem__)

    @property
    def is_timed(self) -> bool:
        """Whether a full CMake build has timed every compile, and will measure the final saving."""
        return bool(self._real) and all(s.recorded_cpu for s in self._project.sources)

    def unity_obstacle(self, source: Source) -> str | None:
        if self._is_excluded(source):
            return _EXCLUDED
        if _ODR_TEST.search(os.path.basename(source.name)):
            return (
                "its name suggests a test of the one-definition rule, which must be compiled "
                "separately"
            )
        if not self._project.knows_targets:
            return (
                "compile_commands.json does not name its target; record the build with: ctview "
                "tune -- make"
            )
        if not can_be_included(source.given_path):
            return "its path has a character that an #include line cannot contain"
        for borrower in self.borrowers.get(source, ()):
            # a flag such as -fPIC could matter in a unity file
            if pool_key(borrower) != pool_key(source):
                return f"{borrower.target} reuses its object file, but has different flags"
        if self.history.is_often_edited(source.compile.path):
            return self.history.how_often(source.compile.path)
        return self._real.obstacles(source).unity if self._real else None

    def borrowing_obstacle(self, source: Source) -> str | None:
        if self._is_excluded(source):
            return _EXCLUDED
        return self._real.obstacles(source).borrowing if self._real else None

    def header_pool(self, source: Source) -> object:
        """Returns a key that is equal for sources that can share one precompiled header."""
        if self._project.tool == MAKE:
            return source.flag_set[1:]
        copy = self._real.configuration.copies.get(source.target) if self._real else None
        return pool_key(source) if copy and not copy.differences else source.flag_set

    def may_be_precompiled(self, path: str) -> bool:
        """Returns whether a header file may go into a precompiled header.

        System and third-party headers are always allowed. The project's own headers are allowed
        only in a CMake build. Even there, generated headers and often edited headers are not.
        """
        if is_toolchain(path) or is_system_path(path):
            return True
        if self._real is None or self._real.is_made_by_the_build(path):
            return False
        return not self.history.is_often_edited(path)

    def compiler_cache(self, sources: Sequence[Source]) -> str:
        """Returns the name of a compiler cache, such as ccache, that the sources use, or ""."""
        if self._real:
            targets = self._real.configuration.targets
            return max(targets[source.target].compiler_cache for source in sources)
        if self._project.tool == MAKE and (cache := cache_in_makefile(self._project, sources)):
            return cache
        return self._project.compiler_cache

    def link_obstacle(self, source: Source, unit: Unit) -> str | None:
        """Returns why putting the source in a unity group could change what is linked, or None."""
        if not self._is_archived(source):
            return None
        if self._archived_names[source.name] > 1:
            return "it is in two static libraries, and a program may link both"
        return self._archive_rules.obstacle(source, unit)

    def header_obstacles(self, sources: Sequence[Source]) -> dict[Source, str]:
        """Returns {source: reason} for each source that cannot use a precompiled header.

        All of `sources` belong to one target.
        """
        if self._project.tool == MAKE and (reason := precompile_obstacle(self._project, sources)):
            return dict.fromkeys(sources, reason)
        # GCC ignores a precompiled header that comes after another forced include.
        if has_forced_include(sources[0].compile):
            return dict.fromkeys(sources, "its flags already force-include another header")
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
        """Returns `options` without the sources that `--exclude` protects.

        `options` maps each source to the compiler options that tuning would add. If one of these
        sources is excluded, all sources of the same target are left out too.
        """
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
