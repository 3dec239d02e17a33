"""Decides which headers are known to be private, so that no code outside the build reads them."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

from ctview.experiment.preprocess import real_path
from ctview.toolchain.languages import C_FAMILY, HEADERS, INCLUDED_PARTS, suffix_of
from ctview.tune.edited_tree import Tree
from ctview.tune.exported_files import Exports, exports_of
from ctview.tune.possible_includes import PossibleIncludes
from ctview.tune.trials import Trials


class PublicHeaders:
    """Treats every header as public unless the build tool shows that it is not."""

    def __init__(self, trials: Trials, tree: Tree, includes: PossibleIncludes) -> None:
        self._trials, self._tree, self._includes = trials, tree, includes

    def why_public(self, header: str) -> str | None:
        """Returns why the header is or may be public, or None if it is known to be private."""
        if reason := self._why_exported(header):
            return f"It {reason}."
        if self._exports.doubt:
            return f"It may be public: {self._exports.doubt}."
        if header in self._brought_in_by_public:
            return "A public header includes it."
        if not self._installed_headers:
            for source, files in self._tree.reads.items():
                if header in files and source.target in self._exports.undeclared_libraries:
                    return (
                        f"It may be public: the library {source.target} reads it, and the build "
                        "does not say which headers that library offers."
                    )
        return None

    @cached_property
    def _exports(self) -> Exports:
        return exports_of(self._trials.project, self._trials.runner)

    @cached_property
    def _installed_headers(self) -> set[str]:
        files: set[str] = set()
        for path in self._exports.installed:
            files.add(path)
            for folder, _, names in os.walk(path):
                files.update(real_path(os.path.join(folder, name)) for name in names)
        return {file for file in files if suffix_of(file) in (*HEADERS, *INCLUDED_PARTS)}

    @cached_property
    def _installed_names(self) -> set[str]:
        return set(map(os.path.basename, self._installed_headers))

    @cached_property
    def _brought_in_by_public(self) -> set[str]:
        public = set(self._installed_headers)
        for file in set(self._includes.project_files).union(*self._tree.reads.values()):
            is_header = suffix_of(file) not in C_FAMILY
            if is_header and file.startswith(self._tree.root) and self._why_exported(file):
                public.add(real_path(file))
        return self._includes.brought_in(public)

    def _why_exported(self, file: str) -> str | None:
        if "include" in Path(self._tree.name_of(file)).parent.parts:
            return "is in a folder named include"
        folders = set(map(str, Path(file).parents))
        if file in self._exports.installed or folders & self._exports.installed:
            return "is installed"
        if folders & self._exports.public_folders:
            return "is in a library's public include folder"
        if os.path.basename(file) in self._installed_names:
            return "has the name of an installed header, which may be a copy of it"
        return None
