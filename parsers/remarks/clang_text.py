"""Reads what Clang prints under -Rpass, -Rpass-missed, -Rpass-analysis and -Wpass-failed.

With -flto the linker prints the remarks, in a shorter form.
"""

import re
from collections.abc import Iterator

from ctview.model.profile import Profile
from ctview.model.remark import Kind, Remark
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import Warn
from ctview.parsers.remarks.clang_messages import clang_remark, kind_and_pass, linked
from ctview.parsers.remarks.common import Place, profile_of
from ctview.parsers.remarks.diagnostics import Diagnostic, DiagnosticReader

_KINDS: dict[str | None, Kind] = {
    None: "passed",
    "missed": "missed",
    "failed": "missed",
    "analysis": "analysis",
}
_TAG = re.compile(
    r"\[(?:-Werror, ?)?-[RW]pass(?:-(missed|analysis|failed))?(?:=([\w.-]{1,80}))?\]$"
)
_OTHER_TAG = re.compile(r"\[-[RW][\w=+#-]{1,80}\]$")
_FAILED = re.compile(r" *+loop not \w++: (?:the optimizer was unable|failed explicitly)")
_LATE_POSITION = re.compile(r"\s*+(\S+:[0-9]{1,9}:[0-9]{1,9}): ")
_FROM_LINKER = re.compile(
    r"(?:\S++ (?:warning: )?(?<=: )(?:LLVM gold plugin: )?|LLVM gold plugin: )??"
    r"((?:[A-Za-z]:)?[^:]++:[0-9]{1,9}:[0-9]{1,9}): (.++)"
)
_MAX_LINES = 10_000  # a stack frame's layout takes a line for each variable


def parse(source: Input) -> Profile:
    return profile_of("clang-rpass", source, lambda source, warn: linked(_read(source, warn)))


def _starts_remark(diagnostic: Diagnostic, line: str) -> bool:
    """Returns whether a diagnostic is a Clang remark, or a warning that a loop pragma failed."""
    if diagnostic.label == "remark":
        return "(col. " not in line  # not Intel's
    return "-Wpass-failed" in line or bool(_FAILED.match(diagnostic.text))


def _linker_remark(
    line: str, diagnostic: Diagnostic | None, log: DiagnosticReader, *, in_run: bool
) -> Remark | None:
    """Parses a remark that a linker prints under LTO: `file:line:column: message`.

    Returns None for any other line. `in_run` is whether the line directly follows another remark. A
    message with unrecognised wording is accepted only in that position.
    """
    is_linker_warning = diagnostic and diagnostic.label == "warning" and not diagnostic.place.file
    if (diagnostic and not is_linker_warning) or not (match := _FROM_LINKER.fullmatch(line)):
        return None
    if inferred := kind_and_pass(match[2]):
        return clang_remark(*inferred, match[2], log.place(match[1]))
    if in_run and not diagnostic:
        return clang_remark("analysis", "other", match[2], log.place(match[1]))
    return None


def _read(source: Input, warn: Warn) -> Iterator[Remark]:
    """Yields the optimization remarks in Clang's text output.

    A remark may span several lines. The last of them ends in a tag such as `[-Rpass=inline]`.
    """
    log = DiagnosticReader()
    parts: list[str] = []
    start, place = 0, Place()
    after_linker_remark = False

    def untagged() -> Remark:
        warn(start, "a remark has no [-Rpass] tag, so its kind is unknown; it may be cut short")
        return Remark("analysis", "other", " ".join(parts[0].split()), *place)

    for number, raw in source.lines():
        line = " ".join(raw.split())
        diagnostic = log.diagnostic(line)
        remark = _linker_remark(line, diagnostic, log, in_run=after_linker_remark)
        after_linker_remark = remark is not None
        if parts and (diagnostic or remark or len(parts) > _MAX_LINES):
            yield untagged()
            parts = []
        if remark:
            yield remark
            continue
        if diagnostic and _starts_remark(diagnostic, line):
            start, place, line = number, diagnostic.place, diagnostic.text
            if not place.file and (late := _LATE_POSITION.match(line)):
                place, line = log.place(late[1]), line[late.end() :]
        elif not parts:
            continue
        if tag := _TAG.search(line):
            text = " ".join([*parts, line[: tag.start()]])
            yield clang_remark(_KINDS[tag[1]], tag[2] or "", text, place)
            parts = []
        elif _OTHER_TAG.search(line):  # such as -Rmodule-build, which is not the optimizer's
            parts = []
        else:
            parts.append(line)
    if parts:
        yield untagged()
