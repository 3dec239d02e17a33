"""Reads the optimization reports of Intel's compilers: before 15, classic, and icx and ifx."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ctview.model.profile import Profile
from ctview.model.remark import Remark
from ctview.parsers.input import Input
from ctview.parsers.remarks.common import Place, Warn, function_name, profile_of, readable
from ctview.parsers.remarks.diagnostics import Log
from ctview.parsers.remarks.intel_inlining import InlineTree
from ctview.parsers.remarks.intel_loops import Loop, intel_remark

_ROUTINE = re.compile(r"(?:Begin|Global) optimization report for ?: ?(.*)")
_OLD_SECTION = re.compile(r"<([^;]++);-?[0-9]++:-?[0-9]++;[^;]++;([^;]*+);[0-9]++>")
_TREE = re.compile(r"INLIN(?:E|ING) REPORT: \((.*)\) \[[0-9][^\]]{0,40}\] ?(.*)")
_DEAD = re.compile(
    r"DEAD STATIC FUNC(?:TION: \((.*)\) ([^()]++\([0-9,]++\))$|TION: \((.*)\)|: (.*))"
)
_NUMBERED = re.compile(
    r"(?:^|: ?)(?:\(col\. ([0-9]{1,9})\):? )?"
    r"(?:remark|warning(?= #[0-9]++: (?:simd )?loop was not vectorized)):? (?=#[0-9]{1,9}:)"
)
_OLD_REMARK = re.compile(r"\(([0-9]{1,9})\)(?: ?:)? \(col\. ([0-9]{1,9})\):? remark: ")
_OLD_PHASE_REMARK = re.compile(r"\(([0-9]{1,9}):([0-9]{1,9})-[0-9:]{3,20}\):(?:VEC|PAR):([^ ]*): ")
_CALL = re.compile(r"-> ?(?:INLINE\b|(?:EXTERN|DELETED?):|\([0-9]++,[0-9]++\) )")
_MAX_OPEN = 200


def parse(source: Input) -> Profile:
    return profile_of("intel-opt-report", source, lambda source, warn: Reader(warn).read(source))


class Reader:
    def __init__(self, warn: Warn) -> None:
        self.routines = 0
        self._warn, self._log = warn, Log()
        self._number = 0
        self._function: str | None = None
        self._file: str | None = None  # of a section of a report before 15
        self._tree: InlineTree | None = None
        self._loops: list[Loop] = []

    def read(self, source: Input) -> Iterator[Remark]:
        is_empty = True
        for self._number, indent, line in _whole_lines(source):
            for remark in self._line(indent, line):
                is_empty = False
                yield remark
        if self._loops:
            yield from self._close_loops()
        elif is_empty:
            self._warn(
                None,
                "an Intel report with no remarks; under -ipo or -fast they go to ipo_out.optrpt",
            )

    def _line(self, indent: int, line: str) -> Iterator[Remark]:
        if line.startswith("->"):
            yield from self._call(indent, line)
        elif line.startswith("LOOP BEGIN"):
            yield from self._begin_loop(line)
        elif line == "LOOP END":
            if self._loops:
                yield from self._loops.pop().remarks(self._function)
        elif found := _NUMBERED.search(line):
            position = line[: found.start()]
            if found[1]:
                position = f"{position.removesuffix(')')},{found[1]})"
            yield from self._numbered(position, line[found.end() :])
        elif found := _OLD_REMARK.search(line) or _OLD_PHASE_REMARK.search(line):
            yield self._old_remark(line, found)
        elif found := _ROUTINE.match(line):
            yield from self._begin_routine(found[1])
        elif found := _OLD_SECTION.fullmatch(line):
            yield from self._begin_routine(found[2])
            self._file = self._log.place(f"{found[1]}:1").file
        elif line.startswith("<") and self._loops and not self._loops[-1].messages:
            self._loops[-1].tags += f" {line}"
        elif found := _TREE.match(line):
            self._function = function_name(found[1])
            self._tree = InlineTree(self._function, self._log.place(found[2]).file or self._file)
        elif line.startswith("COMPILE FUNC: "):
            self._tree = InlineTree(function_name(line.partition(": ")[2]), llvm=True)
        elif found := _DEAD.match(line):
            name = function_name(found[1] or found[3] or found[4] or "")
            where = self._log.place(found[2] or "")
            is_noise = name.startswith("llvm.")
            yield Remark("analysis", "dead", readable(line), *where, name, bookkeeping=is_noise)
        elif line.startswith(("=====", "---- End Inlining")):
            yield from self._close_loops()
            self._function = self._tree = None
        elif line.startswith("Report from:"):
            self._tree = None
        else:
            self._log.diagnostic(line)

    def _begin_routine(self, name: str) -> Iterator[Remark]:
        yield from self._close_loops()
        self.routines += 1
        self._function, self._file, self._tree = function_name(name) or None, None, None

    def _call(self, indent: int, line: str) -> Iterator[Remark]:
        if not self._tree and _CALL.match(line):
            self._warn(self._number, "an inlining report has lost its heading")
            self._tree = InlineTree(self._function)
        if self._tree:
            if indent < 2:
                self._warn(None, "the indentation is lost, so nested calls are shown as direct")
            yield self._tree.call(indent if indent > 1 else 0, line)

    def _begin_loop(self, line: str) -> Iterator[Remark]:
        if len(self._loops) >= _MAX_OPEN:
            yield from self._close_loops()
        position = line.removeprefix("LOOP BEGIN at ").partition(" inlined into")[0]
        where = self._log.place(position.replace(" (", "("))
        self._loops.append(Loop(where, line, self._loops[-1].copy if self._loops else None))

    def _numbered(self, position: str, message: str) -> Iterator[Remark]:
        if self._loops and not position:
            self._loops[-1].messages.append(message)
        elif self._function or not position or message.startswith(("#133", "#15", "#25", "#34")):
            # The front end and the driver number their remarks too, but not in these ranges.
            where = self._log.place(position) if position else Place()
            is_loop = bool(position) and "loop was" in message.lower()
            yield intel_remark(message, where, self._function, None, in_loop=is_loop)

    def _old_remark(self, line: str, found: re.Match[str]) -> Remark:
        where = self._log.place(f"{line[: found.start()]}:{found[1]}:{found[2]}")
        function = function_name(found[3]) if found.re is _OLD_PHASE_REMARK else self._function
        remark = intel_remark(line[found.end() :], where, function, None)
        # Its other remarks, such as those on dependences, may point into the loop's body.
        return replace(remark, loop=None) if remark.kind == "analysis" else remark

    def _close_loops(self) -> Iterator[Remark]:
        if self._loops:
            self._warn(self._number, "a loop has no LOOP END, so the report may be cut short")
        while self._loops:
            yield from self._loops.pop().remarks(self._function)


_NEW_LINE = re.compile(
    r"->|-gpt->|LOOP |<|\{\{|\.\.\.|=====|---- |Report from|Non-optimizable|INLIN|COMPILE |DEAD "
)
_MAIL_WIDTHS = range(72, 200)


def _whole_lines(source: Input) -> Iterator[tuple[int, int, str]]:
    """Yields line number, indentation and words, with wrapped remarks and reasons joined on."""
    held: tuple[int, int, str] | None = None
    width = 0
    for number, raw in source.lines():
        words = raw.split()
        if not words:
            width = 0
            continue
        line = " ".join(words)
        if held and len(held[2]) < 4096 and _goes_on(held[2], width + 1 + len(words[0]), line):
            held = (*held[:2], f"{held[2]} {line}")
        else:
            if held:
                yield held
            raw = raw.expandtabs()
            held = (number, len(raw) - len(raw.lstrip()), line)
        width = len(raw.rstrip())
    if held:
        yield held


def _goes_on(above: str, width_with_next_word: int, line: str) -> bool:
    if line.startswith("[["):
        return above.startswith("->")
    can_wrap = above.startswith(("remark #", "LOOP BEGIN")) and width_with_next_word in _MAIL_WIDTHS
    return can_wrap and not _NEW_LINE.match(line) and "remark" not in line
