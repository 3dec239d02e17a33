"""Verifies edits of `#include` lines, and measures whether they save time.

Every object file must stay the same, and every edited header must still compile by itself.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from ctview.experiment.preprocess import NotPreprocessed, preprocess
from ctview.toolchain.compile import Compile
from ctview.tune.include_edits.edited_tree import EditedTree, SourceTree
from ctview.tune.include_edits.object_code import comparable, object_digest
from ctview.tune.plan import Step
from ctview.tune.project import Source
from ctview.tune.trials import Trials

NO_BUDGET = "The budget ran out."
_TOGGLE_NDEBUG = "#ifdef NDEBUG\n#undef NDEBUG\n#else\n#define NDEBUG 1\n#endif\n"
_INCLUDES = re.compile(rb"^\s*#\s*include", re.MULTILINE)
_HIDES_HEADERS = re.compile(r"-include-pch|-fmodules.*")
_WITH_LISTING = 1.1  # the cost of a compile with its preprocessing and digest, in plain compiles
_ALONE = 0.5  # the cost of compiling a header alone, relative to its cheapest includer
MOST_PAIRS = 3
_LEAST_SHARE = 0.05  # of the parse time
_LEAST_SECONDS = 0.01
_CLEAR_SHARE = 0.25  # a saving so large needs only two pairs of runs


class Check(NamedTuple):
    """One check that an `#include` edit must pass.

    If `header` is None, the object file of `source` must stay the same. Otherwise `header` must
    compile by itself, with the compiler flags of `source`.
    """

    source: Source
    header: str | None = None
    is_quick: bool = False  # the source is only parsed
    toggles_ndebug: bool = False  # NDEBUG is defined if the build lacks it, and the reverse


class _Object(NamedTuple):
    digest: bytes | None
    warnings: int
    problem: str
    cpu: float


class EditVerifier:
    """Runs the compiles that verify `#include` edits, and caches each result."""

    def __init__(self, trials: Trials, tree: SourceTree) -> None:
        self._trials, self._tree = trials, tree
        self._plain: dict[Check, _Object] = {}
        self._verdicts: dict[object, str] = {}
        self._is_precompiled = cache(lambda f: any(map(os.path.exists, (f"{f}.gch", f"{f}.pch"))))
        self._unread = [s for s in trials.project.sources if not s.text and _has_includes(s)]

    def readers(self, file: str) -> list[Source]:
        """Returns the sources that are known to include the file, the cheapest to compile first."""
        sources = (source for source, files in self._tree.reads.items() if file in files)
        return sorted(sources, key=self._trials.cost)

    def obstacle(self, file: str, *, is_header: bool) -> str | None:
        """Returns why edits of the file cannot be verified, or None if no reason is known."""
        if self._unread and is_header:
            name = self._unread[0].name
            return f"Cannot verify the edit: {name} cannot be preprocessed, and may read this file."
        for source in self.readers(file):
            if source.problem:
                return f"Cannot verify the edit: {source.name} fails to compile unedited."
            for check in (Check(source), Check(source, toggles_ndebug=True)):
                if check in self._plain and not self._plain[check].digest:
                    return _unverifiable(check, self._plain[check])
            words = (word for option in source.compile.options for word in option.words)
            has_gch = any(map(self._is_precompiled, self._tree.reads[source]))
            if has_gch or any(map(_HIDES_HEADERS.fullmatch, words)):
                name = source.name
                return f"Cannot verify the edit: {name} uses a precompiled header or modules."
        return None

    def alone(self, header: str) -> list[Check]:
        """Returns the checks that a header must pass to show that it compiles by itself.

        There is one check for C if a C source includes the header, and likewise one for C++.
        """
        models = {source.language: source for source in reversed(self.readers(header))}
        return [Check(source, header) for source in models.values()]

    def cost(self, checks: Iterable[Check], edited: EditedTree) -> float:
        """Returns the estimated CPU seconds of those checks that have no cached result yet."""
        pending = (check for check in checks if self._key(check, edited) not in self._verdicts)
        return sum(map(self._cost, pending))

    def fault(self, check: Check, edited: EditedTree) -> str:
        """Runs a check on the edited files. Returns why it fails, or "" if it passes."""
        if (key := self._key(check, edited)) not in self._verdicts:
            if not self._trials.can_afford(self.cost([check], edited)):
                return NO_BUDGET
            is_parsed = check.header or check.is_quick
            fault = self._parse(check, edited) if is_parsed else self._compare(check, edited)
            for prefix in (self._tree.mirror.top, os.path.join(self._trials.project.root, "")):
                fault = fault.replace(prefix, "")
            self._verdicts[key] = fault
        return self._verdicts[key]

    def saves_time(self, source: Source, before: EditedTree, after: EditedTree) -> bool:
        """Returns whether an `#include` edit makes a source measurably faster to parse.

        The slowest run with the edit must clearly beat the fastest run without it.
        """
        times_before: list[float] = []
        times_after: list[float] = []
        for pair in range(1, MOST_PAIRS + 1):
            for tree, times in ((before, times_before), (after, times_after)):
                compile_ = tree.applied(source.compile)
                outcome = self._trials.runner.run(compile_, "-fsyntax-only", "-w")
                outcome.discard()
                if not outcome.ok:
                    return False
                times.append(outcome.cpu)
            baseline = min(times_before)
            saved = baseline - max(times_after)
            if saved < max(_LEAST_SECONDS, _LEAST_SHARE * baseline):
                return False
            if pair > 1 and saved >= _CLEAR_SHARE * baseline:
                break
        return True

    def _cost(self, check: Check) -> float:
        if check.header or check.is_quick:
            return self._trials.cost(check.source) * (_ALONE if check.header else 1)
        plain = self._plain.get(check)
        return _WITH_LISTING * plain.cpu if plain else 2 * self._trials.cost(check.source)

    def _key(self, check: Check, edited: EditedTree) -> object:
        files = self._tree.reads[check.source]
        return check, frozenset(copy for copy in edited.copies.items() if copy[0] in files)

    def _configured(self, check: Check, compile_: Compile) -> Compile:
        """Returns the compile command, with NDEBUG toggled if the check asks for that."""
        if check.toggles_ndebug:
            return compile_.plus("-imacros", self._ndebug_toggle, "-Wno-error")
        return compile_

    @cached_property
    def _ndebug_toggle(self) -> str:
        return self._trials.scratch_file("toggle_ndebug.h", _TOGGLE_NDEBUG)

    def _parse(self, check: Check, edited: EditedTree) -> str:
        compile_ = self._configured(check, edited.applied(check.source.compile))
        failure = f"{check.source.name} does not compile"
        if check.header:
            empty = self._trials.scratch_file(os.path.basename(compile_.source), "")
            compile_ = replace(compile_, source=empty).plus("-include", edited.path(check.header))
            failure = f"{self._tree.name_of(check.header)} does not compile alone"
        elif fault := self._preprocessing_fault(check, compile_, edited):
            return fault
        # In C, a call of an undeclared function may be only a warning.
        is_c = check.source.language == "c"
        strict = ["-Wno-error", "-Werror=implicit-function-declaration"] if is_c else ["-w"]
        outcome = self._trials.runner.run(compile_, "-fsyntax-only", "-Wfatal-errors", *strict)
        outcome.discard()
        return (
            ""
            if outcome.ok
            else f"Without the #include, {failure}{_setting(check)}: {outcome.problem}"
        )

    def _compare(self, check: Check, edited: EditedTree) -> str:
        source, setting = check.source, _setting(check)
        if check not in self._plain:
            self._plain[check] = self._object(self._configured(check, source.compile))
            if not (self._plain[check].digest or check.toggles_ndebug):
                self._trials.measure(Step((source,)))  # so that the report names a broken source
        before = self._plain[check]
        if not before.digest:
            return _unverifiable(check, before)
        compile_ = self._configured(check, edited.applied(source.compile))
        if fault := self._preprocessing_fault(check, compile_, edited):
            return fault
        after = self._object(compile_)
        if not after.digest:
            return f"Without the #include, {source.name} does not compile{setting}: {after.problem}"
        if after.digest != before.digest:
            return f"Without the #include, the object code of {source.name} changes{setting}."
        if after.warnings > before.warnings:
            return f"Without the #include, {source.name} gets a new warning{setting}."
        return ""

    def _preprocessing_fault(self, check: Check, compile_: Compile, edited: EditedTree) -> str:
        """Preprocesses a source, to check that it reads the edited copies of the user's files.

        Returns an error message if preprocessing fails, or if it reads an original file in place of
        the edited copy. Otherwise returns "".
        """
        source, setting = check.source, _setting(check)
        try:
            read = set(map(os.path.realpath, preprocess(self._trials.runner, compile_).files))
        except NotPreprocessed as problem:
            return f"Without the #include, {source.name} does not compile{setting}: {problem}"
        if missed := read & edited.copies.keys():
            name = self._tree.name_of(min(missed))
            return (
                f"Cannot verify the edit: {source.name} includes {name} by a path, such as an "
                "absolute one, that cannot be redirected to the edited copy."
            )
        return ""

    def _object(self, compile_: Compile) -> _Object:
        outcome = self._trials.runner.run(comparable(compile_), "-Wfatal-errors")
        digest = object_digest(self._trials.runner, outcome.output) if outcome.ok else None
        outcome.discard()
        unread = "objdump cannot read the object file. Is binutils installed?"
        problem = unread if outcome.ok else outcome.problem
        return _Object(digest, outcome.diagnostics.count("warning:"), problem, outcome.cpu)


def _setting(check: Check) -> str:
    return " when NDEBUG is toggled" if check.toggles_ndebug else ""


def _unverifiable(check: Check, plain: _Object) -> str:
    failure = f"the unedited {check.source.name} fails{_setting(check)}"
    return f"Cannot verify the edit, because {failure}: {plain.problem}"


def _has_includes(source: Source) -> bool:
    with suppress(OSError):
        return bool(_INCLUDES.search(Path(source.compile.path).read_bytes()))
    return True
