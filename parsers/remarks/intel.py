"""Reads the optimization reports of Intel's compilers: icc, ifort, icx and ifx."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ctview.model.profile import Profile
from ctview.model.remark import Kind, Remark
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import Warn
from ctview.parsers.remarks.common import Place, function_name, place, profile_of, readable
from ctview.parsers.remarks.diagnostics import DiagnosticReader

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

_MARK = re.compile(r"-> ?(?:([A-Z]{3,12})(?: ?\([A-Z ]{1,20}\))?:(?!:) ?)?")
_POSITION = r"\(([0-9]{1,9}), ?([0-9]{1,9})\)"
_CLASSIC = re.compile(rf"(?:(.+?):)??{_POSITION} (?![(\[<])")  # the position, then the name
_LLVM = re.compile(rf"(\S*+) (.+?) {_POSITION}")  # the name, then the position
_AFTER_NAME = re.compile(r" ?\(i?sz = | ?\[\[| <<[A-Z]| \(-?[0-9]{1,12}[<>]")
_OLD_SUFFIX = re.compile(r"\((?:(EXTERN)|[0-9]{1,9})\)$")
_REASONS = {"EXTERN": "EXTERN: function body not available", "INDIRECT": "INDIRECT: indirect call"}
_MAX_DEPTH = 200

_NUMBER = re.compile(r"#[0-9]{1,9}: ?")
# Remark numbers differ between releases, so loop remarks are classified by their words.
# The copy of a loop that runs when a run-time check fails is scalar by design.
_FALL_BACK = "fall-back loop for multiversioning|loop instance from multiversioning"
_RULES: tuple[tuple[str, Kind, str], ...] = (
    (_FALL_BACK, "analysis", "vectorize"),
    (r"^(?:\w+ ){0,3}loop was not (?:auto-)?vectorized|^loop skipped", "missed", "vectorize"),
    (r"^(?:\w+ ){0,3}(?:loop|block|function) was vectorized|^SLP vectoriz", "passed", "vectorize"),
    (r"^vector(?:ization support| dependence)", "analysis", "vectorize"),
    (r"not (?:be )?unrolled", "missed", "unroll"),
    (r"unrolled and jammed", "passed", "jam"),
    (r"\bunrolled\b", "passed", "unroll"),
    (r"was not parallelized", "missed", "parallelize"),
    (r"was (?:auto-)?parallelized", "passed", "parallelize"),
    (r"interchange not done", "missed", "interchange"),
    (r"loopnest interchanged", "passed", "interchange"),
    (r"^(?:loop )?(?:fused loops|loops have been fused|lost in fusion)", "passed", "fuse"),
    (r"^loop distributed", "passed", "distribute"),
    (r"^(?:loop )?blocked by", "passed", "block"),
    (r"^(?:loop )?multiversioned", "passed", "version"),
    (r"^mem(?:set|cpy|copy) generated", "passed", "idiom"),
    (r"hoisted out", "passed", "hoist"),
    (r"^register allocation", "analysis", "registers"),
    (r"vector|stride|speedup|scalar (?:loop )?cost|in remainder", "analysis", "vectorize"),
)
_MEANINGS = tuple((re.compile(rule, re.IGNORECASE), kind, topic) for rule, kind, topic in _RULES)
_NOT_OF_THE_LOOP = re.compile(r"SLP |(?:block|function) was", re.IGNORECASE)
_NOISE = re.compile(
    r"--- (?:begin|end) |REGISTER ALLOCATION|No loop optimizations reported|Estimate of max trip"
    r"|Number of Array Refs|.* has aligned access|.*normalized vectorization overhead"
)
_CAUSE = re.compile(r"vector dependence: |vectorization support: .*cannot be vectorized")
_POINTER = re.compile(r"\.? (?:First dependence is shown below|Use level 5 report).*")
_VERSION = re.compile(r"multiversioned v([0-9]{1,4})")
_MAX_CAUSES = 3


def parse(source: Input) -> Profile:
    return profile_of("intel-opt-report", source, lambda source, warn: _Reader(warn).read(source))


class _Reader:
    def __init__(self, warn: Warn) -> None:
        self._warn, self._log = warn, DiagnosticReader()
        self._number = 0
        self._function: str | None = None
        self._file: str | None = None  # of a section of a report before 15
        self._tree: _InlineTree | None = None
        self._loops: list[_Loop] = []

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
                "the Intel report has no remarks; under -ipo or -fast they go to ipo_out.optrpt",
            )

    def _line(self, indent: int, line: str) -> Iterator[Remark]:
        if line.startswith("->"):
            yield from self._call(indent, line)
        elif line.startswith("LOOP BEGIN"):
            yield from self._begin_loop(line)
        elif line == "LOOP END":
            if self._loops:
                yield from self._loops.pop().remarks(self._function)
        elif match := _NUMBERED.search(line):
            position = line[: match.start()]
            if match[1]:
                position = f"{position.removesuffix(')')},{match[1]})"
            yield from self._numbered(position, line[match.end() :])
        elif match := _OLD_REMARK.search(line) or _OLD_PHASE_REMARK.search(line):
            yield self._old_remark(line, match)
        elif match := _ROUTINE.match(line):
            yield from self._begin_routine(match[1])
        elif match := _OLD_SECTION.fullmatch(line):
            yield from self._begin_routine(match[2])
            self._file = self._log.place(f"{match[1]}:1").file
        elif line.startswith("<") and self._loops and not self._loops[-1].messages:
            self._loops[-1].tags += f" {line}"
        elif match := _TREE.match(line):
            self._function = function_name(match[1])
            self._tree = _InlineTree(self._function, self._log.place(match[2]).file or self._file)
        elif line.startswith("COMPILE FUNC: "):
            self._tree = _InlineTree(function_name(line.partition(": ")[2]), llvm=True)
        elif match := _DEAD.match(line):
            name = function_name(match[1] or match[3] or match[4] or "")
            where = self._log.place(match[2] or "")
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
        self._function, self._file, self._tree = function_name(name) or None, None, None

    def _call(self, indent: int, line: str) -> Iterator[Remark]:
        if not self._tree and _CALL.match(line):
            self._warn(
                self._number,
                "an inlining report has lost its heading, which names the calling function",
            )
            self._tree = _InlineTree(self._function)
        if self._tree:
            if indent < 2:
                self._warn(
                    None,
                    "in Intel's inlining report, the indentation is lost, so nested calls are "
                    "shown as direct calls",
                )
            yield self._tree.call(indent if indent > 1 else 0, line)

    def _begin_loop(self, line: str) -> Iterator[Remark]:
        if len(self._loops) >= _MAX_OPEN:
            yield from self._close_loops()
        position = line.removeprefix("LOOP BEGIN at ").partition(" inlined into")[0]
        where = self._log.place(position.replace(" (", "("))
        self._loops.append(_Loop(where, line, self._loops[-1].copy if self._loops else None))

    def _numbered(self, position: str, message: str) -> Iterator[Remark]:
        if self._loops and not position:
            self._loops[-1].messages.append(message)
        elif self._function or not position or message.startswith(("#133", "#15", "#25", "#34")):
            # The front end and the driver number their remarks too, but not in these ranges.
            where = self._log.place(position) if position else Place()
            is_loop = bool(position) and "loop was" in message.lower()
            yield _loop_remark(message, where, self._function, None, in_loop=is_loop)

    def _old_remark(self, line: str, match: re.Match[str]) -> Remark:
        where = self._log.place(f"{line[: match.start()]}:{match[1]}:{match[2]}")
        function = function_name(match[3]) if match.re is _OLD_PHASE_REMARK else self._function
        remark = _loop_remark(line[match.end() :], where, function, None)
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
    """Yields the number, indentation and text of each line, with wrapped lines rejoined."""
    held: tuple[int, int, str] | None = None
    width = 0
    for number, raw in source.lines():
        words = raw.split()
        if not words:
            width = 0
            continue
        line = " ".join(words)
        if held and len(held[2]) < 4096 and _continues(held[2], width + 1 + len(words[0]), line):
            held = (*held[:2], f"{held[2]} {line}")
        else:
            if held:
                yield held
            raw = raw.expandtabs()
            held = (number, len(raw) - len(raw.lstrip()), line)
        width = len(raw.rstrip())
    if held:
        yield held


def _continues(above: str, width_with_next_word: int, line: str) -> bool:
    if line.startswith("[["):
        return above.startswith("->")
    can_wrap = above.startswith(("remark #", "LOOP BEGIN")) and width_with_next_word in _MAIL_WIDTHS
    return can_wrap and not _NEW_LINE.match(line) and "remark" not in line


class _OpenCall(NamedTuple):
    indent: int
    file: str | None
    via: tuple[str, ...]  # for the calls below it


class _InlineTree:
    """Parses the tree of `->` lines that an Intel inlining report prints for one function.

    A call that names no file is in the same file as its parent in the tree.
    """

    def __init__(self, routine: str | None, file: str | None = None, *, llvm: bool = False) -> None:
        self._routine, self._llvm = routine, llvm
        self._open = [_OpenCall(-1, file, ())]

    def call(self, indent: int, line: str) -> Remark:
        while self._open[-1].indent >= indent:
            self._open.pop()
        above = self._open[-1]
        mark = _MARK.match(line)
        word, text = (mark[1], line[mark.end() :]) if mark else (None, line)
        name, where = self._name_and_place(_AFTER_NAME.split(text, 1)[0], above.file)
        if old := _OLD_SUFFIX.search(name):
            word, name = word or old[1], name[: old.start()]
        callee = function_name(name) if name and word != "INDIRECT" else None
        if len(self._open) < _MAX_DEPTH:
            via = (*above.via, callee) if word == "INLINE" and callee else above.via
            self._open.append(_OpenCall(indent, where.file or above.file, via))
        is_noise = word in ("DELETE", "DELETED") or name.startswith("llvm.")
        kind: Kind = "passed" if word == "INLINE" else "analysis" if is_noise else "missed"
        return Remark(
            kind,
            "inline",
            readable(line),
            *where,
            function=self._routine,
            callee=callee,
            via=above.via,
            reason=(_reason(line) or _REASONS.get(word or "")) if kind == "missed" else None,
            bookkeeping=is_noise,
        )

    def _name_and_place(self, text: str, file: str | None) -> tuple[str, Place]:
        if not self._llvm and (match := _CLASSIC.match(text)):
            return text[match.end() :], place(match[1] or file, match[2], match[3])
        if match := _LLVM.match(text):
            return match[1], place(match[2], match[3], match[4])
        if self._llvm and (match := re.fullmatch(rf"(\S++) {_POSITION}", text)):
            return "", place(match[1], match[2], match[3])  # an indirect call has no name
        if self._llvm:
            return text.partition(" ")[0], Place()
        return text, Place(file)


def _reason(line: str) -> str:
    """Returns the `[[reason]]` on a line of an Intel inlining report, without its footnote."""
    text = line.partition("[[")[2].partition("]]")[0].strip()
    return re.sub(r" ?<[0-9]{1,4}>$", "", text)


@dataclass
class _Loop:
    """The part of an Intel optimization report from `LOOP BEGIN` to `LOOP END`."""

    place: Place
    heading: str
    outer_copy: str | None
    tags: str = ""
    messages: list[str] = field(default_factory=list)

    @property
    def copy(self) -> str | None:
        """Returns which compiler-made copy of a loop this is: "remainder", "peeled" or "versioned".

        The compiler may generate several versions of a loop. Version 1 is the main loop, and the
        others are "versioned". Any other loop inherits the result of its enclosing loop. Returns
        None if no enclosing loop is a copy either.
        """
        tags = self.tags.lower()
        if "remainder" in tags:
            return "remainder"
        if "peel" in tags:
            return "peeled"
        version = _VERSION.search(tags)
        return "versioned" if version and version[1] != "1" else self.outer_copy

    def remarks(self, function: str | None) -> list[Remark]:
        copy = self.copy
        heading = f"{self.heading}{self.tags}"
        begin = Remark("analysis", "loop", heading, *self.place, function, bookkeeping=True)
        remarks = [_loop_remark(message, self.place, function, copy) for message in self.messages]
        texts = dict.fromkeys(_NUMBER.sub("", remark.message, 1) for remark in remarks)
        causes = [text for text in texts if _CAUSE.match(text)][:_MAX_CAUSES]
        for index, remark in enumerate(remarks):
            if remark.reason and remark.topic == "vectorize":
                remarks[index] = replace(remark, reason="; ".join([remark.reason, *causes]))
        return [replace(begin, loop=self.place.line, copy=copy), *remarks]


def _loop_remark(
    message: str, place: Place, function: str | None, copy: str | None, *, in_loop: bool = True
) -> Remark:
    message = readable(message)
    text = _NUMBER.sub("", message, 1)
    kind: Kind = "analysis"
    topic = "other"
    for rule, rule_kind, rule_topic in _MEANINGS:
        if rule.search(text):
            kind, topic = rule_kind, rule_topic
            break
    opening = text.lower().partition(" loop was")[0]
    copy = {"remainder": "remainder", "peel": "peeled", "peeled": "peeled"}.get(opening, copy)
    if re.search(_FALL_BACK, text):
        copy = copy or "versioned"
    cause = text if text.startswith("outer loop") else text.partition(": ")[2] or text
    reason = _POINTER.sub("", cause) if kind == "missed" else None
    in_loop = in_loop and not _NOT_OF_THE_LOOP.match(text)
    return Remark(
        kind,
        topic,
        message,
        *place,
        function=function,
        reason=reason,
        loop=place.line if in_loop else None,
        copy=copy if in_loop else None,
        bookkeeping=bool(_NOISE.match(text)),
    )
