"""The JSON document. Scripts rely on it: add fields, but rename and remove none."""

import json
from collections.abc import Iterator
from typing import Any

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.listing import Listing
from ctview.model.costs import Values
from ctview.model.profile import Profile, Unit
from ctview.model.remark import Remark
from ctview.model.timeline import Timeline
from ctview.output.selection import Selection

SCHEMA = 1


def as_json(selection: Selection) -> Iterator[str]:
    yield json.dumps(document(selection))


def document(selection: Selection) -> dict[str, Any]:
    profile = selection.profile
    return {
        "schema": SCHEMA,
        "formats": profile.formats,
        "metrics": profile.metrics,
        "metric": selection.metric,
        "total": _numbers(profile.total),
        "units": [_unit(unit) for unit in profile.units],
        "views": {
            listing.view: [_row(profile, listing, row) for row in rows]
            for listing, rows in selection.listings()
        },
        "remarks": selection.remarks.documents() if selection.remarks else [],
        "timelines": [_timeline(timeline) for timeline in selection.timelines()],
        "findings": [finding_fields(finding) for finding in selection.findings],
        "warnings": profile.warnings,
    }


def number(value: float) -> float:
    """Without the noise that adding floats leaves, and whole where it is whole."""
    if not float(value).is_integer():
        value = float(f"{value:.12g}")
    return int(value) if float(value).is_integer() else value


def remark_fields(remark: Remark) -> dict[str, Any]:
    fields = {
        n: getattr(remark, n) for n in ("kind", "topic", "file", "line", "function", "message")
    }
    extras = ("column", "callee", "reason", "loop", "bookkeeping")
    return fields | {name: getattr(remark, name) for name in extras if getattr(remark, name)}


def finding_fields(finding: Finding) -> dict[str, Any]:
    texts = {name: getattr(finding, name) for name in ("id", "title", "evidence", "advice")}
    return {**texts, "seconds_at_stake": number(finding.stake)}


def _numbers(values: Values) -> dict[str, float]:
    return {name: number(value) for name, value in values.items()}


def _unit(unit: Unit) -> dict[str, Any]:
    candidates = {"candidates": unit.candidates} if unit.candidates else {}
    return {"name": unit.name, "total": _numbers(unit.total), **candidates}


def _row(profile: Profile, listing: Listing, row: int) -> dict[str, Any]:
    entries, entry = profile.entries, listing.entries[row]
    return {
        "name": entries.name[entry],
        "self": _numbers(listing.costs.own_at(row)),
        "total": _numbers(listing.costs.total_at(row)),
        "count": listing.costs.count_at(row),
        "file": entries.file[entry],
        "line": entries.line[entry] or None,
        **({"note": entries.notes[entry]} if entry in entries.notes else {}),
    }


def _timeline(timeline: Timeline) -> dict[str, Any]:
    minor, major = timeline.minor_faults, timeline.major_faults
    return {
        "pid": timeline.pid,
        "command": timeline.command,
        **({"parent": timeline.parent} if timeline.parent else {}),
        **({"threads": list(map(_timeline, timeline.threads))} if timeline.threads else {}),
        "minor_faults": None if minor is None else round(minor),
        "major_faults": None if major is None else round(major),
        "samples": [
            _numbers({"time": time, **timeline.values_at(index)})
            for index, time in enumerate(timeline.times)
        ],
    }
