"""Builds the report of one profile, which `report`, `record` and `attach` print."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ctview.analysis.build.schedule import Schedule, schedule
from ctview.analysis.findings.finding import Finding
from ctview.analysis.summary import Summary
from ctview.analysis.tables.headline import headline
from ctview.analysis.tables.listing import Listing, whole_view
from ctview.analysis.tables.processes import process_rows, process_sheet
from ctview.analysis.tables.sheet import (
    Column,
    entry_sheet,
    failure_text,
    header_columns,
    lacks_rows,
    threads_by_row,
    units_by_row,
)
from ctview.analysis.tables.sort_and_search import ranked
from ctview.analysis.tables.views import (
    CHAINS,
    FINDINGS,
    JOBS,
    REMARKS,
    SUMMARY,
    TIMELINES,
    in_order,
    style_of,
)
from ctview.model.activity import THREADS, Thread
from ctview.model.costs import Floats, known
from ctview.model.facts import KIND, STATUS
from ctview.model.profile import Profile, Unit
from ctview.model.timeline import Timeline
from ctview.output.contents.jobs import JobContents, story_fields, story_sections
from ctview.output.contents.summary import part_fields, summary_sections, top_rows_table
from ctview.output.json_fields import converted, cost_fields, finding_fields, number
from ctview.output.report import (
    Batch,
    Batches,
    FieldValues,
    Heading,
    Note,
    Paragraph,
    Record,
    Report,
    Section,
    in_batches,
    record_of,
    records_of,
    sheet_table,
)
from ctview.output.selection import Selection
from ctview.source.lookup.finder import SourceFinder, SourceOptions

if TYPE_CHECKING:
    from ctview.output.contents.chains import ChainContents
    from ctview.output.contents.remarks import RemarkContents

_FINDING_FIELDS = (
    "id",
    "title",
    "evidence",
    "advice",
    "seconds_at_stake",
    "action",
    "seconds_saved",
    "saving_is",
    "saving_of",
)
_ABOUT_INCLUDES = (
    "Each saving is an estimate for deleting only that #include line. The code may still need it."
)


def profile_report(
    profile: Profile,
    selection: Selection,
    findings: Sequence[Finding] = (),
    finder: SourceFinder | None = None,
    summary: Summary | None = None,
) -> Report:
    """Returns a profile's report: summary, build overview, tables, remarks and findings.

    `selection.pattern` is applied only to remarks and jobs; the caller must filter the other
    tables.
    """
    parts = _Contents(profile, selection, findings, finder, summary)
    title = headline(profile, parts.metric)
    return Report(title, parts.sections(), parts.fields, parts.records, profile.warnings)


class _Contents:
    def __init__(
        self,
        profile: Profile,
        selection: Selection,
        findings: Sequence[Finding],
        finder: SourceFinder | None,
        summary: Summary | None,
    ) -> None:
        self._profile, self._selection, self._finder = profile, selection, finder
        self._views, self._top, self._findings = selection.views, selection.top, findings
        self._timelines = profile.timelines if not self._views or TIMELINES in self._views else []
        self._summary = summary
        self.metric = selection.metric or profile.metric

    def sections(self) -> Iterator[Section]:
        profile, unprinted = self._profile, self._findings
        if self._summary:
            yield from summary_sections(self._summary)
            unprinted = unprinted[len(self._summary.actions) :]
            if self._views:  # without --view, the full tables follow anyway
                for top in self._summary.tables:
                    yield from (Heading(top.listing.title), top_rows_table(profile, top))
        if not self._views and profile.elapsed is not None and self._plan and self._plan.jobs[1:]:
            yield from story_sections(self._plan)
        for listing, rows in self._listings():
            if self._views or listing.view != "files" or len(profile.units) > 1:
                sheet = entry_sheet(
                    profile, listing, listing.metric_for(profile, self._selection.metric)
                )
                yield from (Heading(listing.title), sheet_table(sheet, rows))
                if listing.view == "includes":
                    yield Note(_ABOUT_INCLUDES)
        if self._timelines:
            sheet = process_sheet(process_rows(profile))
            rows = ranked(sheet.columns[0].values) if sheet.columns else range(len(sheet.names))
            yield from (Heading("Processes"), sheet_table(sheet, rows[: self._top]))
        if profile.remarks and (not self._views or REMARKS in self._views):
            yield from self._remarks().sections()
        for part in self._on_request().values():
            yield from part.sections()
        if not self._views or FINDINGS in self._views:
            yield from unprinted
        if FINDINGS in self._views and not self._findings:
            yield Paragraph("No findings.")

    def fields(self) -> dict[str, Any]:
        profile = self._profile
        return {
            "formats": profile.formats,
            "metrics": profile.metrics,
            "metric": self.metric,
            "total": cost_fields(profile.total),
            **_non_empty(scope=profile.scope, origin=profile.activity and profile.activity.origin),
            **({} if profile.elapsed is None else {"elapsed": number(profile.elapsed)}),
            **({} if profile.exit_status is None else {"exit_status": profile.exit_status}),
            **(story_fields(self._plan) if self._plan else {}),
            "units": [_unit(unit) for unit in profile.units],
            "views": {
                listing.view: Batches(self._json_batches(listing, rows))
                for listing, rows in self._listings()
            },
            **_non_empty(
                partial_views=[view for view in profile.views if lacks_rows(profile, view)]
            ),
            **{view: part.json_rows() for view, part in self._on_request().items()},
            "remarks": self._remarks().json_rows() if profile.remarks else [],
            "timelines": [_timeline(timeline) for timeline in self._timelines],
            "findings": [finding_fields(finding) for finding in self._findings],
            "warnings": profile.warnings,
            **({SUMMARY: self._summary_fields(self._summary)} if self._summary else {}),
        }

    def _summary_fields(self, summary: Summary) -> dict[str, Any]:
        tables = {
            table.listing.view: Batches(self._json_batches(table.listing, table.rows))
            for table in summary.tables
        }
        return {
            "lines": summary.lines,
            "parts": [part_fields(part) for part in summary.parts],
            "actions": [finding_fields(finding) for finding in summary.actions],
            "tables": tables,
        }

    def records(self) -> Iterator[Record | Batch]:
        """Returns the profile's report as CSV rows, starting with the heading.

        A CSV file has only one set of columns, so it holds only one kind of table. Cost tables,
        such as headers or functions, take precedence if any is selected. Otherwise the CSV lists
        just one of the following: jobs, include or instantiation chains, findings, optimization
        remarks, or process samples.
        """
        present = self._profile.views.keys() - (set() if self._views else {THREADS})
        if not any(view in present for view in self._views or present):
            for part in self._on_request().values():
                return part.records()
            if FINDINGS in self._views:
                return records_of(_FINDING_FIELDS, map(finding_fields, self._findings))
            if self._summary:
                return records_of(_FINDING_FIELDS, map(finding_fields, self._summary.actions))
            if self._profile.remarks and TIMELINES not in self._views:
                return self._remarks().records()
            if self._timelines:
                return _sample_records(self._timelines)
        return self._row_records()

    def _json_batches(self, listing: Listing, rows: Sequence[int]) -> Iterator[Batch]:
        notes = self._profile.entries.notes
        for batch_rows in in_batches(rows):
            entries, extras = _entries(listing, batch_rows), self._extras_of(listing, batch_rows)
            if not notes.keys().isdisjoint(entries):
                for place, entry in enumerate(entries):
                    if entry in notes:
                        extras[place] = {"note": notes[entry], **extras.get(place, {})}
            costs = listing.costs.take(batch_rows)
            figures: dict[str, FieldValues] = {"self": costs.own, "total": costs.total}
            yield Batch(self._columns(entries, figures, costs.count), extras)

    def _row_records(self) -> Iterator[Record | Batch]:
        sides = [(side, metric) for metric in self._profile.metrics for side in ("self", "total")]
        listings = list(self._listings())
        names: set[str] = set()
        for listing, rows in listings:
            for batch_rows in in_batches(rows):
                names.update(*self._extras_of(listing, batch_rows).values())
        extra_names = sorted(names)
        yield ["view", "name", *map("_".join, sides), "count", "file", "line", *extra_names]
        for listing, rows in listings:
            for batch_rows in in_batches(rows):
                costs, blank = listing.costs.take(batch_rows), [None] * len(batch_rows)
                by_side = {"self": costs.own, "total": costs.total}
                figures: dict[str, FieldValues] = {
                    f"{side}_{metric}": by_side[side].get(metric, blank) for side, metric in sides
                }
                columns = self._columns(_entries(listing, batch_rows), figures, costs.count)
                extras: dict[str, list[Any]] = {name: blank.copy() for name in extra_names}
                for place, fields in self._extras_of(listing, batch_rows).items():
                    for name, cell in zip(extra_names, record_of(extra_names, fields), strict=True):
                        extras[name][place] = cell
                yield Batch({"view": [listing.view] * len(batch_rows), **columns, **extras})

    def _columns(
        self, entries: Sequence[int], figures: dict[str, FieldValues], counts: Floats
    ) -> dict[str, FieldValues]:
        """Returns the JSON or CSV fields of some table rows, as a dict from field name to column.

        The fields are those that every row has: name, the costs in `figures`, count, file and line.
        """
        files, lines = self._profile.entries.file, self._profile.entries.line
        return {
            "name": self._profile.entries.names_of(entries),
            **figures,
            "count": converted(lambda count: round(count) if known(count) else None, counts),
            "file": [files[entry] for entry in entries],
            "line": [lines[entry] or None for entry in entries],
        }

    def _extras_of(self, listing: Listing, rows: Sequence[int]) -> dict[int, dict[str, Any]]:
        """Returns the optional JSON or CSV fields of the given table rows.

        The result maps a position in `rows` to that row's dict of fields. Some kinds of table never
        have optional fields. For those, this returns an empty dict without visiting the rows.
        """
        view = listing.view
        if view in ("files", "headers", THREADS) or listing.partial or style_of(view).is_saving:
            return {place: self._extras(listing, row) for place, row in enumerate(rows)}
        return {}

    def _extras(self, listing: Listing, row: int) -> dict[str, Any]:
        """Returns the JSON or CSV fields that this table row has beyond those common to all rows.

        For example, `partial` lists the row's figures that are only lower bounds.
        """
        jobs = self._jobs_by_row[listing.entries[row]] if listing.view == "files" else ()
        columns = self._header_columns if listing.view == "headers" else ()
        columns = [column for column in columns if known(column.values[row])]
        partial = listing.partial_at(row) + [
            column.label for column in columns if row in column.partial
        ]
        estimated = style_of(listing.view).is_saving and list(listing.costs.total_at(row))
        figures = {column.label: number(column.values[row]) for column in columns}
        if listing.view == THREADS and (thread := self._threads.get(listing.entries[row])):
            figures |= {"pid": thread.pid, "tid": thread.tid}
        return figures | _non_empty(
            partial=partial, estimated=estimated, status=jobs and failure_text(jobs)
        )

    @cached_property
    def _threads(self) -> dict[int | None, Thread]:
        return threads_by_row(self._profile)

    @cached_property
    def _header_columns(self) -> list[Column]:
        return header_columns(self._profile, whole_view(self._profile, "headers"))

    @cached_property
    def _jobs_by_row(self) -> dict[int | None, list[Unit]]:
        return units_by_row(self._profile)

    @cached_property
    def _plan(self) -> Schedule | None:
        return schedule(self._profile)

    def _on_request(self) -> "dict[str, JobContents | ChainContents]":
        """Returns the jobs and chains tables by view name, each only if --view asks for it."""
        parts: dict[str, JobContents | ChainContents] = {}
        if JOBS in self._views and self._plan:
            parts[JOBS] = JobContents(self._plan, self._selection)
        if CHAINS in self._views:
            from ctview.output.contents import chains  # numpy

            parts[CHAINS] = chains.ChainContents(self._profile, self._selection)
        return parts

    def _listings(self) -> Iterator[tuple[Listing, Sequence[int]]]:
        """Yields each selected table, with the indexes of its rows in printing order."""
        for view in dict.fromkeys(self._views or in_order(self._profile.views)):
            if view in self._profile.views:
                listing = whole_view(self._profile, view)
                metric = listing.metric_for(self._profile, self._selection.metric)
                yield listing, listing.ranking(metric, self._top)

    def _remarks(self) -> "RemarkContents":
        from ctview.output.contents.remarks import RemarkContents  # lazy: slow to import

        finder = self._finder or SourceFinder(SourceOptions(), self._profile.inputs)
        return RemarkContents(self._profile, finder, self._selection)


def _sample_records(timelines: Sequence[Timeline]) -> Iterator[Record]:
    series = list(dict.fromkeys(name for timeline in timelines for name in timeline.series))
    yield ["pid", "command", "time", *series]
    for timeline in timelines:
        for index, time in enumerate(timeline.times):
            values = map(timeline.values_at(index).get, series)
            yield [timeline.pid, timeline.command, time, *values]


def _unit(unit: Unit) -> dict[str, Any]:
    kind, status = unit.facts.get(KIND), unit.facts.get(STATUS)
    extras = _non_empty(candidates=unit.candidates, kind=kind, status=status, partial=unit.partial)
    return {"name": unit.name, "total": cost_fields(unit.total), **extras}


def _non_empty(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _entries(listing: Listing, rows: Sequence[int]) -> list[int]:
    return list(map(listing.entries.__getitem__, rows))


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
            cost_fields({"time": time, **timeline.values_at(index)})
            for index, time in enumerate(timeline.times)
        ],
    }
