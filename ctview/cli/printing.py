"""Prints reports on standard output, in the format that the options ask for."""

import sys
from collections.abc import Iterable
from dataclasses import replace

from ctview.cli.narrowing import in_focus, narrowed
from ctview.cli.options import Options
from ctview.cli.streams import ReaderGone
from ctview.cli.terminal import for_locale, say, warn
from ctview.model.profile import Profile
from ctview.output.csv_report import as_csv
from ctview.output.json_report import as_json
from ctview.output.markdown import as_markdown
from ctview.output.report import Report
from ctview.output.selection import Selection
from ctview.output.text import as_text
from ctview.source.lookup.finder import SourceFinder, SourceOptions


def print_report(report: Report, options: Options) -> None:
    """Prints a report's warnings on standard error, and then the report."""
    for warning in report.warnings:
        warn(warning)
    if options.html:
        from ctview.output.html.page import as_html  # lazy: few runs need it

        write_lines(as_html(report))
    elif options.json or options.csv:  # data never varies with the locale
        write_text(as_json(report) if options.json else as_csv(report))
    else:
        write_lines(as_markdown(report) if options.markdown else as_text(report))


def print_profile(profile: Profile, options: Options) -> None:
    """Prints a profile's report, limited to the tables and rows that the options select.

    Only --during, --thread and --process affect the findings; options such as --filter do not.
    """
    from ctview.analysis.annotate.row_positions import with_positions
    from ctview.analysis.findings import findings
    from ctview.analysis.summary import needs_summary, summarize
    from ctview.analysis.tables.views import SUMMARY
    from ctview.output.contents.profile import profile_report

    finder = SourceFinder(options.for_sources(), profile.inputs)
    if options.output and not profile.inputs:  # the findings' commands can name the saved file
        profile = replace(profile, inputs=[str(options.output)])
    focused = in_focus(profile, options)
    all_findings, whole = findings(focused, finder), profile
    profile = narrowed(profile, options)
    if (options.json or options.csv) and options.for_sources() != SourceOptions():
        profile = with_positions(profile, finder)
        profile.warnings = [*profile.warnings, *filter(None, [finder.binary_problem])]
    if options.pattern and not (profile.views or profile.timelines or whole.remarks):
        say("no row matches the filter")
    profile = replace(profile, remarks=whole.remarks)  # remarks are filtered after ranking
    metric, top = options.metric or "", options.row_limit
    selection = Selection(metric, options.views, options.pattern, top, options.hidden)
    is_whole_text = not (options.views or options.pattern or options.json or options.csv)
    summary = None
    if SUMMARY in options.views or (is_whole_text and needs_summary(profile)):
        summary = summarize(focused if options.pattern else profile, all_findings, options.metric)
    print_report(profile_report(profile, selection, all_findings, finder, summary), options)


def write_lines(lines: Iterable[str]) -> bool:
    """Prints lines, and returns False if the reader has closed standard output.

    Symbols such as arrows become ASCII if the locale cannot show them.
    """
    return write_text(line + "\n" for line in for_locale(lines))


def write_text(pieces: Iterable[str]) -> bool:
    """Prints text unchanged, and returns False if the reader has closed standard output."""
    try:
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    except ReaderGone:
        return False
    return True
