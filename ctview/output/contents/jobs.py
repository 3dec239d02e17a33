"""Builds the part of a profile's report that tells of a build's jobs."""

from collections.abc import Iterator
from typing import Any

from ctview.analysis.build.schedule import Schedule
from ctview.analysis.build.story import story
from ctview.analysis.tables.jobs import ON_PATH, causes_by_unit, job_sheet, path_marks
from ctview.model.facts import CRITICAL, KIND, STATUS
from ctview.output.json_fields import number
from ctview.output.report import Heading, Note, Record, Section, Table, more_rows, records_of
from ctview.output.selection import Selection

_FIELDS = ("name", "kind", "status", "start", "end", "alone", "critical", "partial")
_NAMED_CAUSES = 2


def story_sections(plan: Schedule) -> list[Section]:
    """Returns the few sentences that sum a build up."""
    return [Heading("Build"), *map(Note, story(plan))]


def story_fields(plan: Schedule) -> dict[str, Any]:
    """Returns the figures of those sentences, as fields of the JSON document."""
    fields: dict[str, Any] = {}
    if kinds := {kind: each for kind, each in plan.time_by_kind.items() if kind}:
        fields["kinds"] = {k: {"count": n, "seconds": number(t)} for k, (n, t) in kinds.items()}
    if plan.misses_jobs:
        fields["missed_jobs"] = True
    if plan.critical:
        fields["critical_path"] = list(map(plan.name_of, plan.critical))
        fields["critical_path_seconds"] = number(plan.critical_length)
        fields["critical_path_from"] = plan.critical[0].facts[CRITICAL]
        fields["more_cores"] = [
            {"jobs_at_once": width, "best_elapsed": number(plan.best_elapsed(width))}
            for width in (2 * plan.width, None)
        ]
    if peak := plan.memory_peak:
        names = list(map(plan.name_of, peak.jobs))
        fields["memory_peak"] = {"rss": number(peak.size), "time": number(peak.time), "jobs": names}
    return fields


class JobContents:
    """A build's jobs in the order of starting. Where not all are wanted, the longest stay."""

    def __init__(self, plan: Schedule, selection: Selection) -> None:
        pattern, units = selection.pattern, plan.units
        rows = [n for n, u in enumerate(units) if not pattern or pattern.search(plan.name_of(u))]
        longest = sorted(rows, key=lambda row: -units[row].duration)[: selection.top]
        self._plan, self._rows, self._left_out = plan, sorted(longest), len(rows) - len(longest)
        self._causes = causes_by_unit(plan.profile)

    def sections(self) -> Iterator[Section]:
        """Yields the story, and then the table."""
        sheet, marks = job_sheet(self._plan), path_marks(self._plan)
        cells = [
            [*(column.text(row) for column in sheet.columns), f"{marks[row]} {sheet.names[row]}"]
            for row in self._rows
        ]
        labels = [*(column.label for column in sheet.columns), f"  {sheet.heading}"]
        notes = [f"{ON_PATH} is on the critical path"] if self._plan.critical else []
        words = []
        if self._causes:
            words.append(len(labels) - 1)
            labels.append("cause")
            for row, line in zip(self._rows, cells, strict=True):
                names = self._cause_names(row)
                more = len(names) - _NAMED_CAUSES
                line.append(", ".join(names[:_NAMED_CAUSES]))
                if more > 0:
                    line[-1] += f" and {more:,} more"
        yield from story_sections(self._plan)
        yield from (Heading("Jobs"), Table(labels, cells, words, more_rows(self._left_out), notes))

    def records(self) -> Iterator[Record]:
        """Yields the CSV's heading, then its rows."""
        fields = (*_FIELDS, "causes") if self._causes else _FIELDS
        return records_of(fields, self.json_rows())

    def json_rows(self) -> list[dict[str, Any]]:
        """Returns an object for each job. Its times are on the build's clock."""
        plan, rows = self._plan, []
        for row in self._rows:
            job, unit = plan.jobs[row], plan.units[row]
            facts = unit.facts.get(KIND), unit.facts.get(STATUS)
            times = map(number, (job.start, job.end, plan.alone[job.unit]))
            critical = CRITICAL in unit.facts if plan.critical else None
            values = plan.name_of(unit), *facts, *times, critical, unit.partial
            rows.append(dict(zip(_FIELDS, values, strict=True)))
            if self._causes:
                rows[-1]["causes"] = self._cause_names(row)
        return rows

    def _cause_names(self, row: int) -> list[str]:
        names = self._plan.profile.entries.name
        return [names[cause] for cause in self._causes.get(self._plan.jobs[row].unit, ())]
