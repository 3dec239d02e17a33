"""Indexes a compiler's optimization remarks by loop and function, using the source files."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, cached_property
from typing import NamedTuple

from ctview.analysis.remarks.by_line import is_newer_than_reports
from ctview.analysis.remarks.function_keys import function_key, qualified
from ctview.analysis.remarks.inlining import Inlining
from ctview.analysis.remarks.loop_verdicts import LoopVerdict, verdict
from ctview.analysis.remarks.source_outline import Outlines
from ctview.model.profile import Profile
from ctview.model.remark import Remark, folded
from ctview.source.function_names import MAIN_PROGRAM
from ctview.source.lookup.finder import SourceFinder
from ctview.source.system_paths import is_system_path
from ctview.toolchain.languages import is_fortran


class FileLine(NamedTuple):
    """A source line, with its file's path normalized so that different spellings compare equal."""

    file: str
    line: int


class RemarkIndex:
    """A profile's optimization remarks, indexed by loop, by function and by inlined call."""

    def __init__(self, profile: Profile, finder: SourceFinder) -> None:
        self.profile, self.finder, self.outlines = profile, finder, Outlines(finder)
        self.remarks = folded(profile.remarks)
        self.files = {remark.file for remark in self.remarks if remark.file}
        self._system = set(filter(is_system_path, self.files))
        self._has_fortran = any(map(is_fortran, self.files))
        self.key, self._reasons_at = cache(self._key), cache(self._reasons_given_apart)

    @cached_property
    def inlining(self) -> Inlining:
        return Inlining(self.remarks, self.key)

    @cached_property
    def loops(self) -> dict[FileLine, list[Remark]]:
        """Returns the remarks about each loop, by its source line. System headers are left out."""
        loops = defaultdict(list)
        for remark in self.remarks:
            if remark.loop and not remark.bookkeeping and remark.file not in self._system:
                loops[self.spot(remark)].append(remark)
        return dict(loops)

    @cached_property
    def verdicts(self) -> dict[FileLine, LoopVerdict]:
        return {spot: verdict(remarks) for spot, remarks in self.loops.items()}

    def spot(self, remark: Remark) -> FileLine:
        """Returns the source line of the loop that an optimization remark is about.

        For a remark that is not about a loop, returns the remark's own line.
        """
        return FileLine(self.outlines.identity(remark.file), remark.loop or remark.line or 0)

    def is_system(self, remark: Remark) -> bool:
        return remark.file in self._system

    def is_stray(self, verdict: LoopVerdict) -> bool:
        """Returns whether a remark about an unrolled loop points to a source line that has no loop.

        GCC sometimes loses the source position of a loop that it has copied. It then reports an
        earlier line instead.
        """
        remark = verdict.representative
        if verdict.state or remark.topic != "unroll":
            return False
        return self.outlines.of(remark.file).is_preamble(remark.loop or 0)

    def is_stale(self, remark: Remark) -> bool:
        """Returns whether a remark's source file was modified after the report was written."""
        path = self.outlines.path(remark.file)
        return path is not None and is_newer_than_reports(path, self.profile, slack=0)

    def is_hidden(self, remark: Remark) -> bool:
        if remark.bookkeeping or remark.file in self._system:
            return True
        if remark.topic == "inline":
            is_built_in = (remark.callee or "").startswith("__builtin_")  # mostly no call at all
            return is_built_in or remark in self.inlining.overruled
        return self._repeats_verdict(remark)

    def written_in(self, remark: Remark) -> str | None:
        """Returns the name of the function whose definition contains a remark's line, or None."""
        found = self.outlines.of(remark.file).functions_at(remark.loop or remark.line)
        return qualified(found[-1].signature) if found else None

    def function(self, remark: Remark) -> str | None:
        return remark.function or self.written_in(remark)

    def _repeats_verdict(self, remark: Remark) -> bool:
        """Returns whether a remark's reason for not vectorizing a loop is redundant.

        The reason is redundant if another remark about the same loop already gives it.
        """
        if not (remark.loop and remark.reason and remark.topic == "vectorize"):
            return False
        if remark.kind == "missed" and remark.reason not in remark.message:
            return False
        return any(remark.reason in reason for reason in self._reasons_at(self.spot(remark)))

    def _reasons_given_apart(self, spot: FileLine) -> set[str]:
        missed = (remark for remark in self.loops.get(spot, ()) if remark.kind == "missed")
        return {
            remark.reason
            for remark in missed
            if remark.reason and remark.reason not in remark.message
        }

    def _key(self, name: str) -> str:
        key = function_key(name, fortran=self._has_fortran)
        return self._program if key == MAIN_PROGRAM else key

    @cached_property
    def _program(self) -> str:
        """Returns the normalized name from the PROGRAM statement of a Fortran main program.

        Optimization remarks use that name, whereas profilers say `MAIN__`. If there is no main
        program, or more than one, returns the constant `MAIN_PROGRAM`.
        """
        places = {(e.file, e.line) for e in self.remarks if e.file and is_fortran(e.file)}
        found = (self.outlines.of(file).functions_at(line) for file, line in places)
        names = {d[-1].signature.name for d in found if d and d[0].signature.name == MAIN_PROGRAM}
        return function_key(names.pop(), fortran=True) if len(names) == 1 else MAIN_PROGRAM
