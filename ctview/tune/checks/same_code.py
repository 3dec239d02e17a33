"""Verifies that a unity group or precompiled header does not change the generated code."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ctview.model.errors import CtviewError
from ctview.toolchain.command import Argument
from ctview.toolchain.compile import CLANG, Compile
from ctview.toolchain.languages import suffix_of
from ctview.tune.checks.assembly import Unit, catch_differences, differences, read_unit
from ctview.tune.checks.preprocessed_diff import with_fixed_date_macros
from ctview.tune.generated_text import header_text, pch_options
from ctview.tune.plan import Group, PrecompiledHeader, Step
from ctview.tune.project import Source
from ctview.tune.trials import Trials

_UNOPTIMIZED = (
    *("-O0", "-g0", "-w", "-fno-lto", "-fno-sanitize=all", "-fno-verbose-asm"),
    *("-ffunction-sections", "-fdata-sections"),
    # Without these, a function's code depends on whether its callee is in the same unit.
    *("-fPIC", "-fsemantic-interposition", "-fvisibility=default"),
)
# Instrumentation adds tables for the whole unit, and some options need LTO.
_NOT_COMPARED = re.compile(
    r"--?coverage|-f(?:test-coverage|profile-.*|coverage-mapping|whole-program.*|sanitize.*"
    r"|virtual-function-elimination|visibility-inlines-hidden)|-gsplit-dwarf"
)
# Clang infers `noexcept` in the order in which it emits functions, which changes their callers.
_WITHOUT_EXCEPTIONS = "-fignore-exceptions"
# Without these, Clang instruments even at -O0, and inlines in an order that depends on the rest of
# the translation unit.
_WITHOUT_PASSES = ("-Xclang", "-disable-llvm-passes")
_CATCH = re.compile(rb"\bcatch\s*\(")
_IN_UNITY_FILE = re.compile(r"/unity\.c(?:pp)?:(\d+)")
_ERROR = re.compile(r"\b[Ee]rror\b[:,]")


class NotCompiled(CtviewError):
    """The compiler reported an error for a translation unit that was being verified."""

    def __init__(self, problem: str, diagnostics: str) -> None:
        super().__init__(problem)
        self.diagnostics = diagnostics


class CodeVerifier:
    """Checks that a unity file or precompiled header leaves the `-O0` assembly unchanged.

    The compiles for this check do not count against tune's `--budget`.
    """

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._plain: dict[tuple[Source, bool], Unit] = {}
        self._headers: dict[tuple[PrecompiledHeader, bool], list[str]] = {}
        self._same: set[tuple[Group, PrecompiledHeader | None]] = set()
        self._locks: dict[object, threading.Lock] = {}

    def plain(self, source: Source, with_exceptions: bool = False) -> Unit:
        """Returns the parsed `-O0` assembly of a source compiled alone, without any tuning.

        The result is cached. Raises NotCompiled if the compile fails.
        """
        key = source, with_exceptions
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._plain:
                self._plain[key] = self._unit(Step((source,)), with_exceptions)
            return self._plain[key]

    def changed(self, step: Step) -> dict[Source, str]:
        """Finds the sources that compile to different code with a unity file or precompiled header.

        `step` is the compile that uses the unity file or precompiled header. Returns {source:
        description of the change}. The result also has any source that a compile error makes
        impossible to verify.
        """
        group, broken = step.sources, {}
        step = Step(group, step.pch)
        if self.is_same(step):
            return {}
        for source in group:
            try:
                self.plain(source)
            except NotCompiled as problem:
                broken[source] = f"it cannot be verified, because it fails at -O0: {problem}"
        if broken:
            return broken
        try:
            changes = list(differences([*map(self.plain, group)], self._unit(step, False)))
            if not changes and group[0].compile.family == CLANG and any(map(_has_catch, group)):
                members = [self.plain(source, True) for source in group]
                changes = list(catch_differences(members, self._unit(step, True)))
        except NotCompiled as problem:
            return self.blamed(group, problem.diagnostics)
        if not changes:
            self._same.add((group, step.pch))
        return {group[member]: text for member, text in reversed(changes)}

    def with_initializers_of(
        self, pch: PrecompiledHeader, sources: Sequence[Source]
    ) -> list[Source]:
        """Returns the sources that already have every static initializer of the precompiled header.

        Using `pch` therefore adds no initializer to these sources.
        """
        model = pch.model.compile
        text = header_text(pch.headers, model.family)
        path = self._trials.scratch_file(f"alone{suffix_of(model.source)}", text)
        alone = replace(pch.model, compile=replace(model, source=path))
        with suppress(NotCompiled):  # the comparison reports that
            if added := self._unit(Step((alone,)), False).initializers:
                return [source for source in sources if added <= self.plain(source).initializers]
        return list(sources)

    def is_same(self, step: Step) -> bool:
        """Returns whether this tuned compile has already passed the assembly comparison.

        It only looks up the results of earlier calls to `changed`.
        """
        return (step.sources, step.pch) in self._same

    def blamed(self, group: Group, diagnostics: str) -> dict[Source, str]:
        """Assigns the errors of a unity file's compile to its member sources.

        Returns the first error of each source that has one.
        """
        root = self._trials.project.root.rstrip("/") + "/"
        errors: dict[Source, str] = {}
        current = group[-1]
        for line in diagnostics.splitlines():
            place = _IN_UNITY_FILE.search(line)
            if place and 2 <= int(place[1]) < len(group) + 2:  # its first line is a comment
                current = group[int(place[1]) - 2]
            if _ERROR.search(line):
                errors.setdefault(current, line.replace(root, "")[:300])
        errors = errors or {current: diagnostics.strip().rpartition("\n")[2][:300]}
        return {source: f"it does not compile: {error}" for source, error in errors.items()}

    def _unit(self, step: Step, with_exceptions: bool) -> Unit:
        compile_ = _unoptimized(self._trials.compile_of(step), with_exceptions)
        if step.pch:
            compile_ = compile_.plus(*self._header_options(step.pch, with_exceptions))
        path = self._run(compile_, "-S")
        began = time.thread_time()
        unit = read_unit(path.read_text("latin-1"))
        self._trials.count_as_verifying(time.thread_time() - began)
        path.unlink()
        return unit

    def _header_options(self, pch: PrecompiledHeader, with_exceptions: bool) -> list[str]:
        key, model = (pch, with_exceptions), pch.model
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._headers:
                family = model.compile.family
                path = self._trials.scratch_file("pch.h", header_text(pch.headers, family))
                header = replace(model.compile, source=path, language=f"{model.language}-header")
                more = ["-fpch-instantiate-templates"] if family == CLANG else []
                self._run(_unoptimized(header, with_exceptions), *more).rename(f"{path}.gch")
                self._headers[key] = pch_options(family, f"{path}.gch")
            return self._headers[key]

    def _run(self, compile_: Compile, *more: str) -> Path:
        outcome = self._trials.runner.run(compile_, *more)
        self._trials.count_as_verifying(outcome.cpu)
        if not outcome.ok:
            outcome.discard()
            raise NotCompiled(outcome.problem, outcome.diagnostics)
        return Path(outcome.output)


def _unoptimized(compile_: Compile, with_exceptions: bool) -> Compile:
    plain = with_fixed_date_macros(compile_.without(_is_not_compared))
    plain = plain.plus(*_UNOPTIMIZED, *_same_branches(compile_))
    if compile_.family != CLANG:
        return plain
    plain = plain.plus("-Qunused-arguments", "-ferror-limit=200", *_WITHOUT_PASSES)
    return plain if with_exceptions else plain.plus(_WITHOUT_EXCEPTIONS)


def _same_branches(compile_: Compile) -> Iterator[str]:
    """Yields options that make a `-O0` compile take the same `#if` branches as `compile_`.

    The optimization level and sanitizers of `compile_` predefine macros such as `__OPTIMIZE__`. The
    yielded options restore those macros.
    """
    options = [argument.option for argument in compile_.options]
    level = next((option for option in reversed(options) if option.startswith("-O")), "-O0")
    if level != "-O0":
        # Fortified functions compile only if they are really optimized.
        yield from ("-D__OPTIMIZE__", "-U__NO_INLINE__", "-U_FORTIFY_SOURCE")
    if level in ("-Os", "-Oz"):
        yield "-D__OPTIMIZE_SIZE__"
    wanted = " ".join(option for option in options if option.startswith("-fsanitize="))
    for sanitizer in re.findall(r"[=,](address|thread|memory)\b", wanted):
        if compile_.family == CLANG:
            yield f"-fsanitize={sanitizer}"
        else:
            yield f"-D__SANITIZE_{sanitizer.upper()}__"


def _is_not_compared(argument: Argument) -> bool:
    """Returns whether an option must be dropped when compiling at `-O0` to compare assembly.

    Instrumentation options are dropped, and so are options that need LTO. Options for the project's
    own precompiled header are dropped too, because Clang rejects that header when the flags differ.
    Without those options, Clang reads the header's source.
    """
    value = argument.value or ""
    is_own_header = argument.option == "-Xclang" and value.endswith(("-include-pch", ".pch"))
    return is_own_header or bool(_NOT_COMPARED.fullmatch(argument.option))


def _has_catch(source: Source) -> bool:
    if source.text is None:
        return source.language != "c"
    return any(_CATCH.search(text) for _, text in source.text.own_texts())
