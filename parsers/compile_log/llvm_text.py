"""Reads the tables of `clang -ftime-report`, and of `-time-passes` in opt, llc and lld."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from math import inf

from ctview.parsers.compile_log.llvm_groups import (
    BACK_END_TIMER,
    CODE_GENERATOR_PARTS,
    FRONT_END,
    MACHINE_CODE,
    OLD_PASS_TITLE,
    OPTIMIZER,
    PASS_KINDS,
    WHOLE_TIMER,
    Group,
    Kind,
    whole_cost,
)
from ctview.parsers.compile_log.llvm_report import make_report
from ctview.parsers.compile_log.llvm_tables import read_groups
from ctview.parsers.compile_log.report import TimeReport
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import Warn

FORMAT = "llvm-time-report"

_MAX_WAITING = 512
_PRINTED_TWICE = (Kind.LEGACY_PASSES, *CODE_GENERATOR_PARTS, Kind.STAGES)  # by Clang 9


def read(input: Input, warn: Warn) -> Iterator[TimeReport]:
    """Yields a time report for each LLVM process in the input.

    The reports' line ranges are ascending and do not overlap.
    """
    last_line, matcher = 0, GroupMatcher(warn)
    for groups in matcher.by_process(read_groups(input.blocks(), warn)):
        if not groups:
            continue
        starts = (group.first_line for group in groups if group.first_line > last_line)
        first_line = min(starts, default=last_line + 1)
        last_line = max(first_line, groups[-1].last_line)
        report = make_report(FORMAT, groups, first_line, last_line)
        if not any(group.kind in (Kind.WHOLE, Kind.PARSING) for group in groups):
            if report.torn:
                continue  # fragments do not show that a process has ended
            warn(
                last_line,
                "the report is cut short or has no time for the whole run; "
                "the total shown is the sum of its timers",
            )
        report.reader_state = matcher.state()
        yield report


def _role(group: Group) -> Kind | str | None:
    """Returns a key that says what an LLVM timer group measures, such as passes or analyses.

    The key is the group's kind, or its title if the kind is `OTHER`. One process never prints two
    groups with the same key.
    """
    return group.title if group.kind is Kind.OTHER else group.kind


def _first_process(groups: Iterable[Group]) -> list[Group]:
    run: dict[Kind | str | None, Group] = {}
    for group in groups:
        if run.setdefault(_role(group), group) is not group:
            break
    return list(run.values())


class GroupMatcher:
    """Decides which of LLVM's timer tables ("groups") in a log were printed by the same process.

    Clang prints tables at three moments: after the optimizer, after the back end, and on exit. So
    in a parallel build, the tables of several compilers alternate, even if each table is intact.
    Tables therefore wait here until a compilation ends. A waiting table is a candidate if it took
    no longer than that compilation. It is assigned to the compilation if it is the only candidate
    of its kind.
    """

    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self._groups: list[Group] = []
        self._analyses: dict[Group, Group] = {}  # by the pass group printed with them
        # how many held groups belong to compilations that ended
        self._unassigned: Counter[Kind] = Counter()
        self._printed: deque[Group] = deque(maxlen=64)  # Clang 9 prints these a second time
        self._settled_line = 0
        self._seen_torn = False  # if so, leftover groups are fragments, not a truncated report
        self._uncertain = 0  # unfinished compilations that may have lost a group to interleaving

    def state(self) -> tuple[int, ...]:
        """Returns a snapshot of the state that affects how this matcher reads later LLVM reports.

        A long log is parsed in parallel chunks, which overlap. The caller compares the snapshots of
        two adjacent chunks, to check that they parsed the shared text in the same way.
        """
        doubts = self._seen_torn, self._uncertain, self._unassigned.total()
        return (*doubts, *(group.first_line for group in self._groups))

    def by_process(self, groups: Iterable[Group]) -> Iterator[list[Group]]:
        """Yields the timer groups of each process, in the order in which the processes ended."""
        for group in groups:
            yield from self._add(group)
        stages = self._pending(Kind.STAGES)
        if stages and stages[-1].first_line > self._settled_line and not self._seen_torn:
            yield self._end_compilation(None)
        while self._groups:
            yield from self._release_oldest()

    def _add(self, group: Group) -> Iterator[list[Group]]:
        self._seen_torn |= group.torn
        if not group.torn and self._is_repeat(group):
            return
        if run := self._finished_tool_run(group):
            yield self._release(run)
        if group.kind is Kind.WHOLE:
            yield self._end_compilation(group)
        elif not self._pair_with_passes(group):
            self._groups.append(group)
        if len(self._groups) > _MAX_WAITING:
            yield from self._release_oldest()

    def _pending(self, kind: Kind) -> list[Group]:
        return [group for group in self._groups if group.kind is kind]

    def _is_repeat(self, group: Group) -> bool:
        for earlier in self._printed:
            if earlier.title == group.title and all(row in earlier.rows for row in group.rows):
                if group.kind is Kind.STAGES:  # not a second printing: the same report again
                    self._printed.clear()
                    return False
                self._printed.remove(earlier)
                return True
        return False

    def _pair_with_passes(self, group: Group) -> bool:
        if group.kind is not Kind.ANALYSES or self._pending(Kind.ANALYSES):
            return False
        if self._uncertain or any(held.torn for held in (*self._groups, group)):
            return False
        unpaired = [held for held in self._pending(Kind.NEW_PASSES) if held not in self._analyses]
        if not unpaired or unpaired != self._groups[-1:]:
            return False
        self._analyses[unpaired[0]] = group
        return True

    def _finished_tool_run(self, following: Group) -> list[Group]:
        """Returns the timer groups of an opt, llc or linker process that has just ended, or [].

        Unlike Clang, these tools print no final table. So the end is inferred from `following`, the
        next timer group in the log.
        """
        if following.kind is Kind.WHOLE or self._pending(Kind.STAGES):
            return []
        run = _first_process(reversed(self._groups))[::-1]
        roles = set(map(_role, run))
        if not roles.intersection(PASS_KINDS) or run[0].first_line < self._settled_line:
            return []
        if (self._uncertain or any(held.torn for held in self._groups)) and self._is_fragment(run):
            return []
        ended = (
            Kind.PARSING in roles
            or roles.issuperset(PASS_KINDS)
            or (Kind.LEGACY_PASSES in roles and following.after_text)
        )
        if Kind.PARSING in roles and Kind.LEGACY_PASSES not in roles:
            return run  # only a code generator prints more after that
        starts = _role(following) in roles or following.kind in (*PASS_KINDS, Kind.STAGES)
        return run if ended and starts else []

    def _end_compilation(self, whole: Group | None) -> list[Group]:
        """Removes and returns the timer groups of a Clang compilation that has just ended.

        `whole` is the compilation's final table, or None at the end of the text.
        """
        line = (whole or self._groups[-1]).first_line
        timers = whole.timers if whole and not whole.torn else {}
        time_limit = whole_cost(whole).get("wall", inf) if whole else inf
        own = [whole] if whole else []
        if whole and self._seen_torn and (time_limit == inf or not whole.complete):
            whole.torn = True
        if torn := sum(group.torn for group in (*self._groups, *own)):
            counts = Counter(group.kind for group in self._groups if not group.torn)
            running = max((counts - self._unassigned).values(), default=1)
            # One torn table may be due to an echoed command. More mean that other compilers ran.
            running += min(torn - 1, 2)
            self._uncertain = max(self._uncertain, running)
            self._groups = [group for group in self._groups if not group.torn]
        has_stages = bool(self._pending(Kind.STAGES))
        own += self._take_only_fit(Kind.STAGES, time_limit, line)
        complete = (group for group in own if group.kind is Kind.STAGES and group.complete)
        stages = next(complete, None)
        if stages and BACK_END_TIMER in stages.timers:
            time_limit = stages.timers[BACK_END_TIMER]["wall"]
        elif FRONT_END in timers and time_limit < inf:
            back_end = (timers[name] for name in (OPTIMIZER, MACHINE_CODE) if name in timers)
            time_limit = sum(cost["wall"] for cost in back_end)
        elif WHOLE_TIMER in timers and not has_stages and self._has_only_optimizer_groups():
            time_limit = -inf  # it ran no back end, as with -E or -fsyntax-only
        for kind in (*CODE_GENERATOR_PARTS, Kind.PARSING):
            own += self._take_only_fit(kind, inf if kind is Kind.PARSING else time_limit, line)
        for kind in (Kind.LEGACY_PASSES, Kind.NEW_PASSES):
            claimed = self._take_only_fit(kind, time_limit, line)
            own += claimed
            if kind is Kind.LEGACY_PASSES:
                time_limit -= sum(group.cost.get("wall", 0.0) for group in claimed)
        if not any(group in self._analyses for group in own):
            analyses = self._take_only_fit(Kind.ANALYSES, inf, line)
            own += analyses if any(group.kind in PASS_KINDS for group in own) else []
        self._uncertain = max(self._uncertain - 1, 0)
        if stages and any(group.title == OLD_PASS_TITLE for group in own):
            self._printed.extend(group for group in own if group.kind in _PRINTED_TWICE)
        return self._release(own + self._pending(Kind.OTHER))

    def _has_only_optimizer_groups(self) -> bool:
        """Returns whether all the still unassigned timer tables come from LLVM's optimizer.

        If so, they may belong to another compiler process that has not finished its back end.
        """
        return all(group.kind in (Kind.NEW_PASSES, Kind.ANALYSES) for group in self._groups)

    def _take_only_fit(self, kind: Kind, time_limit: float, line: int) -> list[Group]:
        fitting = [
            group for group in self._pending(kind) if time_limit >= 0 and group.fits(time_limit)
        ]
        if len(fitting) == 1 and not self._uncertain:
            self._groups.remove(fitting[0])
        elif fitting:
            self._unassigned[kind] += 1
            self._warn(
                line,
                "the timers of parallel compilers are interleaved, so some tables of this report "
                "are left out; use `make -O` or ninja to keep each job's output together",
            )
            fitting = []
        if self._unassigned[kind] >= len(rest := self._pending(kind)):
            self._unassigned[kind] = 0
            for group in rest:
                self._groups.remove(group)
                self._analyses.pop(group, None)
        return fitting

    def _leave_out(self, group: Group) -> None:
        self._analyses.pop(group, None)
        self._warn(group.first_line, "skipped LLVM timers that match no compilation in the log")

    def _release_oldest(self) -> Iterator[list[Group]]:
        oldest, run = self._groups[0], _first_process(self._groups)
        if self._unassigned[oldest.kind]:
            self._unassigned[oldest.kind] -= 1
            self._analyses.pop(self._groups.pop(0), None)
        elif oldest.first_line < self._settled_line or self._is_fragment(run):
            self._leave_out(self._groups.pop(0))
        else:
            yield self._release(run)

    def _is_fragment(self, run: list[Group]) -> bool:
        return self._seen_torn and (
            any(group.torn for group in run) or Kind.PARSING not in map(_role, run)
        )

    def _release(self, own: list[Group]) -> list[Group]:
        self._groups = [group for group in self._groups if group not in own]
        own = own + [self._analyses.pop(group) for group in own if group in self._analyses]
        self._settled_line = max((group.last_line for group in own), default=self._settled_line)
        return sorted(own, key=lambda group: group.first_line)
