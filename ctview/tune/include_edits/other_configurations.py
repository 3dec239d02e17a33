"""Finds reasons why an `#include` line may be needed in a configuration that is not compiled.

The compiler sees only the active `#if` branches, so this check reads the text of all of them. It
can only prevent a removal, and never replaces the comparison of object code.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ctview.experiment.preprocess import real_path
from ctview.tune.checks.unit_text import is_toolchain
from ctview.tune.containers import reachable
from ctview.tune.include_edits.edited_tree import Edit, SourceTree
from ctview.tune.include_edits.possible_includes import PASTE, PossibleIncludes
from ctview.tune.project import Source

_NOT_FROM_HEADERS = frozenset({"NDEBUG", "__cplusplus"})


class OtherConfigurations:
    """Checks whether code in an inactive `#if` branch may need a header that is to be removed.

    It compares the identifiers in the header with those that such code uses.
    """

    def __init__(self, tree: SourceTree, includes: PossibleIncludes) -> None:
        self._tree, self._includes, self._names = tree, includes, includes.names

    def unverified_includer(self, file: str) -> str | None:
        """Returns a file that could include `file` in another configuration, but does not now.

        Such an includer is not compiled now, or has the `#include` in an inactive `#if` branch. So
        ctview cannot check whether editing `file` breaks the includer. Returns None if there is no
        such includer.
        """
        verified: set[str] = set()
        for files in self._tree.reads.values():
            if file in files:
                verified |= files
        return min(self._includes.includers(file) - verified, default=None)

    def objection(self, earlier: Sequence[Edit], edit: Edit) -> str | None:
        """Returns why another configuration may need the `#include` that `edit` removes, or None.

        The `earlier` edits are assumed to be applied already.
        """
        provided = self._includes.with_all_includes([edit.header])
        for source, files in self._tree.reads.items():
            if edit.file in files:
                remaining = self._still_read(source, [*earlier, edit])
                if reason := self._objection_in(files, remaining, provided):
                    return reason
        return None

    def _objection_in(self, read: set[str], remaining: set[str], provided: set[str]) -> str | None:
        """Returns why one translation unit might need a removed header in another configuration.

        `read` has the files that the translation unit reads now. `remaining` has the files that it
        reads after the edit. `provided` has the removed header and every file that this header
        could include. Returns None if there is no such reason.
        """

        def inactive_includes(file: str) -> set[str]:
            return set() if is_toolchain(file) else self._includes.included_by(file) - read

        users = reachable(remaining, inactive_includes)
        own_users = sorted(file for file in users if not is_toolchain(file))
        own_provided = sorted(file for file in provided if not is_toolchain(file))
        bodies = self._macros(own_users)
        macros, own_macros = self._macro_names(provided), self._macro_names(own_provided)
        for file in own_users:
            if macro := _tested_macro(_expanded(self._names(file).tested, bodies), macros):
                return self._is_tested(file, macro)
        # System headers include what they test, but a project's macro may configure them.
        for file in sorted(filter(is_toolchain, users)) if own_macros else ():
            if shared := self._names(file).tested & own_macros:
                return self._is_tested(file, min(shared))

        lost = provided - remaining
        missing = self._missing_include(file for file in own_provided if file in lost)
        for file in own_users:
            names = self._names(file)
            used = _expanded(names.conditional_names if file in read else names.names, bodies)
            if missing and (used or names.tested - _NOT_FROM_HEADERS):
                return (
                    f"The header can include {missing}, which was not found, and conditional code "
                    f"in {self._shown(file)} may need that missing file."
                )
            for header in sorted(lost) if used else ():
                if shared := (used & self._names(header).names) - {PASTE}:
                    return (
                        f"Conditional code in {self._shown(file)} uses the name "
                        f"{max(sorted(shared), key=len)}, which may come from this header."
                    )
        return None

    def _still_read(self, source: Source, edits: Sequence[Edit]) -> set[str]:
        removed = {(edit.file, edit.line) for edit in edits}
        headers: dict[str, list[str]] = {}
        for directive in source.directives:
            includer = real_path(directive.includer)
            if (includer, directive.line) not in removed:
                headers.setdefault(includer, []).append(real_path(directive.header))
        return reachable([real_path(source.compile.path)], lambda file: headers.get(file, ()))

    def _macros(self, files: Iterable[str]) -> dict[str, set[str]]:
        bodies: dict[str, set[str]] = {}
        for file in files:
            for macro, body in self._names(file).macros.items():
                bodies.setdefault(macro, set()).update(body)
        return bodies

    def _macro_names(self, files: Iterable[str]) -> set[str]:
        return {macro for file in files for macro in self._names(file).macros}

    def _missing_include(self, files: Iterable[str]) -> str | None:
        return next(filter(None, map(self._includes.missing_include, files)), None)

    def _is_tested(self, file: str, macro: str) -> str:
        return f"The header can define {macro}, which an #if in {self._shown(file)} tests."

    def _shown(self, file: str) -> str:
        return file.removeprefix(self._tree.root + "/")


def _expanded(names: set[str], bodies: dict[str, set[str]]) -> set[str]:
    """Returns `names` plus every identifier that macro expansion could produce from them.

    `bodies` maps each macro's name to the identifiers in its body.
    """
    return reachable(names, lambda name: bodies.get(name, ()))


def _tested_macro(tested: set[str], macros: set[str]) -> str | None:
    """Returns one of `macros` that an `#if` condition tests, or None if none is tested.

    `tested` has the identifiers in the conditions. If `tested` includes the `##` operator, names
    may be pasted together. A prefix or suffix of a macro's name then also counts as a match.
    """
    matches = tested & macros
    if not matches and PASTE in tested:
        parts = tuple(tested)
        matches = {macro for macro in macros if macro.startswith(parts) or macro.endswith(parts)}
    return min(matches, default=None)
