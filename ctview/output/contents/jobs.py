"""Builds the summary of a build's schedule and its table of jobs, such as compiles and links."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ctview.analysis.build.schedule import Schedule
from ctview.analysis.build.story import story
from ctview.analysis.tables.jobs import ON_PATH, causes_by_unit, job_sheet, path_marks
from ctview.analysis.tables.sheet import TextColumn
from ctview.model.facts import CRITICAL, KIND, STATUS
from ctview.output.json_fields import number
from ctview.output.report import (
    Heading,
    Note,
    Record,
    Section,
    Table,
    more_rows,
    records_of,
    sheet_table,
)
from ctview.output.selection import Selection

_FIELDS = ("name", "kind", "status", "start", "end", "alone", "critical", "partial")
_NAMED_CAUSES = 2


def story_sections(plan: Schedule) -> list[Section]:
    """Returns the "Build" section: a few sentences on jobs, critical path and peak memory."""
    return [Heading("Build"), *map(Note, story(plan))]


def story_fields(plan: Schedule) -> dict[str, Any]:
    """Returns the JSON fields for a build's kinds of job, critical path and peak memory."""
    fields: dict[str, Any] = {}
    kinds = {
        kind: {"count": count, "seconds": number(seconds)}
        for kind, (count, seconds) in plan.time_by_kind.items()
        if kind
    }
    if kinds:
        fields["kinds"] = kinds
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


def job_table(plan: Schedule, rows: Sequence[int]) -> Table:
    """Returns the table of the jobs with the given indexes, for text and for the web page."""
    sheet, marks = job_sheet(plan), path_marks(plan)
    critical = TextColumn("critical", range(len(marks)), lambda row: marks[row].strip())
    table = sheet_table(replace(sheet, columns=[*sheet.columns, critical]), rows)
    note = "The critical path is unknown"
    if plan.critical:
        note = f"{ON_PATH} marks a job on the critical path"
    return table._replace(footnotes=[note])


class JobContents:
    """The output of `--view jobs`: a build's compiles, links and other jobs, by start time.

    With `--top N`, only the N longest jobs are listed.
    """

    def __init__(self, plan: Schedule, selection: Selection) -> None:
        pattern, units = selection.pattern, plan.units
        rows = [
            row
            for row, unit in enumerate(units)
            if not pattern or pattern.search(plan.name_of(unit))
        ]
        longest = sorted(rows, key=lambda row: -units[row].duration)[: selection.top]
        self._plan, self._rows, self._left_out = plan, sorted(longest), len(rows) - len(longest)
        self._causes = causes_by_unit(plan.profile)

    def sections(self) -> Iterator[Section]:
        """Yields the summary of the build, and then the table of jobs."""
        table = job_table(self._plan, self._rows)._replace(left_out=more_rows(self._left_out))
        if self._causes:
            causes = map(self._causes_text, self._rows)
            table = table._replace(
                labels=[*table.labels, "cause"],
                rows=[[*cells, cause] for cells, cause in zip(table.rows, causes, strict=True)],
                left_aligned=[len(table.labels) - 1],
            )
        yield from (*story_sections(self._plan), Heading("Jobs"), table)

    def records(self) -> Iterator[Record]:
        """Yields the CSV's heading, then its rows."""
        fields = (*_FIELDS, "causes") if self._causes else _FIELDS
        return records_of(fields, self.json_rows())

    def json_rows(self) -> list[dict[str, Any]]:
        """Returns a JSON object for each job. Times are in seconds since the build started."""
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

    def _causes_text(self, row: int) -> str:
        names = self._cause_names(row)
        text, more = ", ".join(names[:_NAMED_CAUSES]), len(names) - _NAMED_CAUSES
        return f"{text} and {more:,} more" if more > 0 else text

    def _cause_names(self, row: int) -> list[str]:
        names = self._plan.profile.entries.name
        return [names[cause] for cause in self._causes.get(self._plan.jobs[row].unit, ())]
