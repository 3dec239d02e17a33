"""Prints a profile in the form that the options ask for."""

import sys
from collections.abc import Iterable
from dataclasses import replace

import click

from ctview.analysis.annotate.row_positions import with_positions
from ctview.analysis.findings import findings
from ctview.cli.narrowing import narrowed
from ctview.cli.options import Options
from ctview.cli.streams import ReaderGone
from ctview.cli.terminal import for_locale, say, warn
from ctview.model.profile import Profile
from ctview.output.csv_report import as_csv
from ctview.output.json_report import as_json
from ctview.output.selection import Selection
from ctview.output.tables import as_markdown, as_text
from ctview.source.lookup.finder import SourceFinder, SourceOptions

_ROWS_FOR_PEOPLE = 20


def print_profile(profile: Profile, options: Options) -> None:
    finder = SourceFinder(options.for_sources(), profile.inputs)
    found, whole = findings(profile, finder), profile
    profile = narrowed(profile, options)
    if (options.json or options.csv) and options.for_sources() != SourceOptions():
        profile = with_positions(profile, finder)
        profile.warnings = [*profile.warnings, *filter(None, [finder.binary_problem])]
    if options.pattern and not (profile.views or profile.timelines or whole.remarks):
        say("no row matches the filter")
    for warning in profile.warnings:
        warn(warning)
    top = options.top
    if top is None:
        top = 0 if options.json or options.csv else _ROWS_FOR_PEOPLE
    forms = ((options.json, as_json), (options.csv, as_csv), (options.markdown, as_markdown))
    render = next((form for chosen, form in forms if chosen), as_text)
    selection = Selection(
        replace(profile, remarks=whole.remarks),  # they are filtered once they are ranked
        options.metric or profile.metric,
        options.views,
        top,
        found,
        finder,
        options.pattern,
        options.hidden,
    )
    write_lines(render(selection))


def write_lines(lines: Iterable[str]) -> bool:
    """Whether anyone still reads them. JSON and CSV are the same in every locale."""
    asked = click.get_current_context().params
    lines = lines if asked.get("json") or asked.get("csv") else for_locale(lines)
    return write_text(line + "\n" for line in lines)


def write_text(pieces: Iterable[str]) -> bool:
    try:
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    except ReaderGone:
        return False
    return True
