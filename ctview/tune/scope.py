"""Decides which sources a remedy may touch: by --exclude, the project's settings and its links."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from ctview.tune.checks.archives import ArchiveRules
from ctview.tune.checks.assembly import Unit
from ctview.tune.generated_text import can_be_included
from ctview.tune.project import CMAKE, MAKE, Project, Source
from ctview.tune.real_build import RealBuild
from ctview.tune.writers.make import can_precompile

_ODR_TEST = re.compile(r"(?<![a-z])odr(?![a-z])|ODR")
_EXCLUDED = "--exclude names it"


class Scope:
    """`real` is the plain scratch build of a CMake project, if it could be made."""

    def __init__(self, project: Project, excluded: Collection[str], real: RealBuild | None) -> None:
        self._project, self._excluded, self._real = project, excluded, real

    def unity_obstacle(self, source: Source) -> str | None:
        if self._is_excluded(source):
            return _EXCLUDED
        if _ODR_TEST.search(os.path.basename(source.name)):
            return "its name says that it tests the one-definition rule, as a unit of its own"
        if not self._project.knows_targets:
            return "the database does not say what links it; use ctview tune -- make"
        if not can_be_included(os.path.join(source.compile.folder, source.compile.source)):
            return "an #include cannot spell its path"
        return self._real.obstacles(source)[0] if self._real else None

    def link_obstacle(self, source: Source, unit: Unit) -> str | None:
        """Returns why grouping the source could change which code a program links."""
        if not self._is_archived(source):
            return None
        for other in self._project.sources:
            if other is not source and other.name == source.name and self._is_archived(other):
                return "it is in two static libraries, and a program may link both"
        return self._archive_rules.obstacle(source, unit)

    def header_obstacles(self, sources: Sequence[Source]) -> dict[Source, str]:
        """Returns those of a target's sources that may not get a precompiled header."""
        if self._project.tool == MAKE and (reason := can_precompile(self._project, sources)):
            return dict.fromkeys(sources, reason)
        obstacles = {}
        for source in sources:
            if self._is_excluded(source):
                obstacles[source] = _EXCLUDED
            elif self._real and (why := self._real.obstacles(source)[1]):
                obstacles[source] = why
        return obstacles

    def without_excluded(
        self, options: Mapping[Source, tuple[str, ...]]
    ) -> Mapping[Source, tuple[str, ...]]:
        """Leaves out each target in which an excluded source would get an option."""
        spared = {source.target for source in options if self._is_excluded(source)}
        return {source: words for source, words in options.items() if source.target not in spared}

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
