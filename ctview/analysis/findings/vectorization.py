"""Finds a hot loop that was not vectorized."""

from collections.abc import Collection, Iterator

from ctview.analysis.findings import commands
from ctview.analysis.findings.finding import Finding, Saving
from ctview.analysis.findings.wording import named, title_with
from ctview.analysis.remarks.index import RemarkIndex
from ctview.analysis.remarks.loop_verdicts import PARTLY
from ctview.analysis.remarks.ranking import RankedRemark, Ranking, place
from ctview.analysis.remarks.reasons import reason_for
from ctview.model.display import quantity, share
from ctview.model.profile import Profile
from ctview.source.lookup.finder import SourceFinder

_HOT = 0.15  # of the whole run


def vectorization_findings(
    profile: Profile, finder: SourceFinder, explained: Collection[int] = ()
) -> Iterator[Finding]:
    """Yields a finding for the costliest hot loop that was not vectorized, if there is one.

    `explained` has the source lines that other findings already cover, as indexes in
    `profile.entries`. Loops that contain such a line are skipped.
    """
    ranking = Ranking(RemarkIndex(profile, finder))
    if not (ranking.metric and ranking.whole):
        return
    verdicts = {loop.representative: loop for loop in ranking.index.verdicts.values() if loop.state}
    hot = [row for row in ranking.ranked(verdicts) if row.cost.value >= _HOT * ranking.whole]
    hot = [row for row in hot if not _holds_any(ranking, row, explained)]
    done = [row for row in hot if row.remark.kind == "passed"]
    missed = (
        r for r in hot if r.remark.kind == "missed" and not _may_be_another_loop(ranking, r, done)
    )
    if (row := next(missed, None)) is None:
        return
    verdict, reason = verdicts[row.remark], reason_for(row.remark, ranking.index.outlines)
    unit, percent = profile.metrics[ranking.metric], share(row.cost.value, ranking.whole)
    cost = f"{quantity(row.cost.value, unit)} of {quantity(ranking.whole, unit)} {ranking.metric}"
    fate = "was not always vectorized" if verdict.state == PARTLY else "was not vectorized"
    if row.cost.of == "loop":
        title = title_with(place(row.remark), f"{percent} is in a loop that {fate}: ", ".")
        evidence = f"The lines of this loop take {cost}."
    else:
        title = title_with(place(row.remark), f"A loop that may be hot {fate}: ", ".")
        evidence = (
            f"{named(row.function or 'The function with this loop')} takes {cost} ({percent}), "
            "counting any function that it may be inlined into. The loop's own share is unknown. "
            "To measure it, ctview needs the source file, and line numbers in the profile (perf "
            "script -F +srcline)."
        )
    if verdict.reasons:
        evidence += f" The compiler says: {named('; '.join(verdict.reasons)).rstrip('.')}."
    action = (
        "Add -fopt-info-vec-missed (GCC) or -Rpass-analysis=loop-vectorize (Clang) to the flags"
    )
    advice = (
        f"With this flag, the compiler says why it did not vectorize the loop. {commands.TRY_FLAGS}"
    )
    if verdict.reasons:
        action = commands.TUNE_RUN_AND_BUILD
        advice = (
            "ctview has no fix to suggest for this cause. `ctview tune` measures whether other "
            "flags make the program faster."
        )
    if reason:
        first, _, rest = reason.remedy.partition(". ")
        action = f"At {place(row.remark)}: {first.rstrip('.').replace('`', '')}"
        advice = " ".join(filter(None, [reason.meaning, rest, commands.TRY_FLAGS]))
    stake = row.cost.value if unit == "seconds" else 0
    rows, saving = _rows_of(profile, row), Saving(stake) if stake else None
    view = profile.entries.view[rows[0]] if rows else None
    yield Finding(
        "missed-vectorization", title, evidence, advice, stake, view, rows, action, saving
    )


def _holds_any(ranking: Ranking, row: RankedRemark, rows: Collection[int]) -> bool:
    """Returns whether the innermost loop around an optimization remark has a line in `rows`.

    `rows` are source lines, as indexes in `profile.entries`.
    """
    entries, outlines = ranking.index.profile.entries, ranking.index.outlines
    file, line = ranking.index.spot(row.remark)
    loops = outlines.of(row.remark.file).loops_at(line)
    lines = (
        entries.line[other] for other in rows if outlines.identity(entries.file[other]) == file
    )
    return bool(loops) and any(line in loops[-1] for line in lines)


def _rows_of(profile: Profile, row: RankedRemark) -> tuple[int, ...]:
    """Returns the rows to link to from a finding about a loop, as indexes in `profile.entries`.

    `row` holds the compiler's optimization remark about the loop. The result has the rows for the
    remark's source line. If there are none, it has the rows for the remark's function. Returns ()
    if the profile has neither.
    """
    names = profile.entries.name
    for view, name in (("lines", place(row.remark)), ("functions", row.function)):
        if rows := tuple(entry for entry in profile.views.get(view, ()) if names[entry] == name):
            return rows
    return ()


def _may_be_another_loop(
    ranking: Ranking, row: RankedRemark, vectorized: list[RankedRemark]
) -> bool:
    """Returns whether the time attributed to a loop could belong to a vectorized loop instead.

    This can happen if the two loops are in the same function, and the profile has only a time for
    that function as a whole.
    """
    costs = ranking.costs
    if costs is None or row.cost.of == "loop":
        return False
    depth = costs.depth(row.remark)
    rivals = (loop for loop in vectorized if loop.cost.value == row.cost.value)
    return any(costs.depth(loop.remark) >= depth for loop in rivals)
