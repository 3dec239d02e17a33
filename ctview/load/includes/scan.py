"""Estimates which `#include` lines a compile reached, from the compile's dependency list.

No `#if` is evaluated. The list has the files in the order in which the compiler read them. Suppose
that a.h has the line `#include "b.h"`. That line counts as reached if the compiler read b.h at any
time before it finished a.h.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from ctview.model.include_graph import Directive
from ctview.source.syntax.includes import IncludeLine

_NEVER = 1 << 60


class ScannedLines:
    """The `#include` lines of a build's files, each with the headers that it may refer to."""

    def __init__(self, lines: Mapping[str, Sequence[IncludeLine]]) -> None:
        """`lines` maps the path of every file of the build to its `#include` lines.

        A file that could not be scanned must be present too, with no lines.
        """
        self._scanned = lines
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        for path in lines:
            self._by_name[os.path.basename(path)].append(path)
        self._real, self._ending_in = cache(os.path.realpath), cache(self._find_ending_in)
        self._folders = self._searched_folders()
        self._lines: dict[str, list[list[Directive]]] = {}
        self._named: dict[str, set[str]] = {}
        for path, of_file in lines.items():
            self._lines[path], self._named[path] = [], set()
            for line in of_file:
                headers = self._headers(path, line)
                self._lines[path].append([Directive(path, *line[:2], name) for name in headers])
                self._named[path].update(headers)

    def reached(self, files: Sequence[str], unknown: Collection[str]) -> list[Directive]:
        """Returns the `#include` directives that a compile reached.

        `files` lists the files that the compile read, in order, with the source file first.
        `unknown` has the files that were deleted or changed since the compile. Their `#include`
        lines are ignored.

        A header in `files` may have no matching `#include` line. Such a header is treated as
        included at line 0 of the source file.
        """
        parents, ends = self._nesting(files, unknown)
        place = {path: n for n, path in enumerate(files)}
        found = [Directive(files[0], 0, "", path) for path in files[1:] if path not in parents]
        for path in files:
            end = ends.get(path, len(files))
            for choices in () if path in unknown else self._lines[path]:
                if len(choices) == 1:
                    if place.get(choices[0].header, _NEVER) < end:
                        found += choices
                else:
                    read = [choice for choice in choices if place.get(choice.header, _NEVER) < end]
                    found += [
                        choice for choice in read if parents.get(choice.header) == path
                    ] or read[:1]
        return found

    def names_no_file(self, path: str) -> bool:
        """Returns whether the file `path` has an `#include` of a header that the build never
        read.
        """
        return not all(self._lines[path])

    def _nesting(
        self, files: Sequence[str], unknown: Collection[str]
    ) -> tuple[dict[str, str], dict[str, int]]:
        """Works out which file included which, from the order in which a compile read `files`.

        Returns two dicts. The first maps each header to the file that first included it. The second
        tells when the compiler finished each file: the value is how many of `files` it had opened
        by then.
        """
        named, stack = self._named, [files[0]]
        parents: dict[str, str] = {}
        ends: dict[str, int] = {}
        for place, path in enumerate(files[1:], 1):
            for depth in range(len(stack) - 1, -1, -1):
                if path in named[stack[depth]] and stack[depth] not in unknown:
                    parents[path] = stack[depth]
                    while len(stack) > depth + 1:
                        ends[stack.pop()] = place
                    break
            else:  # a file without a guard may be read again, and reach other lines
                earlier = (f for f in reversed(ends) if path in named[f] and f not in unknown)
                if parent := next(earlier, None):
                    parents[path], ends[parent] = parent, place + 1
            stack.append(path)
        return parents, ends

    def _headers(self, includer: str, line: IncludeLine) -> list[str]:
        """Returns the headers that an `#include` line may refer to, the likeliest first."""
        if beside := self._beside(includer, line):
            return beside
        found = self._ending_in(line.spelling)
        paths = [path for path in found if path != includer or not line.is_next]
        paths = [path for path in paths if found[path] in self._folders] or paths
        # A header that uses #include_next comes earlier on the search path.
        return sorted(paths, key=lambda p: line.is_next == any(n.is_next for n in self._scanned[p]))

    def _beside(self, includer: str, line: IncludeLine) -> list[str]:
        name = line.spelling[1:-1].replace("\0", "")
        if line.is_next or not (line.spelling[0] == '"' or os.path.isabs(name)):
            return []
        wanted = self._real(os.path.join(os.path.dirname(includer), name))
        return [p for p in self._by_name.get(os.path.basename(name), ()) if self._real(p) == wanted]

    def _find_ending_in(self, spelling: str) -> dict[str, str]:
        """Finds the files whose paths end with the name in an `#include`, such as `<sys/a.h>`.

        Returns a dict from each such path to the folder that would have to be on the include path.
        For `/usr/include/sys/a.h`, that folder is `/usr/include`.
        """
        ending = os.path.normpath("/" + spelling[1:-1].lstrip("/"))
        namesakes = self._by_name.get(os.path.basename(ending), ())
        return {path: path.removesuffix(ending) for path in namesakes if path.endswith(ending)}

    def _searched_folders(self) -> set[str]:
        """Infers folders that must have been on the compiler's include path.

        For example, the compiler read `/opt/inc/a.h`, and the only matching line is `#include
        <a.h>`. Then `/opt/inc` is returned. A header that could have been found in several ways
        adds no folder.
        """
        ways = defaultdict[str, set[str]](set)
        for includer, lines in self._scanned.items():
            for line in lines:
                beside = dict.fromkeys(self._beside(includer, line), "")
                for path, folder in (beside or self._ending_in(line.spelling)).items():
                    ways[path].add(folder)
        return {folder for folders in ways.values() if len(folders) == 1 for folder in folders}
