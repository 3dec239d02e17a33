"""Repairs the header times in traces from Clang 18 and older.

Those versions can end a header's span too late. A span is a timed event in the trace. Clang keeps
one stack of open spans, and always ends the top one. A header's last declaration may have a span of
its own. That span is still open when the lexer looks ahead into the next header. Each span then
gets the end time of another span (LLVM issue 56554).

For example, a.h ends with such a declaration, b.h is included next, and b.h starts by including
c.h. Then the span of a.h lasts until b.h ends, and the span of b.h lasts until c.h ends. The span
of c.h ends at once, so it is usually too short to be written. If the `#include` of b.h follows a
template in the same file, the template's span lasts until b.h ends.

All start times are right. The end times are right too, but are attached to the wrong spans. The
source files show which span each end time belongs to.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ctview.model.profile import NOTE
from ctview.parsers.time_trace import kinds
from ctview.parsers.time_trace.names import normal_path
from ctview.parsers.time_trace.nesting import outermost
from ctview.parsers.time_trace.spans import Spans
from ctview.parsers.time_trace.traced_sources import TracedSources, file_name
from ctview.source.syntax.includes import IncludeLine
from ctview.source.system_paths import is_system_path

_DEEPEST = 200  # Clang's own limit on nested includes
_SHORTEST = 1000  # microseconds; less than this is not worth dividing
_NOTABLE = 0.02  # of the compile, for a doubt to be told
_LEADING = 0.5  # of the compile, for a header that cannot be checked to be told
_DECLARATION = "ParseDeclarationOrFunctionDefinition"  # Clang 18 has spans of plain declarations
_DECLARED_NAME = re.compile(r"(?>\w++::)*+(\w++)")
_PLACE = re.compile(r"([^<>]{1,4096}?):[0-9]++:[0-9]")
_FAULT = "Clang before 19 can add a header's time to the header included before it"


@dataclass(eq=False)
class _Inclusion:
    """A node of the include tree: one inclusion of the file `path`.

    `start` and `end` are in microseconds. `children` has the files that this file included.
    """

    path: str
    start: int
    end: int
    children: list[_Inclusion] = field(default_factory=list)
    template: str | None = None  # its name, for the span of a template, which has no path
    line: int = 0  # the last that is known to have been reached, apart from its children's

    def add(self, path: str, start: int, end: int) -> _Inclusion:
        self.children.append(_Inclusion(path, start, end))
        return self.children[-1]

    def below(self) -> Iterator[_Inclusion]:
        """Yields all headers below this inclusion, each after the headers that it includes.

        Clang writes the events to the trace in this same order.
        """
        for child in self.children:
            yield from child.below()
            if child.template is None:
                yield child

    @property
    def busy_until(self) -> int:
        """The latest time at which this file is known to have been open."""
        return self.children[-1].end if self.children else self.start


def repair_headers(spans: Spans, trace: str, folder: str | None) -> list[str]:
    """Corrects the wrong end times that Clang before version 19 gives to headers in a trace.

    It reads the source files to do so. `spans`, the trace's timed events, is changed in place.
    Returns warnings about headers whose times remain uncertain.
    """
    if not (written := _as_written(spans)):
        return []
    paths = list(dict.fromkeys(reading.path for reading in written.below()))
    module = next(iter(spans.each_detail(spans.of(kinds.MODULE)[:1])), "")
    sources = TracedSources(trace, folder, module, paths, (spans.began or 0) / 1e6)
    length = int(spans.end[spans.real].max())
    is_checked = sources.is_on_this_machine
    warnings = []
    if is_checked:
        repair = _Repair(spans, sources, paths, length * _NOTABLE)
        root = _Inclusion(sources.main, written.start, written.end)
        repair.fill(written, None, root)
        if repair.has_changed and root.children:
            spans.replace_headers([(span.path, span.start, span.end) for span in root.below()])
        written, warnings = root, repair.warnings
    for reading in written.below():
        is_leading = reading.end - reading.start > max(length * _LEADING, _SHORTEST)
        is_own = is_leading and not is_system_path(reading.path)
        if is_own and not (is_checked and sources.text(reading.path)):
            warnings.append(
                f"{NOTE}{_FAULT}, and show the later header as included by the earlier one. This "
                "trace cannot be checked for that, because its sources are absent or have changed"
            )
            break
    return warnings


def _as_written(spans: Spans) -> _Inclusion | None:
    """Returns the tree of header inclusions that the trace records, before any repair.

    Returns None in three cases: the trace has no inclusions, they are nested too deeply, or one of
    them is not on the main thread.
    """
    templates = spans.named("ParseTemplate")
    templates = templates[spans.end[templates] - spans.start[templates] >= _SHORTEST]
    chosen = np.sort(np.concatenate((spans.of(kinds.HEADER), templates)))[::-1]
    chosen = chosen[np.lexsort((-spans.end[chosen], spans.start[chosen]))]
    if not len(chosen) or spans.thread[chosen].any():
        return None
    stack = [_Inclusion("", 0, int(spans.end[chosen].max()) + 1)]
    starts, ends = spans.start[chosen].tolist(), spans.end[chosen].tolist()
    are_headers = (spans.kind[chosen] == kinds.HEADER).tolist()
    for detail, start, end, is_header in zip(
        spans.each_detail(chosen), starts, ends, are_headers, strict=True
    ):
        while stack[-1].end <= start:
            stack.pop()
        if len(stack) > _DEEPEST:
            return None
        path = normal_path(detail) if is_header else ""
        stack.append(stack[-1].add(path, start, min(end, stack[-1].end)))
        stack[-1].template = None if is_header else detail
    return stack[0]


class _Repair:
    """Builds the correct tree of header inclusions from the tree in the trace and the sources."""

    def __init__(
        self, spans: Spans, sources: TracedSources, paths: list[str], notable: float
    ) -> None:
        self._spans, self._sources, self._notable = spans, sources, max(notable, 10 * _SHORTEST)
        self._written = set(map(os.path.basename, paths))
        self._finished: list[str] = []  # headers whose lines have all been reached
        self._reached: set[str] = set()  # the file names in those lines, as far as looked at
        self._has_declaration_spans = _DECLARATION in (*spans.names, *spans.totals)
        self.has_changed = False
        self.warnings: list[str] = []

    def fill(self, span: _Inclusion, parent: _Inclusion | None, current: _Inclusion | None) -> None:
        """Repairs one node of the trace's faulty include tree, `span`.

        The time of `span` may really cover several headers that the file `parent` included. This
        method adds those headers to the repaired tree. `current` is the first of them.

        `current` is None in one case: the trace gives `span` the name of `parent`, but the recorded
        time belongs to the first header that `parent` includes.
        """
        waiting = span.children[::-1]
        while waiting:
            child = waiting.pop()
            if child.template is not None:
                if current and (line := self._include_after(child.template, current, waiting)):
                    current.line = line - 1
                    self.fill(child, current, None)
                else:
                    waiting += child.children[::-1]
                continue
            while parent and not (current and self._may_include(current, child.path)):
                if not (hidden := self._read_unseen(current, parent, child.end)):
                    break
                current = self._hand_over(current, hidden, parent, span, child)
            if current and self._may_include(current, child.path):
                self._copy(child, current)
                continue
            host = current or parent
            assert host
            is_late = current is None or self._ends_open(current)
            if not is_late and self._place_below(child, host):
                continue
            if parent and self._follows(child.path, current, parent, is_late):
                self._end(current, child.start)
                if self._has_code(child.path):
                    current = parent.add(child.path, child.start, span.end)
                    self.fill(child, current, None)
                else:
                    self._copy(child, parent)
                    current = None
            elif parent and (hidden := self._includer_of(child.path, parent, current)):
                current = self._hand_over(current, hidden, parent, span, child)
                self._copy(child, current)
            elif not (is_late and self._place_below(child, host)):
                self._copy(child, host)
                if parent and child.end - child.start > self._notable:
                    self._doubt(f"{_name(host)} does not include {_name(child)}")
        while parent and (hidden := self._read_unseen(current, parent, span.end)):
            current = self._hand_over(current, hidden, parent, span, None)
        if current:
            self._finished.append(current.path)

    def _copy(self, span: _Inclusion, parent: _Inclusion) -> None:
        self.fill(span, parent, parent.add(span.path, span.start, span.end))

    def _end(self, reading: _Inclusion | None, moment: int) -> None:
        self.has_changed = True
        if reading:
            reading.end = moment
            self._finished.append(reading.path)

    def _line_of(self, header: str, includer: str) -> IncludeLine | None:
        text = self._sources.text(includer)
        return text.line_naming(header) if text else None

    def _may_include(self, reading: _Inclusion, header: str) -> bool:
        text = self._sources.text(reading.path)
        return not text or text.has_computed_include or bool(text.line_naming(header))

    def _follows(
        self, header: str, current: _Inclusion | None, parent: _Inclusion, is_late: bool
    ) -> bool:
        """Returns whether the `#include` of `header` follows that of `current` in the file
        `parent`.

        If the source of `parent` cannot be read, the method guesses by returning `is_late`.
        `is_late` is true if Clang might have recorded the end of the header `current` too late.
        """
        if not self._sources.text(parent.path):
            return is_late
        line = self._line_of(header, parent.path)
        return bool(line and line.line > self._last_line(current, parent))

    def _last_line(self, current: _Inclusion | None, parent: _Inclusion) -> int:
        """Returns the last line number that the compiler is known to have reached in the file
        `parent`.

        `current` is the header that `parent` included most recently. If `current` is None, the last
        child of `parent` is used. Returns 0 if no line is known.
        """
        last = current or next(reversed(parent.children), None)
        line = self._line_of(last.path, parent.path) if last else None
        return max(line.line if line else 0, parent.line)

    def _include_after(
        self, template: str, reading: _Inclusion, later: list[_Inclusion]
    ) -> int | None:
        """Returns the line number of the `#include` that directly follows a template's declaration.

        `template` is the template's name, and `reading` is the file to search. `later` has the
        trace events still to be processed, with the next one last. Returns None if there is no such
        line, or if the next event is for the same template.
        """
        if not (text := self._sources.text(reading.path)):
            return None
        reached = self._last_line(None, reading)
        if not text.includes or text.includes[-1].line <= reached:
            return None
        name = "operator" if template.startswith("<") else template
        for line, declaration in text.templates_before_includes.items():
            if line > reached and name in re.findall(r"\w++", declaration):
                return None if later and later[-1].template == template else line
        return None

    def _has_code(self, path: str) -> bool:
        """Returns whether including the header produces any code, and not only macros."""
        waiting, seen = [path], {path}
        while waiting:
            text = self._sources.text(path := waiting.pop())
            if not text or text.code_size():
                return True
            headers = {self._sources.find(include, path) or "" for include in text.includes}
            waiting += headers - seen
            seen |= headers
        return False

    def _ends_open(self, reading: _Inclusion) -> bool:
        """Returns whether a header ends with a declaration that Clang times as a trace event.

        Clang before 19 records the end of such a header too late.
        """
        path = reading.path
        for _ in range(_DEEPEST):
            if not (text := self._sources.text(path)):
                break
            last = text.includes[-1] if text.includes else None
            if not last or text.code_size(last.line):
                is_plain = self._has_declaration_spans and text.ends_in_plain_declaration
                return is_plain or text.ends_in_template
            path = self._sources.find(last, path) or ""
        return False

    def _unseen(self, lines: Iterator[IncludeLine]) -> Iterator[IncludeLine]:
        """Yields each `#include` line in `lines` whose header is missing from the trace.

        A line is skipped if the compile had already included its header. Iteration stops at the
        first new header that does appear in the trace.
        """
        while self._finished:
            self._reached.add(os.path.basename(path := self._finished.pop()))
            if text := self._sources.text(path):
                self._reached.update(map(file_name, text.includes))
        for line in lines:
            if file_name(line) not in self._reached:
                if file_name(line) in self._written:
                    return
                yield line

    def _includer_of(
        self, header: str, parent: _Inclusion, current: _Inclusion | None
    ) -> str | None:
        """Returns the path of a header X such that `parent` includes X, and X includes `header`.

        X must be missing from the trace. In the file `parent`, the `#include` of X must come after
        that of the header `current`. Returns None if there is no such X.
        """
        if not (text := self._sources.text(parent.path)):
            return None
        reached = self._last_line(current, parent)
        for line in text.includes:
            if line.line > reached and file_name(line) not in self._written:
                path = self._sources.find(line, parent.path)
                if path and self._line_of(header, path):
                    return path
        return None

    def _place_below(self, span: _Inclusion, host: _Inclusion) -> bool:
        """Finds the file that really included the header `span`, and makes `span` that file's
        child.

        The search covers `host` and headers below `host` in the repaired tree. The trace does not
        show the true includer, because the includer's event ended too early or is missing. Returns
        whether an includer was found.
        """
        last_read = [host]
        while last_read[-1].children:
            last_read.append(last_read[-1].children[-1])
        while last_read:
            includer = last_read[-1]
            if not self._line_of(span.path, includer.path):
                if not (hidden := self._includer_of(span.path, includer, None)):
                    last_read.pop()
                    continue
                includer = includer.add(hidden, span.start, span.end)
            for reading in last_read:
                reading.end = max(reading.end, span.end)
            self._copy(span, includer)
            self.has_changed = True
            return True
        return False

    def _read_unseen(
        self, current: _Inclusion | None, parent: _Inclusion, until: int
    ) -> str | None:
        """Finds a header that the compiler read but the trace omits, and returns its path or None.

        The file `parent` must include that header directly after the header `current`. The compiler
        must have read it before the time `until`, in microseconds.
        """
        left = until - (current or parent).busy_until
        if left < _SHORTEST or (current and not self._may_include(parent, current.path)):
            return None
        if not (text := self._sources.text(parent.path)):
            if current and left > self._notable and self._ends_open(current):
                self._doubt(f"the file that includes {_name(current)} is absent or has changed")
            return None
        if current and not self._ends_open(current):
            return None
        reached = self._last_line(current, parent)
        if current and not reached:
            return None
        own = self._sources.text(current.path) if current else None
        for line in self._unseen(text.includes_right_after(reached)):
            if own and own.line_naming(file_name(line)):
                continue
            if not (path := self._sources.find(line, parent.path)):
                if left > self._notable:
                    self._doubt(f"{line.spelling}, which {_name(parent)} includes, was not found")
                return None
            if self._has_code(path):
                return path
        return None

    def _hand_over(
        self,
        current: _Inclusion | None,
        hidden: str,
        parent: _Inclusion,
        span: _Inclusion,
        child: _Inclusion | None,
    ) -> _Inclusion:
        """Adds the header `hidden` to the repaired include tree, and returns the new node.

        The trace omits `hidden`. The node becomes a child of `parent`, after the header `current`.

        The moment when `current` ends and `hidden` starts is an estimate. `child` is the first file
        that `hidden` includes, so the moment is no later than `child.start`. If `child` is None,
        the moment is no later than `span.end`.
        """
        moment = max(parent.busy_until, span.start)
        if current:
            moment = self._boundary(current, hidden, child, child.start if child else span.end)
        self._end(current, moment)
        self._reached.add(os.path.basename(hidden))
        return parent.add(hidden, moment, span.end)

    def _boundary(
        self, first: _Inclusion, second: str, child: _Inclusion | None, latest: int
    ) -> int:
        """Estimates when the header `first` ended and the header `second` began, in microseconds.

        The result is no later than `latest`. Some trace events name a declaration or position in
        one of the two headers, and these events narrow down the possible range. The rest of the
        range is split in proportion to the amount of code in each header. `child` is the first file
        that `second` includes, or None. Code after that `#include` is not counted.
        """
        spans, earliest = self._spans, first.busy_until
        before, after = self._sources.text(first.path), self._sources.text(second)
        if not (before and after):
            return latest
        is_inside = (spans.start >= earliest) & (spans.end <= latest) & (spans.kind != kinds.HEADER)
        inside = np.flatnonzero(is_inside & spans.real)
        inside = inside[outermost(spans.start[inside], spans.end[inside])]
        for position, detail in zip(inside, spans.each_detail(inside), strict=True):
            in_first = in_second = False
            if place := _PLACE.match(detail):
                in_first = os.path.basename(normal_path(place[1])) == _name(first)
                in_second = not in_first
            elif name := _DECLARED_NAME.match(detail):
                in_first, in_second = name[1] in before.words, name[1] in after.words
            if in_first and not in_second:
                earliest = int(spans.end[position])
            elif in_second and not in_first:
                latest = int(spans.start[position])
                break
        line = after.line_naming(child.path) if child else None
        size_before = before.code_size(self._last_line(None, first))
        size_after = after.code_size(0, line.line if line else None)
        moment = earliest + (latest - earliest) * size_before // max(size_before + size_after, 1)
        for position in inside[(spans.start[inside] < moment) & (moment < spans.end[inside])]:
            edges = int(spans.start[position]), int(spans.end[position])
            moment = edges[0] if moment - edges[0] < edges[1] - moment else edges[1]
        if size_after and latest - earliest > self._notable:
            self.warnings.append(
                f"{NOTE}{_FAULT}. ctview therefore had to estimate how the time is divided between "
                f"{_name(first)} and {os.path.basename(second)}"
            )
        return moment

    def _doubt(self, cause: str) -> None:
        self.warnings.append(f"{_FAULT}, and ctview could not correct that here: {cause}")


def _name(reading: _Inclusion) -> str:
    return os.path.basename(reading.path) or "the source"
