"""The remedy `includes`: proposes to remove costly `#include` lines from the user's files.

A line that only a few sources need is moved to those sources. The helpers are in `include_edits/`.
"""

from __future__ import annotations

import math
import os
import random
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial

from ctview.model.display import counted
from ctview.tune.figures import saving_of
from ctview.tune.include_edits.edited_tree import Edit, EditedTree, SourceTree
from ctview.tune.include_edits.other_configurations import OtherConfigurations
from ctview.tune.include_edits.possible_includes import PossibleIncludes
from ctview.tune.include_edits.public_headers import PublicHeaders
from ctview.tune.include_edits.ranking import IncludeRanking
from ctview.tune.include_edits.verifier import MOST_PAIRS, NO_BUDGET, Check, EditVerifier
from ctview.tune.plan import Plan, Step
from ctview.tune.project import Source
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.trials import Stage, Trials

CHECKED = (
    "Every source that reads an edited file ({count}) gives the same object code and no new "
    "warning, both with and without NDEBUG. Each edited header is private and compiles alone. "
    "No #if tests a macro of a removed header. Other platforms and options were not compiled."
)
PRICE = (
    "A file may now get a declaration only through another header, which another platform or "
    "standard library may not provide. The patch shifts line numbers, and with them __LINE__."
)
_NOT_MEASURABLE = "Removing it saves no measurable time."
_PAYS_WITHIN = 100  # clean builds, within which a removal must save the time spent verifying it
# A line that saves less than this fraction of the best saving waits for the next batch, because its
# failure would make checks run again.
_LEAST_IN_BATCH = 0.1
_LEAST_TIMED = 3  # sources, for whose timing the budget is reserved
_MOST_MOVES = 6
_MOST_ROUNDS = 3
_MOST_OVER_BUDGET = 5  # lines, after which the search ends


def try_includes(trials: Trials, remedy: Remedy) -> None:
    """Finds `#include` lines to remove or move, and verifies and times them within the budget."""
    remedy.details = ["Found no #include line that is safe to remove and saves measurable time."]
    if any(source.text for source in trials.sources):
        _Editing(trials, remedy).run()


