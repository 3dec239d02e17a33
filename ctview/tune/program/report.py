"""Builds the report of `tune --run`. Scripts read its JSON, so fields may only be added."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from typing import Any

from ctview.analysis.findings.wording import listed
from ctview.model.display import counted, quantity
from ctview.output.report import Bullets, Code, Heading, Note, Paragraph, Report, Section, Table
from ctview.tune.figures import Saving, percent, range_in_words, saving_fields, saving_in_words
from ctview.tune.program.paired_runs import Measurement
from ctview.tune.program.remedies import Remedy
from ctview.tune.program.search import CANNOT_TELL, Search
from ctview.tune.program.setting import PLAIN, Setting, merge_command, trained_flags, training_flags

_COSTS = {
    "elapsed": ("elapsed", "seconds", "elapsed time"),
    "peak_memory": ("peak", "bytes", "peak memory of its largest process"),
    "faults": ("faults", "count", "page faults"),
}


def program_report(search: Search, warnings: list[str]) -> Report:
    """Returns the report of `tune --run`, which ends with the variables and flags to use."""
    bench, final = search.bench, search.combination
    setting = final.setting if final else PLAIN
    headline = "No measurable saving"
    if final:
        chosen = listed([remedy.id for remedy in search.remedies if remedy.chosen])
        saving = f"{percent(final.saving.share)} less elapsed time ({range_in_words(final.saving)})"
        headline = f"{saving} with {chosen}"
    elif any(remedy.is_worthwhile for remedy in search.remedies):
        headline = "Nothing is chosen, although a remedy saves time"
    elif not any(remedy.best for remedy in search.remedies):
        headline = "No remedy was measured"
    elif any(remedy.verdict.startswith(CANNOT_TELL) for remedy in search.remedies):
        headline = "No remedy was shown to save time, but some timings were inconclusive"

    def fields() -> dict[str, Any]:
        training, flags = _flags_of(search, setting)
        return {
            **_measurement_fields(final),
            "remedies": [_remedy_fields(search, remedy) for remedy in search.remedies],
            "environment": dict(setting.environment),
            "flags": flags,
            "training_flags": training,
            "commands": [_command_with(search, setting)] if setting.environment else [],
            "tested": bool(bench.request.test),
            "runs": bench.count,
            "spent": bench.spent,
            "warnings": warnings,
        }

    return Report([headline], _sections(search), fields, warnings=warnings)


def _sections(search: Search) -> Iterator[Section]:
    bench, final = search.bench, search.combination
    rows = []
    for remedy in search.remedies:
        saves = saving_in_words(remedy.best.saving) if remedy.best else ""
        rows.append([remedy.id, saves, _verdict(remedy)])
    yield Heading("Each remedy by itself")
    yield Table(["remedy", "saves", "verdict"], rows, left_aligned=[0, 1])
    runs, spent = counted(bench.count, "run"), quantity(bench.spent, "seconds")
    yield Note(f"{runs} took {spent}. {_checked(search)}")
    for remedy in search.remedies:
        if remedy.is_worthwhile:
            yield Heading(remedy.id)
            yield Bullets([_variant_line(variant) for variant in remedy.variants if variant.pairs])
            yield from map(Note, remedy.details)
            if remedy.price:
                yield Note(f"Trade-off: {remedy.price}")
    if not final:
        yield Paragraph("Nothing was chosen, so there is nothing to apply.")
        return
    yield Heading("The chosen remedies together")
    rows = [
        [*(quantity(value, unit) for value in final.medians(cost)), label]
        for cost, unit, label in _COSTS.values()
    ]
    yield Table(["before", "after", f"median of {counted(len(final.pairs), 'run')}"], rows)
    yield Heading("To use it")
    yield from _steps(search, final.setting)


def _steps(search: Search, setting: Setting) -> Iterator[Section]:
    training, flags = _flags_of(search, setting)
    where = "at the end of every compile and link command"
    if training:
        yield Note(f"Build from clean with these flags {where}, and run the command once:")
        yield Code([shlex.join(training)])
        if (builds := search.bench.builds) and builds.is_clang:
            yield Paragraph("Merge the profiles:")
            yield Code([shlex.join(merge_command(builds.profile_merger, _profile_folder()))])
        yield Paragraph("Then build from clean with these flags instead:")
    elif flags:
        yield Note(f"Build from clean with these flags {where}:")
    if flags:
        yield Code([shlex.join(flags)])
    if setting.environment:
        yield (Paragraph if flags else Note)("Run the program with these variables:")
        yield Code([_command_with(search, setting)])


def _profile_folder() -> str:
    return os.path.abspath("pgo-data")


def _flags_of(search: Search, setting: Setting) -> tuple[list[str], list[str]]:
    """Returns the flags for the instrumented PGO build, and the flags for the final build.

    The first list is empty if the setting does not use profile-guided optimization (PGO).
    """
    if not (setting.is_trained and search.bench.builds):
        return [], list(setting.flags)
    trained = trained_flags(_profile_folder(), is_clang=search.bench.builds.is_clang)
    return [*setting.flags, *training_flags(_profile_folder())], [*setting.flags, *trained]


def _command_with(search: Search, setting: Setting) -> str:
    line = search.bench.request.command
    if any(sign in line for sign in ";&|()`$\n"):  # a prefix would reach only its first program
        line = shlex.join(["sh", "-c", line])
    return " ".join([*setting.assignments, line])


def _checked(search: Search) -> str:
    if search.bench.request.test:
        return (
            "Each tuned run had to exit with the same status as the untuned run, and to pass "
            "--test."
        )
    return (
        "Each tuned run had to give the same exit status and output as the untuned run. Files "
        "that the command writes are checked only by --test."
    )


def _verdict(remedy: Remedy) -> str:
    return "chosen" if remedy.chosen else remedy.verdict or "stopped"


def _variant_line(variant: Measurement) -> str:
    if variant.failure:
        return f"{variant.setting}: {variant.failure}"
    memory = " to ".join(quantity(value, "bytes") for value in variant.medians("peak"))
    faults = " to ".join(quantity(value, "count") for value in variant.medians("faults"))
    return f"{variant.setting}: {saving_in_words(variant.saving)}; memory {memory}; faults {faults}"


def _measurement_fields(measurement: Measurement | None) -> dict[str, Any]:
    fields: dict[str, Any] = {**saving_fields(measurement.saving if measurement else Saving())}
    for name, (cost, _, _) in _COSTS.items():
        medians = measurement.medians(cost) if measurement else None
        fields[name] = medians and {"before": medians[0], "after": medians[1]}
    return fields


def _remedy_fields(search: Search, remedy: Remedy) -> dict[str, Any]:
    setting = remedy.best.setting if remedy.best else PLAIN
    tried = [variant for variant in remedy.variants if variant.pairs or variant.failure]
    return {
        "id": remedy.id,
        **_measurement_fields(remedy.best),
        "chosen": remedy.chosen,
        "verdict": _verdict(remedy),
        "environment": dict(setting.environment),
        "flags": _flags_of(search, setting)[1],
        "checked": _checked(search),
        "price": remedy.price,
        "left_out": [],
        "details": [*remedy.details, *map(_variant_line, tried)],
    }
