"""Builds the report of `ctview tune`. Scripts rely on the JSON: add fields, and change none."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ctview.model.display import counted, quantity
from ctview.output.report import Bullets, Code, Heading, Note, Paragraph, Report, Section, Table
from ctview.tune.figures import Pair, Saving, percent, range_in_words, saving_in_words
from ctview.tune.remedies import PRICED
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.search import Result
from ctview.tune.writers.handover import Handover

_MOST_LEFT_OUT = 10


def tune_report(result: Result, handover: Handover, folder: Path) -> Report:
    """Returns the report, which ends with the commands to run."""
    chosen = " and ".join(each.id for each in result.remedies if each.chosen)
    if result.saving.is_gain:
        share, bounds = percent(result.saving.share), range_in_words(result.saving)
        headline = f"{share} less CPU time ({bounds}) with {chosen}"
    else:
        headline = "No saving beyond the noise" + (f" with {chosen}" if chosen else "")
    files = [str(folder / name) for name in handover.files]

    def fields() -> dict[str, Any]:
        effect = result.effect
        pairs = {"cpu": effect.cpu, "elapsed": effect.elapsed, "rebuild": effect.rebuild}
        return {
            **_saving_fields(result.saving),
            "remedies": list(map(_remedy_fields, result.remedies)),
            "files": files,
            "warnings": result.warnings,
            **{name: pair._asdict() for name, pair in pairs.items()},
            "cores": result.cores,
            "spent": result.spent,
            "lines": handover.lines,
            "commands": handover.commands,
        }

    return Report([headline], _sections(result, handover, folder), fields, warnings=result.warnings)


def _sections(result: Result, handover: Handover, folder: Path) -> Iterator[Section]:
    rows = [[r.id, saving_in_words(r.saving), _verdict(r)] for r in result.remedies]
    yield Heading("Each remedy by itself")
    yield Table(["remedy", "saves", "verdict"], rows, left_aligned=[0, 1])
    yield Note(f"The trials took {quantity(result.spent, 'seconds')} of CPU time.")
    for remedy in result.remedies:
        yield from _remedy_sections(remedy)
    if not (handover.commands or handover.lines):
        yield Paragraph("Nothing was chosen, so there is nothing to apply.")
        return
    effect = result.effect
    yield Heading("The chosen remedies together")
    yield Table(
        ["before", "after", "of"],
        [
            [*_seconds(effect.cpu), "CPU time of a clean build"],
            [
                *_seconds(effect.elapsed),
                f"its elapsed time on {counted(result.cores, 'core')}, estimated",
            ],
            [
                *_seconds(effect.rebuild),
                "compiling after an edit of one source, in the middle case",
            ],
        ],
    )
    if result.plan.groups:
        yield Note(f"The largest compile takes {quantity(effect.peak, 'bytes')} of memory.")
    yield Heading("To use it")
    yield Note(
        " ".join([f"The files are in {folder}. Run your own tests afterwards.", *handover.notes])
    )
    yield from [Code(handover.lines)] if handover.lines else ()
    yield from [Code(handover.commands)] if handover.commands else ()


def _remedy_sections(remedy: Remedy) -> Iterator[Section]:
    if not (remedy.chosen or remedy.saving.is_gain or remedy.left_out or remedy.details[1:]):
        return
    yield Heading(remedy.id)
    yield from map(Note, remedy.details)
    if remedy.price and (remedy.chosen or remedy.saving.is_gain):
        yield Note(f"Price: {remedy.price}")
    if remedy.chosen:
        yield Note(f"Checked: {remedy.checked}")
    items = [f"{file}: {why}" for file, why in remedy.left_out]
    if len(items) > _MOST_LEFT_OUT:
        items[_MOST_LEFT_OUT:] = [f"{len(items) - _MOST_LEFT_OUT} more, which --json lists"]
    if items:
        yield from (Note("Left out:"), Bullets(items))


def _verdict(remedy: Remedy) -> str:
    if remedy.chosen:
        return "chosen"
    if not remedy.saving.is_gain:
        return remedy.details[0] if remedy.details and remedy.saving == Saving() else "no gain"
    if remedy.id in PRICED:
        return f"has a price; --only {remedy.id},... chooses it"
    return "not in the best proven combination"


def _remedy_fields(remedy: Remedy) -> dict[str, Any]:
    return {
        "id": remedy.id,
        **_saving_fields(remedy.saving),
        "chosen": remedy.chosen,
        "checked": remedy.checked,
        "price": remedy.price,
        "left_out": [{"file": file, "why": why} for file, why in remedy.left_out],
        "details": remedy.details,
    }


def _saving_fields(saving: Saving) -> dict[str, float]:
    values = {"saving": saving.told, "low": saving.low, "high": saving.high}
    return {name: round(value, 4) for name, value in values.items()}


def _seconds(pair: Pair) -> list[str]:
    return [quantity(each, "seconds") for each in pair]
