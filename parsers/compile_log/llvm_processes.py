"""Decides which timer groups one process printed.

Clang prints in bursts: after the optimizer, after the back end, and on exit. In a parallel build
the bursts of several compilers alternate even when no table is torn. So groups wait here until a
compilation ends, and it gets one only if that is the only one of its kind that fits into its time.
"""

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
from ctview.parsers.compile_log.llvm_tables import Warn

_MAX_WAITING = 512
_CODE_GENERATOR = (Kind.LEGACY_PASSES, *CODE_GENERATOR_PARTS)


def by_process(groups: Iterable[Group], waiting: Waiting) -> Iterator[list[Group]]:
    """Yields the groups of each process, in the order in which the processes ended."""
    for group in groups:
        yield from waiting.add(group)
    yield from waiting.finish()


def _slot(group: Group) -> Kind | str | None:
    """Returns the group's role. A process prints at most one group for each."""
    return group.title if group.kind is Kind.OTHER else group.kind


def _first_run(groups: Iterable[Group]) -> list[Group]:
    run: dict[Kind | str | None, Group] = {}
    for group in groups:
        if run.setdefault(_slot(group), group) is not group:
            break
    return list(run.values())


class Waiting:
    """The groups whose process has not ended yet."""

    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self._groups: list[Group] = []
        self._analyses: dict[Group, Group] = {}  # by the pass group printed with them
        self._unclaimed: Counter[Kind] = Counter()  # how many belong to compilations that ended
        self._printed: deque[Group] = deque(maxlen=64)  # Clang 9 prints these a second time
        self._settled_line = 0
        self._seen_tear = False  # then groups that nothing ends are scraps, not a report cut short
        self._in_doubt = 0  # compilations yet to end that may have lost a group in a tear

    def state(self) -> tuple[int, ...]:
        """Returns what bears on later reports, to compare with another reader's."""
        doubts = self._seen_tear, self._in_doubt, self._unclaimed.total()
        return (*doubts, *(group.first_line for group in self._groups))

    def add(self, group: Group) -> Iterator[list[Group]]:
        self._seen_tear |= group.torn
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

    def finish(self) -> Iterator[list[Group]]:
        stages = self._of(Kind.STAGES)
        if stages and stages[-1].first_line > self._settled_line and not self._seen_tear:
            yield self._end_compilation(None)
        while self._groups:
            yield from self._release_oldest()

    def _of(self, kind: Kind) -> list[Group]:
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
        if group.kind is not Kind.ANALYSES or self._of(Kind.ANALYSES):
            return False
        if self._in_doubt or any(each.torn for each in (*self._groups, group)):
            return False
        single = [each for each in self._of(Kind.NEW_PASSES) if each not in self._analyses]
        if not single or single != self._groups[-1:]:
            return False
        self._analyses[single[0]] = group
        return True

    def _finished_tool_run(self, following: Group) -> list[Group]:
        """Returns the groups of opt, llc or a linker, which print no mark at their end."""
        if following.kind is Kind.WHOLE or self._of(Kind.STAGES):
            return []
        run = _first_run(reversed(self._groups))[::-1]
        slots = set(map(_slot, run))
        if not slots.intersection(PASS_KINDS) or run[0].first_line < self._settled_line:
            return []
        if (self._in_doubt or any(each.torn for each in self._groups)) and self._is_scrap(run):
            return []
        ended = (
            Kind.PARSING in slots
            or slots.issuperset(PASS_KINDS)
            or (Kind.LEGACY_PASSES in slots and following.after_text)
        )
        if Kind.PARSING in slots and Kind.LEGACY_PASSES not in slots:
            return run  # only a code generator prints more after that
        starts = _slot(following) in slots or following.kind in (*PASS_KINDS, Kind.STAGES)
        return run if ended and starts else []

    def _end_compilation(self, whole: Group | None) -> list[Group]:
        """Gathers the groups of the compilation that `whole`, or the end of the text, ends."""
        line = (whole or self._groups[-1]).first_line
        timers = whole.timers if whole and not whole.torn else {}
        room = whole_cost(whole).get("wall", inf) if whole else inf
        own = [whole] if whole else []
        if whole and self._seen_tear and (room == inf or not whole.complete):
            whole.torn = True
        if any(each.torn for each in (*self._groups, *own)):
            counts = Counter(each.kind for each in self._groups if not each.torn)
            running = max((counts - self._unclaimed).values(), default=1)
            # One torn table may be an echoed command's doing; more mean other compilers.
            running += min(sum(each.torn for each in (*self._groups, *own)) - 1, 2)
            self._in_doubt = max(self._in_doubt, running)
            self._groups = [each for each in self._groups if not each.torn]
        has_stages = bool(self._of(Kind.STAGES))
        own += self._claim(Kind.STAGES, room, line)
        stages = next((each for each in own if each.kind is Kind.STAGES and each.complete), None)
        if stages and BACK_END_TIMER in stages.timers:
            room = stages.timers[BACK_END_TIMER]["wall"]
        elif FRONT_END in timers and room < inf:
            room = sum(timers[name]["wall"] for name in (OPTIMIZER, MACHINE_CODE) if name in timers)
        elif WHOLE_TIMER in timers and not has_stages and self._may_be_of_others():
            room = -inf  # it ran no back end, as with -E or -fsyntax-only
        for kind in (*CODE_GENERATOR_PARTS, Kind.PARSING):
            own += self._claim(kind, inf if kind is Kind.PARSING else room, line)
        for kind in (Kind.LEGACY_PASSES, Kind.NEW_PASSES):
            claimed = self._claim(kind, room, line)
            own += claimed
            if kind is Kind.LEGACY_PASSES:
                room -= sum(each.cost.get("wall", 0.0) for each in claimed)
        if not any(each in self._analyses for each in own):
            analyses = self._claim(Kind.ANALYSES, inf, line)
            own += analyses if any(each.kind in PASS_KINDS for each in own) else []
        self._in_doubt = max(self._in_doubt - 1, 0)
        if any(each.title == OLD_PASS_TITLE for each in own) and stages:
            self._printed.extend(
                each for each in own if each.kind in (*_CODE_GENERATOR, Kind.STAGES)
            )
        return self._release(own + self._of(Kind.OTHER))

    def _may_be_of_others(self) -> bool:
        """Says whether all that waits is from an optimizer whose back end still runs."""
        return all(each.kind in (Kind.NEW_PASSES, Kind.ANALYSES) for each in self._groups)

    def _claim(self, kind: Kind, room: float, line: int) -> list[Group]:
        fitting = [group for group in self._of(kind) if room >= 0 and group.fits(room)]
        if len(fitting) == 1 and not self._in_doubt:
            self._groups.remove(fitting[0])
        elif fitting:
            self._unclaimed[kind] += 1
            self._warn(
                line,
                "parallel compilers printed their timers in turns, so some of this report's are "
                "left out; make -O or ninja keeps them apart",
            )
            fitting = []
        if self._unclaimed[kind] >= len(rest := self._of(kind)):
            self._unclaimed[kind] = 0
            for group in rest:
                self._groups.remove(group)
                self._analyses.pop(group, None)
        return fitting

    def _leave_out(self, group: Group) -> None:
        self._analyses.pop(group, None)
        self._warn(group.first_line, "these LLVM timers cannot be tied to a compilation; left out")

    def _release_oldest(self) -> Iterator[list[Group]]:
        oldest = self._groups[0]
        if self._unclaimed[oldest.kind]:
            self._unclaimed[oldest.kind] -= 1
            self._analyses.pop(self._groups.pop(0), None)
        elif oldest.first_line < self._settled_line or self._is_scrap(_first_run(self._groups)):
            self._leave_out(self._groups.pop(0))
        else:
            yield self._release(_first_run(self._groups))

    def _is_scrap(self, run: list[Group]) -> bool:
        return self._seen_tear and (
            any(group.torn for group in run) or Kind.PARSING not in map(_slot, run)
        )

    def _release(self, own: list[Group]) -> list[Group]:
        self._groups = [group for group in self._groups if group not in own]
        own = own + [self._analyses.pop(group) for group in own if group in self._analyses]
        self._settled_line = max((group.last_line for group in own), default=self._settled_line)
        return sorted(own, key=lambda group: group.first_line)