class _Editing:
    def __init__(self, trials: Trials, remedy: Remedy) -> None:
        self._trials, self._remedy, self._tree = (
            trials,
            remedy,
            SourceTree(trials.project, trials.runner),
        )
        self._ranking = IncludeRanking(trials.project, self._tree)
        self._verifier = EditVerifier(trials, self._tree)
        self._includes = PossibleIncludes(trials.project)
        self._public = PublicHeaders(trials, self._tree, self._includes)
        self._configurations = OtherConfigurations(self._tree, self._includes)
        self._verified = EditedTree(self._tree, ())
        self._tried: set[tuple[str, int]] = set()
        self._protected: set[str] = set()
        self._faults: dict[object, str] = {}
        self._over_budget = 0

    def run(self) -> None:
        for _ in range(_MOST_ROUNDS):
            batch = self._screened()
            if not batch:
                break
            self._verify(batch)
        if self._verified.edits:
            self._propose_if_faster(self._verified)
        if self._over_budget and not self._remedy.plan.edits:
            self._remedy.details = ["The budget was too small to verify an edit."]

    def _screened(self) -> list[Edit]:
        """Returns the next batch of `#include` removals that are worth a full verification.

        Each removal has passed two quick checks: the edited header still compiles alone, and at
        least one source parses faster.
        """
        stage, batch = Stage(self._remedy.id, "trying #include lines"), list[Edit]()
        ranked, best = self._ranking.candidates(self._verified.edits), 0.0
        while self._over_budget < _MOST_OVER_BUDGET and (candidate := next(ranked, None)):
            edit, saving = candidate
            if saving < _LEAST_IN_BATCH * best:
                break
            if edit[:2] in self._tried or edit.file in self._protected:
                continue
            self._tried.add(edit[:2])
            if not self._is_worth_trying(batch, edit, saving):
                continue
            if passed := self._trials.run_once(stage, partial(self._screen, batch, edit)):
                batch.append(passed)
                ranked = self._ranking.candidates([*self._verified.edits, *batch])
                best = max(best, saving)
        return batch

    def _is_worth_trying(self, batch: Sequence[Edit], edit: Edit, saving: float) -> bool:
        """Returns whether an `#include` removal is worth the compiles that would verify it.

        It must fit the budget, and pass the checks that need no compile.
        """
        if self._trials.can_afford(0) and (reason := self._protection(edit.file)):
            self._protected.add(edit.file)
            self._remedy.left_out.append((self._tree.name_of(edit.file), f"Not edited. {reason}"))
            return False
        if reason := self._obstacle(edit):
            self._leave_out(edit, reason)
            return False
        cost = self._cost(self._with([*batch, edit]))
        added = cost - self._cost(self._with(batch))
        if added > _PAYS_WITHIN * self._trials.build_cpu * saving / self._ranking.total_size:
            return False
        for source in self._gaining(batch, edit)[:1]:
            cost += (1 + 2 * MOST_PAIRS) * self._trials.cost(source)
        if not self._trials.can_afford(cost):
            self._leave_out_for_budget(edit, cost)
            return False
        if reason := self._configurations.objection([*self._verified.edits, *batch], edit):
            self._leave_out(edit, reason)
            return False
        return True

    def _protection(self, file: str) -> str | None:
        """Returns why the file's `#include` lines must not be edited, or None if they may be."""
        if not (self._ranking.is_header(file) or self._includes.is_included(file)):
            return None
        if reason := self._public.why_public(file):
            return reason
        if includer := self._configurations.unverified_includer(file):
            name = self._tree.name_of(includer)
            return f"{name} may include it in another configuration, which cannot be verified."
        return None

    def _screen(self, batch: Sequence[Edit], edit: Edit) -> Edit | None:
        """Runs the quick checks on one `#include` removal, assuming that `batch` is applied.

        The edited header must compile alone, and a source that benefits must parse faster. Returns
        None if a check fails. Otherwise returns the edit, which may now also add the `#include` to
        the sources that still need it.
        """
        checks = self._verifier.alone(edit.file) if self._ranking.is_header(edit.file) else []
        checks += [Check(source, is_quick=True) for source in self._gaining(batch, edit)]
        for check in checks:
            edited = self._with([*batch, edit])
            if fault := self._verifier.fault(check, edited):
                moved = self._moved(batch, edit, check) if fault != NO_BUDGET else None
                if not moved or self._verifier.fault(check, self._with([*batch, moved])):
                    self._reject(edit, fault, edited)
                    return None
                edit = moved
            elif check.is_quick:
                if self._verifier.saves_time(check.source, self._with(batch), edited):
                    return edit
                break
        self._leave_out(edit, _NOT_MEASURABLE)
        return None

    def _gaining(self, batch: Sequence[Edit], edit: Edit) -> list[Source]:
        """Returns the sources that have less preprocessed text after the `#include` edit `edit`.

        The edits in `batch` are assumed to be applied already. The source that loses the largest
        fraction of its text comes first.
        """
        gains = self._ranking.gains([*self._verified.edits, *batch], edit)
        shares: dict[Source, float] = {}
        for source in self._verifier.readers(edit.file):
            if source.text and _file_of(source) in gains:
                shares[source] = gains[_file_of(source)] / max(1, source.text.size)
        return sorted(shares, key=lambda source: -shares[source])

    def _verify(self, batch: list[Edit]) -> None:
        """Verifies a batch of `#include` removals on every source that reads an edited file.

        If a removal breaks a source, the `#include` is moved into that source. If that is not
        possible, the removal is dropped from `batch`.
        """
        stage = Stage(self._remedy.id, "comparing object code")
        while batch:
            edited = self._with(batch)
            if not self._trials.can_afford(cost := self._cost(edited)):
                self._leave_out_for_budget(batch.pop(), cost)
            elif failure := self._first_failure(stage, edited):
                self._repair(batch, *failure)
            else:
                self._verified = edited
                return

    def _first_failure(self, stage: Stage, edited: EditedTree) -> tuple[Check, str] | None:
        failures: list[tuple[Check, str]] = []

        def run(check: Check) -> None:
            if not failures and (fault := self._verifier.fault(check, edited)):
                failures.append((check, fault))

        stage.done = stage.count = 0
        self._trials.run_stage(stage, run, self._checks(edited))
        return failures[0] if failures else None

    def _repair(self, batch: list[Edit], check: Check, fault: str) -> None:
        """Changes a batch of `#include` removals after `check` has failed on it.

        It finds the first removal that causes the failure. That `#include` is then moved into the
        failing source, or the removal is dropped from the batch.
        """
        size = len(batch)
        for edit in list(batch):
            if reason := self._obstacle(edit):
                batch.remove(edit)
                self._leave_out(edit, reason)
        if len(batch) < size:
            return
        read = self._tree.reads[check.source]
        suspects = [n for n, edit in enumerate(batch) if not read.isdisjoint(edit.files)]

        def fault_up_to(number: int) -> str:
            return self._verifier.fault(check, self._with(batch[: number + 1]))

        first = bisect_left(suspects[:-1], True, key=lambda number: bool(fault_up_to(number)))
        number = suspects[first] if suspects else len(batch) - 1
        # If moving the line there did not help, the reason is still the first one.
        fault = self._faults.setdefault((batch[number][:2], check), fault_up_to(number) or fault)
        if fault != NO_BUDGET and (moved := self._moved(batch[:number], batch[number], check)):
            batch[number] = moved
        else:
            edited = self._with(batch)
            self._reject(batch.pop(number), fault, edited)
        self._drop_unmeasurable(batch, number)

    def _drop_unmeasurable(self, batch: list[Edit], changed: int) -> None:
        """Drops from `batch` each `#include` edit that no longer saves any preprocessed text.

        Call this after altering or dropping the edit at index `changed`. Edits before that index
        are always kept.
        """
        kept = batch[:changed]
        for edit in batch[changed:]:
            if self._gaining(kept, edit):
                kept.append(edit)
            else:
                self._leave_out(edit, _NOT_MEASURABLE)
        batch[:] = kept

    def _moved(self, batch: Sequence[Edit], edit: Edit, check: Check) -> Edit | None:
        """Returns a copy of the edit that moves the `#include` into the source that failed `check`.

        Returns None if that source cannot be edited, or if most of the saving would be lost.
        """
        file, ranking = _file_of(check.source), self._ranking
        if check.header or file in edit.files or len(edit.moved_to) >= _MOST_MOVES:
            return None
        if not ranking.may_edit(file) or self._protection(file):
            return None
        gains = ranking.gains([*self._verified.edits, *batch], edit._replace(moved_to=()))
        moved = edit._replace(moved_to=(*edit.moved_to, file))
        is_few = 2 * len(moved.moved_to) <= len(gains)
        return moved if file in gains and is_few and self._tree.lines(file).last_include else None

    def _propose_if_faster(self, edited: EditedTree) -> None:
        """Times full compiles, and proposes the `#include` edits if the saving is significant."""
        trials, remedy = self._trials, self._remedy
        sources = self._timing_order(edited)
        trials.run_stage(Stage(remedy.id, "timing the edits"), self._time, enumerate(sources))
        plan = Plan(edits=edited)
        saving = saving_of(trials, plan)
        if saving.is_gain:
            remedy.plan, remedy.saving = plan, saving
            remedy.details = list(map(self._described, edited.edits))
            remedy.checked = CHECKED.format(count=counted(len(sources), "compile"))
            remedy.price = PRICE
            return
        untimed = [source for source in sources if Step((source,), edits=edited) not in trials.runs]
        for edit in edited.edits:
            if untimed:
                self._leave_out_for_budget(edit, 2 * sum(map(trials.cost, untimed)))
            else:
                self._leave_out(edit, _NOT_MEASURABLE)

    def _timing_order(self, edited: EditedTree) -> list[Source]:
        """Returns the sources affected by edits, shuffled so the first few are a fair sample."""
        sources = list(filter(edited.affects, self._trials.sources))
        random.Random(0).shuffle(sources)
        return sources

    def _time(self, numbered: tuple[int, Source]) -> None:
        number, source = numbered
        steps = [Step((source,)), Step((source,), edits=self._verified)]
        if self._trials.can_afford(2 * self._trials.cost(source)):
            for step in steps if number % 2 else reversed(steps):
                self._trials.measure(step)

    def _described(self, edit: Edit) -> str:
        place = f"{self._tree.name_of(edit.file)}:{edit.line}"
        if not edit.moved_to:
            return f"{place}: Remove #include {edit.spelling}."
        sources = ", ".join(map(self._tree.name_of, edit.moved_to))
        return f"{place}: Move #include {edit.spelling} to {sources}."

    def _checks(self, edited: EditedTree) -> list[Check]:
        """Returns all checks that the edited files must pass, those most likely to fail first."""
        checks: list[Check] = []
        for header in filter(self._ranking.is_header, edited.copies):
            checks += self._verifier.alone(header)
        sources = filter(edited.affects, self._trials.project.sources)
        checks += map(Check, sorted(sources, key=lambda s: _file_of(s) not in edited.copies))
        return checks + [check._replace(toggles_ndebug=True) for check in checks]

    def _cost(self, edited: EditedTree) -> float:
        """Returns the CPU seconds still needed to verify the `#include` edits and time a few
        compiles.
        """
        timed = self._timing_order(edited)[:_LEAST_TIMED]
        timing = 2 * sum(map(self._trials.cost, timed))
        return self._verifier.cost(self._checks(edited), edited) + timing

    def _obstacle(self, edit: Edit) -> str | None:
        return self._verifier.obstacle(edit.file, is_header=self._ranking.is_header(edit.file))

    def _with(self, batch: Sequence[Edit]) -> EditedTree:
        return EditedTree(self._tree, [*self._verified.edits, *batch])

    def _reject(self, edit: Edit, fault: str, edited: EditedTree) -> None:
        if fault == NO_BUDGET:
            self._leave_out_for_budget(edit, self._cost(edited))
        else:
            self._leave_out(edit, fault)

    def _leave_out_for_budget(self, edit: Edit, cost: float) -> None:
        self._over_budget += 1
        seconds = max(1, math.ceil(cost - self._trials.left))
        needed = f"verifying and timing the edit needs about {seconds} s more of CPU time"
        self._leave_out(edit, f"The budget ran out: {needed}. Raise --budget.")

    def _leave_out(self, edit: Edit, reason: str) -> None:
        line = f"#include {edit.spelling} on line {edit.line} stays. {reason}"
        self._remedy.left_out.append((self._tree.name_of(edit.file), line))


def _file_of(source: Source) -> str:
    return os.path.realpath(source.compile.path)
