"""Builds the report of `ctview tune`. Scripts read its JSON, so fields may only be added."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ctview.analysis.findings.wording import listed
from ctview.model.display import counted, quantity
from ctview.output.report import Bullets, Code, Heading, Note, Paragraph, Report, Section, Table
from ctview.tune.figures import (
    Pair,
    Saving,
    percent,
    range_in_words,
    saving_fields,
    saving_in_words,
)
from ctview.tune.remedies import OPT_IN
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.search import Result
from ctview.tune.writers.folder import PATCH
from ctview.tune.writers.handover import Handover

_MOST_LEFT_OUT = 10


def tune_report(result: Result, handover: Handover, folder: Path) -> Report:
    """Returns the report of a tune run, which ends with the commands that apply the result."""
    chosen = listed([remedy.id for remedy in result.remedies if remedy.chosen])
    if result.saving.is_gain:
        share, bounds = percent(result.saving.share), range_in_words(result.saving)
        headline = f"{share} less CPU time ({bounds}) with {chosen}"
    elif any(remedy.saving.is_worthwhile for remedy in result.remedies) and not chosen:
        headline = "Nothing is applied, although a remedy saves time"
    else:
        headline = "No measurable saving" + (f" with {chosen}" if chosen else "")
    files = [str(folder / name) for name in handover.files]

    def fields() -> dict[str, Any]:
        effect = result.effect
        pairs = {"cpu": effect.cpu, "elapsed": effect.elapsed, "rebuild": effect.rebuild}
        return {
            **saving_fields(result.saving),
            "remedies": list(map(_remedy_fields, result.remedies)),
            "files": files,
            "warnings": result.warnings,
            **{name: pair._asdict() for name, pair in pairs.items()},
            "edit": effect.edit and {**effect.edit._asdict(), "commits": result.edits},
            "cores": result.cores,
            "spent": result.spent,
            "verifying": result.verifying,
            "verified": {
                "built": result.verified.build is not None,
                "programs": result.verified.programs,
                "tested": result.verified.is_tested,
            },
            "lines": handover.lines,
            "commands": handover.commands,
        }

    return Report([headline], _sections(result, handover, folder), fields, warnings=result.warnings)


def _sections(result: Result, handover: Handover, folder: Path) -> Iterator[Section]:
    rows = [[r.id, saving_in_words(r.saving), _verdict(r, result)] for r in result.remedies]
    yield Heading("Each remedy by itself")
    yield Table(["remedy", "saves", "verdict"], rows, left_aligned=[0, 1])
    spent, verifying = (quantity(time, "seconds") for time in (result.spent, result.verifying))
    yield Note(f"The trials took {spent} of CPU time, and verifying took {verifying}.")
    for remedy in result.remedies:
        yield from _remedy_sections(remedy)
    if result.proposal.edits:
        yield Paragraph(
            f"{folder / PATCH} proposes edits to your sources, and is not applied automatically. "
            f"Review it, and apply it with `patch -p1` in {result.project.root}."
        )
    if not (handover.commands or handover.lines):
        yield Paragraph("Nothing was chosen, so there is nothing to apply.")
        return
    if not result.plan.is_empty:
        yield from _effect_sections(result)
    yield Heading("To use it")
    advice = [] if result.verified.is_tested else ["Run your own tests afterwards."]
    yield Note(" ".join([f"The files are in {folder}.", *advice]))
    yield from map(Note, handover.notes)
    for lines in (handover.lines, handover.commands):
        if lines:
            yield Code(lines)


def _effect_sections(result: Result) -> Iterator[Section]:
    effect, verified = result.effect, result.verified
    how = "measured" if verified.build else "estimated"
    yield Heading("The chosen remedies together")
    rows = [
        [*_seconds(effect.cpu), "CPU time of a clean build"],
        [*_seconds(effect.elapsed), f"elapsed time on {counted(result.cores, 'core')}, {how}"],
        [*_seconds(effect.rebuild), "median rebuild time after editing one file"],
    ]
    if effect.edit:
        edits = f"the last {result.edits} commits" if result.edits else "all source files"
        label = f"CPU time to recompile and relink after an edit, estimated median of {edits}"
        rows.append([*_seconds(effect.edit), label])
    yield Table(["before", "after", "of"], rows)
    if verified.build:
        sentences = ["A full build in a scratch folder verified this result."]
        if verified.programs:
            links = counted(verified.programs, "link")
            sentences.append(f"{links} used the same code as in the untuned build.")
        if verified.is_tested:
            sentences.append("The --test command passed.")
        sentences.append(f"The largest process used {quantity(effect.peak, 'bytes')} of memory.")
        yield Note(" ".join(sentences))


def _remedy_sections(remedy: Remedy) -> Iterator[Section]:
    if not (remedy.chosen or remedy.saving.is_gain or remedy.left_out or remedy.details[1:]):
        return
    yield Heading(remedy.id)
    yield from map(Note, remedy.details)
    if remedy.price and (remedy.chosen or remedy.saving.is_gain):
        yield Note(f"Trade-off: {remedy.price}")
    if remedy.chosen or remedy.plan.edits:
        yield Note(f"Checked: {remedy.checked}")
    items = [f"{file}: {why}" for file, why in dict.fromkeys(remedy.left_out)]
    if len(items) > _MOST_LEFT_OUT:
        items[_MOST_LEFT_OUT:] = [f"{len(items) - _MOST_LEFT_OUT} more, which --json lists"]
    if items:
        yield from (Note("Left out:"), Bullets(items))


def _verdict(remedy: Remedy, result: Result) -> str:
    if remedy.chosen:
        return "chosen"
    if remedy.verdict:
        return remedy.verdict
    if not remedy.saving.is_gain:
        return remedy.details[0] if remedy.details and remedy.saving == Saving() else "no gain"
    proposal, own = result.proposal, remedy.plan
    if own.edits:
        return f"proposed in {PATCH}"
    is_proposed = (own.groups and proposal.groups) or (own.link_options and proposal.link_options)
    if own.borrowed and proposal.borrowed:
        return "has a trade-off; the lines below apply it"
    if is_proposed or own.options.keys() & proposal.options.keys():
        return "proposed: add the lines below by hand"
    if not remedy.saving.is_worthwhile:
        return "saves under 3%, which is too little"
    if remedy.id in OPT_IN:
        return f"has a trade-off; allow it with --only {remedy.id},..."
    return "not verified" if result.plan.is_empty else "not in the best verified combination"


def _remedy_fields(remedy: Remedy) -> dict[str, Any]:
    return {
        "id": remedy.id,
        **saving_fields(remedy.saving),
        "chosen": remedy.chosen,
        "checked": remedy.checked,
        "price": remedy.price,
        "left_out": [{"file": file, "why": why} for file, why in remedy.left_out],
        "details": remedy.details,
    }


def _seconds(pair: Pair) -> list[str]:
    return [quantity(seconds, "seconds") for seconds in pair]
