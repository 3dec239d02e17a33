"""Reads what GCC prints under -fopt-info."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ctview.model.profile import Profile
from ctview.model.remark import Kind, Remark
from ctview.parsers.detectors import GCC_OPTIMIZER_NOTE
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import Warn
from ctview.parsers.remarks.common import profile_of
from ctview.parsers.remarks.diagnostics import Diagnostic, DiagnosticReader
from ctview.parsers.remarks.gcc_messages import as_reason, gcc_remark, linked

_KINDS: dict[str, Kind] = {"optimized": "passed", "missed": "missed"}
_OPTIMIZER_NOTE = re.compile(GCC_OPTIMIZER_NOTE)
_EXCERPT = re.compile(r"[0-9]*+\s*+\|(?:\s|$)|[~\s]*+\^[~\s]*+$")
# Up to GCC 8 every remark is a note, and only its words tell success from failure.
_OLD_SUCCESS = re.compile(
    r"loop (?:vectorized|versioned for|peeled for|turned into|unrolled|with \d+ iterations comp)"
    r"|basic block (?:part )?vectorized|Inlining .+ into |Loop \d+ distributed"
    r"|LOOP VECTORIZED\."  # since GCC 4.9 it has no full stop, and repeats another remark
)
# GCC 4.7 names the file once for each loop, and then starts its notes with a line number alone.
_LOOP_HEADING = re.compile(r"(?:Analyzing|Vectorizing) loop at (.+:[0-9]{1,9})")
_LOOP_VERDICT = re.compile(r"(?:[0-9]{1,9}: )?(LOOP VECTORIZED\.|not vectorized.*)")
_NEXT_NOTE = re.compile(r" \S++ note: .*")  # some notes lack their newline
_OLD_STATEMENT = re.compile(r"basic block|SLP|(?:for|in) stmt|data ref analysis|statement can")
_HAS_REASON = re.compile(r"/[0-9]++, \S")
_OPEN_ENDS = (" of", " not", " for", " it", " never", " body", " possible", " because")
_LONGEST_JOINED = 4096


def parse(source: Input) -> Profile:
    return profile_of("gcc-opt-info", source, _read)


def _read(source: Input, warn: Warn) -> Iterator[Remark]:
    return linked(_with_old_failures(map(_remark, _diagnostics(source))))


def _remark(diagnostic: Diagnostic) -> Remark:
    kind = _KINDS.get(diagnostic.label)
    if kind is None:
        kind = "passed" if _OLD_SUCCESS.match(diagnostic.text) else "analysis"
    return gcc_remark(kind, diagnostic.text, diagnostic.place)


def _diagnostics(source: Input) -> Iterator[Diagnostic]:
    """Yields the diagnostics that come from GCC's optimizer, with wrapped lines rejoined.

    A note with unrecognised wording is included only if it directly follows another remark.
    """
    log = DiagnosticReader()
    # the next line may continue it, or show that it is no remark
    held: Diagnostic | None = None
    in_run, loop = False, ""
    for _, raw in source.lines():
        line = " ".join(raw.split())
        if not line:
            continue
        if heading := _LOOP_HEADING.fullmatch(line):
            loop = heading[1]
            continue
        if loop and (verdict := _LOOP_VERDICT.fullmatch(line)):
            line = f"{loop}: note: {verdict[1]}"
        diagnostic = log.diagnostic(line)
        if held and not diagnostic:
            if line.startswith("scalar_type:") or _is_unfinished(held.text):
                held = held._replace(text=f"{held.text} {line}")
                continue
            if held.label == "note" and _EXCERPT.match(line):  # remarks never quote the source
                held, in_run = None, False
        if held:
            yield held
            held = None
        if diagnostic:
            diagnostic = diagnostic._replace(text=diagnostic.text.strip())
            in_run = _is_remark(diagnostic, in_run)
            held = diagnostic if in_run else None
    if held:
        yield held


def _is_unfinished(text: str) -> bool:
    """Returns whether a GCC remark stops in mid-sentence, as when a mail client wrapped it."""
    if len(text) > _LONGEST_JOINED:
        return False
    if text.startswith("Inlining "):
        return not text.endswith(".")
    if text.startswith("Inlined "):
        return " into " not in text or not (text.endswith(".") or text[-1].isdigit())
    if text.startswith(("not inlinable:", "will not early inline:")):
        return not _HAS_REASON.search(text) or text.endswith(_OPEN_ENDS)
    if text.startswith("loop vectorized using"):
        return "vectors" not in text
    return text.endswith(_OPEN_ENDS)


def _is_remark(diagnostic: Diagnostic, in_run: bool) -> bool:
    if diagnostic.label == "note":
        return bool(diagnostic.place.file and (in_run or _OPTIMIZER_NOTE.match(diagnostic.text)))
    is_plausible = diagnostic.place.file or in_run or "nlin" in diagnostic.text
    return diagnostic.label in _KINDS and bool(is_plausible)


def _with_old_failures(remarks: Iterable[Remark]) -> Iterator[Remark]:
    """Yields the remarks, marking old GCC's "not vectorized" notes as missed optimizations.

    GCC 8 and older label every remark `note:`, and never `missed:`. Some of these notes are about a
    single statement. Such a note applies to the whole loop only if the next note starts with the
    word "bad".
    """
    undecided: Remark | None = None
    for remark in remarks:
        if undecided:
            yield _old_failure(undecided, of_loop=remark.message.startswith("bad "))
            undecided = None
        if remark.kind != "analysis" or not remark.message.startswith("not vectorized"):
            yield remark
        elif _OLD_STATEMENT.search(remark.message):
            undecided = remark
        else:
            yield _old_failure(remark, of_loop=True)
    if undecided:
        yield _old_failure(undecided, of_loop=False)


def _old_failure(note: Remark, *, of_loop: bool) -> Remark:
    reason = _NEXT_NOTE.sub("", as_reason(note.message))
    loop = note.line if of_loop else None
    return replace(note, kind="missed", reason=reason, loop=loop, bookkeeping=not of_loop)
