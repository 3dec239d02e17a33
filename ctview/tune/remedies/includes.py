"""Removes costly `#include` lines, or moves them to the few sources that need them."""

from __future__ import annotations

import os
import random
from bisect import bisect_left
from collections.abc import Sequence

from ctview.model.display import counted
from ctview.tune.checks.edit_proof import NO_BUDGET, Check, Proof
from ctview.tune.edited_tree import Edit, EditedTree, Tree
from ctview.tune.include_ranking import Ranking
from ctview.tune.plan import Plan, Step
from ctview.tune.project import Source
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.trials import Stage, Trials

CHECKED = (
    "In each source that reads an edited file ({count}), the code, data and symbols of the object "
    "are unchanged, and no warning is added. They were compared without debug information, LTO "
    "and unused private variables. Each edited header compiles alone. The trials kept line "
    "numbers; with the patch, `__LINE__` shifts. Not checked: other platforms, other "
    "configurations, the other headers alone, and code outside this build."
)
PRICE = (
    "Code outside this build that relies on a removed line must include that header itself. A file "
    "may now get a name only through another header, which another standard library need not give."
)
_FOR_TIMING, _FOR_SCREENING = 0.25, 0.25  # of what is left of the budget
_PAYS_WITHIN = 100  # clean builds, in which a line's saving must repay its proof
_LEAST_IN_BATCH = 0.1  # of the best saving; a lesser line waits, as its failure undoes proofs
_MOST_MOVES = 6
_MOST_ROUNDS = 3


def try_includes(trials: Trials, remedy: Remedy) -> None:
    """Fills in the remedy with the edits that can be proven within the budget."""
    remedy.details = ["No costly #include line was proven to be needless."]
    if any(each.text for each in trials.sources):
        _Editing(trials, remedy).run()


