"""Parses compilers' time reports, alone or in the log of a build.

All formats share one `parse`: a log can mix compilers, and the owner of a report follows from
all the reports and jobs before it.
"""

from collections.abc import Iterable
from contextlib import suppress

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.parsers.compile_log.jobs import JobReader, LoggedCompile
from ctview.parsers.compile_log.match_reports import Claim, assign
from ctview.parsers.compile_log.read_pieces import CannotCut, Part, read_in_pieces, read_whole
from ctview.parsers.compile_log.report import EXTRA_CHECKS
from ctview.parsers.compile_log.units import UnitWriter
from ctview.parsers.input import Input


def parse(input: Input) -> Profile:
    if input.run is None:
        with suppress(CannotCut):
            return _profile(input, read_in_pieces(input))
    return _profile(input, [read_whole(input)])


def _profile(input: Input, parts: Iterable[Part]) -> Profile:
    builder, job_reader = ProfileBuilder(), JobReader()
    writer = UnitWriter(builder, input.name)
    claims: list[Claim] = []
    formats: dict[str, None] = {}
    torn, warned_of_checks = 0, False
    for lines, reports, warnings in parts:
        for line in lines:
            job_reader.read(line)
        writer.add_rows(reports)
        claims += reports.claims
        formats |= reports.formats
        torn += reports.torn
        for warning in warnings:
            if not (warned_of_checks and warning.endswith(EXTRA_CHECKS)):
                builder.warn(warning)
            warned_of_checks |= warning.endswith(EXTRA_CHECKS)
    if not claims:
        return builder.build()
    events = job_reader.events()
    jobs = [event for event in events if isinstance(event, LoggedCompile)]
    if not job_reader.has_build_tool:  # a post's reports may be a before and an after
        input.runs = max(input.runs, len(claims) - torn)
    is_build = job_reader.has_build_tool or len(jobs) > 1 or torn > 1
    for name in ["build-log"] * is_build + list(formats):
        builder.add_format(name)
    assign(events, claims, is_build=is_build, has_lto=job_reader.has_lto)
    writer.finish(jobs)
    return builder.build()