class _Editing:
    def __init__(self, trials: Trials, remedy: Remedy) -> None:
        self._trials, self._remedy, self._tree = trials, remedy, Tree(trials)
        self._ranking, self._proof = Ranking(trials.project, self._tree), Proof(trials, self._tree)
        self._proven = EditedTree(self._tree, ())
        self._tried: set[tuple[str, int]] = set()
        self._faults: dict[object, str] = {}

    def run(self) -> None:
        trials = self._trials
        for_timing = _FOR_TIMING * max(0.0, trials.left)
        for _ in range(_MOST_ROUNDS):
            with trials.keeping(for_timing):
                batch = self._screened()
            if not batch:
                break
            with trials.keeping(for_timing / 4):  # a proof that has to start again may need more
                self._prove(batch)
        sources = list(filter(self._proven.affects, trials.sources))
        random.Random(0).shuffle(sources)
        with trials.keeping(self._cost_to_others(self._proven)):
            stage = Stage(self._remedy.id, "timing the edits")
            trials.each(stage, self._time, enumerate(sources))

    def _screened(self) -> list[Edit]:
        """Returns lines to prove together. Each has passed the quick checks."""
        trials, batch = self._trials, list[Edit]()
        stage, floor = Stage(self._remedy.id, "trying lines"), (1 - _FOR_SCREENING) * trials.left
        ranked, best = self._ranking.candidates(self._proven.edits), 0.0
        while trials.left > max(0.0, floor) and (candidate := next(ranked, None)):
            edit, saving = candidate
            if saving < _LEAST_IN_BATCH * best:
                break
            if edit[:2] in self._tried or not self._is_worth(batch, edit, saving):
                continue
            self._tried.add(edit[:2])
            [(_, passed)] = trials.each(stage, lambda each: self._screen(batch, each), [edit])
            if passed:
                batch.append(passed)
                ranked = self._ranking.candidates([*self._proven.edits, *batch])
                floor, best = max(floor, self._cost(self._with(batch))), max(best, saving)
        return batch

    def _is_worth(self, batch: Sequence[Edit], edit: Edit, saving: float) -> bool:
        if why := self._obstacle(edit):
            self._leave_out(edit, why)
            return False
        cost = self._cost(self._with([*batch, edit]))
        added = cost - self._cost(self._with(batch))
        if added > _PAYS_WITHIN * self._trials.whole * saving / self._ranking.whole:
            return False
        if cost > self._trials.left:
            self._leave_out(edit, NO_BUDGET)
        return cost <= self._trials.left

    def _screen(self, batch: Sequence[Edit], edit: Edit) -> Edit | None:
        """Returns the edit once its header parses alone, and one source that gains parses too."""
        gains = self._ranking.gains([*self._proven.edits, *batch], edit)
        gaining = (s for s in self._proof.readers(edit.file) if _file_of(s) in gains)
        alone = self._proof.alone(edit.file) if self._ranking.is_header(edit.file) else []
        for check in (*alone, *(Check(source, is_quick=True) for source in gaining)):
            fault = self._proof.fault(check, self._with([*batch, edit]))
            if not fault and check.is_quick:
                return edit
            if fault:
                moved = self._moved(batch, edit, check) if fault != NO_BUDGET else None
                if not moved or self._proof.fault(check, self._with([*batch, moved])):
                    self._leave_out(edit, fault)
                    return None
                edit = moved
        return None

    def _prove(self, batch: list[Edit]) -> None:
        """Checks every reader. A line that breaks one moves there, or is given up."""
        stage = Stage(self._remedy.id, "comparing objects")
        while batch:
            edited = self._with(batch)
            if self._cost(edited) > self._trials.left:
                self._leave_out(batch.pop(), NO_BUDGET)
            elif failure := self._first_failure(stage, edited):
                self._repair(batch, *failure)
            else:
                self._accept(edited)
                return

    def _first_failure(self, stage: Stage, edited: EditedTree) -> tuple[Check, str] | None:
        failures: list[tuple[Check, str]] = []

        def run(check: Check) -> None:
            if not failures and (fault := self._proof.fault(check, edited)):
                failures.append((check, fault))

        stage.done = stage.count = 0
        self._trials.each(stage, run, self._checks(edited))
        return failures[0] if failures else None

    def _repair(self, batch: list[Edit], check: Check, fault: str) -> None:
        """Moves or drops the first line with which the check fails."""
        if blocked := [(each, why) for each in batch if (why := self._obstacle(each))]:
            for edit, why in blocked:
                batch.remove(edit)
                self._leave_out(edit, why)
            return
        read = self._tree.reads[check.source]
        suspects = [n for n, e in enumerate(batch) if not read.isdisjoint((e.file, *e.moved_to))]

        def fault_up_to(number: int) -> str:
            return self._proof.fault(check, self._with(batch[: number + 1]))

        first = bisect_left(suspects[:-1], True, key=lambda number: bool(fault_up_to(number)))
        number = suspects[first] if suspects else len(batch) - 1
        # If moving the line there did not help, the reason is still the first one.
        fault = self._faults.setdefault((batch[number][:2], check), fault_up_to(number) or fault)
        if fault != NO_BUDGET and (moved := self._moved(batch[:number], batch[number], check)):
            batch[number] = moved
        else:
            self._leave_out(batch.pop(number), fault)

    def _moved(self, batch: Sequence[Edit], edit: Edit, check: Check) -> Edit | None:
        """Returns the edit with its line in the failed source too, if most of the gain stays."""
        file, ranking = _file_of(check.source), self._ranking
        if check.header or file in (edit.file, *edit.moved_to) or len(edit.moved_to) >= _MOST_MOVES:
            return None
        gains = ranking.gains([*self._proven.edits, *batch], edit._replace(moved_to=()))
        moved = edit._replace(moved_to=(*edit.moved_to, file))
        is_few = 2 * len(moved.moved_to) <= len(gains)
        has_room = ranking.may_edit(file) and self._tree.lines(file).last_include
        return moved if file in gains and is_few and has_room else None

    def _accept(self, edited: EditedTree) -> None:
        remedy, name_of = self._remedy, self._tree.name_of
        count = sum(map(edited.affects, self._trials.sources))
        remedy.details = [
            f"{name_of(each.file)}:{each.line}: #include {each.spelling} "
            + (f"moves to {', '.join(map(name_of, each.moved_to))}." if each.moved_to else "goes.")
            for each in edited.edits
        ]
        remedy.checked, remedy.price = CHECKED.format(count=counted(count, "compile")), PRICE
        remedy.plan, self._proven = Plan(edits=edited), edited

    def _time(self, numbered: tuple[int, Source]) -> None:
        number, source = numbered
        steps = [Step((source,)), Step((source,), edits=self._proven)]
        if self._trials.left > 2 * self._trials.cost(source):
            for step in steps if number % 2 else reversed(steps):
                self._trials.measure(step)

    def _checks(self, edited: EditedTree) -> list[Check]:
        """Returns all that the edits must pass, with the likelier failures first."""
        headers = filter(self._ranking.is_header, edited.copies)
        sources = sorted(
            filter(edited.affects, self._trials.project.sources),
            key=lambda source: _file_of(source) not in edited.copies,
        )
        return [*(c for each in headers for c in self._proof.alone(each)), *map(Check, sources)]

    def _cost(self, edited: EditedTree) -> float:
        return self._proof.cost(self._checks(edited), edited) + self._cost_to_others(edited)

    def _cost_to_others(self, edited: EditedTree) -> float:
        """Unity files and precompiled headers must compile again with the edits, or be lost."""
        return sum(
            runs[-1].cpu
            for step, runs in self._trials.runs.items()
            if edited.edits
            and (step.pch or (len(step.sources) > 1 and any(map(edited.affects, step.sources))))
        )

    def _obstacle(self, edit: Edit) -> str | None:
        return self._proof.obstacle(edit.file, is_header=self._ranking.is_header(edit.file))

    def _with(self, batch: Sequence[Edit]) -> EditedTree:
        return EditedTree(self._tree, [*self._proven.edits, *batch])

    def _leave_out(self, edit: Edit, why: str) -> None:
        self._tried.add(edit[:2])
        line = f"#include {edit.spelling} on line {edit.line} stays: {why}"
        self._remedy.left_out.append((self._tree.name_of(edit.file), line))


def _file_of(source: Source) -> str:
    return os.path.realpath(source.compile.path)
